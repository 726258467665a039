package ops

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/sumeq/sumeq/internal/base/repeat"
	"github.com/sumeq/sumeq/internal/db"
	"github.com/sumeq/sumeq/internal/store"
	"github.com/sumeq/sumeq/request"
)

// Erased is what stays of a request's record. Its HTTP status is 202 until its Erasure is done.
type Erased struct{ request.Record }

func (s Session) erase(ctx context.Context, in ByID) (Erased, error) {
	entry := s.beginBulk(string(Erasing), Selection{IDs: []string{in.ID}}.String())
	results, _ := entry.apply(ctx, s.load(ctx, in.ID), (*store.Entry).Erase)
	takes, err := entry.eraseTakes(ctx, results)
	entry.finish(ctx)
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

// eraseTakes erases the takes of requests that have just been erased, since they have the same input. It returns their ids.
func (b *bulkEntry) eraseTakes(ctx context.Context, erased []store.Result) (ids []string, _ error) {
	for _, r := range erased {
		if r.Err != nil || r.Entry.LastTake == 0 {
			continue
		}
		takes, err := b.takesOf(ctx, r.Entry)
		read := make([]store.Result, len(takes))
		for i, take := range takes {
			read[i].Entry, ids = take, append(ids, take.ID)
		}
		results, _ := b.apply(ctx, read, (*store.Entry).Erase)
		if err = cmp.Or(err, store.FirstUnavailable(results)); err != nil {
			return nil, err
		}
	}
	return ids, nil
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
