package lifecycle

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/sumeq/sumeq/internal/retrypolicy"
	"github.com/sumeq/sumeq/internal/validate"
	"github.com/sumeq/sumeq/request"
)

// maxFormerKeys bounds Key.FormerKeys. Past it, the latest gives way.
const maxFormerKeys = 8

// ErrUnsettled means that it is not known yet whether a request has a job.
var ErrUnsettled = fmt.Errorf("%w yet", request.ErrState)

// CheckUnbought returns nil if the request has bought nothing and cannot have, and otherwise says why not.
func (r *Request) CheckUnbought() error {
	jobIsDead := r.KeySpent && (r.State == request.Failed || r.State == request.Canceled)
	switch {
	case r.JobID != "" && !jobIsDead:
		return fmt.Errorf("%w: it is %s, with the job %.100q", request.ErrState, r.State, r.JobID)
	case r.SaidToHaveJob():
		return fmt.Errorf("%w: Sume has said that it has a job", request.ErrState)
	case r.Sending():
		return fmt.Errorf("%w: it is being sent right now, so it may have a job", ErrUnsettled)
	case r.InDoubt() && !r.DoubtChecked, r.State == request.Queued && r.Step != Send:
		return fmt.Errorf("%w: an earlier send may have made a job; try again in half a minute", ErrUnsettled)
	}
	return nil
}

// Replace makes an unbought request wait with c's kind and input, under the key that goes with those.
// It takes c's other fields where they are set. Its id, caller and batch stay.
func (r *Request) Replace(c validate.Checked) error {
	if err := cmp.Or(r.CheckNotErased(), r.CheckUnbought()); err != nil {
		return err
	}
	if r.PastExpiry() {
		r.ExpiresAt = time.Time{}
	}
	record := request.Record{
		ID: r.ID, Kind: c.Kind, Model: c.Model, Priority: c.Priority, Caller: r.Caller, Batch: r.Batch, Labels: r.Labels,
		IdempotencyKey: c.WithID(r.ID).Key, CreatedAt: r.CreatedAt, Take: r.Take, TakeOf: r.TakeOf,
		RunAt: cmp.Or(c.RunAt, r.RunAt).UTC(), ExpiresAt: cmp.Or(c.ExpiresAt, r.ExpiresAt).UTC(),
	}
	if c.Labels != nil {
		record.Labels = c.Labels
	}
	former := append(slices.Clone(r.FormerKeys[:min(len(r.FormerKeys), maxFormerKeys-1)]), r.NthKey(0))
	*r = Request{
		Record: record, Moment: r.Moment, Prompt: c.Prompt, CallbackURL: cmp.Or(c.CallbackURL, r.CallbackURL),
		NotBefore: r.NotBefore, History: r.History, Announcement: r.Announcement, Key: Key{FormerKeys: former},
		Uploads: r.Uploads.For(c.Refs), Traceparent: r.Traceparent,
	}
	r.reopen()
	return nil
}

// BoughtBefore archives a request whose earlier input turns out to have a job, which Redis had
// lost when it was replaced.
func (r *Request) BoughtBefore(jobID string) {
	r.archive(request.Failure{
		Action: string(retrypolicy.Alert), Code: retrypolicy.CodeBoughtBefore,
		Message: fmt.Sprintf("an input that it had before a replace was bought as the job %.100q", jobID),
	})
}
