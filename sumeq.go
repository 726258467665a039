// Package sumeq enqueues Sume jobs and reads their results. It talks only to
// Redis, so it works while no worker is up; the workers hold the API key.
//
// One request ID is charged for at most one job, so after any error, enqueue
// the same request again under the same ID. An ID gets another job only if you
// redrive or replace it after its job failed or was canceled, which costs nothing.
//
// Package sumetest simulates Sume for your own tests.
package sumeq

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/redis/go-redis/v9"

	"github.com/sumeq/sumeq/internal/base/redisconn"
	"github.com/sumeq/sumeq/internal/store"
	"github.com/sumeq/sumeq/internal/validate"
)

// A Client is safe for concurrent use. Make one, and keep it.
type Client struct {
	store *store.Store
	owned *redis.Client
}

// Open returns a client for a Redis URL, in any form that REDIS_URL takes. It connects on first use.
func Open(redisURL string) (*Client, error) {
	rdb, err := redisconn.Open(redisURL)
	if err != nil {
		return nil, fmt.Errorf("sumeq: Redis URL: %w", err)
	}
	c := New(rdb)
	c.owned = rdb
	return c, nil
}

// New returns a client that uses your own Redis client, and leaves it open at Close.
func New(rdb redis.UniversalClient) *Client {
	return &Client{store: store.New(rdb, validate.Rules{})}
}

// Close releases the client's connections.
func (c *Client) Close() error {
	c.store.Close()
	if c.owned != nil {
		return c.owned.Close()
	}
	return nil
}

// Enqueue stores a request and returns its record. If the same ID, kind and input
// were enqueued before, it returns that record as it now stands. IDs that differ
// only in Unicode form, or in outer, no-break or zero-width spaces, are the same ID.
// If Redis has replicas, Enqueue succeeds only once one of them has the request.
//
// The error is an [*InvalidError], or wraps [ErrConflict] or [ErrUnavailable].
// Extra kinds and callback origins are accepted once a worker that has them has started.
func (c *Client) Enqueue(ctx context.Context, r Request) (Record, error) {
	o := c.store.Enqueue(ctx, r)[0]
	return o.Record, o.Err
}

// EnqueueMany stores any number of requests in few round trips, and returns one
// outcome for each, in order. A bad request does not stop the others. The error is
// nil when all were stored, and otherwise wraps that of the first that was not.
func (c *Client) EnqueueMany(ctx context.Context, requests []Request) ([]Outcome, error) {
	outcomes := c.store.Enqueue(ctx, requests...)
	for i, o := range outcomes {
		if o.Err != nil {
			return outcomes, fmt.Errorf("requests[%d]: %w", i, o.Err)
		}
	}
	return outcomes, nil
}

// Get returns a request's record, or an error that wraps [ErrNotFound].
func (c *Client) Get(ctx context.Context, id string) (Record, error) {
	return recordOf(c.store.Get(ctx, id))
}

// Wait returns the record as soon as the request has ended or is archived; look at
// its State. If ctx ends first, Wait returns the record as last seen, with ctx's
// error. It outlasts a restart of Redis, but gives up if its first read fails for
// 10 s. All of a client's waiters share one Redis connection.
func (c *Client) Wait(ctx context.Context, id string) (Record, error) {
	return recordOf(c.store.Wait(ctx, id))
}

// Cancel asks for a request to stop. One that was never sent is [Canceled] at once,
// at no cost. For any other a worker asks Sume, so Wait for the outcome: a job
// that has started runs on and is charged, and its record says [CancelTooLate].
func (c *Client) Cancel(ctx context.Context, id string) (Record, error) {
	return recordOf(c.store.Cancel(ctx, id))
}

// List returns a page of the requests that match a filter, oldest first. Go on until NextCursor is empty.
func (c *Client) List(ctx context.Context, f Filter, p Paging) (RequestPage, error) {
	return c.store.Requests(ctx, f, p)
}

// Input returns a request's input as it was, or will be, sent. One of over 64 KiB is freed once
// the request is completed, canceled or expired, and the error then wraps [ErrNotFound].
func (c *Client) Input(ctx context.Context, id string) (json.RawMessage, error) {
	return c.store.InputAs(ctx, "", id)
}

// Replace gives a request that has bought nothing another Input, and lets it wait again if it had
// ended. Its other fields change where r sets them, but its Caller and Batch stay. If the
// request has a job, or may have one, nothing changes and the error wraps [ErrState].
func (c *Client) Replace(ctx context.Context, r Request) (Record, error) {
	o := c.store.Replace(ctx, "", r)[0]
	return o.Record, o.Err
}

// Redrive gives an archived, failed or canceled request fresh tries. The last two buy a new job.
func (c *Client) Redrive(ctx context.Context, id string) (Record, error) {
	return recordOf(c.store.Redrive(ctx, id))
}

func recordOf(e *store.Entry, err error) (Record, error) {
	if e == nil {
		return Record{}, err
	}
	return e.Record, err
}
