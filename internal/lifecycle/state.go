package lifecycle

import (
	"cmp"
	"fmt"
	"time"

	"github.com/sumeq/sumeq/internal/retrypolicy"
	"github.com/sumeq/sumeq/internal/sumeclient"
	"github.com/sumeq/sumeq/request"
)

// note records what went wrong without changing the state.
func (r *Request) note(f request.Failure) {
	if f = r.blameUploads(f); f.Code == retrypolicy.CodeUploadGone {
		r.dropAddresses()
	}
	r.KeyHasJob, f.OutcomeUnknown = r.SaidToHaveJob(), r.Unanswered
	r.Error = &f
}

func failure(f *sumeclient.Refusal, action retrypolicy.Action) request.Failure {
	return request.Failure{Action: string(action), Status: f.Status, Code: f.Code, Message: f.Message, RequestID: f.RequestID}
}

// Accept binds the request to its job.
func (r *Request) Accept(jobID string) {
	// If a lookup found the job, NotBefore was the wait before a resend, and the polls need not keep to it.
	// After a send's own reply, or one that mentioned the job, it is Sume's wait, and stays.
	if r.Step != Send && !r.JobMentioned() {
		r.NotBefore = time.Time{}
	}
	if !r.Granted() {
		r.SlotSince = r.Now
	}
	r.endGrant()
	r.clearDoubt()
	r.JobID, r.Error, r.SubmittedAt, r.FormerKeys = jobID, nil, r.Now, nil
	r.KeySpent, r.KeyReplays, r.KeyHasJob, r.FundsRekeys, r.FundsKeysTried = false, false, false, 0, 0
	if r.Cancel == request.CancelDone {
		r.Cancel = request.CancelRequested
	}
	r.enter(request.Submitted, Poll)
}

// archive stops the request for a person. If a cancel crossed the refusal, the cancel goes ahead instead.
func (r *Request) archive(f request.Failure) {
	r.note(f)
	if r.Cancel != request.CancelRequested || r.JobID != "" {
		r.enter(request.Archived, None)
	}
}

// giveUp archives a request whose job cannot be found or ruled out. A cancel stands meanwhile.
func (r *Request) giveUp(f request.Failure) {
	f.Action, r.DoubtChecked = string(retrypolicy.Alert), false
	r.note(f)
	r.enter(request.Archived, None)
}

// conclude records Sume's verdict on the job.
func (r *Request) conclude(verdict request.State, next Step) {
	r.KeySpent = verdict != request.Completed
	if verdict == request.Canceled && r.Cancel != "" {
		r.Cancel = request.CancelDone
	} else if r.Cancel != "" {
		r.Cancel = request.CancelTooLate
	}
	r.enter(verdict, next)
}

// RequestCancel asks for the request to stop. For a failed or expired one that only keeps it from being bought later.
func (r *Request) RequestCancel() {
	if r.State == request.Archived {
		r.reopen()
	}
	switch {
	case r.Cancel != "":
	case r.State == request.Failed || r.State == request.Expired:
		r.Cancel = request.CancelDone
	case !r.State.Ended():
		r.Cancel = request.CancelRequested
	}
}

// WithdrawCancel lets a redrive buy a request that was asked to stop.
func (r *Request) WithdrawCancel() { r.Cancel, r.CancelAt = "", time.Time{} }

// Redrive gives a stopped request fresh tries, under the same key. A cancel
// stands: an archived request that was asked to stop only looks for its job again.
func (r *Request) Redrive() error {
	switch {
	case r.Erased():
		return r.CheckNotErased()
	case !r.Stopped() && r.State != request.Canceled:
		return fmt.Errorf("%w: a request that is %s cannot be redriven", request.ErrState, r.State)
	case r.State != request.Archived && r.PastExpiry():
		return fmt.Errorf("%w: its expires_at has passed", request.ErrState)
	case r.State != request.Archived && r.Cancel != "":
		return fmt.Errorf("%w: it was asked to stop; to buy it all the same, name its id to sumeqctl redrive", request.ErrState)
	}
	r.returnToRefusedKey()
	r.KeyHasJob = r.SaidToHaveJob()
	if r.KeySpent {
		r.DeadJobID = cmp.Or(r.JobID, r.DeadJobID)
		r.JobID, r.SubmittedAt, r.CostUSDCents, r.Result = "", time.Time{}, nil, nil
	}
	r.Attempts, r.FullAttempts, r.FreeAttempts, r.Error = 0, 0, 0, nil
	r.reopen()
	if r.KeyReplays && r.Step == Send {
		r.Step = LookUp
	}
	return nil
}

// Revive makes an expired request wait again, with new times. It reports whether it did.
func (r *Request) Revive(runAt, expiresAt time.Time) bool {
	if r.State != request.Expired || r.Cancel != "" || (!expiresAt.IsZero() && !r.Now.Before(expiresAt)) {
		return false
	}
	r.RunAt, r.ExpiresAt = runAt, expiresAt
	r.reopen()
	return true
}

// Park archives a waiting request at an operator's word.
func (r *Request) Park() error {
	if r.State != request.Queued || r.Sending() {
		return fmt.Errorf("%w: only a request that waits to be sent can be parked", request.ErrState)
	}
	r.endGrant()
	r.archive(request.Failure{Action: string(retrypolicy.Fix), Code: retrypolicy.CodeParked, Message: "an operator archived its task"})
	return nil
}

// Unfollow archives a request whose job does not end, at an operator's word. A redrive follows the job again.
func (r *Request) Unfollow() error {
	if r.State != request.Submitted {
		return fmt.Errorf("%w: only a submitted request is followed", request.ErrState)
	}
	r.archive(request.Failure{Action: string(retrypolicy.Fix), Code: retrypolicy.CodeUnfollowed, Message: "an operator stopped following " + r.JobID})
	return nil
}

// Panicked handles a bug in a worker's step. A paid job is followed whatever happens.
func (r *Request) Panicked(message string) {
	if r.State != request.Queued {
		r.NotBefore = r.Now.Add(time.Minute)
		r.retryCancel(time.Minute)
		return
	}
	r.countSend()
	r.doubt(true)
	r.endGrant()
	r.giveUp(request.Failure{Code: retrypolicy.CodePanic, Message: message})
}

// Settle must follow every change. It ends an unwanted request once no job can exist.
func (r *Request) Settle() {
	r.endIfUnwanted()
	if !r.MayBeCharged() && !r.WrittenOff {
		r.Pricing = Pricing{DearCents: r.DearCents}
	}
}

func (r *Request) endIfUnwanted() {
	if r.State != request.Queued || r.Sending() || !r.Unwanted() {
		return
	}
	r.endGrant()
	switch {
	case r.InDoubt():
		r.Step = LookUp
	case r.Cancel == request.CancelRequested:
		r.Cancel = request.CancelDone
		r.enter(request.Canceled, None)
	default:
		r.enter(request.Expired, None)
	}
}

func (r *Request) reopen() {
	if r.JobID != "" {
		r.SlotSince = r.Now
		r.enter(request.Submitted, Poll)
	} else {
		r.enter(request.Queued, Send)
	}
}

func (r *Request) enter(state request.State, next Step) {
	r.State, r.Step, r.UpdatedAt, r.EndedAt, r.LookupAt = state, next, r.Now, time.Time{}, time.Time{}
	r.JobStartedAt = time.Time{}
	r.Dismissed, r.DearCents, r.WrittenOff = false, 0, state == request.Archived && r.JobID != ""
	if !state.Ended() {
		return
	}
	r.EndedAt, r.Progress = r.Now, Progress{}
	if state == request.Completed { // it is never sent again, so it needs no notes on sends
		r.Sends = Sends{}
	}
	if state == request.Completed && next == None {
		r.NotBefore = time.Time{}
	}
	r.noteEnding()
}
