package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/redis/go-redis/v9"

	"github.com/sumeq/sumeq/internal/db"
	"github.com/sumeq/sumeq/internal/validate"
	"github.com/sumeq/sumeq/request"
)

// keptInputBytes is the largest input that a completed, canceled or expired request keeps.
// A few dozen of the largest would otherwise fill a small Redis for the whole retention.
const keptInputBytes = 64 << 10

// InputBytes is the size of the stored input, or 0 once that is freed.
func (e *Entry) InputBytes() int { return e.inputBytes }

// InputFreed reports whether the request needs to be enqueued again before it can be sent.
func (e *Entry) InputFreed() bool {
	return e.inputBytes == 0 && !e.Erased() && (e.State == request.Canceled || e.State == request.Expired)
}

// Redrive is lifecycle's, but refuses a request that has no input to send.
func (e *Entry) Redrive() error {
	if e.InputFreed() && e.State == request.Canceled {
		return fmt.Errorf("%w: its input was over 64 KiB and is no longer stored; enqueue it again first", request.ErrState)
	}
	return e.Request.Redrive()
}

// setInput gives the entry an input, which the next write stores.
func (e *Entry) setInput(input []byte) {
	e.input, e.inputBytes, e.newBody, e.LargePriceKey = input, len(input), nil, ""
	if e.hasBody() {
		e.input, e.newBody, e.LargePriceKey = nil, input, validate.PriceKey(e.Kind, input)
	}
}

// freeInput drops a large input as the request comes to an end that needs none.
func (e *Entry) freeInput(before *Entry) {
	needed := !e.State.Ended() || e.Stopped()
	if !needed && e.inputBytes > keptInputBytes && e.State != before.State {
		e.inputBytes = 0
	}
}

// Input reads the body to send. It is empty if that was freed.
func (s *Store) Input(ctx context.Context, e *Entry) ([]byte, error) {
	if e.input != nil {
		return e.input, nil
	}
	input, err := s.rdb.HGet(ctx, RecordKey(e.ID), "body").Bytes()
	if errors.Is(err, redis.Nil) {
		return nil, nil
	}
	return input, db.Unavailable(err)
}

// PriceKey is the same for requests that cost the same.
// A large input whose key was never stored counts as like no other.
func (e *Entry) PriceKey() string {
	if e.input != nil {
		return validate.PriceKey(e.Kind, e.input)
	}
	return cmp.Or(e.LargePriceKey, e.IdempotencyKey)
}

// PricesOf returns what each request is expected to cost, or nil where that is not known.
func (s *Store) PricesOf(ctx context.Context, entries []*Entry) ([]*int64, error) {
	keys := make([]string, len(entries))
	for i, e := range entries {
		keys[i] = e.CallersPriceKey(e.PriceKey())
	}
	prices, err := s.ledger.PricesOf(ctx, keys)
	for i, known := range prices {
		prices[i] = cmp.Or(known, entries[i].PriceCents)
	}
	return prices, err
}
