package record

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/sumeq/sumeq/internal/retrypolicy"
	"github.com/sumeq/sumeq/request"
)

// ErrState means that the request is in no state for what a person asked.
var ErrState = errors.New("not possible")

// landing is how long Sume may take to list the job of a send that it never answered.
const landing = 10 * time.Second

// Sent counts a send that began at the given time.
func (e *Entry) Sent(at time.Time) {
	e.Attempts++
	e.FirstSentAt, e.LastSentAt = cmp.Or(e.FirstSentAt, at), at
}

// Doubt notes that the last send may have made a job. Only an accepted job or a
// lookup ends the doubt: a later refusal proves nothing.
func (e *Entry) Doubt(unanswered bool, keyMark string) {
	e.DoubtSince, e.DoubtMark = cmp.Or(e.DoubtSince, e.LastSentAt), cmp.Or(e.DoubtMark, keyMark)
	e.Unanswered = e.Unanswered || unanswered
}

// Note records what went wrong without changing the state.
func (e *Entry) Note(f request.Failure) {
	f.OutcomeUnknown = e.Unanswered
	e.Error = &f
}

// After makes the next send or poll wait.
func (e *Entry) After(wait time.Duration) { e.NotBefore = e.Now().Add(wait) }

// Accept binds the request to its job.
func (e *Entry) Accept(jobID string) {
	e.clearDoubt()
	e.JobID, e.KeySpent, e.Error, e.SubmittedAt = jobID, false, nil, e.Now()
	if e.Cancel == request.CancelDone {
		e.Cancel = request.CancelRequested
	}
	e.enter(request.Submitted)
}

// Archive stops the request for a person.
func (e *Entry) Archive(f request.Failure) {
	e.Note(f)
	e.Lookup = false
	e.enter(request.Archived)
}

// GiveUp archives a request whose job cannot be found or ruled out. A cancel
// cannot be honoured then, so it is dropped.
func (e *Entry) GiveUp(f request.Failure) {
	f.Action, e.Cancel = string(retrypolicy.Alert), ""
	e.Archive(f)
}

// Conclude records Sume's verdict on the job.
func (e *Entry) Conclude(verdict request.State) {
	e.JobEnded, e.KeySpent = false, verdict != request.Completed
	if verdict == request.Canceled && e.Cancel != "" {
		e.Cancel = request.CancelDone
	} else if e.Cancel != "" {
		e.Cancel = request.CancelTooLate
	}
	e.enter(verdict)
}

// NoJobFound records a search of the job list, begun at the given time, that did not find the key.
func (e *Entry) NoJobFound(began time.Time) {
	if landed := e.LastSentAt.Add(landing); e.Unanswered && began.Before(landed) {
		e.LookupAt = landed
		return
	}
	if e.JobMentioned() && !e.Unwanted() { // sending again is not safe
		f := *e.Error
		f.Message += "; the job list has no job with this key"
		e.GiveUp(f)
		return
	}
	e.clearDoubt()
	if e.KeySpent {
		e.FirstKey = cmp.Or(e.FirstKey, e.IdempotencyKey)
		e.Rekeys++
		e.IdempotencyKey, e.KeySpent = nextKey(e.FirstKey, e.Rekeys), false
		e.FirstSentAt, e.LastSentAt = time.Time{}, time.Time{}
	}
}

// JobMentioned reports whether Sume's last answer to a submit spoke of a job without naming it.
func (e *Entry) JobMentioned() bool {
	return e.Error != nil && retrypolicy.Action(e.Error.Action) == retrypolicy.Poll
}

func (e *Entry) clearDoubt() {
	e.DoubtSince, e.DoubtMark, e.Unanswered = time.Time{}, "", false
	e.Lookup, e.LookupAt, e.ReadErrors = false, time.Time{}, 0
	if e.Error != nil {
		e.Note(*e.Error)
	}
}

// RequestCancel asks for the request to stop. It changes nothing once Sume has given a verdict.
func (e *Entry) RequestCancel() {
	if e.State == request.Archived {
		e.reopen()
	}
	if !e.State.Ended() && e.Cancel == "" {
		e.Cancel = request.CancelRequested
	}
}

// Redrive gives a stopped request fresh tries. It keeps the key unless that is
// spent, and then changes it only after a lookup has found no live job under it.
func (e *Entry) Redrive() error {
	switch {
	case !e.NeedsPerson() && e.State != request.Canceled:
		return fmt.Errorf("%w: a request that is %s cannot be redriven", ErrState, e.State)
	case e.State != request.Archived && e.Overdue():
		return fmt.Errorf("%w: its expires_at has passed", ErrState)
	}
	if e.KeySpent {
		e.JobID, e.SubmittedAt, e.CostUSDCents, e.Lookup = "", time.Time{}, nil, true
	}
	e.Attempts, e.FullAttempts, e.ReadErrors, e.NotFound = 0, 0, 0, 0
	e.Error, e.Cancel, e.CancelAt = nil, "", time.Time{}
	if e.NotBefore.Before(e.Now()) {
		e.NotBefore = time.Time{} // it joins the back of the line
	}
	e.reopen()
	return nil
}

// Park archives a waiting request at an operator's word.
func (e *Entry) Park() error {
	if e.State != request.Queued || e.Busy() {
		return fmt.Errorf("%w: only a request that waits to be sent can be parked", ErrState)
	}
	e.Archive(request.Failure{Action: string(retrypolicy.Fix), Code: retrypolicy.CodeParked, Message: "an operator archived its task"})
	return nil
}

// Overdue reports whether it is too late to buy.
func (e *Entry) Overdue() bool { return !e.ExpiresAt.IsZero() && !e.Now().Before(e.ExpiresAt) }

// Unwanted reports whether nothing may be bought for the request any more.
func (e *Entry) Unwanted() bool { return e.Cancel == request.CancelRequested || e.Overdue() }

func (e *Entry) reopen() {
	if e.JobID != "" {
		e.enter(request.Submitted)
	} else {
		e.enter(request.Queued)
	}
}

func (e *Entry) enter(state request.State) {
	e.State, e.UpdatedAt, e.EndedAt = state, e.Now(), time.Time{}
	if !state.Ended() {
		return
	}
	e.EndedAt = e.UpdatedAt
	e.Endings++
	if e.CallbackURL != "" {
		e.Callback = &request.Delivery{State: "pending"}
	}
}

// settle runs before every write. It ends an unwanted request once no job can exist.
func (e *Entry) settle() {
	switch {
	case e.State == request.Archived && e.Cancel == request.CancelRequested:
		// A refusal crossed the cancel.
		e.reopen()
		e.settle()
	case e.State != request.Queued || e.Busy() || !e.Unwanted():
	case !e.DoubtSince.IsZero():
		e.Lookup = true
	case e.Cancel == request.CancelRequested:
		e.Lookup, e.Cancel = false, request.CancelDone
		e.enter(request.Canceled)
	default:
		e.Lookup = false
		e.enter(request.Expired)
	}
}
