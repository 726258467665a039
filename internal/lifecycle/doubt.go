package lifecycle

import (
	"cmp"
	"time"

	"github.com/sumeq/sumeq/internal/admission"
	"github.com/sumeq/sumeq/internal/base/when"
	"github.com/sumeq/sumeq/internal/retrypolicy"
	"github.com/sumeq/sumeq/internal/sumeclient"
	"github.com/sumeq/sumeq/request"
)

const (
	// slowestSubmit is how long Sume may work on a submit. Ten seconds have been recorded.
	slowestSubmit = 12 * time.Second
	// lookAgain is the gap between lookups that cannot prove anything yet.
	lookAgain = 3 * time.Second
	// maxLookupRefusals is how often Sume may refuse the job list outright before a person is asked.
	maxLookupRefusals = 5
)

// Doubt is the notes on sends that may have made a job which Sume never named. A lookup ends the doubt.
type Doubt struct {
	// DoubtSince is the first such send, and DoubtMark stands for its API key, when that is known.
	DoubtSince time.Time `json:"doubt_since"`
	DoubtMark  string    `json:"doubt_mark"`
	// Unanswered means that one of those sends got no usable answer at all.
	Unanswered bool `json:"unanswered"`
	// SendEndsAt is when Sume should have finished with the last of them.
	SendEndsAt time.Time `json:"send_ends_at"`
	// DoubtChecked means that the job list was searched after the request was archived.
	DoubtChecked bool `json:"doubt_checked"`
}

// InDoubt reports whether the request may have a job that nobody knows of.
func (r *Request) InDoubt() bool { return !r.DoubtSince.IsZero() }

// doubt notes that the last send may have made a job. A later refusal proves nothing about it.
func (r *Request) doubt(unanswered bool) {
	r.DoubtSince, r.DoubtMark = cmp.Or(r.DoubtSince, r.LastSentAt), cmp.Or(r.DoubtMark, r.SendingMark)
	r.Unanswered, r.DoubtChecked = r.Unanswered || unanswered, false
	r.SendEndsAt = when.Later(r.SendEndsAt, r.Now)
}

// cutOff notes that Sume may still be working on the last send. Nobody knows what
// Sume makes of two overlapping submits, so the resend waits, and looks in the list first.
func (r *Request) cutOff() {
	r.doubt(true)
	r.SendEndsAt = when.Later(r.SendEndsAt, r.LastSentAt.Add(r.Haste.Of(slowestSubmit)))
	r.NotBefore, r.Step = when.Later(r.NotBefore, r.SendEndsAt), LookBeforeResend
}

// ListTrustedAt is when the job list must show any job that the request's sends made.
func (r *Request) ListTrustedAt() time.Time {
	if !r.InDoubt() {
		return time.Time{}
	}
	// An older record may have no SendEndsAt.
	return cmp.Or(r.SendEndsAt, r.LastSentAt.Add(r.Haste.Of(slowestSubmit))).Add(r.Haste.Of(admission.ListLag))
}

// A Lookup is what a search of the job list came to.
type Lookup struct {
	Began time.Time
	// Job is a live job under the key if there is one, else the newest dead one, else zero.
	Job sumeclient.Job
	// Refusal is why the search could not be finished.
	Refusal *sumeclient.Refusal
}

// JobFound returns the job that a lookup shows to be the request's own, if any. A dead job
// counts only as the outcome of a send in doubt; otherwise an earlier refusal left it behind.
func (r *Request) JobFound(l Lookup) string {
	searchIsFinal := l.Refusal == nil && !l.Began.Before(r.ListTrustedAt()) && r.Step == LookUp
	sendMayHaveMadeIt := r.Unanswered || r.JobMentioned()
	isOldJob := l.Job.ID == r.DeadJobID || r.KeyReplays
	// An unwanted request should end as canceled or expired, not as failed. With no job at all, the id is empty.
	if !l.Job.Dead() || (searchIsFinal && sendMayHaveMadeIt && !isOldJob && !r.Unwanted()) {
		return l.Job.ID
	}
	return ""
}

// LookedUp applies a lookup.
func (r *Request) LookedUp(l Lookup) {
	switch job := r.JobFound(l); {
	case job != "":
		r.Accept(job)
		r.learnPrice(l.Job)
	case r.Step == LookBeforeResend: // the key protects a resend even when the list cannot be read
		if !r.rescheduleIfTooEarly(r.SendEndsAt, l) {
			r.Step = Send
		}
	case l.Refusal != nil:
		r.lookupFailed(l.Refusal)
	case r.rescheduleIfTooEarly(r.ListTrustedAt(), l):
	case r.JobMentioned() && !r.Unwanted(): // sending again is not safe
		f := *r.Error
		f.Message += "; the job list has no job with this key"
		r.giveUp(f)
	default:
		r.clearDoubt()
		r.Step = Send
		if r.KeyReplays {
			r.rekey()
		}
	}
}

// rescheduleIfTooEarly plans another lookup if this one began too early to count, and reports whether it did.
func (r *Request) rescheduleIfTooEarly(trustedAt time.Time, l Lookup) bool {
	r.LookupAt = time.Time{}
	if l.Began.Before(trustedAt) {
		r.LookupAt = r.Now.Add(min(r.Haste.Of(lookAgain), trustedAt.Sub(r.Now)))
	}
	return !r.LookupAt.IsZero()
}

func (r *Request) lookupFailed(f *sumeclient.Refusal) {
	r.ReadErrors++
	r.LookupAt = r.Now.Add(r.wait(f, r.ReadErrors))
	if d := retrypolicy.Decide(f); d.Action == retrypolicy.Fix && d.Fleet != retrypolicy.HoldKey && r.ReadErrors >= maxLookupRefusals {
		unread := failure(f, retrypolicy.Alert)
		unread.Message = "the job list cannot be read, so a job may exist: " + unread.Message
		r.giveUp(unread)
	}
}

// IdleInDoubt reports whether the request may have a job that no step of its own is about to look for: it is archived,
// or it waits for a resend that a hold, a cap or a pause may forbid.
// The dispatcher looks, which frees the money if there is none.
func (r *Request) IdleInDoubt() bool {
	return r.InDoubt() && !r.DoubtChecked && (r.State == request.Archived || (r.Step == Send && !r.Granted()))
}

// LookedUpWhileIdle applies such a lookup. It reports false if that began too early, or the request has moved on.
// A live job is followed. If there is none, an archived request is still a person's to decide, unless it was canceled.
func (r *Request) LookedUpWhileIdle(l Lookup) bool {
	switch {
	case !r.IdleInDoubt() || l.Began.Before(r.ListTrustedAt()):
		return false
	case l.Job.ID != "" && !l.Job.Dead():
		r.NotBefore = time.Time{}
		r.Accept(l.Job.ID)
		r.learnPrice(l.Job)
	case r.State == request.Queued:
		r.clearDoubt()
	case r.Cancel == request.CancelRequested:
		r.clearDoubt()
		r.reopen()
	default:
		r.DoubtChecked, r.Unanswered = true, false
		r.refreshError()
	}
	return true
}

// JobMentioned reports whether Sume's last answer to a submit spoke of a job without naming it.
func (r *Request) JobMentioned() bool {
	return r.Error != nil && retrypolicy.Action(r.Error.Action) == retrypolicy.Poll
}

func (r *Request) clearDoubt() {
	r.Doubt, r.ReadErrors = Doubt{}, 0
	r.refreshError()
}

// refreshError makes the error's OutcomeUnknown agree with the doubt.
func (r *Request) refreshError() {
	if r.Error != nil {
		r.note(*r.Error)
	}
}

// OutcomeOf returns what a lookup does to the request.
func (r *Request) OutcomeOf(l Lookup) Outcome {
	return Outcome{Bought: r.JobFound(l), Change: func(r *Request) { r.LookedUp(l) }}
}
