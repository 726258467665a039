package admission

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/sumeq/sumeq/internal/retrypolicy"
)

// A refused input or a failed job is its request's own affair, until a streak of them shows one mistake in all.

const (
	// unknownModelRun refusals as model_not_found hold a model, and rejectedRun with any one code hold a batch.
	unknownModelRun = 5
	rejectedRun     = 20
)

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

// extendStreak adds a refusal or a failed job to a scope's run, and returns its longest streak: the most of them that
// were granted one after another.
// Failures come back sooner than successes, so a request whose outcome is still open breaks a streak.
func (a *Admission) extendStreak(scope Scope, slot *usedSlot, code string, job bool) (most int) {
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
	streak := 0
	for _, order := range slices.Sorted(maps.Keys(failed)) {
		streak++
		if !failed[order] {
			streak = 0
		}
		most = max(most, streak)
	}
	return most
}

// weighRejection counts a refused input or a failed job.
func (a *Admission) weighRejection(slot *usedSlot, cause Cause, job bool, now time.Time) {
	if cause.Code == retrypolicy.CodeUploadGone { // only a send shows which are gone, and one run of their file then mends all
		return
	}
	l, sentAt := slot.Line, slot.Since
	for _, level := range []Level{OneBatch, OneModel} { // for the order of unpriced sends; holds go by streaks
		a.evidence.runOf(Rejected, l.Scope(level)).add(cause.Code, now)
	}
	h := Hold{Reason: Rejected, Scope: l.Scope(OneBatch), Cause: cause}
	if job {
		h.EndsBy = CompletedJob
	}
	if !job && a.extendStreak(l.Scope(OneModel), slot, cause.Code, job) >= unknownModelRun && cause.Code == retrypolicy.CodeUnknownModel {
		h.Scope = l.Scope(OneModel)
		h.Cause.Remedy = "Sume does not know this model. Give its requests another (`enqueue --replace`), or cancel them."
		a.open(h, sentAt, now)
		return
	}
	switch streak := a.extendStreak(l.Scope(OneBatch), slot, cause.Code, job); {
	case streak < rejectedRun: // too few so far
	case l.Batch == "": // these may be end users' own prompts, and the next may be fine
		a.notice(Notice{
			Summary: fmt.Sprintf("%d requests in a row for %s ended with %s (request_id %q); they have no batch, so nothing is held",
				rejectedRun, l.modelName(), cause.Code, cause.RequestID),
			Cause: cause, About: l.Caller,
		}, now)
	default:
		h.Cause.Remedy = "The batch's inputs are probably all wrong in the same way. Look at one (`sumeqctl list --code " +
			cause.Code + "`), then correct them (`enqueue --replace`), and resume the batch."
		a.open(h, sentAt, now)
	}
}
