package scenario

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/sumeq/sumeq/internal/admission"
	"github.com/sumeq/sumeq/internal/lifecycle"
	"github.com/sumeq/sumeq/internal/lifecycle/loss"
	"github.com/sumeq/sumeq/internal/lifecycle/sweep"
	"github.com/sumeq/sumeq/internal/store/queue"
	"github.com/sumeq/sumeq/internal/sumeclient"
	"github.com/sumeq/sumeq/request"
)

// This file makes the calls of package dispatch, in its order.

// A leader is the dispatcher's term.
type leader struct {
	// admission is the last dispatcher's while leads is false.
	admission *admission.Admission
	leads     bool
	// term changes when a dispatcher ends, which ends all that it had planned.
	term int
	// roundAt is when the next round is planned, and loopsAt when the loops are next due.
	roundAt, loopsAt time.Duration
	// idle is the pause between rounds while nothing happens.
	idle     time.Duration
	searched admission.Gap
}

func must(err error) {
	if err != nil {
		panic(err)
	}
}

// save stores the dispatcher's state. A real one does that in every round, but only a successor can tell.
func (f *fleet) save() {
	if f.leads {
		var err error
		f.data.state, err = json.Marshal(&f.admission.State, json.OmitZeroStructFields(true))
		must(err)
	}
}

func (f *fleet) stopLeader() {
	f.save()
	f.leads = false
	f.term++
}

func (f *fleet) killLeader() {
	if f.down {
		return
	}
	f.stopLeader()
	f.inTerm(takeoverTime, f.takeLead)
}

// inTerm plans something that happens only if the dispatcher is still the same.
func (f *fleet) inTerm(wait time.Duration, do func()) {
	term := f.term
	f.after(wait, func() {
		if f.term == term {
			do()
		}
	})
}

func (f *fleet) takeLead() {
	var state admission.State
	if f.data.state != nil {
		must(json.Unmarshal(f.data.state, &state))
	}
	var slots []admission.SlotChange
	for r := range f.data.all() {
		if slot := r.Slot(); slot != (admission.Slot{}) {
			slots = append(slots, admission.SlotChange{ID: r.ID, Slot: &slot})
		}
		if r.inLine {
			f.data.touch(r.WaitingLine())
		}
	}
	f.log("a dispatcher starts")
	a := admission.Resume(state, f.story.Settings, slots, f.data.prices, f.now())
	silence := admission.Silence{AliveAt: a.SavedAt, RedisSince: f.redisSince, Unused: a.SavedAt.IsZero(), Wiped: a.SavedAt.IsZero() && f.sawData}
	if silence.Unused && len(f.data.ids) > 0 {
		silence.AliveAt = f.data.records[f.data.ids[0]].CreatedAt
	}
	if silence.Unused {
		f.looksNew = !silence.Wiped && (len(f.sume.jobs) == 0 || f.elapsed-f.sume.jobs[0].Created < f.story.Sume.ListLag)
	}
	a.NoteSilence(silence, f.now())
	f.leader = leader{admission: a, leads: true, term: f.term, roundAt: Never, idle: cmp.Or(f.idle, idleRound)}
	f.sawData = true
	f.planRound(0)
}

func (f *fleet) planRound(wait time.Duration) {
	at := f.elapsed + wait
	if !f.leads || at >= f.roundAt {
		return
	}
	f.roundAt = at
	f.inTerm(wait, func() {
		if f.roundAt == at {
			f.roundAt = Never
			f.round()
		}
	})
}

func (f *fleet) round() {
	a, now := f.admission, f.now()
	if f.elapsed >= f.loopsAt {
		f.loopsAt = f.elapsed + time.Second
		f.probe()
		f.lookUpDoubts()
		f.searchGap()
	}
	feed := f.readFeed()
	a.TakeIn(f.view(), feed, now)
	if accounts := a.AccountsToReview(now); len(accounts) > 0 {
		for name, alerts := range a.Review(f.standings(accounts), now) {
			f.data.edit(name, func(a *account) { a.standing.Alerted = alerts })
		}
	}
	decision := a.Decide(feed, now)
	a.SavedAt = now
	maps.Copy(f.data.prices, a.Prices.TakeChanges())
	for _, alert := range a.TakeAlerts() {
		f.log("alert: %s %s %s %s: %s", alert.Event, alert.Hold.Reason, alert.Hold.Scope, alert.Hold.Cause.Code, alert.Summary)
		f.alerts = append(f.alerts, alert)
	}
	for _, id := range decision.Cancels {
		f.update(id, (*record).GrantCancel)
	}
	if len(decision.Grants) > 0 {
		f.grant(decision.Grants)
		f.planRound(roundTime)
	}
	for _, q := range a.Questions(now) {
		f.inTerm(f.lag(), func() { f.estimate(q) })
	}
	if at := a.NextAt(now); !at.IsZero() {
		f.planRound(max(roundTime, at.Sub(now)))
	}
	f.planRound(f.idle)
}

func (f *fleet) readFeed() admission.Feed {
	d := f.data
	feed := admission.Feed{Events: d.events}
	for _, l := range d.changed {
		state := admission.LineState{Line: l, Size: len(d.lines[l])}
		if state.Size > 0 {
			state.First = d.lines[l][0].ID
		}
		feed.Lines = append(feed.Lines, state)
	}
	for _, id := range d.cancels {
		if !d.records[id].CancelAt.After(f.now()) {
			feed.Cancels = append(feed.Cancels, id)
		}
	}
	d.events, d.changed = nil, d.changed[:0]
	return feed
}

func (f *fleet) view() admission.Fleet {
	view := admission.Fleet{Replicas: replicas, PausedAccounts: f.data.paused}
	for _, p := range request.Priorities() {
		if f.data.queued[p] > 0 {
			view.Queued = append(view.Queued, p)
		}
	}
	return view
}

func (f *fleet) standing(name admission.Account) admission.Standing {
	if name == (admission.Account{}) {
		return f.data.standing(name, f.story.Settings.Limits(), f.now())
	}
	return f.data.standing(name, nil, f.now())
}

func (f *fleet) standings(accounts []admission.Account) admission.Standings {
	standings := make(admission.Standings, len(accounts))
	for _, name := range accounts {
		standings[name] = f.standing(name)
	}
	return standings
}

func (f *fleet) grant(grants []admission.Grant) {
	wanted, fronts := admission.Wanted(grants), map[admission.Line][]admission.Order{}
	for _, g := range grants {
		if _, read := fronts[g.Line]; !read {
			fronts[g.Line] = f.readFront(g.Line, wanted[g.Line])
		}
	}
	choice := f.admission.Choose(grants, fronts, f.standings(admission.AccountsOf(grants)), f.now())
	for _, pick := range choice.TooDear {
		f.update(pick.ID, func(r *record) bool { r.StandAside(pick); return true })
	}
	for _, pick := range choice.Picks {
		f.update(pick.ID, func(r *record) bool { r.Grant(pick); return true })
	}
}

// readFront reads the first n requests of a line, and leaves out those that an orphan belongs to.
func (f *fleet) readFront(l admission.Line, n int) (front []admission.Order) {
	d := f.data
	d.touch(l)
	for _, r := range slices.Clone(d.lines[l][:min(n, len(d.lines[l]))]) {
		var key string
		claim := func(r *record) (found bool) {
			key, found = d.orphans.Claim(&r.Request, r.input.priceKey)
			return found
		}
		if len(d.orphans) > 0 && f.update(r.ID, claim) {
			d.forgetOrphan(key)
		} else {
			front = append(front, r.Order(r.input.priceKey))
		}
	}
	return front
}

func (f *fleet) estimate(q admission.Question) {
	news := admission.Estimate{Key: q.Key, Void: true}
	f.update(q.ID, func(r *record) (changed bool) {
		if o := r.Order(r.input.priceKey); q.Key == o.PriceKey || q.Key == o.OwnKey {
			cents, refusal := f.sume.estimate(r.input)
			f.log("estimate for %s: %d %v", r.ID, cents, refusal)
			news, changed = r.Estimated(q, cents, refusal)
		}
		return changed
	})
	f.tell(admission.Event{Estimate: &news})
}

// probe makes the free reads that can show a hold's fault to be over.
func (f *fleet) probe() {
	for _, h := range f.admission.Holds {
		if h.Reason == admission.Key {
			f.tell(admission.Event{Probe: admission.ProbeKey(keyMark, f.sume.list().Refusal, f.now())})
		} else if balance := f.sume.balance(); h.NeedsBalance() && balance.OK {
			f.tell(admission.Event{Probe: h.ProbeBalance(balance.Value, f.now())})
		}
	}
}

func (f *fleet) lookUpDoubts() {
	for _, id := range slices.Clone(f.data.doubts) {
		if r := f.data.records[id]; !f.now().Before(r.ListTrustedAt()) {
			lookup := f.lookUp(r)
			f.update(id, func(r *record) bool { return lookup.Refusal == nil && r.LookedUpWhileIdle(lookup) })
		}
	}
}

func (f *fleet) searchGap() {
	gap := f.admission.Gap
	if !gap.NeedsSearch(f.now()) || gap == f.searched {
		return
	}
	list := f.sume.list()
	if list.Refusal != nil {
		f.tell(loss.FailedSearch(gap, list, f.now())...)
		return
	}
	var jobs []*loss.Job
	since := loss.Since(gap, retention)
	for _, listed := range list.Jobs {
		if job := loss.JobOf(listed); job.Ours() && job.Matters() && !job.Created.Before(since.Add(-loss.ClockSlack)) {
			jobs = append(jobs, job)
		}
	}
	matcher := loss.NewMatcher(jobs)
	for r := range f.data.all() {
		matcher.Match(&r.Request)
	}
	losses := matcher.Losses(since)
	search := losses.Search(gap, f.now())
	f.log("the job list is searched: %d unsent, %d unrecorded, %d earlier", search.Unsent, search.Unrecorded, search.Earlier)
	if !gap.NeedsPerson(search) {
		f.adopt(losses)
	}
	f.searched = gap
	f.tell(admission.Event{GapSearch: &search})
}

func (f *fleet) adopt(losses loss.Losses) {
	for _, job := range losses.Unbound {
		f.update(job.RequestID, func(r *record) bool { return job.Bind(&r.Request, r.input.priceKey) })
		f.data.forgetOrphan(job.Key)
	}
	for key, orphan := range losses.Orphans(f.now()) {
		f.data.keepOrphan(key, orphan)
	}
}

// repair shows the sweep a record whose task is as given, and applies its remedy.
func (f *fleet) repair(id string, seen sweep.Sighting) {
	f.update(id, func(r *record) bool {
		seen.Request, seen.InLine, seen.HasGroup = &r.Request, r.inLine, true
		remedy := seen.Remedy()
		r.inLine = r.inLine || remedy == sweep.JoinLine
		return remedy != sweep.LeaveAlone && remedy.Apply(&r.Request, maxTries) == nil
	})
}

// takeOver is the sweep's look at the sends that began before the workers did.
func (f *fleet) takeOver(workersStarted time.Time) {
	for r := range f.data.all() {
		if r.Sending() && r.SendingSince.Before(workersStarted) && !f.down {
			f.repair(r.ID, sweep.Sighting{Task: queue.Active, WorkerLost: true})
		}
	}
}

func (f *fleet) lookUp(r *record) lifecycle.Lookup {
	query := r.Query()
	refusal := lifecycle.Search([]*lifecycle.Query{query}, slices.Values([]sumeclient.Reply{f.sume.list()}))
	return lifecycle.Lookup{Began: f.now(), Job: query.Job, Refusal: refusal}
}
