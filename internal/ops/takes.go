package ops

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/sumeq/sumeq/internal/db"
	"github.com/sumeq/sumeq/internal/store"
	"github.com/sumeq/sumeq/internal/validate"
	"github.com/sumeq/sumeq/request"
)

// A take is another try of a request: a request of its own, in the same batch. The original is take 1.
// Wherever a take is named for a re-roll, it stands for its original.

// TakeInput is the input of Take.
type TakeInput struct {
	ByID
	N int `path:"n"`
}

func (s Session) take(ctx context.Context, in TakeInput) (Enqueued, error) {
	r := s.load(ctx, in.ID)[0]
	if err := cmp.Or(validate.CheckTake("n", in.N), r.Err); err != nil {
		return Enqueued{}, err
	}
	original, err := s.originalOf(ctx, r.Entry)
	if err != nil {
		return Enqueued{}, err
	}
	if known := s.load(ctx, validate.TakeID(original.ID, in.N))[0]; known.Err == nil && (in.N == 1 || known.Entry.TakeOf == original.ID) {
		return Enqueued{Record: known.Entry.Record}, nil
	}
	o := s.addTakes(ctx, []plannedTake{{original.ID, in.N}})[0]
	return Enqueued{o.Record, o.Created}, o.Err
}

func (s Session) originalOf(ctx context.Context, e *store.Entry) (*store.Entry, error) {
	if e.TakeOf == "" {
		return e, nil
	}
	r := s.load(ctx, e.TakeOf)[0]
	return r.Entry, r.Err
}

// takesOf reads the takes of an original, from the second to the last.
func (s Session) takesOf(ctx context.Context, id string, last int) (takes []*store.Entry, _ error) {
	var ids []string
	for n := 2; n <= last; n++ {
		ids = append(ids, validate.TakeID(id, n))
	}
	results := s.load(ctx, ids...)
	for _, r := range results {
		if r.Err == nil && validate.FoldID(r.Entry.TakeOf) == validate.FoldID(id) {
			takes = append(takes, r.Entry)
		}
	}
	return takes, store.FirstUnavailable(results)
}

// A plannedTake is the nth of the request with the id `of`.
type plannedTake struct {
	of string
	n  int
}

// addTakes enqueues takes that are made from their originals' records.
func (s Session) addTakes(ctx context.Context, takes []plannedTake) []request.Outcome {
	return s.storeTakes(ctx, takes, func(i int, original *store.Entry) (request.Request, error) {
		input, err := s.Store.Input(ctx, original)
		if err == nil && len(input) == 0 {
			err = fmt.Errorf("request %q: %w: its input was over 64 KiB, and is no longer stored", original.ID, request.ErrState)
		}
		r := request.Request{
			ID: validate.TakeID(original.ID, takes[i].n), Kind: original.Kind, Input: validate.TakeInput(input, takes[i].n),
			Priority: original.Priority, Caller: original.Caller, Batch: original.Batch, Labels: original.Labels,
			RunAt: original.RunAt, ExpiresAt: original.ExpiresAt, CallbackURL: original.CallbackURL,
		}
		if original.JobID != "" && !r.ExpiresAt.After(s.DB.Now()) { // that time was for the first try, which kept to it
			r.ExpiresAt = time.Time{}
		}
		return r, err
	})
}

// storeRowsAsTakes enqueues takes that a file gives the inputs of.
func (s Session) storeRowsAsTakes(ctx context.Context, rows []request.Request, n int) []request.Outcome {
	takes := make([]plannedTake, len(rows))
	for i, r := range rows {
		takes[i] = plannedTake{strings.TrimSuffix(r.ID, validate.TakeID("", n)), n}
	}
	return s.storeTakes(ctx, takes, func(i int, original *store.Entry) (request.Request, error) {
		r := rows[i]
		r.ID, r.Caller, r.Batch, r.Labels = validate.TakeID(original.ID, n), original.Caller, original.Batch, original.Labels
		return r, nil
	})
}

// storeTakes enqueues the request that requestFor gives for each take.
// The original is told first, so that it knows all its takes.
func (s Session) storeTakes(ctx context.Context, takes []plannedTake, requestFor func(int, *store.Entry) (request.Request, error)) []request.Outcome {
	ids, last := make([]string, len(takes)), map[string]int{}
	for i, t := range takes {
		ids[i], last[validate.FoldID(t.of)] = t.of, max(last[validate.FoldID(t.of)], t.n)
	}
	originals := s.Store.ApplyConfirmed(ctx, s.load(ctx, ids...), func(e *store.Entry) error {
		if err := e.CheckNotErased(); err != nil {
			return err
		} else if e.TakeOf != "" {
			return fmt.Errorf("%w: it is a take itself", request.ErrState)
		}
		before := e.LastTake
		e.LastTake = max(before, last[validate.FoldID(e.ID)])
		return store.ChangedIf(e.LastTake != before)
	})
	outcomes := make([]request.Outcome, len(takes))
	var requests []request.Request
	var sources []store.Source
	var indexes []int
	for i, original := range originals {
		var r request.Request
		if outcomes[i].Err = original.Err; original.Err == nil {
			r, outcomes[i].Err = requestFor(i, original.Entry)
		}
		if outcomes[i].Err == nil {
			requests, indexes = append(requests, r), append(indexes, i)
			sources = append(sources, store.Source{Take: takes[i].n, TakeOf: original.Entry})
		}
	}
	for n, o := range s.store(ctx, requests, sources) {
		outcomes[indexes[n]] = o
	}
	// An erasure that has come meanwhile could not find these takes.
	if _, err := s.eraseTakes(ctx, ids, false); err != nil {
		return slices.Repeat([]request.Outcome{{Err: err}}, len(takes))
	}
	return outcomes
}

// A reroll is the takes that a Change has found to be missing.
type reroll struct {
	planned []plannedTake
	// seen has the originals that have been looked at.
	seen map[string]bool
}

// planTake notes the take that a selected request calls for. It returns store.ErrUnchanged if there is none to make.
func (run *changeRun) planTake(e *store.Entry) error {
	id := cmp.Or(e.TakeOf, e.ID)
	if run.reroll.seen[id] {
		return store.ErrUnchanged
	}
	run.reroll.seen[id] = true
	original, err := run.originalOf(run.ctx, e)
	if err == nil {
		err = original.CheckNotErased()
	}
	if err != nil {
		return err
	}
	takes, err := run.takesOf(run.ctx, original.ID, original.LastTake)
	if err != nil {
		return err
	}
	n := cmp.Or(run.Take, nextTake(takes, run.askedAt))
	if n == 1 || slices.ContainsFunc(takes, func(take *store.Entry) bool { return take.Take == n }) {
		return store.ErrUnchanged
	} else if n > validate.MaxTake {
		return fmt.Errorf("it has had its %d takes", validate.MaxTake)
	}
	run.reroll.planned = append(run.reroll.planned, plannedTake{original.ID, n})
	return nil
}

// nextTake follows the last take that there was at the time of the question, so a repeated
// answer finds its own work done.
func nextTake(takes []*store.Entry, askedAt time.Time) int {
	last := 1
	for _, take := range takes {
		if askedAt.IsZero() || !take.CreatedAt.After(askedAt) {
			last = take.Take
		}
	}
	return last + 1
}

// makeTakes enqueues the takes that the walk has planned. Its entry in the audit log is written first.
func (run *changeRun) makeTakes(_ []string, out *Outcome) error {
	if len(run.reroll.planned) == 0 {
		return nil
	}
	entry := run.beginBulk(string(Rerolling), run.String())
	if err := run.DB.Write(run.ctx, entry.begun.Writes()); err != nil {
		return err
	}
	defer entry.finish(run.ctx)
	for page := range slices.Chunk(run.reroll.planned, db.PageSize) {
		var unavailable error
		for _, o := range run.addTakes(run.ctx, page) {
			switch {
			case errors.Is(o.Err, request.ErrUnavailable):
				unavailable = o.Err
			case o.Err != nil:
				out.refuse(o.Err)
			case o.Created:
				out.Changed, out.ChangedIDs = out.Changed+1, append(out.ChangedIDs, o.Record.ID)
				entry.after[o.Record.State]++
			}
		}
		if entry.cutOff = unavailable != nil; entry.cutOff {
			return fmt.Errorf("stopped after %d; repeat it to finish: %w", out.Changed, unavailable)
		}
	}
	return nil
}
