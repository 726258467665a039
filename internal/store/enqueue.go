package store

import (
	"cmp"
	"context"
	"errors"
	"sync"

	"github.com/sumeq/sumeq/internal/base/traceparent"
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

// A Source says where a request comes from, if that is not straight from a producer.
type Source struct {
	// Likeness is that of a file's row, by which it can be found again.
	Likeness string
	// Take is the number of another try of the request TakeOf.
	Take   int
	TakeOf *Entry
}

// Enqueue checks requests against rules and stores them. Each is stored whole or not at all, and a repeat is harmless.
// sources is nil, or has one for each request. A new request joins ctx's trace.
func (s *Store) Enqueue(ctx context.Context, rules validate.Rules, requests []request.Request, sources []Source) []request.Outcome {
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
		e := s.newEntry(c)
		e.Traceparent = traceparent.From(ctx)
		if sources != nil {
			sources[i].describe(e, c)
		}
		if len(next.requests) == chunkRequests || next.bytes > chunkBytes {
			w.start(ctx, next)
			next = chunk{}
		}
		next.requests, next.entries, next.indexes = append(next.requests, c), append(next.entries, e), append(next.indexes, i)
		next.bytes += len(c.Input) + waitingBytes
	}
	w.start(ctx, next)
	w.storing.Wait()
	w.adding.Wait()
	return outcomes
}

func (from Source) describe(e *Entry, c validate.Checked) {
	if e.Likeness = from.Likeness; from.TakeOf != nil {
		e.Take, e.TakeOf, e.Uploads = from.Take, from.TakeOf.ID, from.TakeOf.Uploads.For(c.Refs)
	}
}

// A chunk is the requests of one round trip, with their new entries and their places among the outcomes.
type chunk struct {
	requests []validate.Checked
	entries  []*Entry
	indexes  []int
	bytes    int
}

// A chunkWriter stores chunks in order.
// While one is stored, the next is prepared, and the tasks of the one before are added.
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
	calls, err := make([]call, len(c.requests)), w.address(ctx, c.entries...)
	for i, e := range c.entries {
		// A request whose file is unknown is not stored, but it may be a repeat.
		if len(e.Uploads.Missing()) > 0 {
			calls[i] = find(e.ID)
			continue
		}
		e.setInput(c.requests[i].Input)
		calls[i] = w.commit(&Entry{}, e, "")
	}
	w.storing.Wait()
	w.err = cmp.Or(w.err, err)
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
	for _, e := range c.entries {
		sizes[e.Caller] += e.Size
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
		if w.outcomes[i].Err = cmp.Or(w.overShare[c.entries[n].Caller], w.err); w.outcomes[i].Err == nil {
			admitted.requests, admitted.indexes = append(admitted.requests, c.requests[n]), append(admitted.indexes, i)
			admitted.entries, admittedCalls = append(admitted.entries, c.entries[n]), append(admittedCalls, calls[n])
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
		if r.Entry == c.entries[i] {
			w.Explain(ctx, r.Entry)
			*outcome, chores = request.Outcome{Record: r.Entry.Record, Created: true}, append(chores, calls[i].chores...)
			continue
		}
		*outcome = w.repeat(ctx, r, c.requests[i])
		if errors.Is(outcome.Err, request.ErrUnavailable) {
			w.err = outcome.Err
		} else if errors.Is(outcome.Err, request.ErrNotFound) {
			outcome.Err = c.entries[i].checkAddressed(c.requests[i].Refs)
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

func (s *Store) newEntry(c validate.Checked) *Entry {
	e := &Entry{Request: lifecycle.New(request.Record{
		ID: c.ID, Kind: c.Kind, Model: c.Model, Priority: c.Priority, Caller: cmp.Or(c.Caller, request.DefaultCaller), Batch: c.Batch, Labels: c.Labels,
		IdempotencyKey: c.Key, RunAt: c.RunAt.UTC(), ExpiresAt: c.ExpiresAt.UTC(),
	}, c.Prompt, c.CallbackURL, s.db.Moment())}
	e.Uploads = e.Uploads.For(c.Refs)
	return e
}
