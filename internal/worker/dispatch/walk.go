package dispatch

import (
	"context"
	"slices"
	"time"

	"github.com/sumeq/sumeq/internal/lifecycle/sweep"
	"github.com/sumeq/sumeq/request"
)

const (
	// A walk over a priority's queued requests looks at slowWalk of them a second, or fastWalk while tasks are missing.
	slowWalk, fastWalk = 25, 2000
	// calmAfterWalk follows a fast walk that found nothing.
	// Some tasks are counted in no submit queue, such as those of lookups.
	calmAfterWalk = 30 * time.Second
)

// A walk finds the waiting tasks that someone has deleted or archived with a stock asynqmon or the
// asynq CLI. That is for the records' sake: each task is also checked just before its grant.
type walk struct {
	cursor string
	// missing counts the looks in a row at which tasks were missing.
	missing   int
	fast      bool
	repaired  int
	calmUntil time.Time
}

func (t *term) walkQueued(walks map[request.Priority]*walk) func(context.Context) error {
	return func(ctx context.Context) error {
		view := t.fleet.Load()
		for _, p := range view.backlogs {
			w := walks[p]
			w.missing++
			if !slices.Contains(view.tasksMissing, p) {
				w.missing = 0
			}
			if w.missing >= 2 && !w.fast && time.Now().After(w.calmUntil) {
				*w = walk{fast: true}
			}
			if err := t.walkOn(ctx, p, w); err != nil {
				return err
			}
		}
		return nil
	}
}

func (t *term) walkOn(ctx context.Context, p request.Priority, w *walk) error {
	n := slowWalk
	if w.fast {
		n = fastWalk
	}
	entries, next, err := t.Store.Queued(ctx, p, w.cursor, n)
	if err != nil {
		return err
	}
	sightings, err := t.look(ctx, entries)
	if err != nil {
		return err
	}
	repaired, err := t.repair(ctx, slices.DeleteFunc(sightings, func(s sighting) bool { return s.Remedy() != sweep.Cancel && s.Remedy() != sweep.Park }))
	w.cursor, w.repaired = next, w.repaired+repaired
	if next == "" && w.fast {
		w.fast = false
		if w.repaired == 0 {
			w.calmUntil = time.Now().Add(t.DB.Haste.Of(calmAfterWalk))
		}
	}
	return err
}
