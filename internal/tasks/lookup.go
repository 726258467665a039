package tasks

import (
	"cmp"
	"context"
	"maps"
	"time"

	"github.com/sumeq/sumeq/internal/lifecycle"
	"github.com/sumeq/sumeq/internal/repeat"
	"github.com/sumeq/sumeq/internal/retrypolicy"
	"github.com/sumeq/sumeq/internal/store"
	"github.com/sumeq/sumeq/internal/sumeclient"
)

const (
	// clockSlack takes a search this far back past a request's first send, in case Sume's clock is behind Redis's.
	// It is generous, since a job that is missed could be bought again.
	clockSlack = 5 * time.Minute
	// rekeyPages is the least that is searched before a key changes. After a loss
	// of Redis, the key's job is older than anything in the record.
	rekeyPages = 100
	// maxSearches bounds the lookups that wait for a search, which can take minutes, so that they leave room for polls.
	maxSearches = 512
	// archivedLookupGap is the wait after a search for archived requests has failed.
	archivedLookupGap = 15 * time.Second
)

// lookUp finds out whether a job exists under the request's key.
func (w *Worker) lookUp(ctx context.Context, e *store.Entry) outcome {
	if !w.searches.TryAcquire(1) {
		return outcome{change: func(e *store.Entry) { e.LookupAt = e.Now.Add(e.Backoff(3)) }}
	}
	defer w.searches.Release(1)
	lookup, q := lifecycle.Lookup{Began: w.Store.Now()}, queryFor(e)
	// The list has no filter by key, so all the lookups that wait share one pass over it.
	lookup.Refusal = w.lookups.Do(q, func(queries []*query) *sumeclient.Refusal { return w.search(ctx, queries) })
	lookup.Job = q.job
	return outcome{bought: e.JobFound(lookup), change: func(e *store.Entry) { e.LookedUp(lookup) }}
}

// LookUpArchived searches for the jobs that archived requests may have, so that a
// paid job is followed, and a cancel is settled, without waiting for a person.
func (w *Worker) LookUpArchived(ctx context.Context) error {
	entries, err := w.Store.ArchivedInDoubt(ctx)
	if len(entries) == 0 {
		return err
	}
	var queries []*query
	began := w.Store.Now()
	for _, e := range entries {
		queries = append(queries, queryFor(e))
	}
	if f := w.search(ctx, queries); f != nil {
		repeat.Sleep(ctx, w.Store.Haste.Of(archivedLookupGap))
		return f
	}
	for i, read := range entries {
		_, failed := w.Store.Apply(ctx, read, func(e *store.Entry) error {
			if !e.ArchivedInDoubt() || e.Endings != read.Endings || began.Before(e.ListTrustedAt()) {
				return store.ErrUnchanged
			}
			e.LookedUpWhileArchived(queries[i].job)
			return nil
		})
		err = cmp.Or(err, failed)
	}
	return err
}

func queryFor(e *store.Entry) *query {
	return &query{key: e.IdempotencyKey, since: e.FirstSentAt.Add(-clockSlack), deep: e.KeyReplays}
}

// A query asks for the job under one key.
type query struct {
	key   string
	since time.Time
	deep  bool
	// job is the answer: a live job if there is one, else the newest dead one.
	job sumeclient.Job
}

// search reads the list from its newest job until every query is answered.
func (w *Worker) search(ctx context.Context, queries []*query) *sumeclient.Refusal {
	open := map[string]*query{}
	for _, q := range queries {
		open[q.key] = q
	}
	// A handler whose task was taken over may still be asking for the same key as its successor.
	asked := maps.Clone(open)
	defer func() {
		for _, q := range queries {
			q.job = asked[q.key].job
		}
	}()
	page := 0
	for r := range sumeclient.Pages(func(after string) sumeclient.Reply { return w.listPage(ctx, after) }) {
		page++
		if r.Refusal != nil {
			return r.Refusal
		}
		var oldest time.Time
		for _, job := range r.Jobs {
			oldest = job.CreatedAt.Time
			if q := open[job.IdempotencyKey]; q != nil && !job.Dead() {
				q.job = job
				delete(open, q.key)
			} else if q != nil && q.job.ID == "" {
				q.job = job
			}
		}
		for key, q := range open {
			if !oldest.IsZero() && oldest.Before(q.since) && (!q.deep || page >= rekeyPages) {
				delete(open, key)
			}
		}
		if len(open) == 0 {
			break
		}
	}
	return nil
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
