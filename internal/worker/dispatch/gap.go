package dispatch

import (
	"cmp"
	"context"
	"time"

	"github.com/sumeq/sumeq/internal/admission"
	"github.com/sumeq/sumeq/internal/base/logging"
	"github.com/sumeq/sumeq/internal/base/repeat"
	"github.com/sumeq/sumeq/internal/fleet"
	"github.com/sumeq/sumeq/internal/lifecycle/loss"
	"github.com/sumeq/sumeq/internal/store"
	"github.com/sumeq/sumeq/internal/worker/reconcile"
)

// gapPause is the pause between looks at whether a gap needs a search, and so between failed searches.
const gapPause = time.Second

// noteSilence tells admission what this term starts from. resigned means that the last one ended in good order.
func (t *term) noteSilence(ctx context.Context, resigned bool) (err error) {
	a := t.admission
	silence := admission.Silence{AliveAt: a.SavedAt, Resigned: resigned}
	if a.SavedAt.IsZero() {
		var anyJob bool
		silence.AliveAt, anyJob, err = t.Store.LastWork(ctx)
		silence.Unused, silence.Wiped = !anyJob, t.sawData
	}
	if err == nil {
		silence.RedisSince, err = t.DB.RedisSince(ctx)
	}
	a.NoteSilence(silence, t.Store.Now())
	t.gap.Store(new(a.Gap))
	return err
}

// searchGaps searches Sume's job list whenever admission asks for that, until ctx ends.
func (t *term) searchGaps(ctx context.Context) {
	var searched admission.Gap
	repeat.Every(ctx, gapPause, logging.Cannot(t.Log, "compare Sume's job list with the records"), func(ctx context.Context) error {
		gap := *t.gap.Load()
		if !gap.NeedsSearch(t.Store.Now()) || gap == searched {
			return nil
		}
		events, done, err := t.searchGap(ctx, gap)
		for _, event := range events {
			err = cmp.Or(err, t.Fleet.Report(ctx, fleet.Report{Event: event}))
		}
		if err == nil && done {
			searched = gap
		}
		return err
	})
}

// searchGap returns what admission must hear of one search. done is false if Sume refused it.
func (t *term) searchGap(ctx context.Context, gap admission.Gap) (_ []admission.Event, done bool, err error) {
	began, since := t.Store.Now(), loss.Since(gap, t.Retention)
	jobs, failed := reconcile.List(ctx, t.Sume, since.Add(-loss.ClockSlack), func(int) {})
	if failed.Refusal != nil {
		return loss.FailedSearch(gap, failed, began), false, ctx.Err()
	}
	losses, err := reconcile.Recent(ctx, reconcile.Data{Store: t.Store, Ledger: t.Ledger}, jobs, since)
	search := losses.Search(gap, began)
	if err == nil && !gap.NeedsPerson(search) {
		err = reconcile.Adopt(ctx, reconcile.Data{Store: t.Store, Ledger: t.Ledger}, losses)
	}
	if err != nil {
		return nil, false, err
	}
	return []admission.Event{{GapSearch: &search}}, true, nil
}

// claimOrphans gives the requests that have an orphan that job, and returns the others.
func (t *term) claimOrphans(ctx context.Context, entries []*store.Entry) (others []*store.Entry, err error) {
	var keys []string
	for _, e := range entries {
		keys = append(keys, loss.KeysOf(&e.Request)...)
	}
	orphans, err := t.Ledger.Orphans(ctx, keys)
	if err != nil {
		return nil, err
	}
	for _, read := range entries {
		var key string
		var found bool
		e, err := t.Store.Apply(ctx, read, func(e *store.Entry) error {
			key, found = orphans.Claim(&e.Request, e.PriceKey())
			return store.ChangedIf(found)
		})
		if err == nil && key != "" {
			err = t.Ledger.ForgetOrphan(ctx, key, orphans[key])
		}
		if err == nil && found && e.Notice() != nil {
			err = t.notice(ctx, *e.Notice())
		}
		if err != nil {
			return nil, err
		} else if !found && e.InLine {
			others = append(others, e)
		}
	}
	return others, nil
}
