package admission

import (
	"time"

	"github.com/sumeq/sumeq/internal/retrypolicy"
)

// This file counts the runs of failures, and opens the holds that the rules of reasons.go call for.

const (
	// pollPatience is how long polls must have been failing, since a short blip of them harms nothing.
	pollPatience = 4 * time.Second
	// maxRuns bounds the runs that are remembered, and maxThings the things that one tells apart.
	maxRuns, maxThings = 10_000, 5
)

// A run counts the failures in a scope since its last success, by the thing that failed. In a batch
// that is a request, in a model a batch, in a kind a model, and in all work a kind.
type run struct {
	failures map[string]int
	since    time.Time
}

func (r *run) add(thing string, now time.Time) {
	if r.failures == nil {
		r.failures, r.since = map[string]int{}, now
	}
	if _, known := r.failures[thing]; known || len(r.failures) < maxThings {
		r.failures[thing]++
	}
}

func (r *run) total() (n int) {
	for _, count := range r.failures {
		n += count
	}
	return n
}

func (r *run) reaches(t threshold) bool {
	repeaters := 0
	for _, count := range r.failures {
		if t.repeats > 0 && count >= t.repeats {
			repeaters++
		}
	}
	return len(r.failures) >= t.things || repeaters >= 2
}

type evidence struct {
	// sends has a run for each caller's scopes, and for the same scopes of all callers together.
	sends map[Scope]map[Reason]*run
	// unreached is the sends that failed for no reason of their own: no connection, or a 429 that does not end.
	unreached run
	polls     run
	codes     map[codeRunKey]codeRun
}

func newEvidence() evidence {
	return evidence{sends: map[Scope]map[Reason]*run{}, codes: map[codeRunKey]codeRun{}}
}

func (e *evidence) runOf(reason Reason, scope Scope) *run {
	if e.sends[scope] == nil {
		e.sends[scope] = map[Reason]*run{}
	}
	if e.sends[scope][reason] == nil {
		e.sends[scope][reason] = &run{}
	}
	return e.sends[scope][reason]
}

// failures counts a scope's failures of these sorts since Sume last accepted one of its sends.
func (e *evidence) failures(s Scope, reasons ...Reason) (n int) {
	for _, reason := range reasons {
		if r := e.sends[s][reason]; r != nil {
			n += r.total()
		}
	}
	return n
}

// failing reports whether the line's last few sends have all failed.
func (e *evidence) failing(l Line) bool {
	return e.unreached.total() >= 2 || e.failures(l.Scope(OneBatch), Outage) >= 2
}

func (a *Admission) weighAnswer(answer Answer, throttledAgain bool, now time.Time) {
	if len(a.evidence.sends)+len(a.evidence.codes) > maxRuns {
		a.evidence = newEvidence()
	}
	r := answer.Refusal
	if r == nil {
		a.weighSuccess(answer, now)
		return
	}
	switch scope, stopsAll := r.stopsAll(); {
	case stopsAll && (answer.Call == Submit || scope.Level == OneKey):
		a.open(r.hold(r.rule(), scope), answer.SentAt, now)
	case answer.Call != Submit:
		a.weighFailedPoll(answer, now)
	case throttledAgain || (r.Effect == retrypolicy.Trouble && r.Code == retrypolicy.CodeUnreachable):
		a.extend(&a.evidence.unreached, inARun, answer.ID, r.hold(Outage.rule(), answer.Line.Scope(OneCaller)), answer, now)
	case r.rule().reason != "":
		a.weighFailedSend(answer, now)
	case r.Action == retrypolicy.Fix && r.Effect == "":
		if slot := a.slots[answer.ID]; slot != nil {
			a.weighRejection(slot, r.Cause, false, now)
		}
		a.repeatTrials(answer, now)
	}
	if r.Action == retrypolicy.Retry {
		a.expectRetry(answer.Line, r.Until)
	}
}

func (a *Admission) weighSuccess(answer Answer, now time.Time) {
	if a.evidence.polls.total() > 0 {
		for _, slot := range a.inOrder {
			slot.failsAlone = slot.Unreadable
		}
	}
	a.evidence.polls = run{}
	if answer.Call == Submit {
		a.evidence.unreached = run{}
		for _, level := range levels {
			scope := answer.Line.Scope(level)
			delete(a.evidence.sends, scope)
			delete(a.evidence.sends, scope.ofAnyCaller())
			delete(a.evidence.codes, codeRunKey{scope: scope})
		}
	}
	a.liftWhere(func(h *Hold) bool {
		proves := h.EndsBy == AnyAnswer || (h.EndsBy == AcceptedSend && answer.Call == Submit && h.Scope.Covers(answer.Line))
		return proves && answer.SentAt.After(h.Since)
	}, now)
}

// weighFailedSend adds a failure to the runs of its line's scopes, narrowest first. Other callers' failures
// can show that the fault is wide, but the hold is always on the caller whose send this was.
func (a *Admission) weighFailedSend(answer Answer, now time.Time) {
	l, row := answer.Line, answer.Refusal.rule()
	things := [len(levels)]string{answer.ID, l.Caller + "/" + l.Batch, l.Model, l.Kind}
	for i, level := range levels {
		scope, needed := l.Scope(level), row.widens
		h, held := answer.Refusal.hold(row, scope), a.findHold(row.reason, scope)
		if level == OneBatch {
			needed = row.opens
		} else if scope != scope.ofAnyCaller() {
			a.extend(a.evidence.runOf(row.reason, scope.ofAnyCaller()), needed, things[i], h, answer, now)
		}
		a.extend(a.evidence.runOf(row.reason, scope), needed, things[i], h, answer, now)
		if held != nil && answer.SentAt.After(held.Since) {
			return // a failure under a hold is explained already, and says nothing about anything wider
		}
	}
}

// extend adds a failure to a run, and opens the hold if the run then reaches the threshold.
func (a *Admission) extend(r *run, needed threshold, thing string, h Hold, answer Answer, now time.Time) {
	r.add(thing, now)
	if h.Reason == Outage && len(r.failures) > 1 && r.total() >= needed.repeats {
		a.troubleGoesOn(answer.Line, now)
	}
	if r.reaches(needed) {
		h.Tried = []string{answer.Line.modelName()}
		a.open(h, answer.SentAt, now)
	}
}

func (a *Admission) weighFailedPoll(answer Answer, now time.Time) {
	r, slot := answer.Refusal, a.slots[answer.ID]
	if r.Effect != retrypolicy.Trouble || slot == nil || slot.failsAlone {
		return
	}
	polls := &a.evidence.polls
	polls.add(answer.ID, now)
	if polls.reaches(inARun) && now.Sub(polls.since) >= a.settings.Haste.Of(pollPatience) {
		h := r.hold(Outage.rule(), slot.Line.Scope(OneCaller))
		h.EndsBy, h.Tried = AnyAnswer, []string{slot.Line.modelName()}
		a.open(h, answer.SentAt, now)
	}
}
