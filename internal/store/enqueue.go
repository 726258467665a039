package store

import (
	"cmp"
	"context"
	"errors"
	"sync"

	"github.com/sumeq/sumeq/internal/ledger"
	"github.com/sumeq/sumeq/internal/lifecycle"
	"github.com/sumeq/sumeq/internal/validate"
	"github.com/sumeq/sumeq/request"
)

const (
	// A round trip carries at most this much, so Redis serves others in between.
	chunkRequests = 500
	chunkBytes    = 4 << 20
)

// Enqueue checks requests against rules and stores them. Each is stored whole or not at all, and a repeat is harmless.
// The rows of a file each have a likeness by which they can be found again, or the empty string; others have none.
func (s *Store) Enqueue(ctx context.Context, rules validate.Rules, requests []request.Request, likenesses []string) []request.Outcome {
	s.groups.count(s.fleet.Recent(ctx))
	outcomes := make([]request.Outcome, len(requests))
	w := &chunkWriter{Store: s, outcomes: outcomes, overShare: map[string]error{}}
	var next chunk
	for i, r := range requests {
		c, err := rules.Check(r)
		if err != nil {
			outcomes[i].Err = err
			continue
		}
		if likenesses != nil {
			c.Likeness = likenesses[i]
		}
		if len(next.requests) == chunkRequests || next.bytes > chunkBytes {
			w.start(ctx, next)
			next = chunk{}
		}
		next.requests, next.indexes = append(next.requests, c), append(next.indexes, i)
		next.bytes += len(c.Input) + waitingBytes
	}
	w.start(ctx, next)
	w.storing.Wait()
	w.adding.Wait()
	return outcomes
}

// A chunk is the requests of one round trip, with their places among the outcomes.
type chunk struct {
	requests []validate.Checked
	indexes  []int
	bytes    int
}

// A chunkWriter stores chunks in order. While one is stored, the next is prepared, and the tasks of the one before are added.
type chunkWriter struct {
	*Store
	outcomes        []request.Outcome
	storing, adding sync.WaitGroup
	// err is Redis's first failure. The chunks after it are not tried.
	err error
	// overShare has the refusals of single callers. Their later requests are not tried either.
	overShare map[string]error
}

func (w *chunkWriter) start(ctx context.Context, c chunk) {
	if len(c.requests) == 0 {
		return
	}
	calls := make([]call, len(c.requests))
	for i, r := range c.requests {
		calls[i] = w.create(r)
	}
	w.storing.Wait()
	if c, calls = w.admit(ctx, c, calls); len(calls) == 0 {
		return
	}
	w.storing.Go(func() {
		chores := w.store(ctx, c, calls)
		w.adding.Wait()
		w.adding.Go(func() { _ = w.doChores(ctx, chores) }) // what fails stays in the outbox
	})
}

// admit returns the part of a chunk for which Redis has room, and refuses the rest.
func (w *chunkWriter) admit(ctx context.Context, c chunk, calls []call) (admitted chunk, admittedCalls []call) {
	sizes := map[string]int64{}
	for _, write := range calls {
		sizes[write.after.Caller] += write.after.Size
	}
	for caller, size := range sizes {
		if w.err != nil || w.overShare[caller] != nil {
			continue
		}
		if err := w.ledger.Reserve(ctx, caller, size); errors.Is(err, ledger.ErrOverShare) {
			w.overShare[caller] = err
		} else {
			w.err = err
		}
	}
	for n, i := range c.indexes {
		if w.outcomes[i].Err = cmp.Or(w.overShare[calls[n].after.Caller], w.err); w.outcomes[i].Err == nil {
			admitted.requests, admitted.indexes = append(admitted.requests, c.requests[n]), append(admitted.indexes, i)
			admittedCalls = append(admittedCalls, calls[n])
		}
	}
	return admitted, admittedCalls
}

// store creates the records that do not exist yet, and compares the others with their requests.
// It returns what is left to do to asynq's tasks.
func (w *chunkWriter) store(ctx context.Context, c chunk, calls []call) (chores []chore) {
	// A repeat is confirmed too: the first enqueue may have failed for want of a replica.
	for i, r := range w.runConfirmed(ctx, calls) {
		outcome := &w.outcomes[c.indexes[i]]
		if r.Entry == calls[i].after {
			w.Explain(ctx, r.Entry)
			*outcome, chores = request.Outcome{Record: r.Entry.Record, Created: true}, append(chores, calls[i].chores...)
			continue
		}
		*outcome = w.repeat(ctx, r, c.requests[i])
		if errors.Is(outcome.Err, request.ErrUnavailable) {
			w.err = outcome.Err
		}
	}
	return chores
}

// repeat is the outcome for a request that was not stored, given what Redis has under its id.
func (s *Store) repeat(ctx context.Context, r Result, c validate.Checked) request.Outcome {
	conflict := request.Outcome{Err: named(c.ID, request.ErrConflict)}
	if receipt, expired := errors.AsType[Receipt](r.Err); expired {
		if !receipt.SameWork(c) || (c.Caller != "" && !receipt.BelongsTo(c.Caller)) {
			return conflict
		}
		return request.Outcome{Record: receipt.Record(s.newEntry(c).Record)}
	}
	if r.Err == nil && (!r.Entry.SameWork(c) || r.Entry.Caller != cmp.Or(c.Caller, r.Entry.Caller)) {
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

// create returns the call that makes a request's record, unless its id is known.
func (s *Store) create(c validate.Checked) call {
	e := s.newEntry(c)
	e.setInput(c.Input)
	return s.commit(&Entry{}, e, "")
}

func (s *Store) newEntry(c validate.Checked) *Entry {
	return &Entry{Likeness: c.Likeness, Request: lifecycle.New(request.Record{
		ID: c.ID, Kind: c.Kind, Model: c.Model, Priority: c.Priority, Caller: cmp.Or(c.Caller, request.DefaultCaller), Batch: c.Batch, Labels: c.Labels,
		IdempotencyKey: c.Key, RunAt: c.RunAt.UTC(), ExpiresAt: c.ExpiresAt.UTC(),
	}, c.Prompt, c.CallbackURL, s.db.Moment())}
}
