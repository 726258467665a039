package admission

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/sumeq/sumeq/internal/retrypolicy"
)

// Some faults show only in a run of failures. This file counts those runs, and opens
// a hold with the narrowest scope that explains them.

const (
	// A run shows an outage once manySources different things have failed, or two have each failed repeatFailures times.
	// One request that fails alone never does.
	manySources    = 5
	repeatFailures = 3
	// pollPatience is how long polls must have been failing, since a short blip of them harms nothing.
	pollPatience = 4 * time.Second
	// unknownModelRun refusals as model_not_found hold a model, and rejectedRun with any one code hold a batch.
	unknownModelRun = 5
	rejectedRun     = 20
	// maxRuns bounds the runs that are remembered.
	maxRuns = 10_000
)

// A run counts the failures in a scope since its last success, by their source. For a batch
// a source is a request, for a model it is a batch, for a kind a model, and for everything a kind.
type run struct {
	failures map[string]int
	since    time.Time
}

func (r *run) add(source string, now time.Time) {
	if r.failures == nil {
		r.failures, r.since = map[string]int{}, now
	}
	if _, known := r.failures[source]; known || len(r.failures) < manySources {
		r.failures[source]++
	}
}

func (r *run) total() (n int) {
	for _, count := range r.failures {
		n += count
	}
	return n
}

func (r *run) showsOutage() bool {
	repeaters := 0
	for _, count := range r.failures {
		if count >= repeatFailures {
			repeaters++
		}
	}
	return len(r.failures) >= manySources || repeaters >= 2
}

// A codeRun is the refusals, or the failed jobs, that had one code since the last success.
type codeRun struct {
	code string
	// orders are the latest ones' places among the grants.
	orders []int64
}

type codeRunKey struct {
	scope Scope
	// jobs is true for a run of failed jobs, and false for one of refused sends.
	jobs bool
}

type evidence struct {
	sends map[Scope]*run
	// unreached is the sends that failed for no reason of their own: no connection, or a 429 that does not end.
	unreached run
	polls     run
	codes     map[codeRunKey]codeRun
}

func newEvidence() evidence {
	return evidence{sends: map[Scope]*run{}, codes: map[codeRunKey]codeRun{}}
}

// failing reports whether the line's last few sends have all failed.
func (e *evidence) failing(l Line) bool {
	r := e.sends[l.Scope(OneBatch)]
	return e.unreached.total() >= 2 || (r != nil && r.total() >= 2)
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
	reason, scope, holds := r.HoldScope(answer.Line)
	switch {
	case holds && (answer.Call == Submit || reason == Key):
		a.open(Hold{Reason: reason, Scope: scope, Cause: r.Cause, Replica: r.Replica, NeedUSD: r.NeedUSD, HaveUSD: r.HaveUSD}, answer.SentAt, now)
	case answer.Call != Submit:
		a.weighFailedPoll(answer, now)
	case throttledAgain || (r.Effect == retrypolicy.Trouble && r.Code == retrypolicy.CodeUnreachable):
		a.extend(&a.evidence.unreached, answer.ID, Scope{}, answer, now)
	case r.Effect == retrypolicy.Trouble:
		a.weighFailedSend(answer, now)
	case r.Action == retrypolicy.Fix && r.Effect == "":
		if slot := a.slots[answer.ID]; slot != nil {
			a.weighRejection(slot, r.Cause, false, now)
		}
		for _, h := range a.Holds {
			if h.Reason != Rejected && h.Scope.Covers(answer.Line) && answer.SentAt.After(h.Since) {
				h.TrialAt, h.TrialInterval = now, max(firstOutageInterval, h.TrialInterval/intervalGrowth) // a bad input made this trial useless, so the next comes now, and the interval stops growing
			}
		}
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
		for _, scope := range answer.Line.Scopes() {
			delete(a.evidence.sends, scope)
			delete(a.evidence.codes, codeRunKey{scope: scope})
		}
	}
	a.liftWhere(func(h *Hold) bool {
		proves := h.EndsBy == AnyAnswer || (h.EndsBy == AcceptedSend && answer.Call == Submit && h.Scope.Covers(answer.Line))
		return proves && answer.SentAt.After(h.Since)
	}, now)
}

func (a *Admission) weighFailedSend(answer Answer, now time.Time) {
	l := answer.Line
	runOf := func(level Level) *run {
		if a.evidence.sends[l.Scope(level)] == nil {
			a.evidence.sends[l.Scope(level)] = &run{}
		}
		return a.evidence.sends[l.Scope(level)]
	}
	// A failure under a hold is explained already, and says nothing about anything wider.
	sentUnderHold := func(level Level) bool {
		h := a.findHold(Outage, l.Scope(level))
		return h != nil && answer.SentAt.After(h.Since)
	}

	// Requests with no batch cannot be held on their own, so their failures hold the whole model. That needs a few
	// failures in the model's run too. Any accepted send clears that run, so a healthy batch prevents the hold.
	switch {
	case l.Batch != "":
		a.extend(runOf(OneBatch), answer.ID, l.Scope(OneBatch), answer, now)
	case runOf(OneModel).total() >= repeatFailures:
		a.extend(runOf(OneBatch), answer.ID, l.Scope(OneModel), answer, now)
	default:
		runOf(OneBatch).add(answer.ID, now)
	}
	for _, wider := range []struct {
		below, level Level
		source       string
	}{{OneBatch, OneModel, l.Caller + "/" + l.Batch}, {OneModel, OneKind, l.Model}, {OneKind, Everything, l.Kind}} {
		if sentUnderHold(wider.below) {
			return
		}
		a.extend(runOf(wider.level), wider.source, l.Scope(wider.level), answer, now)
	}
}

// extend adds a failure to a run, and holds the scope if the run then shows an outage.
func (a *Admission) extend(r *run, source string, scope Scope, answer Answer, now time.Time) {
	r.add(source, now)
	if len(r.failures) > 1 && r.total() >= repeatFailures {
		a.troubleGoesOn(answer.Line, now)
	}
	if r.showsOutage() {
		a.open(outage(scope, *answer.Refusal, AcceptedSend), answer.SentAt, now)
	}
}

func (a *Admission) weighFailedPoll(answer Answer, now time.Time) {
	if r := answer.Refusal; r.Effect != retrypolicy.Trouble || a.slots[answer.ID] == nil || a.slots[answer.ID].failsAlone {
		return
	}
	polls := &a.evidence.polls
	polls.add(answer.ID, now)
	if polls.showsOutage() && now.Sub(polls.since) >= a.settings.Haste.Of(pollPatience) {
		a.open(outage(Scope{}, *answer.Refusal, AnyAnswer), answer.SentAt, now)
	}
}

func outage(scope Scope, r Refusal, endsBy Proof) Hold {
	h := Hold{Reason: Outage, Scope: scope, Cause: r.Cause, EndsBy: endsBy, CheapTrials: r.Action == retrypolicy.Retry}
	if h.CheapTrials {
		h.Cause.Remedy = "Check that the workers can reach Sume, and Sume's own status. Work resumes by itself."
	}
	return h
}

func (a *Admission) weighVerdict(slot *usedSlot, v Verdict, now time.Time) {
	if v.Failure != nil {
		a.weighRejection(slot, *v.Failure, true, now)
	} else if v.Completed {
		delete(a.evidence.codes, codeRunKey{slot.Line.Scope(OneBatch), true})
		a.liftWhere(func(h *Hold) bool {
			return h.EndsBy == CompletedJob && h.Scope.Covers(slot.Line) && slot.Since.After(h.Since)
		}, now)
	}
}

// addAndLongestRow adds a refusal or a failed job to a scope's run, and returns the most of them that were granted
// in a row. Failures come back sooner than successes, so a request whose outcome is still open breaks a row.
func (a *Admission) addAndLongestRow(scope Scope, slot *usedSlot, code string, job bool) (most int) {
	const remembered = 10 * rejectedRun
	key := codeRunKey{scope, job}
	r := a.evidence.codes[key]
	if r.code != code {
		r = codeRun{code: code}
	}
	r.orders = append(r.orders[max(0, len(r.orders)-remembered):], slot.order)
	a.evidence.codes[key] = r
	if len(r.orders) < unknownModelRun {
		return len(r.orders)
	}
	failed := map[int64]bool{}
	for _, other := range a.inOrder {
		if scope.Covers(other.Line) && (job || !other.Accepted) {
			failed[other.order] = false
		}
	}
	for _, order := range r.orders {
		failed[order] = true
	}
	row := 0
	for _, order := range slices.Sorted(maps.Keys(failed)) {
		row++
		if !failed[order] {
			row = 0
		}
		most = max(most, row)
	}
	return most
}

// weighRejection counts a refused input or a failed job.
func (a *Admission) weighRejection(slot *usedSlot, cause Cause, job bool, now time.Time) {
	l, sentAt := slot.Line, slot.Since
	h := Hold{Reason: Rejected, Scope: l.Scope(OneBatch), Cause: cause}
	if job {
		h.EndsBy = CompletedJob
	}
	if !job && a.addAndLongestRow(l.Scope(OneModel), slot, cause.Code, job) >= unknownModelRun && cause.Code == retrypolicy.CodeUnknownModel {
		h.Scope = l.Scope(OneModel)
		h.Cause.Remedy = "Sume does not know this model. Give its requests another with `enqueue --replace`, or cancel them."
		a.open(h, sentAt, now)
		return
	}
	switch row := a.addAndLongestRow(l.Scope(OneBatch), slot, cause.Code, job); {
	case row < rejectedRun: // too few so far
	case l.Batch == "": // these may be end users' own prompts, and the next may be fine
		a.notice(Notice{
			Summary: fmt.Sprintf("%d requests in a row for %s ended with %s (request_id %q); they have no batch, so nothing is held",
				rejectedRun, l.modelName(), cause.Code, cause.RequestID),
			Cause: cause,
		}, now)
	default:
		h.Cause.Remedy = "The batch's inputs are probably all wrong in the same way. Look at one with `sumeqctl list --code " +
			cause.Code + "`, then correct them with `enqueue --replace`, and resume the batch."
		a.open(h, sentAt, now)
	}
}
