// Package loss works out which of Sume's jobs Redis has lost track of, and gives them back to their
// requests. It is pure: package reconcile does the reading and the writing.
package loss

import (
	"cmp"
	"time"

	"github.com/sumeq/sumeq/internal/admission"
	"github.com/sumeq/sumeq/internal/lifecycle"
	"github.com/sumeq/sumeq/internal/retrypolicy"
	"github.com/sumeq/sumeq/internal/sumeclient"
	"github.com/sumeq/sumeq/internal/validate"
)

// ClockSlack takes the search after a loss this far back past the loss, in case Sume's clock is behind the fleet's.
// It is short, since sends wait for that search. A job that it misses is found again by its idempotency key.
const ClockSlack = 10 * time.Second

// A Job is the little of a listed job that is kept, since there may be millions.
type Job struct {
	ID, Key, Status string
	// Ended is zero while it is unfinished.
	Created, Ended time.Time
	// Dead means that it made nothing and costs nothing.
	Dead bool
	// Cost is its final bill. Price is that, or else Sume's hold. Either is nil if Sume has not said.
	Cost, Price *int64
}

// JobOf keeps that much of a job.
func JobOf(j sumeclient.Job) *Job {
	cost, _ := j.Cost()
	return &Job{
		ID: j.ID, Key: j.IdempotencyKey, Status: j.Status, Created: j.CreatedAt.Time, Ended: j.CompletedAt.Time, Dead: j.Dead(),
		Cost: cost, Price: cmp.Or(cost, j.Price()),
	}
}

// Ours reports whether the job looks like sumeq's, and not another application's.
func (j *Job) Ours() bool { return validate.IsKey(j.Key) }

// Matters reports whether a request must follow the job and buy no other: it is live, or sumeq has canceled it.
func (j *Job) Matters() bool { return !j.Dead || (j.Status == sumeclient.Canceled && j.Ours()) }

// Losses are the jobs that the records do not name.
type Losses struct {
	// Unbound jobs were made under the key of a record that has no job.
	Unbound []Unbound
	// Unrecorded jobs have no record at all. Failed ones are left out.
	Unrecorded []*Job
	// MayBeReplaced means that one of those is younger than a request that waits; see admission.GapSearch.
	MayBeReplaced bool
}

// An Unbound job is the record's own.
type Unbound struct {
	*Job
	RequestID string
	// InDoubt means that the record knows that it may have a job, so nothing was lost.
	InDoubt bool
}

// Bind gives the job to its request. It reports false if the request has moved on meanwhile.
func (u Unbound) Bind(r *lifecycle.Request, priceKey string) bool {
	if r.JobID != "" || r.Sending() || r.IdempotencyKey != u.Key {
		return false
	}
	r.Adopt(u.ID, r.Rekeys, u.Price, priceKey)
	return true
}

// Since is the time from which a gap's jobs must be listed. Records are kept for retention.
func Since(gap admission.Gap, retention time.Duration) time.Time {
	if gap.WholeList {
		return gap.Until.Add(-retention)
	}
	return gap.From
}

// UnrecordedCents is what sumeq's own unrecorded jobs cost.
func (l Losses) UnrecordedCents() (cents int64) {
	for _, job := range l.Unrecorded {
		if job.Ours() && job.Price != nil {
			cents += *job.Price
		}
	}
	return cents
}

// Search reports the losses as the result of a gap's search, which began at that time.
func (l Losses) Search(gap admission.Gap, began time.Time) admission.GapSearch {
	search := admission.GapSearch{Stage: gap.Stage, Began: began, UnrecordedCents: l.UnrecordedCents(), MayBeReplaced: l.MayBeReplaced}
	count := func(job *Job, since *int) {
		if gap.WholeList && job.Created.Before(gap.From) {
			since = &search.Earlier
		}
		*since++
	}
	for _, job := range l.Unbound {
		if !job.InDoubt {
			count(job.Job, &search.Unsent)
		}
	}
	for _, job := range l.Unrecorded {
		if job.Ours() {
			count(job, &search.Unrecorded)
		}
	}
	return search
}

// FailedSearch returns what the dispatcher must hear when Sume has refused the job list for a gap.
func FailedSearch(gap admission.Gap, reply sumeclient.Reply, began time.Time) (events []admission.Event) {
	answer := lifecycle.AnswerOf(admission.Read, reply, began, began)
	deadKey := answer.Refusal.Effect == retrypolicy.HoldKey
	if deadKey && !gap.Routine() { // no send will come to find that out
		events = append(events, admission.Event{Answer: &answer})
	}
	return append(events, admission.Event{GapSearch: &admission.GapSearch{
		Stage: gap.Stage, Failure: &answer.Refusal.Cause, Hopeless: answer.Refusal.Action == retrypolicy.Fix && !deadKey,
	}})
}
