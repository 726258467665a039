package lifecycle

import (
	"fmt"

	"github.com/sumeq/sumeq/internal/retrypolicy"
	"github.com/sumeq/sumeq/request"
)

// An erased request keeps a bare record, so that its job is followed to its bill and its id buys nothing again.
// Each write strips it anew, because the job may yet bring links or an error.

// Erased reports whether a person has erased the request. Its job may still run.
func (r *Request) Erased() bool { return r.Erasure != "" }

// CheckNotErased is Erased as an error for a person who wants the request sent.
func (r *Request) CheckNotErased() error {
	if r.Erased() {
		return fmt.Errorf("%w: it was erased; use a new id", request.ErrState)
	}
	return nil
}

// Erase cancels the request, and has its saved copies deleted. From now on it must be stored as Stripped returns it.
func (r *Request) Erase() {
	r.Erasure = request.ErasureRequested
	r.RequestCancel()
	for _, a := range r.Artifacts {
		r.noteCopies(a.Saved)
	}
	if len(r.Copies) == 0 && !r.unsaved() {
		return
	}
	r.Save = &request.Delivery{State: request.DeliveryPending}
	if r.Step != Save { // otherwise its task stays, so a copy that is under way ends before the deletion begins
		r.nextWhenCompleted(r.Step == ReadBill)
	}
}

// Stripped returns what stays of an erased request. A field that is not named here is erased.
func (r *Request) Stripped() Request {
	kept := Request{
		Record: request.Record{
			ID: r.ID, Kind: r.Kind, Model: r.Model, Priority: r.Priority, Caller: r.Caller, Batch: r.Batch, Take: r.Take, TakeOf: r.TakeOf,
			State: r.State, Cancel: r.Cancel, Erasure: request.ErasureRequested, Error: r.strippedError(),
			IdempotencyKey: r.IdempotencyKey, JobID: r.JobID, Attempts: r.Attempts, CostUSDCents: r.CostUSDCents,
			CreatedAt: r.CreatedAt, SubmittedAt: r.SubmittedAt, UpdatedAt: r.UpdatedAt, EndedAt: r.EndedAt,
		},
		Moment: r.Moment, Step: r.Step, NotBefore: r.NotBefore, LookupAt: r.LookupAt, CancelAt: r.CancelAt,
		Sends: Sends{
			GrantedAt: r.GrantedAt, SendingSince: r.SendingSince, SendingMark: r.SendingMark,
			FirstSentAt: r.FirstSentAt, LastSentAt: r.LastSentAt, WebhookURL: r.WebhookURL, WebhookUnsure: r.WebhookUnsure,
		},
		PriceCents: r.PriceCents, Pricing: r.Pricing, Key: r.Key, Doubt: r.Doubt, Progress: r.Progress,
		Announcement: Announcement{Endings: r.Endings},
	}
	if r.unsaved() {
		kept.Save, kept.Saving = r.Save, r.Saving
	} else if r.State.Ended() {
		kept.Erasure = request.ErasureDone
	}
	return kept
}

// strippedError tells whoever reads an ended request why it has no result. It keeps what shows whether a job may exist.
func (r *Request) strippedError() *request.Failure {
	f := request.Failure{
		Action: string(retrypolicy.Fix), Code: retrypolicy.CodeErased, Message: "the request was erased, with its input and links",
	}
	switch was := r.Error; {
	case was == nil && !r.State.Ended():
		return nil
	case was != nil && r.State != request.Completed:
		f.Action, f.Status, f.OutcomeUnknown = was.Action, was.Status, was.OutcomeUnknown
	}
	return &f
}
