package lifecycle

import (
	"cmp"
	"time"

	"github.com/sumeq/sumeq/internal/retrypolicy"
	"github.com/sumeq/sumeq/internal/sumeclient"
	"github.com/sumeq/sumeq/request"
)

// keyTrustedFor is how long a resend relies on Sume's memory of the idempotency key.
// Neither its lifetime is published, nor whether it holds across API keys.
const keyTrustedFor = time.Hour

// ReturnGrant gives back a grant with which nothing was sent.
func (r *Request) ReturnGrant() { r.endGrant() }

func (r *Request) endGrant() {
	r.GrantedAt, r.FreeGrant, r.SendingSince, r.SendingMark = time.Time{}, false, time.Time{}, ""
}

// Claim takes the grant for a worker whose API key has this mark. Afterwards Sending reports
// whether that worker must send. If not, the grant is gone, and the request has another next step or none.
func (r *Request) Claim(keyMark string, hasInput bool) {
	keyMayBeForgotten := r.Now.Sub(r.DoubtSince) > keyTrustedFor || cmp.Or(r.DoubtMark, keyMark) != keyMark
	switch {
	case r.Unwanted():
		r.endGrant()
	case !hasInput:
		r.endGrant()
		r.archive(noInput)
	case len(r.Uploads.Missing()) > 0:
		r.endGrant()
		r.archive(uploadGone)
	case r.InDoubt() && keyMayBeForgotten:
		r.endGrant()
		r.Step = LookUp
	default:
		r.SendingSince, r.SendingMark = r.Now, keyMark
	}
}

var noInput = request.Failure{Action: string(retrypolicy.Fix), Code: retrypolicy.CodeNoInput, Message: "its input is no longer stored"}

// countSend counts the send that is in progress.
func (r *Request) countSend() {
	began := cmp.Or(r.SendingSince, r.Now)
	r.Attempts++
	r.BodyRefused = false
	r.FirstSentAt, r.LastSentAt = cmp.Or(r.FirstSentAt, began), began
}

// WaitAfter is the wait that the reply to this request's send calls for: before a resend, or before the first poll.
func (r *Request) WaitAfter(reply sumeclient.Reply) time.Duration {
	switch {
	case reply.Refusal != nil:
		return r.wait(reply.Refusal, r.Attempts-r.FullAttempts+1)
	case reply.Job.Ended():
		return 0
	}
	return retrypolicy.PollWait(reply.PollAfter)
}

// JobOf returns the job that the reply to a send names as the request's own, if any.
func JobOf(reply sumeclient.Reply) string {
	if f := reply.Refusal; f != nil && retrypolicy.Decide(f).Action == retrypolicy.Poll {
		return f.JobID()
	}
	return reply.Job.ID
}

// Answered applies the reply to a send. wait comes from WaitAfter.
func (r *Request) Answered(reply sumeclient.Reply, wait time.Duration, maxTries int) {
	f := reply.Refusal
	d := retrypolicy.Decide(f)
	r.countSend()
	r.BodyRefused = refusesBody(f)
	if d.Action != retrypolicy.Fix {
		r.NotBefore = r.Now.Add(wait)
	}
	if job := JobOf(reply); job != "" {
		r.Accept(job)
		r.learnPrice(reply.Job)
		r.JobStarted = reply.Job.Status == sumeclient.Processing
		return
	}

	// After a loss of Redis, Sume may know the key from before webhooks were turned on.
	// The plain body then leads to its job.
	if f.Code == retrypolicy.CodeOtherBody && r.WebhookURL != "" {
		r.WebhookURL, r.FreeGrant, d.Action = "", true, retrypolicy.Retry
	}
	// Sume promises only of a 4xx that it made no job.
	if retrypolicy.MayStillRun(f) {
		r.cutOff()
	} else if d.Unknown || d.Action == retrypolicy.Poll || (f.Status != 0 && f.Status/100 != 4) {
		r.doubt(d.Unknown)
	}
	if d.SpendsKey {
		r.KeySpent, r.DeadJobID = true, cmp.Or(f.JobID(), r.DeadJobID)
	}
	if d.Fleet == retrypolicy.Full {
		r.FullAttempts++
	} else if r.FreeGrant {
		r.FreeAttempts++
	}
	r.endGrant()
	switch d.Action {
	case retrypolicy.Poll: // a job exists, and Sume did not name it
		r.note(failure(f, d.Action))
		r.Step = LookUp
	case retrypolicy.Retry:
		r.retry(failure(f, d.Action), maxTries)
	case retrypolicy.Fix, retrypolicy.Alert:
		r.archive(failure(f, d.Action))
	}
}

// retry leaves the request queued, unless it is out of tries.
func (r *Request) retry(f request.Failure, maxTries int) {
	if r.Attempts-r.FullAttempts-r.FreeAttempts >= maxTries || r.FullAttempts >= retrypolicy.MaxFullAttempts {
		f.Message = "out of tries: " + f.Message
		r.archive(f)
		return
	}
	r.note(f)
}

// Interrupted handles a send that the worker's own shutdown cut, which costs the request no try.
func (r *Request) Interrupted() {
	r.countSend()
	r.Attempts--
	r.cutOff()
	r.endGrant()
}

// WorkerLost takes the request from a worker that went silent.
// If that was sending, the send counts, with an unknown outcome.
func (r *Request) WorkerLost(maxTries int) {
	if !r.Sending() {
		r.endGrant()
		return
	}
	r.countSend()
	r.cutOff()
	if r.FreeGrant {
		r.FreeAttempts++
	}
	r.endGrant()
	r.retry(request.Failure{
		Action: string(retrypolicy.Retry), Code: retrypolicy.CodeWorkerLost, Message: "a worker stopped while it was sending this",
	}, maxTries)
}
