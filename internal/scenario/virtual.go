package scenario

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"strconv"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/sumeq/sumeq/internal/admission"
	"github.com/sumeq/sumeq/internal/lifecycle"
	"github.com/sumeq/sumeq/internal/sumeclient"
	"github.com/sumeq/sumeq/request"
)

// These stand for the real fleet's own delays and settings.
const (
	roundTime    = 5 * time.Millisecond
	idleRound    = 500 * time.Millisecond
	maxQueueLag  = 100 * time.Millisecond // from a grant or a due time until asynq starts the handler
	takeoverTime = 3 * time.Second
	maxTries     = 8
)

// Virtual is a fleet on a virtual clock. Set its exported fields, then call Run once.
type Virtual struct {
	Settings admission.Settings
	// KillLeaderEvery replaces the dispatcher that often, by one that has only what the last had saved.
	KillLeaderEvery time.Duration
	// PollFault, if set, is asked before each poll for a refusal to answer it with.
	PollFault func(id string, at time.Duration) *sumeclient.Refusal

	// Run fills these in.
	Result
	Admission *admission.Admission
	Requests  []*lifecycle.Request
	Alerts    []admission.Alert
	// MostHeld is the most slots that the fleet ever held.
	MostHeld int

	clock
	sume   virtualSume
	random *rand.Rand
	lines  map[admission.Line][]*virtualRequest
	slots  map[string]admission.Slot
	events []admission.Event
	// roundAt is when the next round is planned, and leaderFrom when there is a leader again.
	roundAt, leaderFrom time.Duration
	queued              map[request.Priority]int
}

type virtualRequest struct {
	lifecycle.Request
	arrival int
}

// Run plays a scenario to its end.
func (v *Virtual) Run(s Scenario) Result {
	v.Result = Result{Scenario: s}
	v.sume = virtualSume{clock: &v.clock, Result: &v.Result, maxRunning: s.Sume.Running}
	v.random, v.Admission = rand.New(rand.NewPCG(s.Seed, 1)), admission.New(admission.State{}, v.Settings)
	v.lines, v.slots, v.queued = map[admission.Line][]*virtualRequest{}, map[string]admission.Slot{}, map[request.Priority]int{}
	v.roundAt = Never
	v.sume.fill()
	for _, w := range s.Work {
		for n := range w.Count {
			v.after(w.EnqueuedAt(n), func() { v.enqueue(w, n) })
		}
	}
	if s.LaterRunning > 0 {
		v.after(s.Length/2, func() { v.sume.maxRunning = s.LaterRunning; v.sume.fill() })
	}
	for at := v.KillLeaderEvery; at > 0 && at < s.Length; at += v.KillLeaderEvery {
		v.after(at, v.replaceLeader)
	}
	v.runUntil(s.Length)
	return v.Result
}

func (v *Virtual) enqueue(w Work, n int) {
	record := request.Record{ID: w.ID(n), Kind: w.Kind(), Model: w.Name, Batch: w.Name, Priority: w.Priority}
	r := &virtualRequest{lifecycle.New(record, "", "", lifecycle.Moment{Now: v.now()}), len(v.Requests)}
	v.Requests = append(v.Requests, &r.Request)
	v.queued[w.Priority]++
	v.joinLine(r)
}

func (v *Virtual) joinLine(r *virtualRequest) {
	line := v.lines[r.Line()]
	i, _ := slices.BinarySearchFunc(line, r, func(a, b *virtualRequest) int { return cmp.Compare(a.arrival, b.arrival) })
	v.lines[r.Line()] = slices.Insert(line, i, r)
	v.planRound(roundTime)
}

func (v *Virtual) tell(e admission.Event) {
	v.events = append(v.events, e)
	v.planRound(roundTime)
}

// change does what the store does: it applies a change at the present time, and tells of the slot.
func (v *Virtual) change(r *virtualRequest, change func()) {
	wasQueued := r.State == request.Queued
	r.Now, r.Chance = v.now(), v.random.Float64()
	change()
	r.Settle()
	if wasQueued && r.State != request.Queued {
		v.queued[r.Priority]--
	}
	switch slot := r.Slot(); slot {
	case v.slots[r.ID]:
	case admission.Slot{}:
		delete(v.slots, r.ID)
		v.tell(admission.Event{Slot: &admission.SlotChange{ID: r.ID}})
	default:
		v.slots[r.ID], v.MostHeld = slot, max(v.MostHeld, len(v.slots))
		v.tell(admission.Event{Slot: &admission.SlotChange{ID: r.ID, Slot: &slot}})
	}
	if notice := r.Notice(); notice != nil {
		v.tell(admission.Event{Notice: notice})
	}
}

func (v *Virtual) planRound(wait time.Duration) {
	at := max(v.elapsed+wait, v.leaderFrom)
	if at >= v.roundAt {
		return
	}
	v.roundAt = at
	v.after(at-v.elapsed, func() {
		if v.roundAt == at {
			v.roundAt = Never
			v.round()
		}
	})
}

func (v *Virtual) round() {
	if v.elapsed < v.leaderFrom {
		v.planRound(0)
		return
	}
	a, now := v.Admission, v.now()
	fleet := admission.Fleet{Replicas: []admission.Replica{{Kinds: []string{"image", "video"}}}}
	for p, n := range v.queued {
		if n > 0 {
			fleet.Queued = append(fleet.Queued, p)
		}
	}
	a.SetFleet(fleet)
	for _, e := range v.events {
		a.Apply(e, now)
	}
	v.events = v.events[:0]
	for _, w := range v.Work { // in a fixed order, so that a run can be repeated
		line := admission.Line{Priority: w.Priority, Batch: w.Name, Kind: w.Kind(), Model: w.Name}
		a.SetWaiting(line, len(v.lines[line]), "") // no line is ever set aside, so its first request does not matter
	}
	a.Tick(now)
	for _, g := range a.Release(now) {
		v.grant(g)
	}
	v.Alerts = append(v.Alerts, a.TakeAlerts()...)
	if at := a.NextAt(now); !at.IsZero() {
		v.planRound(max(roundTime, at.Sub(now)))
	}
	v.planRound(idleRound)
}

func (v *Virtual) replaceLeader() {
	var saved admission.State
	text, err := json.Marshal(&v.Admission.State)
	if err = cmp.Or(err, json.Unmarshal(text, &saved)); err != nil {
		panic(err)
	}
	v.Admission, v.leaderFrom = admission.New(saved, v.Settings), v.elapsed+takeoverTime
	for id, slot := range v.slots {
		v.Admission.Apply(admission.Event{Slot: &admission.SlotChange{ID: id, Slot: &slot}}, v.now())
	}
}

func (v *Virtual) lag() time.Duration { return time.Duration(v.random.Int64N(int64(maxQueueLag))) }

func (v *Virtual) grant(g admission.Grant) {
	line, i := v.lines[g.Line], 0
	if g.LeastTried {
		front := line[:min(len(line), admission.LeastTriedAmong)]
		i = slices.Index(front, slices.MinFunc(front, func(a, b *virtualRequest) int { return cmp.Compare(a.Attempts, b.Attempts) }))
	}
	r := line[i]
	copy(line[1:], line[:i])
	v.lines[g.Line] = line[1:]
	v.change(r, func() { r.Grant(g.Free) })
	v.after(v.lag(), func() { v.send(r) })
}

func (v *Virtual) send(r *virtualRequest) {
	if v.now().Before(v.Admission.Writes.PausedUntil) { // as a stop would
		v.tell(admission.Event{UnusedGrant: r.GrantedAt})
		v.change(r, r.ReturnGrant)
		v.joinLine(r)
		return
	}
	grantedAt := r.GrantedAt
	v.change(r, func() { r.Claim("", true) })
	if !r.Sending() {
		v.tell(admission.Event{UnusedGrant: grantedAt})
		v.next(r)
		return
	}
	sentAt, reply := v.now(), v.sume.submit(r.ID)
	v.after(v.Sume.SubmitTime+time.Millisecond, func() {
		wait := r.WaitAfter(reply)
		v.answer(admission.Submit, r, reply, sentAt, wait)
		v.change(r, func() { r.Answered(reply, wait, maxTries) })
		v.next(r)
	})
}

func (v *Virtual) answer(call admission.Call, r *virtualRequest, reply sumeclient.Reply, sentAt time.Time, wait time.Duration) {
	answer := lifecycle.AnswerOf(call, reply, sentAt, v.now().Add(wait))
	answer.ID, answer.Line = r.ID, r.Line()
	v.tell(admission.Event{Answer: &answer})
}

// next plans a request's next step.
func (v *Virtual) next(r *virtualRequest) {
	switch wait := r.DueAt().Sub(v.now()); r.Step {
	case lifecycle.Send:
		v.after(wait+v.lag(), func() { v.joinLine(r) })
	case lifecycle.Poll:
		v.after(wait+v.lag()/2, func() { v.poll(r) })
	case lifecycle.LookUp, lifecycle.LookBeforeResend: // no refusal here leaves a job to find
		v.after(wait+v.lag(), func() {
			v.change(r, func() { r.LookedUp(lifecycle.Lookup{Began: v.now()}) })
			v.next(r)
		})
	default:
	}
}

func (v *Virtual) poll(r *virtualRequest) {
	index, _ := strconv.Atoi(r.JobID)
	reply := v.sume.status(index)
	if v.PollFault != nil {
		if reply.Refusal = v.PollFault(r.ID, v.elapsed); reply.Refusal != nil {
			reply.Job = sumeclient.Job{}
		}
		v.answer(admission.Read, r, reply, v.now(), 0)
	}
	if reply.Job.Ended() {
		v.tell(admission.Event{Verdict: lifecycle.VerdictOn(r.ID, reply.Job, reply)})
		v.change(r, func() { r.JobEnded(reply.Job, reply, true) })
	} else {
		v.change(r, func() { r.Polled(reply) })
	}
	v.next(r)
}
