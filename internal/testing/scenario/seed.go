package scenario

import (
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/sumeq/sumeq/internal/admission"
	"github.com/sumeq/sumeq/internal/retrypolicy"
	"github.com/sumeq/sumeq/internal/sumeclient"
	"github.com/sumeq/sumeq/request"
	"github.com/sumeq/sumeq/sumetest"
)

// eventful is how long work arrives, people act and faults begin.
const eventful = 2 * time.Minute

// An author makes up one story. Most features are left out of most stories, so that those which are in can meet.
type author struct {
	Story
	*rand.Rand
}

func pick[T any](a *author, choices ...T) T { return choices[a.IntN(len(choices))] }

func (a *author) oneIn(n int) bool { return a.IntN(n) == 0 }

func (a *author) seconds(choices ...int) time.Duration {
	return time.Duration(pick(a, choices...)) * time.Second
}

// sometime is a time in the eventful part of the story, most often an early one.
func (a *author) sometime() time.Duration {
	return time.Duration(a.Float64() * a.Float64() * float64(eventful)).Truncate(time.Millisecond)
}

// StoryOf returns the story of a seed.
func StoryOf(seed uint64) Story {
	a := &author{Rand: rand.New(rand.NewPCG(seed, 2))}
	a.Story = Story{Scenario: Scenario{Seed: seed}, Start: epoch.Add(12 * time.Hour), SlowHints: true, Models: map[string]Model{}}
	a.addWorkspace()
	a.addWork()
	if a.oneIn(4) {
		a.addBadNeighbour()
	} else {
		a.addFlood()
		a.addCaps()
		a.addPeople()
		a.addFaults()
		a.addLoss()
	}
	for range pick(a, 0, 0, 1, 3) {
		a.Acts = append(a.Acts, Act{At: a.sometime(), What: KillLeader})
	}
	if a.Broken == nil && a.count(Restore)+a.count(Wipe) == 0 && a.oneIn(10) {
		a.addLostChange()
	}
	a.Calm = a.calm()
	return a.Story
}

func (a *author) calm() time.Duration {
	calm := a.Broke.Until
	for _, w := range a.Work {
		calm = max(calm, w.EnqueuedAt(w.Count))
	}
	for _, act := range a.Acts {
		calm = max(calm, act.At+act.For+personsTime)
	}
	for _, spell := range a.Spells {
		if spell.Until != Never {
			calm = max(calm, spell.Until)
		}
	}
	return calm
}

func (a *author) addWorkspace() {
	a.Sume = sumetest.Config{
		Running: pick(a, 2, 4, 10, 10, 40), Writes: pick(a, 120, 1200, 1200), SlidingWindow: a.oneIn(2),
		SubmitTime: a.seconds(0, 0, 0, 3), ListLag: a.seconds(0, 10), CostDelay: a.seconds(0, 0, 3),
		HideBalance: a.oneIn(4), ChecksBeforeKey: a.oneIn(3), Forgets402: a.oneIn(3), ForgetsDeadJobs: a.oneIn(3),
	}
	if a.oneIn(5) { // midnight falls in the story, and perhaps the end of a month
		a.Start = epoch.AddDate(0, 0, pick(a, 0, 1)).Add(-a.sometime())
	}
}

func (a *author) addWork() {
	callers := []string{"a", "b", request.DefaultCaller}[:pick(a, 1, 2, 2, 3)]
	var templates []Work
	for i := range pick(a, 1, 2, 3) {
		w := Work{Model: fmt.Sprint("m", i), Video: a.oneIn(3), JobTime: a.seconds(1, 5, 5)}
		m := Model{Cents: 4, Pricing: pick(a, Exact, Exact, Exact, Exact, NoEstimate, OnlyTheBill, BilledHigher, ByPrompt, Rises)}
		if w.Video {
			m.Cents, w.JobTime = 40, a.seconds(30, 30, 60, 600)
		}
		m.RisesAt = a.sometime()
		a.Models[w.Model], templates = m, append(templates, w)
	}
	for i := range pick(a, 2, 3, 4) {
		w := pick(a, templates...)
		w.Name, w.Caller = fmt.Sprint("w", i), pick(a, callers...)
		w.Priority = pick(a, request.High, request.Default, request.Default, request.Default, request.Low)
		w.Batching, w.Count = pick(a, OneBatch, OneBatch, NoBatch, OwnBatches), pick(a, 1, 3, 8, 8, 24)
		w.At, w.Every, w.DearEvery = pick(a, 0, a.sometime()), a.seconds(0, 0, 0, 4), pick(a, 0, 0, 0, 0, 5)
		if w.JobTime > time.Minute {
			w.Count = min(w.Count, 3)
		}
		a.Work = append(a.Work, w)
	}
}

// addFlood may add more urgent work than the plan can run in many minutes.
func (a *author) addFlood() {
	if a.oneIn(20) {
		a.Sume.Running = 2
		a.Work = append(a.Work, Work{Name: "flood", Caller: "a", Priority: request.High, Count: 40, JobTime: 25 * time.Second})
	}
}

// someAccount returns one of the accounts that some work is booked to, but not the fleet's.
func (a *author) someAccount() (admission.Account, *input) {
	w := &a.Work[a.IntN(len(a.Work))]
	in := newInput(w, a.IntN(w.Count), 0)
	return pick(a, in.line().Accounts()[1:]...), in
}

func (a *author) addCaps() {
	amount := func(in *input) int64 { return a.model(in).Cents*pick[int64](a, 0, 1, 3, 8, 20, 100) + a.Int64N(3) }
	if a.oneIn(3) {
		_, in := a.someAccount()
		*pick(a, &a.Settings.MaxCentsPerDay, &a.Settings.MaxCentsPerDay, &a.Settings.MaxCentsPerMonth) = new(3 * amount(in))
	}
	for range pick(a, 0, 1, 2, 8) {
		account, in := a.someAccount()
		limit := admission.Limit{Account: account, Period: admission.ForLife, Cents: amount(in)}
		if account.Batch == "" {
			limit.Period = pick(a, admission.PerDay, admission.PerDay, admission.PerMonth)
		} else {
			limit.ByTeam = account.Caller != "" && a.oneIn(2)
		}
		a.Acts = append(a.Acts, Act{At: pick(a, 0, 0, a.sometime()), What: SetCap, Limit: limit})
	}
	for range pick(a, 0, 0, 1, 2) {
		account, _ := a.someAccount()
		a.Acts = append(a.Acts, Act{At: pick(a, 0, a.sometime()), What: Pause, Limit: admission.Limit{Account: account}, For: a.seconds(5, 40, 100)})
	}
}

func (a *author) addPeople() {
	work := a.IntN(len(a.Work))
	for range pick(a, 0, 2, 4, 8) {
		if a.oneIn(3) {
			work = a.IntN(len(a.Work))
		}
		deed := pick(a, Repeat, Cancel, Replace, Replace, Redrive, Redrive, Unfollow, ArchiveTask)
		a.Acts = append(a.Acts, Act{At: a.sometime(), What: deed, Work: work, Share: pick(a, 0.2, 1)})
	}
}

var (
	sends     = []sumetest.Op{sumetest.Submit}
	estimates = []sumetest.Op{sumetest.Estimate}
	keyed     = []sumetest.Op{sumetest.Submit, sumetest.Status, sumetest.Cancel, sumetest.List, sumetest.Balance}

	// refusals are the answers that Sume may give to one part of the work for good.
	refusals = []sumetest.Fault{
		{Status: 503, Code: "provider_capacity_exceeded"}, {Status: 503, Code: "overloaded", RetryAfter: "3"},
		{Status: 503, Code: "provider_not_configured"}, {Status: 502, Code: "provider_submission_failed"},
		{Status: 500, Code: "internal_error"}, {Status: 500, Code: "new_code"}, {Status: 502},
		{Status: 400, Code: "invalid_request"}, {Status: 402, Code: "insufficient_funds"}, {Status: 403, Code: "insufficient_scope"},
		{Status: 404, Code: retrypolicy.CodeUnknownModel}, {Status: 413, Code: "payload_too_large"}, {Drop: true},
	}
	// mishaps are the further answers that a send may get for a while. Accept means that its job was made.
	mishaps = []sumetest.Fault{
		{Drop: true, Accept: true}, {Drop: true, Accept: true, Delay: 20 * time.Second}, {Status: 504, Accept: true}, {Status: 200, Accept: true},
		{Status: 500, Code: "internal_error", Accept: true}, {Status: 500, Code: "new_code", Accept: true},
		{Status: 409, Code: "job_not_completed", Accept: true}, {Status: 409, Code: retrypolicy.CodeOtherBody, Accept: true},
		{Status: 429, Code: "rate_limited", RetryAfter: "7"}, {Status: 429, Code: "queue_full", RetryAfter: "30"},
		{Status: 400, Code: "concurrency_limit_reached"}, {Status: 403, Code: "api_key_spend_limit_exceeded"},
	}
)

func (a *author) somePart() Part {
	w := pick(a, a.Work...)
	return pick(a, Part{Caller: w.Caller}, Part{Work: w.Name}, Part{Model: w.ModelName()})
}

func (a *author) addFaults() {
	span := func() (from, until time.Duration) {
		from = pick(a, 0, a.sometime())
		return from, from + a.seconds(1, 10, 60, 200)
	}
	a.FailShare = pick(a, 0, 0, 0.2)
	for range pick(a, 0, 1, 1, 2, 3) {
		spell := pick(a,
			Spell{Calls: sends, Fault: pick(a, refusals...), Part: pick(a, Part{}, a.somePart()), Share: pick(a, 0, 0, 0.3)},
			Spell{Calls: sends, Fault: pick(a, refusals...), Part: a.somePart()},
			Spell{Calls: sends, Fault: pick(a, mishaps...), Share: pick(a, 0, 0.3)},
			Spell{Calls: sends, Fault: pick(a, mishaps...), Share: pick(a, 0, 0.3)},
			Spell{Calls: pick(a, estimates, estimates, keyed, keyed[1:2], keyed[3:4]), Fault: pick(a, refusals[:2]...)},
			Spell{Calls: estimates, Fault: pick(a, refusals[:8]...), Part: a.somePart()},
			Spell{Calls: keyed, Fault: pick(a, sumetest.Fault{Status: 401, Code: "unauthorized"}, sumetest.Fault{Code: sumeclient.CodeUnreachable})},
		)
		spell.From, spell.Until = span()
		a.Spells = append(a.Spells, spell)
	}
	if a.oneIn(8) {
		a.Broke.From, a.Broke.Until = span()
	}
	if a.oneIn(6) {
		a.Acts = append(a.Acts, Act{At: a.sometime(), What: KillWorkers, For: a.seconds(1, 5, 90)})
	}
}

func (a *author) addLoss() {
	switch at := a.sometime() + time.Second; a.IntN(8) {
	case 0, 1:
		backupAt := time.Duration(a.Float64() * a.Float64() * float64(at)).Truncate(time.Millisecond)
		a.Acts = append(a.Acts, Act{At: at, What: Restore, BackupAt: backupAt, For: a.seconds(5, 5, 90, 700)})
	case 2:
		a.Acts = append(a.Acts, Act{At: at, What: Wipe, For: a.seconds(0, 0, 30)})
	}
}

// addLostChange backs up work that has just arrived, cancels or replaces it, and restores that backup. Only the
// backup's age can show a lost cancel, and only a job with no record a lost replacement.
func (a *author) addLostChange() {
	work := a.IntN(len(a.Work))
	at := a.Work[work].At + time.Millisecond
	change := Act{At: at + time.Millisecond, What: Cancel, Work: work, Share: 1}
	restore := Act{At: at + a.seconds(1, 1, 20), What: Restore, BackupAt: at, For: 700 * time.Second}
	if a.oneIn(2) {
		change.What, restore.At, restore.For = Replace, at+a.seconds(5, 20, 40), 5*time.Second
	}
	a.Acts = append(a.Acts, change, restore)
}

// addBadNeighbour breaks one part for good. Nothing else goes wrong, and no cap is reached, so that the rest can be
// compared with the same story in which that part is healthy.
func (a *author) addBadNeighbour() {
	if a.oneIn(2) {
		a.Settings.MaxCentsPerDay = new(int64(1e7))
	}
	bad := &a.Work[0]
	bad.At, bad.Every, bad.Count = 0, 0, pick(a, 8, 24, 60)
	for i := range a.Work { // with longer jobs, the order of the healthy work would differ by more than the delay
		a.Work[i].JobTime = min(a.Work[i].JobTime, 30*time.Second)
	}
	a.Broken = &Breakage{
		Part: pick(a, Part{Caller: bad.Caller}, Part{Work: bad.Name}, Part{Model: bad.Model}),
		How:  pick(a, Refused, Refused, Refused, Refused, Refused, NeverStart, NeverStart, AllFail, ManyPrices),
	}
	if a.Broken.Part.Work != "" {
		bad.Batching = OneBatch
	}
	switch a.Broken.How {
	case Refused:
		spell := Spell{Calls: sends, Part: a.Broken.Part, Fault: pick(a, refusals...), Until: Never}
		if spell.Fault.Code == retrypolicy.CodeUnknownModel && spell.Part.Work != "" { // Sume knows a model or not
			a.Broken.Part = Part{Model: bad.Model}
			spell.Part = a.Broken.Part
		}
		if a.oneIn(10) && spell.Part.Work == "" {
			spell.Calls, spell.Fault = estimates, refusals[0]
		}
		a.Spells = append(a.Spells, spell)
	case NeverStart:
		for name, m := range a.Models { // a job that is never billed would keep its caller's other unpriced work waiting
			if m.Pricing == OnlyTheBill {
				a.Models[name] = Model{Cents: m.Cents, Pricing: NoEstimate}
			}
		}
	case ManyPrices:
		bad.Caller, bad.OwnPrices, bad.Batching, bad.Count, bad.JobTime = "pricey", true, OwnBatches, 150, time.Second
		a.Broken.Part, a.Settings.MaxCentsPerDay, a.Sume.Running, a.Sume.Writes = Part{Caller: bad.Caller}, new(int64(1e7)), 40, 1200
	default:
	}
}
