// Package lifecycle is a request's state machine: its states, its next step, and what
// each of Sume's answers does to them. It is pure. A worker sets Request.Now, makes
// the calls to Sume, and stores the result.
//
// The steps, in the usual order:
//
//	Send → Poll → ReadBill → Save → None
//
// A send whose outcome is unknown leads to a lookup, which searches Sume's job list
// for the request's idempotency key. After a person's cancel, the dispatcher sets the step Cancel
// as soon as Sume's rate limit allows the call.
package lifecycle

import (
	"cmp"
	"fmt"
	"time"

	"github.com/sumeq/sumeq/internal/admission"
	"github.com/sumeq/sumeq/internal/base/traceparent"
	"github.com/sumeq/sumeq/internal/base/when"
	"github.com/sumeq/sumeq/internal/retrypolicy"
	"github.com/sumeq/sumeq/request"
)

// A Step is what a worker must do next for a request.
type Step string

// The steps. The first three belong to a queued request, and the next three to a submitted one.
const (
	Send   Step = "send"
	LookUp Step = "look_up"
	// LookBeforeResend is a lookup that need prove nothing: if it finds no job, the same key is sent again.
	LookBeforeResend Step = "look_before_resend"
	Poll             Step = "poll"
	Cancel           Step = "cancel"
	// ReadResult reads the details of a job that is known to have ended.
	ReadResult Step = "read_result"
	// ReadBill waits for a completed job's cost to be final.
	ReadBill Step = "read_bill"
	// Save copies a completed job's artifacts to the operator's store. For an erased request it deletes those copies.
	Save Step = "save"
	None Step = ""
)

// A Request is a record with the notes that the workers keep on it. Its JSON is part of the stored format.
type Request struct {
	request.Record
	Moment `json:"-"`

	// Prompt is the start of the input's prompt, for people.
	Prompt      string `json:"prompt"`
	CallbackURL string `json:"callback_url"`
	// Traceparent names the producer's span that enqueued the request.
	Traceparent traceparent.Header `json:"traceparent"`
	// ReuploadedAt is when a redrive last gave it new Uploads.
	ReuploadedAt time.Time `json:"reuploaded_at"`
	Uploads      Uploads   `json:"uploads"`

	Step Step `json:"step"`
	// NotBefore is the end of the wait before the next send, poll or read. A lookup and a cancel have their own.
	NotBefore time.Time `json:"not_before"`
	LookupAt  time.Time `json:"lookup_at"`
	CancelAt  time.Time `json:"cancel_at"`

	// PriceCents is what its job is expected to cost: Sume's estimate, and later the amount that Sume has set aside for
	// it. It is nil while that is unknown.
	PriceCents *int64 `json:"price_cents"`

	// JobStartedAt is set by the change that records a job's verdict, if the job ran. It is not stored.
	JobStartedAt time.Time `json:"-"`

	// History has what the other fields no longer show; see Timeline.
	History []Happening `json:"history"`

	Pricing
	Sends
	Key
	Doubt
	Progress
	Saving
	Announcement
}

// Sends is the notes on a request's sends.
type Sends struct {
	// GrantedAt is when the dispatcher allowed the next send. FreeGrant means that it uses up none of the tries.
	GrantedAt time.Time `json:"granted_at"`
	FreeGrant bool      `json:"free_grant"`
	// SendingSince is when a worker claimed that grant, and SendingMark stands for its API key.
	SendingSince time.Time `json:"sending_since"`
	SendingMark  string    `json:"sending_mark"`
	// FullAttempts is how many of Attempts met a full queue, and FreeAttempts how many had a
	// free grant or met a replay.
	FullAttempts int       `json:"full_attempts"`
	FreeAttempts int       `json:"free_attempts"`
	FirstSentAt  time.Time `json:"first_sent_at"`
	LastSentAt   time.Time `json:"last_sent_at"`
	// WebhookURL is added to the body of each send, unless it is empty.
	WebhookURL string `json:"webhook_url"`
	// BodyRefused means that Sume refused the last send's body as bad.
	BodyRefused bool `json:"body_refused"`
	// RefusedWebhookURL is one that Sume has refused, so the request goes without.
	RefusedWebhookURL string `json:"refused_webhook_url"`
	// WebhookUnsure means that the input has a mode of its own, under which Sume need not call WebhookURL.
	WebhookUnsure bool `json:"webhook_unsure"`
}

// Progress is the notes on following a job.
type Progress struct {
	// SlotSince is when the request took its slot.
	SlotSince time.Time `json:"slot_since"`
	// JobStarted means that the job was seen running, and JobQueuedAt is when it was last seen queued.
	JobStarted  bool      `json:"job_started"`
	JobQueuedAt time.Time `json:"job_queued_at"`
	// JobEndedAt is when the details of an ended job were first found missing.
	JobEndedAt time.Time `json:"job_ended_at"`
	// ReadErrors and NotFound count the polls or lookups in a row that failed, and that gave 404.
	ReadErrors int `json:"read_errors"`
	NotFound   int `json:"not_found"`
	// PollWholeJob means that polls read the job's own route, because its status route failed.
	PollWholeJob bool `json:"poll_whole_job"`
	// HadWebhook means that a webhook has come for the job, and WebhookNew that no poll has followed yet.
	HadWebhook bool `json:"had_webhook"`
	WebhookNew bool `json:"webhook_new"`
	BillReads  int  `json:"cost_polls"`
}

// New returns a queued request.
func New(r request.Record, prompt, callbackURL string, m Moment) Request {
	created := Request{Record: r, Moment: m, Prompt: prompt, CallbackURL: callbackURL}
	created.CreatedAt = m.Now
	created.reopen()
	return created
}

// Granted reports whether the dispatcher has allowed a send that has not ended yet.
func (r *Request) Granted() bool { return !r.GrantedAt.IsZero() }

// Sending reports whether a worker has claimed the grant, and not yet written what came of it.
func (r *Request) Sending() bool { return !r.SendingSince.IsZero() }

// Stopped reports whether the request has ended in an error, after which a redrive may help.
func (r *Request) Stopped() bool { return r.State == request.Archived || r.State == request.Failed }

// Flawed reports whether the request has completed oddly, or its artifacts could not be copied.
func (r *Request) Flawed() bool {
	copyFailed := r.Save != nil && r.Save.State == request.DeliveryFailed
	return r.State == request.Completed && !r.Erased() && (r.Error != nil || copyFailed)
}

// NeedsPerson reports whether the request has stopped or is flawed, and nobody has dismissed or erased it.
func (r *Request) NeedsPerson() bool {
	return (r.Stopped() || r.Flawed()) && !r.Dismissed && !r.Erased()
}

// Excused reports whether the request has stopped or is flawed, and yet needs nobody.
func (r *Request) Excused() bool { return (r.Stopped() || r.Flawed()) && !r.NeedsPerson() }

// PastExpiry reports whether it is too late to buy.
func (r *Request) PastExpiry() bool { return !r.ExpiresAt.IsZero() && !r.Now.Before(r.ExpiresAt) }

// Unwanted reports whether nothing may be bought for the request any more.
func (r *Request) Unwanted() bool { return r.Cancel == request.CancelRequested || r.PastExpiry() }

// DueAt is when the next step may begin. The zero time is at once.
func (r *Request) DueAt() time.Time {
	switch r.Step {
	case Send:
		return when.Later(r.NotBefore, r.RunAt)
	case LookUp, LookBeforeResend:
		return r.LookupAt
	case Poll, ReadResult, ReadBill, Save:
		return r.NotBefore
	default:
		return time.Time{}
	}
}

// Line is the line that the request waits in.
func (r *Request) Line() admission.Line {
	return admission.Line{Priority: r.Priority, Caller: r.Caller, Batch: r.Batch, Kind: r.Kind, Model: r.Model}
}

// Slot returns the slot that the request holds from its grant until its job ends. It is zero at any other time.
func (r *Request) Slot() admission.Slot {
	if !r.Granted() && r.Step != Poll && r.Step != Cancel {
		return admission.Slot{}
	}
	var expected int64
	if r.JobID == "" && r.PriceCents != nil {
		expected = *r.PriceCents - r.ExtraCents
	}
	return admission.Slot{
		PriceKey: r.PricedAs, ExpectedCents: expected, HeldCents: r.HeldCents,
		Line: r.Line(), Since: cmp.Or(r.SlotSince, r.SubmittedAt), Accepted: r.JobID != "",
		Started: r.JobStarted, QueuedAt: r.JobQueuedAt, Unreadable: r.ReadErrors >= unreadableAfter,
	}
}

// Problem is the record's error in one line, with what to do about it once it has stopped.
func (r *Request) Problem() string {
	f := r.Error
	if f == nil {
		return ""
	}
	text := f.Code
	if f.Status != 0 {
		text += fmt.Sprintf(" (HTTP %d)", f.Status)
	}
	text += fmt.Sprintf(", request_id %s: %s", cmp.Or(f.RequestID, "none"), f.Message)
	if r.Stopped() || r.State == request.Completed {
		text += " → " + retrypolicy.Remedy(r.State, *f)
	}
	return text
}
