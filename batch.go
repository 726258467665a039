package sumeq

import (
	"context"

	"github.com/sumeq/sumeq/internal/admission"
)

// Batch returns the progress of a batch, or an error that wraps [ErrNotFound].
func (c *Client) Batch(ctx context.Context, name string) (Batch, error) {
	return c.store.Batch(ctx, name, "")
}

// Batches returns a page of the batches, newest first. Go on until NextCursor is empty.
func (c *Client) Batches(ctx context.Context, f BatchFilter, p Paging) (BatchPage, error) {
	return c.store.Batches(ctx, f, p)
}

// CapBatch limits what a batch may ever spend, jobs in flight included. The batch need not
// have a request yet. What does not fit waits until the cap is raised. Caps on callers' parts of it stay.
func (c *Client) CapBatch(ctx context.Context, name string, usdCents int64) error {
	return c.store.CapBatch(ctx, name, "", &usdCents)
}

// PauseBatch stops a batch's sends within a second. Jobs that are paid for finish.
func (c *Client) PauseBatch(ctx context.Context, name string) error {
	return c.store.Pause(ctx, admission.Account{Batch: name})
}

// ResumeBatch ends every pause on a batch and on its parts.
func (c *Client) ResumeBatch(ctx context.Context, name string) error {
	return c.store.Resume(ctx, admission.Account{Batch: name})
}

// CancelBatch is [Client.Cancel] for each of a batch's requests that waits, runs or is archived.
func (c *Client) CancelBatch(ctx context.Context, name string) error {
	return c.store.CancelBatch(ctx, name, "")
}

// RedriveBatch gives a batch's archived requests fresh tries, and with failedToo buys its failed ones again.
func (c *Client) RedriveBatch(ctx context.Context, name string, failedToo bool) error {
	return c.store.RedriveBatch(ctx, name, "", failedToo)
}

// PauseCaller stops all of a caller's sends within a second. Jobs that are paid for finish.
func (c *Client) PauseCaller(ctx context.Context, name string) error {
	return c.store.Pause(ctx, admission.Account{Caller: name})
}

// ResumeCaller ends a caller's pause.
func (c *Client) ResumeCaller(ctx context.Context, name string) error {
	return c.store.Resume(ctx, admission.Account{Caller: name})
}
