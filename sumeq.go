// Package sumeq enqueues Sume jobs and reads their results. [Dial] calls a worker with a token. [Open] talks to
// Redis itself, with an operator's rights, and works while no worker is up. The workers hold Sume's API key.
//
// One request ID is charged for at most one job, so after any error, enqueue
// the same request again under the same ID. An ID gets another job only if you
// redrive or replace it after its job failed or was canceled, which costs nothing.
//
// If the context of an enqueue has an OpenTelemetry span, the request joins its trace.
//
// Package sumetest simulates Sume for your own tests.
package sumeq

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/redis/go-redis/v9"

	"github.com/sumeq/sumeq/internal/base/redisconn"
	"github.com/sumeq/sumeq/internal/ops"
	"github.com/sumeq/sumeq/internal/ops/remote"
	"github.com/sumeq/sumeq/internal/validate"
)

// A Client is safe for concurrent use. Make one, and keep it.
type Client struct {
	door ops.Door
	// perCall is the most requests in one call of the door.
	perCall int
	close   func() error
}

// A DialOption changes what [Dial] does.
type DialOption func(*dialOptions)

type dialOptions struct{ allowHTTP bool }

// AllowHTTP lets the token travel in the clear to a host other than loopback, as on a private network.
func AllowHTTP() DialOption { return func(o *dialOptions) { o.allowHTTP = true } }

// Dial returns a client that calls the workers at a URL, with a token's rights. It connects on first use.
//
// It repeats a call that is safe to repeat while the workers are away or busy, after the wait that they ask for:
// for 10 s until one has answered, and for a minute after that. Then the error wraps [ErrUnavailable].
// It follows no redirect, so the token reaches no other host. A wrong token or a missing right gives [ErrDenied].
func Dial(url, token string, options ...DialOption) (*Client, error) {
	var o dialOptions
	for _, option := range options {
		option(&o)
	}
	door, err := remote.New(remote.Config{URL: url, Token: token, URLName: "url", TokenName: "token", AllowHTTP: o.allowHTTP})
	if err != nil {
		return nil, fmt.Errorf("sumeq: %w", err)
	}
	return &Client{tracedDoor{door}, ops.MaxBulk, func() error { door.Close(); return nil }}, nil
}

// Open returns a client for a Redis URL, in any form that REDIS_URL takes. It connects on first use.
func Open(redisURL string) (*Client, error) {
	rdb, err := redisconn.Open(redisURL)
	if err != nil {
		return nil, fmt.Errorf("sumeq: Redis URL: %w", err)
	}
	c := New(rdb)
	closeService := c.close
	c.close = func() error { return errors.Join(closeService(), rdb.Close()) }
	return c, nil
}

// New returns a client that uses your own Redis client, and leaves it open at Close.
func New(rdb redis.UniversalClient) *Client {
	service := ops.New(rdb, validate.Rules{})
	door := tracedDoor{service.As(ops.Direct())}
	return &Client{door, ops.MaxRows, func() error { service.Close(); return nil }}
}

// Close releases the client's connections.
func (c *Client) Close() error { return c.close() }

// Enqueue stores a request and returns its record. If the same ID, kind and input
// were enqueued before, it returns that record as it now stands. IDs that differ
// only in Unicode form, or in outer, no-break or zero-width spaces, are the same ID.
// If Redis has replicas, Enqueue succeeds only once one of them has the request.
//
// The error is an [*InvalidError], or wraps [ErrConflict] or [ErrUnavailable].
// Extra kinds and callback origins are accepted once a worker that has them has started.
func (c *Client) Enqueue(ctx context.Context, r Request) (Record, error) {
	if err := validate.CheckSendable(r); err != nil {
		return Record{}, err
	}
	stored, err := ops.Enqueue.Call(ctx, c.door, ops.NewRequest{Body: r})
	return stored.Record, err
}

// EnqueueMany stores any number of requests in few round trips, and returns one
// outcome for each, in order. A bad request does not stop the others. The error is
// nil when all were stored, and otherwise wraps that of the first that was not.
func (c *Client) EnqueueMany(ctx context.Context, requests []Request) ([]Outcome, error) {
	outcomes := ops.EnqueueAll(ctx, c.door, requests, c.perCall)
	for i, o := range outcomes {
		if o.Err != nil {
			return outcomes, fmt.Errorf("requests[%d]: %w", i, o.Err)
		}
	}
	return outcomes, nil
}

// Get returns a request's record, or an error that wraps [ErrNotFound].
func (c *Client) Get(ctx context.Context, id string) (Record, error) {
	return ops.Get.Call(ctx, c.door, ops.GetInput{ByID: ops.ByID{ID: id}})
}

// Wait returns the record as soon as the request has ended or is archived; look at
// its State. If ctx ends first, Wait returns the record as last seen, with ctx's
// error. It outlasts a restart of Redis or a worker, but gives up if its first read
// fails for 10 s. All of a client's waiters share one Redis connection, or a few to a worker.
func (c *Client) Wait(ctx context.Context, id string) (Record, error) {
	return c.door.Wait(ctx, id)
}

// Cancel asks for a request to stop. One that was never sent is [Canceled] at once,
// at no cost. For any other a worker asks Sume, so Wait for the outcome: a job
// that has started runs on and is charged, and its record says [CancelTooLate].
func (c *Client) Cancel(ctx context.Context, id string) (Record, error) {
	return ops.Cancel.Call(ctx, c.door, ops.ByID{ID: id})
}

// Erase removes a request's input, labels, links, error text, saved copies and pending callbacks, and cancels it if it
// has not ended. It returns the bare record that stays, so that the ID buys nothing again. While a job still runs, that
// says [ErasureRequested]; the workers finish by themselves. What Sume has, and what backups and logs have, stays.
func (c *Client) Erase(ctx context.Context, id string) (Record, error) {
	erased, err := ops.Erase.Call(ctx, c.door, ops.ByID{ID: id})
	return erased.Record, err
}

// List returns a page of the requests that match a filter, oldest first. Go on until NextCursor is empty.
func (c *Client) List(ctx context.Context, f Filter, p Paging) (RequestPage, error) {
	page, err := ops.List.Call(ctx, c.door, ops.ListInput{Filter: f, Paging: p})
	return RequestPage{Requests: page.Requests, NextCursor: ops.Cursor(page.NextCursor)}, err
}

// Input returns a request's input as it was, or will be, sent. One of over 64 KiB is freed once
// the request is completed, canceled or expired, and the error then wraps [ErrNotFound].
func (c *Client) Input(ctx context.Context, id string) (json.RawMessage, error) {
	input, err := ops.Input.Call(ctx, c.door, ops.ByID{ID: id})
	return json.RawMessage(input), err
}

// Replace gives a request that has bought nothing another Input, and lets it wait again if it had
// ended. Its other fields change where r sets them, but its Caller and Batch stay. If the
// request has a job, or may have one, nothing changes and the error wraps [ErrState].
func (c *Client) Replace(ctx context.Context, r Request) (Record, error) {
	if err := validate.CheckSendable(r); err != nil {
		return Record{}, err
	}
	return ops.Replace.Call(ctx, c.door, ops.ReplaceInput{ByID: ops.ByID{ID: r.ID}, Body: ops.Replacement(r)})
}

// Redrive gives an archived, failed or canceled request fresh tries. The last two buy a new job.
func (c *Client) Redrive(ctx context.Context, id string) (Record, error) {
	return ops.Redrive.Call(ctx, c.door, ops.ByID{ID: id})
}

// Take enqueues another try of a request, as ID@n, in the same batch and with another seed if it has one.
// Take 1 is the request itself. A take that exists is returned as it stands, so a repeat buys nothing.
func (c *Client) Take(ctx context.Context, id string, n int) (Record, error) {
	stored, err := ops.Take.Call(ctx, c.door, ops.TakeInput{ByID: ops.ByID{ID: id}, N: n})
	return stored.Record, err
}
