package ops

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/sumeq/sumeq/internal/base/repeat"
	"github.com/sumeq/sumeq/internal/db"
	"github.com/sumeq/sumeq/internal/store"
	"github.com/sumeq/sumeq/internal/validate"
	"github.com/sumeq/sumeq/request"
)

// Erased is what stays of a request's record. Its HTTP status is 202 until its Erasure is done.
type Erased struct{ request.Record }

func (s Session) erase(ctx context.Context, in ByID) (Erased, error) {
	entry := s.beginBulk(string(Erasing), Selection{IDs: []string{in.ID}}.String())
	results, _ := entry.apply(ctx, s.load(ctx, in.ID), (*store.Entry).Erase)
	entry.finish(ctx)
	takes, err := s.eraseTakes(ctx, []string{in.ID}, true)
	if err = cmp.Or(results[0].Err, err); err != nil {
		return Erased{}, err
	}
	unfinished := s.awaitErasures(ctx, append(takes, in.ID))
	record, err := recordOf(s.load(ctx, in.ID)[0])
	if unfinished > 0 {
		record.Erasure = request.ErasureRequested
	}
	return Erased{record}, err
}

// finishErasing erases the takes of the selected requests too, and counts them among the changed.
func (run *changeRun) finishErasing(ids []string, out *Outcome) error {
	union := func(a, b []string) []string { return slices.Compact(slices.Sorted(slices.Values(slices.Concat(a, b)))) }
	takes, err := run.eraseTakes(run.ctx, union(ids, run.IDs), true)
	if err != nil {
		return err
	}
	out.ChangedIDs = union(out.ChangedIDs, takes)
	out.Changed, out.StillErasing = int64(len(out.ChangedIDs)), run.awaitErasures(run.ctx, out.ChangedIDs)
	return nil
}

// eraseTakes erases the takes of those of these requests that are erased, since they have the same input. It returns
// their ids. withExpired adds the takes of those whose record has expired, which a later take outlives.
func (s Session) eraseTakes(ctx context.Context, ids []string, withExpired bool) (takeIDs []string, _ error) {
	entry := s.beginBulk(string(Erasing), "requests: the takes of erased ones")
	defer entry.finish(ctx)
	for page := range slices.Chunk(ids, db.PageSize) {
		for i, r := range s.load(ctx, page...) {
			last := 0
			if _, expired := errors.AsType[store.Receipt](r.Err); expired && withExpired {
				last = validate.MaxTake
			} else if r.Err == nil && r.Entry.Erased() {
				last = r.Entry.LastTake
			}
			takes, err := s.takesOf(ctx, page[i], last)
			if err = cmp.Or(store.FirstUnavailable([]store.Result{r}), err); err != nil {
				return nil, err
			}
			for _, take := range takes {
				erased, _ := entry.apply(ctx, []store.Result{{Entry: take}}, (*store.Entry).Erase)
				if err := store.FirstUnavailable(erased); err != nil {
					return nil, err
				}
				takeIDs = append(takeIDs, take.ID)
			}
		}
	}
	return takeIDs, nil
}

// awaitErasures gives the workers a moment to delete these requests' saved copies. It does not wait for a job.
// It counts the erasures that are not done by then.
func (s Session) awaitErasures(ctx context.Context, ids []string) (unfinished int64) {
	const patience, gap = 5 * time.Second, 100 * time.Millisecond
	for deadline := time.Now().Add(patience); ; {
		var deleting []string
		for page := range slices.Chunk(ids, db.PageSize) {
			for i, r := range s.Store.LoadMany(ctx, page) {
				if r.Err != nil || !r.Entry.State.Ended() {
					unfinished++
				} else if r.Entry.Erasure != request.ErasureDone {
					deleting = append(deleting, page[i])
				}
			}
		}
		if ids = deleting; len(ids) == 0 || time.Now().After(deadline) || !repeat.Sleep(ctx, gap) {
			return unfinished + int64(len(ids))
		}
	}
}
