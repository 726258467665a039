package lifecycle

import (
	"cmp"
	"fmt"
	"time"

	"github.com/sumeq/sumeq/internal/base/redact"
	"github.com/sumeq/sumeq/internal/retrypolicy"
	"github.com/sumeq/sumeq/internal/sumeclient"
	"github.com/sumeq/sumeq/request"
)

const (
	// maxNotFound is how many 404s in a row show that a job is gone, not late.
	maxNotFound = 5
	// unreadableAfter is how many failed reads in a row make a job's slot doubtful. They cover both of its routes.
	unreadableAfter = 4
	// detailsPatience is how long a job that has ended may lack its result, or its
	// bill in a state that is new to us, before the request ends without it.
	detailsPatience = 15 * time.Second
	// billPatience is how long a completed job's bill is read until it is final.
	billPatience = 24 * time.Hour
)

// Polled applies a poll that failed, or that found the job unfinished. No read error uses up a try or fails a job.
func (r *Request) Polled(reply sumeclient.Reply) {
	r.WebhookNew = false
	if reply.Refusal != nil {
		r.readFailed(reply.Refusal)
		return
	}
	r.Error, r.ReadErrors, r.NotFound = nil, 0, 0
	r.learnPrice(reply.Job)
	r.NotBefore = r.Now.Add(retrypolicy.PollWait(reply.PollAfter))
	if reply.Job.Waiting() {
		r.JobQueuedAt = r.Now
	} else {
		r.JobStarted = true
	}
}

func (r *Request) readFailed(f *sumeclient.Refusal) {
	// Replicas with a dead key stop polling. A long backoff would keep the slot idle after the fix.
	r.ReadErrors++
	if f.Status == 401 {
		r.ReadErrors = 1
	}
	r.NotFound++
	if f.Status != 404 || f.Code == sumeclient.CodeUnreadable {
		r.NotFound = 0 // a proxy's 404 says nothing of the job
	}
	if r.ReadErrors > 1 && retrypolicy.Decide(f).Fleet == retrypolicy.Trouble {
		r.PollWholeJob = !r.PollWholeJob
	}
	r.NotBefore = r.Now.Add(r.wait(f, r.ReadErrors))
	switch {
	case r.NotFound < maxNotFound:
		r.note(failure(f, retrypolicy.Poll))
	case r.Cancel == request.CancelRequested:
		r.conclude(request.Canceled, None)
		r.KeySpent = false // the job was never seen dead, so a redrive only looks again
	default:
		r.archive(failure(f, retrypolicy.Fix))
	}
}

// JobEnded applies the news that the job has ended. last is the last reply about it, and
// read is false if that left its details unknown. While details are missing that may still come, they are read again.
func (r *Request) JobEnded(job sumeclient.Job, last sumeclient.Reply, read bool) {
	r.Step, r.JobEndedAt = ReadResult, cmp.Or(r.JobEndedAt, r.Now)
	r.learnPrice(job)
	cents, billed := job.Cost()
	result := cmp.Or(job.Result, &sumeclient.Result{})
	madeFiles := len(request.Record{Kind: r.Kind, Artifacts: result.Artifacts}.MainArtifacts()) > 0
	unclear := job.NewState() && !madeFiles && !billed
	incomplete := unclear || (job.Result == nil && !job.Dead())
	if !read || (incomplete && r.Now.Sub(r.JobEndedAt) < r.Haste.Of(detailsPatience)) {
		r.Polled(last)
		return
	}

	r.CostUSDCents, r.Error = cents, nil
	if code, message := oddity(job, madeFiles); code != "" {
		r.Result = result.Rest
		r.note(request.Failure{Action: string(retrypolicy.Alert), Code: code, Message: message, RequestID: last.RequestID()})
	} else if job.Status == sumeclient.Failed {
		r.note(jobFailure(job, last))
	}
	started := r.startOf(job) // before the ending clears the notes on sends and polls
	switch {
	case job.Status == sumeclient.Canceled:
		r.conclude(request.Canceled, None)
	case job.Dead():
		r.conclude(request.Failed, None)
	case unclear: // neither "completed" nor "failed and refunded" is known to be true
		r.archive(*r.Error)
		return
	case billed:
		r.Artifacts = result.Artifacts
		r.conclude(request.Completed, None)
	default:
		r.Artifacts, r.NotBefore = result.Artifacts, r.Now.Add(retrypolicy.PollWait(last.PollAfter))
		r.conclude(request.Completed, ReadBill)
	}
	r.JobStartedAt = started
}

// jobFailure is the error of a job that failed.
func jobFailure(job sumeclient.Job, last sumeclient.Reply) request.Failure {
	f := failure(cmp.Or(job.Error, &sumeclient.Refusal{Message: "Sume gave no reason", RequestID: last.RequestID()}), retrypolicy.Fix)
	f.Code = cmp.Or(f.Code, retrypolicy.CodeJobFailed)
	return f
}

// oddity names what Sume's documentation does not foresee about an ended job, if anything.
func oddity(job sumeclient.Job, madeFiles bool) (code, message string) {
	switch {
	case job.NewState():
		return retrypolicy.CodeNewState, fmt.Sprintf("the job ended in the state %q, which sumeq does not know", redact.Text(job.Status, 100))
	case job.Dead() || madeFiles:
		return "", ""
	case job.Result == nil:
		return retrypolicy.CodeNoResult, "the job completed, but Sume has no result for it"
	}
	return retrypolicy.CodeNoArtifacts, "the job completed, but its result has no file, or only by-products such as a poster"
}

// BillRead applies a read of a completed job's bill.
func (r *Request) BillRead(reply sumeclient.Reply) {
	var final bool
	r.CostUSDCents, final = reply.Job.Cost()
	r.BillReads++
	r.NotBefore = r.Now.Add(r.wait(cmp.Or(reply.Refusal, &sumeclient.Refusal{BodyWait: reply.PollAfter}), r.BillReads))
	r.nextWhenCompleted(!final && r.Now.Sub(r.EndedAt) < billPatience)
}

// WantsCancel reports whether Sume must be asked, from CancelAt on, to drop the job. Polls go on meanwhile.
func (r *Request) WantsCancel() bool { return r.Step == Poll && r.Cancel == request.CancelRequested }

// CancelAnswered applies the reply to a cancel that did not end the job.
func (r *Request) CancelAnswered(reply sumeclient.Reply) {
	switch f := reply.Refusal; {
	case f == nil:
		r.retryCancel(r.Backoff(3))
	case f.Code == "job_generation_already_started":
		r.Step, r.Cancel, r.NotBefore = Poll, request.CancelTooLate, r.Now.Add(r.wait(f, 1))
	case f.Code == "job_not_cancelable": // it has ended, and the next poll says how
		r.Step, r.Cancel = Poll, request.CancelTooLate
	default:
		r.retryCancel(r.wait(f, 2+r.ReadErrors))
	}
}

// PostponeCancel goes back to polling, when a cancel could not be sent after all.
func (r *Request) PostponeCancel() { r.retryCancel(0) }

func (r *Request) retryCancel(wait time.Duration) {
	r.CancelAt = r.Now.Add(wait)
	if r.Step == Cancel {
		r.Step = Poll
	}
}
