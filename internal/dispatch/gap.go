package dispatch

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/sumeq/sumeq/internal/admission"
	"github.com/sumeq/sumeq/internal/lifecycle"
	"github.com/sumeq/sumeq/internal/logging"
	"github.com/sumeq/sumeq/internal/reconcile"
	"github.com/sumeq/sumeq/internal/repeat"
	"github.com/sumeq/sumeq/internal/retrypolicy"
	"github.com/sumeq/sumeq/internal/store"
)

// gapPause is the pause between looks at whether a gap needs a search, and so between failed searches.
const gapPause = time.Second

// noteSilence tells admission how old the data is that this term starts from.
func (t *term) noteSilence(ctx context.Context) (err error) {
	a, now := t.admission, t.Store.Now()
	aliveAt := a.SavedAt
	if aliveAt.IsZero() && t.sawData {
		a.Apply(admission.Event{Notice: &admission.Notice{
			Summary: "Redis has turned up empty under running workers: its requests, callers, caps and books are gone",
			Cause: admission.Cause{
				Code:   "redis_empty",
				Remedy: "Restore a backup. Without one, run `sumeqctl reconcile --adopt` before requests are enqueued again, so that none is bought twice.",
			},
		}}, now)
	}
	if aliveAt.IsZero() {
		aliveAt, err = t.Store.LastWork(ctx)
	}
	a.NoteSilence(aliveAt, now)
	t.gap.Store(new(a.Gap))
	return err
}

// searchGaps searches Sume's job list whenever admission asks for that, until ctx ends.
func (t *term) searchGaps(ctx context.Context) {
	var searched admission.Gap
	repeat.Every(ctx, gapPause, logging.Cannot(t.Log, "compare Sume's job list with the records"), func(ctx context.Context) error {
		gap := *t.gap.Load()
		if !gap.NeedsSearch() || gap == searched {
			return nil
		}
		search, err := t.searchGap(ctx, gap)
		if err == nil {
			err = t.Store.Report(ctx, store.Report{Event: admission.Event{GapSearch: &search}})
		}
		if err == nil && search.Failure == nil {
			searched = gap
		}
		return err
	})
}

func (t *term) searchGap(ctx context.Context, gap admission.Gap) (search admission.GapSearch, err error) {
	search.Stage = gap.Stage
	began := t.Store.Now()
	jobs, failed := reconcile.List(ctx, t.Sume, gap.From.Add(-reconcile.ClockSlack), func(int) {})
	if failed.Refusal != nil {
		answer := lifecycle.AnswerOf(admission.Read, failed, began, began)
		deadKey := answer.Refusal.Effect == retrypolicy.HoldKey
		search.Failure, search.Hopeless = &answer.Refusal.Cause, answer.Refusal.Action == retrypolicy.Fix && !deadKey
		if deadKey && gap.Stage != admission.BriefGap { // no send will come to find that out
			err = t.Store.Report(ctx, store.Report{Event: admission.Event{Answer: &answer}})
		}
		return search, cmp.Or(err, ctx.Err())
	}
	losses, err := reconcile.Recent(ctx, t.Store, jobs, gap.From)
	search.Unsent, search.Unrecorded = losses.Count()
	// An old backup stays as it is, so that `sumeqctl reconcile` can show a person what was lost.
	if oldBackup := gap.Stage == admission.LongGap && search.Unsent+search.Unrecorded > 0; err != nil || oldBackup {
		return search, err
	}
	return search, losses.Adopt(ctx, t.Store)
}

// laterKeys is how many changes of its idempotency key Redis may have lost with a request's job.
const laterKeys = 4

// adoptOrphans gives the requests that have an orphan that job, and returns the others.
func (t *term) adoptOrphans(ctx context.Context, entries []*store.Entry) (others []*store.Entry, err error) {
	var keys []string
	for _, e := range entries {
		for n := range 1 + laterKeys {
			keys = append(keys, e.NthKey(e.Rekeys+n))
		}
	}
	orphans, err := t.Store.Orphans(ctx, keys)
	if err != nil {
		return nil, err
	}
	for i, e := range entries {
		own := keys[i*(1+laterKeys):][:1+laterKeys]
		n := slices.IndexFunc(own, func(key string) bool { return orphans[key].JobID != "" })
		if n < 0 {
			others = append(others, e)
		} else if err := t.adoptOrphan(ctx, e, e.Rekeys+n, orphans[own[n]]); err != nil {
			return nil, err
		}
	}
	return others, nil
}

func (t *term) adoptOrphan(ctx context.Context, read *store.Entry, nthKey int, orphan store.Orphan) error {
	e, err := t.Store.Apply(ctx, read, func(e *store.Entry) error {
		if e.JobID != "" {
			return store.ErrUnchanged
		}
		e.Adopt(orphan.JobID, nthKey, orphan.Cents)
		return nil
	})
	if err != nil {
		return err
	}
	return t.Store.ForgetOrphan(ctx, e.NthKey(nthKey), orphan)
}
