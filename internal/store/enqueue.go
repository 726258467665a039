package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/sumeq/sumeq/internal/lifecycle"
	"github.com/sumeq/sumeq/internal/validate"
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
	return s.EnqueueAs(ctx, "", requests...)
}

// EnqueueAs is Enqueue for one caller, who may name no other and is shown nothing of another's requests. An empty name may do both.
func (s *Store) EnqueueAs(ctx context.Context, caller string, requests ...request.Request) []request.Outcome {
	return s.enqueue(ctx, caller, requests, nil)
}

// EnqueueRows is Enqueue for a file's rows. Each has a likeness by which it can be found again, or the empty string.
func (s *Store) EnqueueRows(ctx context.Context, requests []request.Request, likenesses []string) []request.Outcome {
	return s.enqueue(ctx, "", requests, likenesses)
}

func (s *Store) enqueue(ctx context.Context, caller string, requests []request.Request, likenesses []string) []request.Outcome {
	rules, rulesErr := s.Rules(ctx)
	storeErr := rulesErr // once Redis has failed, the remaining chunks are not tried
	outcomes := make([]request.Outcome, len(requests))
	var chunk []validate.Checked
	var indexes []int
	size := 0
	var adding sync.WaitGroup
	defer adding.Wait()
	flush := func() {
		if storeErr == nil && len(chunk) > 0 {
			storeErr = s.reserve(ctx, size)
		}
		if storeErr != nil {
			for _, i := range indexes {
				outcomes[i].Err = storeErr
			}
		} else if len(chunk) > 0 {
			stored, chores := s.storeChunk(ctx, caller, chunk)
			// One chunk's tasks are added while the next is checked and stored. What fails stays in the outbox.
			adding.Wait()
			adding.Go(func() { _ = s.doChores(ctx, chores) })
			for n, o := range stored {
				outcomes[indexes[n]] = o
				if errors.Is(o.Err, request.ErrUnavailable) {
					storeErr = o.Err
				}
			}
		}
		chunk, indexes, size = chunk[:0], indexes[:0], 0
	}
	for i, r := range requests {
		if r.Caller = cmp.Or(r.Caller, caller); caller != "" && r.Caller != caller {
			outcomes[i].Err = &request.InvalidError{Field: "caller", Reason: fmt.Sprintf("must be left out, or be the token's own: %q", caller)}
			continue
		}
		c, err := rules.Check(r)
		if err != nil {
			outcomes[i].Err = cmp.Or(rulesErr, err) // rules that could not be read must not call it invalid
			continue
		}
		if likenesses != nil {
			c.Likeness = likenesses[i]
		}
		chunk, indexes = append(chunk, c), append(indexes, i)
		if size += len(c.Input) + overhead; len(chunk) == chunkRequests || size > chunkBytes {
			flush()
		}
	}
	flush()
	return outcomes
}

// storeChunk creates the records that do not exist yet, and compares the others with their requests.
// It returns what is left to do to asynq's tasks.
func (s *Store) storeChunk(ctx context.Context, caller string, chunk []validate.Checked) (outcomes []request.Outcome, chores []chore) {
	s.skipMigrationIfEmpty(ctx)
	s.recentOverview(ctx) // for the number of lines
	calls := make([]call, len(chunk))
	for i, c := range chunk {
		e := s.newEntry(c)
		e.setInput(c.Input)
		calls[i] = s.commit(&Entry{}, e, "")
	}
	outcomes = make([]request.Outcome, len(chunk))
	// A repeat is confirmed too: the first enqueue may have failed for want of a replica.
	for i, r := range s.runConfirmed(ctx, calls) {
		if r.Entry != calls[i].after {
			outcomes[i] = s.repeat(ctx, caller, r, chunk[i])
			continue
		}
		s.Explain(ctx, r.Entry)
		outcomes[i], chores = request.Outcome{Record: r.Entry.Record, Created: true}, append(chores, calls[i].chores...)
	}
	return outcomes, chores
}

// repeat is the outcome for a request that was not stored, given what Redis has under its id.
func (s *Store) repeat(ctx context.Context, caller string, r Result, c validate.Checked) request.Outcome {
	conflict := request.Outcome{Err: named(c.ID, request.ErrConflict)}
	if receipt, expired := errors.AsType[Receipt](r.Err); expired {
		if !receipt.SameWork(c) || (caller != "" && !receipt.belongsTo(caller)) {
			return conflict
		}
		return request.Outcome{Record: receipt.Record(s.newEntry(c).Record)}
	}
	if r.Err == nil && (!r.Entry.SameWork(c) || (caller != "" && r.Entry.Caller != caller)) {
		return conflict
	}
	if r = s.restoreInput(ctx, r, c); r.Err != nil {
		return request.Outcome{Err: r.Err}
	}
	s.Explain(ctx, r.Entry)
	return request.Outcome{Record: r.Entry.Record}
}

// restoreInput lets a repeated enqueue bring a freed input back. An expired request then
// waits again, with the new times. A canceled one stays canceled until a redrive.
func (s *Store) restoreInput(ctx context.Context, r Result, c validate.Checked) Result {
	for r.Err == nil && r.Entry.InputFreed() && r.Entry.SameWork(c) {
		after := *r.Entry
		if after.State == request.Expired && !after.Revive(c.RunAt.UTC(), c.ExpiresAt.UTC()) {
			break
		}
		after.setInput(c.Input)
		write := s.commit(r.Entry, &after, "")
		if r = s.runConfirmed(ctx, []call{write})[0]; r.Entry == write.after {
			_ = s.doChores(ctx, write.chores) // what fails stays in the outbox
			break
		}
	}
	return r
}

func (s *Store) newEntry(c validate.Checked) *Entry {
	return &Entry{Likeness: c.Likeness, Request: lifecycle.New(request.Record{
		ID: c.ID, Kind: c.Kind, Model: c.Model, Priority: c.Priority, Caller: cmp.Or(c.Caller, request.DefaultCaller), Batch: c.Batch, Labels: c.Labels,
		IdempotencyKey: c.Key, RunAt: c.RunAt.UTC(), ExpiresAt: c.ExpiresAt.UTC(),
	}, c.Prompt, c.CallbackURL, s.Now())}
}
