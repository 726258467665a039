package tasks

import (
	"cmp"
	"context"
	"time"

	"github.com/sumeq/sumeq/internal/base/repeat"
	"github.com/sumeq/sumeq/internal/lifecycle"
	"github.com/sumeq/sumeq/internal/retrypolicy"
	"github.com/sumeq/sumeq/internal/store"
	"github.com/sumeq/sumeq/internal/sumeclient"
)

const (
	// maxSearches bounds the lookups that wait for a search, which can take minutes, so that they leave room for polls.
	maxSearches = 512
	// settleGap is the wait after a search for idle requests has failed.
	settleGap = 15 * time.Second
)

// lookUp finds out whether a job exists under the request's key.
func (w *Worker) lookUp(ctx context.Context, e *store.Entry) lifecycle.Outcome {
	if !w.searches.TryAcquire(1) {
		return lifecycle.Outcome{Change: func(e *lifecycle.Request) { e.LookupAt = e.Now.Add(e.Backoff(3)) }}
	}
	defer w.searches.Release(1)
	lookup, q := lifecycle.Lookup{Began: w.Store.Now()}, e.Query()
	// All the lookups that wait share one pass over the list.
	lookup.Refusal = w.lookups.Do(q, func(queries []*lifecycle.Query) *sumeclient.Refusal { return w.search(ctx, queries) })
	lookup.Job = q.Job
	return e.OutcomeOf(lookup)
}

// SettleDoubts searches for the jobs that idle requests may have, so that a
// paid job is followed, and unspent money is freed, without a resend or a person.
func (w *Worker) SettleDoubts(ctx context.Context) error {
	entries, err := w.Store.IdleInDoubt(ctx)
	if len(entries) == 0 {
		return err
	}
	var queries []*lifecycle.Query
	began := w.Store.Now()
	for _, e := range entries {
		queries = append(queries, e.Query())
	}
	if f := w.search(ctx, queries); f != nil {
		repeat.Sleep(ctx, w.DB.Haste.Of(settleGap))
		return f
	}
	for i, read := range entries {
		_, failed := w.Store.Apply(ctx, read, func(e *store.Entry) error {
			lookup := lifecycle.Lookup{Began: began, Job: queries[i].Job}
			return store.ChangedIf(e.Endings == read.Endings && e.LookedUpWhileIdle(lookup))
		})
		err = cmp.Or(err, failed)
	}
	return err
}

func (w *Worker) search(ctx context.Context, queries []*lifecycle.Query) *sumeclient.Refusal {
	return lifecycle.Search(queries, sumeclient.Pages(func(after string) sumeclient.Reply { return w.listPage(ctx, after) }))
}

// listPage reads a page within the read budget. It outlasts throttles and passing
// faults, since a search of many pages would otherwise never reach its end.
func (w *Worker) listPage(ctx context.Context, cursor string) (r sumeclient.Reply) {
	_ = repeat.Call(ctx, func() *sumeclient.Refusal {
		for {
			r = w.read(ctx, "list", nil, func() sumeclient.Reply { return w.Sume.List(ctx, sumeclient.MaxPage, cursor) })
			if retrypolicy.Decide(r.Refusal).Fleet != retrypolicy.Throttle { // the read budget has a throttle's wait
				return r.Refusal
			}
		}
	})
	return r
}
