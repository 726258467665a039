package sumeq

import (
	"context"
	"fmt"

	"github.com/sumeq/sumeq/internal/ops"
)

// Batch returns the progress of a batch, or an error that wraps [ErrNotFound].
func (c *Client) Batch(ctx context.Context, name string) (Batch, error) {
	return ops.GetBatch.Call(ctx, c.door, ops.Part{Name: name})
}

// Batches returns a page of the batches, newest first. Go on until NextCursor is empty.
func (c *Client) Batches(ctx context.Context, f BatchFilter, p Paging) (BatchPage, error) {
	page, err := ops.ListBatches.Call(ctx, c.door, ops.BatchesInput{BatchFilter: f, Paging: p})
	return BatchPage{Batches: page.Batches, NextCursor: ops.Cursor(page.NextCursor)}, err
}

// CapBatch limits what a batch may ever spend, jobs in flight included. The batch need not
// have a request yet. What does not fit waits until the cap is raised. Its other caps stay.
// A team's token sets the team's own cap, on its own part of the batch.
func (c *Client) CapBatch(ctx context.Context, name string, usdCents int64) error {
	return errorOf(ops.CapBatch.Call(ctx, c.door, ops.CapInput{Part: ops.Part{Name: name}, Body: ops.Amount{USDCents: &usdCents}}))
}

// PauseBatch stops a batch's sends within a second. Jobs that are paid for finish.
func (c *Client) PauseBatch(ctx context.Context, name string) error {
	return errorOf(ops.PauseBatch.Call(ctx, c.door, ops.Part{Name: name}))
}

// ResumeBatch ends every pause on a batch and on its parts. A team's token ends only the team's own.
func (c *Client) ResumeBatch(ctx context.Context, name string) error {
	return errorOf(ops.ResumeBatch.Call(ctx, c.door, ops.Part{Name: name}))
}

// CancelBatch is [Client.Cancel] for each of a batch's requests that waits, runs or is archived.
// If it has had to leave records that it cannot open, the error names them and wraps [ErrState].
func (c *Client) CancelBatch(ctx context.Context, name string) error {
	return unreadOf(ops.CancelBatch.Call(ctx, c.door, ops.Part{Name: name}))
}

// RedriveBatch gives a batch's archived requests fresh tries, and with failedToo buys its failed ones again.
func (c *Client) RedriveBatch(ctx context.Context, name string, failedToo bool) error {
	return unreadOf(ops.RedriveBatch.Call(ctx, c.door, ops.RedriveBatchInput{Part: ops.Part{Name: name}, Failed: failedToo}))
}

// PauseCaller stops all of a caller's sends within a second. Jobs that are paid for finish.
func (c *Client) PauseCaller(ctx context.Context, name string) error {
	return errorOf(ops.PauseCaller.Call(ctx, c.door, ops.ByName{Name: name}))
}

// ResumeCaller ends a caller's pause.
func (c *Client) ResumeCaller(ctx context.Context, name string) error {
	return errorOf(ops.ResumeCaller.Call(ctx, c.door, ops.ByName{Name: name}))
}

func errorOf[T any](_ T, err error) error { return err }

func unreadOf(b ops.ChangedBatch, err error) error {
	if err == nil && b.Outcome != nil && b.Outcome.Unread > 0 {
		return fmt.Errorf("%w for %d record(s), which cannot be opened: %w", ErrState, b.Outcome.Unread, b.Outcome.Reasons.Err())
	}
	return err
}
