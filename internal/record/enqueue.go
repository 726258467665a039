package record

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/sumeq/sumeq/request"
)

const (
	// A round trip carries at most this much, so Redis serves others in between.
	chunkRequests = 500
	chunkBytes    = 4 << 20
	// overhead is about what Redis needs for a waiting request beside its input.
	overhead = 2000
)

// Enqueue checks and stores requests. Each is stored whole or not at all, and a repeat is harmless.
func (s *Store) Enqueue(ctx context.Context, requests ...request.Request) []request.Outcome {
	rules, storeErr := s.Rules(ctx)
	rulesErr := storeErr
	outcomes := make([]request.Outcome, len(requests))
	var calls []call
	var indexes []int
	size := 0
	flush := func() {
		if storeErr == nil && len(calls) > 0 {
			storeErr = s.reserve(ctx, size)
		}
		if storeErr != nil {
			for _, i := range indexes {
				outcomes[i].Err = storeErr
			}
		} else {
			for n, r := range s.run(ctx, calls) {
				outcomes[indexes[n]] = outcome(calls[n].after, r)
				if errors.Is(r.Err, request.ErrUnavailable) {
					storeErr = r.Err
				}
			}
		}
		calls, indexes, size = calls[:0], indexes[:0], 0
	}
	for i, r := range requests {
		c, err := rules.Check(r)
		if err != nil {
			outcomes[i].Err = cmp.Or(rulesErr, err) // rules that could not be read must not call it invalid
			continue
		}
		calls, indexes = append(calls, commit(&Entry{}, newEntry(c), c.Input)), append(indexes, i)
		if size += len(c.Input) + overhead; len(calls) == chunkRequests || size > chunkBytes {
			flush()
		}
	}
	flush()
	return outcomes
}

func outcome(wanted *Entry, r Result) request.Outcome {
	switch {
	case r.Err != nil:
		return request.Outcome{Err: r.Err}
	case !r.Entry.Matches(wanted.IdempotencyKey):
		return request.Outcome{Err: named(wanted.ID, request.ErrConflict)}
	}
	return request.Outcome{Record: r.Entry.Record, Created: r.Entry == wanted}
}

// Matches reports whether the entry was made from the request that has this key.
func (e *Entry) Matches(key string) bool { return cmp.Or(e.FirstKey, e.IdempotencyKey) == key }

func newEntry(c Checked) *Entry {
	now := time.Now()
	e := &Entry{
		Record: request.Record{
			ID: c.ID, Kind: c.Kind, Model: c.model, Priority: c.Priority, Batch: c.Batch, Labels: c.Labels,
			IdempotencyKey: c.Key, RunAt: c.RunAt.UTC(), ExpiresAt: c.ExpiresAt.UTC(),
		},
		Prompt: c.prompt, CallbackURL: c.CallbackURL,
		snapshot: snapshot{readAt: now, localAt: now},
	}
	e.enter(request.Queued)
	e.CreatedAt = e.UpdatedAt
	return e
}
