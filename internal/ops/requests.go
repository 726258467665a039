package ops

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/sumeq/sumeq/internal/store"
	"github.com/sumeq/sumeq/internal/validate"
	"github.com/sumeq/sumeq/request"
)

// ByID names one request.
type ByID struct {
	ID string `path:"id"`
}

// NewRequest is the input of Enqueue.
type NewRequest struct{ Body request.Request }

// Enqueued is a request's record. Created is false for a repeat, and travels only as the HTTP status.
type Enqueued struct {
	request.Record
	Created bool `json:"-"`
}

func (s Session) store(ctx context.Context, requests []request.Request, sources []store.Source) []request.Outcome {
	rules, err := s.rules(ctx)
	if err != nil {
		return slices.Repeat([]request.Outcome{{Err: err}}, len(requests))
	}
	s.Migration.SkipIfEmpty(ctx)
	return s.Store.Enqueue(ctx, rules, requests, sources)
}

func (s Session) enqueue(ctx context.Context, in NewRequest) (Enqueued, error) {
	o := s.store(ctx, []request.Request{in.Body}, nil)[0]
	return Enqueued{o.Record, o.Created}, o.Err
}

// Patience is how long a call may wait for a request to end.
type Patience struct {
	Wait time.Duration `query:"wait" doc:"Answer as soon as a request ends, or after this long, as 30s. At most 10m"`
}

// MaxWait bounds a Patience.
const MaxWait = 10 * time.Minute

// A Waiter is the input of a call that may wait.
type Waiter interface{ Waits() time.Duration }

// Waits is how long the call may wait.
func (p Patience) Waits() time.Duration { return p.Wait }

func (p Patience) check() error {
	if p.Wait < 0 || p.Wait > MaxWait {
		return invalid("wait", "must be a duration such as 30s, and at most 10m")
	}
	return nil
}

// GetInput is the input of Get.
type GetInput struct {
	ByID
	Patience
}

// get answers with the record as it stands if ctx ends during its wait, as when a worker shuts down.
func (s Session) get(ctx context.Context, in GetInput) (request.Record, error) {
	if err := in.check(); err != nil {
		return request.Record{}, err
	} else if in.Wait == 0 {
		return recordOf(s.load(ctx, in.ID)[0])
	}
	r := s.load(context.WithoutCancel(ctx), in.ID)[0]
	if r.Err != nil || r.Entry.State.Ended() {
		return recordOf(r)
	}
	patience, stop := context.WithTimeout(ctx, in.Wait)
	defer stop()
	if e, err := s.Store.Wait(patience, in.ID); err == nil {
		return e.Record, nil
	}
	return recordOf(s.load(context.WithoutCancel(ctx), in.ID)[0])
}

// Wait is the Door's. All of a service's waits share one Redis connection.
func (s Session) Wait(ctx context.Context, id string) (request.Record, error) {
	if err := s.Who.Check(ReadRequests); err != nil {
		return request.Record{}, err
	}
	if _, confined := s.Who.team(); confined {
		if err := s.load(ctx, id)[0].Err; err != nil {
			return request.Record{}, err
		}
	}
	e, err := s.Store.Wait(ctx, id)
	return recordOf(store.Result{Entry: e, Err: err})
}

func recordOf(r store.Result) (request.Record, error) {
	if r.Entry == nil {
		return request.Record{}, r.Err
	}
	return r.Entry.Record, r.Err
}

func (s Session) input(ctx context.Context, in ByID) (jsontext.Value, error) {
	r := s.load(ctx, in.ID)[0]
	if r.Err != nil {
		return nil, r.Err
	} else if r.Entry.Erased() {
		return nil, fmt.Errorf("the input of request %q: %w; it was erased", in.ID, request.ErrNotFound)
	}
	input, err := s.Store.Input(ctx, r.Entry)
	if err == nil && len(input) == 0 {
		return nil, fmt.Errorf("the input of request %q: %w; it is no longer stored, as happens to one of over 64 KiB", in.ID, request.ErrNotFound)
	}
	return input, err
}

func (s Session) changeOne(ctx context.Context, id string, change store.Change) (request.Record, error) {
	r := s.Store.ApplyConfirmed(ctx, s.load(ctx, id), change)[0]
	s.Store.Explain(ctx, r.Entry)
	return recordOf(r)
}

// A Replacement is a request of which only the input is required.
type Replacement request.Request

// ReplaceInput is the input of Replace.
type ReplaceInput struct {
	ByID
	Body Replacement
}

func (s Session) replace(ctx context.Context, in ReplaceInput) (request.Record, error) {
	r := request.Request(in.Body)
	if validate.FoldID(cmp.Or(r.ID, in.ID)) != validate.FoldID(in.ID) {
		return request.Record{}, invalid("id", "must be left out, or be the path's")
	}
	r.ID = in.ID
	rules, err := s.rules(ctx)
	if err != nil {
		return request.Record{}, err
	}
	return s.changeOne(ctx, in.ID, func(e *store.Entry) error { return e.Replace(rules, r, "") })
}

func (s Session) cancel(ctx context.Context, in ByID) (request.Record, error) {
	return s.changeOne(ctx, in.ID, func(e *store.Entry) error { e.RequestCancel(); return nil })
}

// redrive leaves a request that is under way as it is.
func (s Session) redrive(ctx context.Context, in ByID) (request.Record, error) {
	return s.changeOne(ctx, in.ID, func(e *store.Entry) error {
		if !e.State.Ended() {
			return store.ErrUnchanged
		}
		e.WithdrawCancel()
		return e.Redrive()
	})
}
