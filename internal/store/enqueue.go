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
	if rulesErr == nil {
		s.recentOverview(ctx) // for the number of lines
	}
	outcomes := make([]request.Outcome, len(requests))
	w := &chunkWriter{Store: s, caller: caller, outcomes: outcomes, err: rulesErr, overShare: map[string]error{}}
	var next chunk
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
	caller          string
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
		if err := w.reserve(ctx, caller, size); errors.Is(err, ErrOverShare) {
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
	w.skipMigrationIfEmpty(ctx)
	// A repeat is confirmed too: the first enqueue may have failed for want of a replica.
	for i, r := range w.runConfirmed(ctx, calls) {
		outcome := &w.outcomes[c.indexes[i]]
		if r.Entry == calls[i].after {
			w.Explain(ctx, r.Entry)
			*outcome, chores = request.Outcome{Record: r.Entry.Record, Created: true}, append(chores, calls[i].chores...)
			continue
		}
		*outcome = w.repeat(ctx, w.caller, r, c.requests[i])
		if errors.Is(outcome.Err, request.ErrUnavailable) {
			w.err = outcome.Err
		}
	}
	return chores
}

// repeat is the outcome for a request that was not stored, given what Redis has under its id.
func (s *Store) repeat(ctx context.Context, caller string, r Result, c validate.Checked) request.Outcome {
	conflict := request.Outcome{Err: named(c.ID, request.ErrConflict)}
	if receipt, expired := errors.AsType[Receipt](r.Err); expired {
		if !receipt.SameWork(c) || (caller != "" && !receipt.BelongsTo(caller)) {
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
	}, c.Prompt, c.CallbackURL, s.Moment())}
}
