package dispatch

import (
	"context"
	"errors"

	"github.com/sumeq/sumeq/internal/base/logging"
	"github.com/sumeq/sumeq/internal/lifecycle/sweep"
	"github.com/sumeq/sumeq/internal/store"
	"github.com/sumeq/sumeq/internal/store/queue"
	"github.com/sumeq/sumeq/request"
)

// A sighting is a sweep.Sighting with its record.
type sighting struct {
	sweep.Sighting
	entry *store.Entry
}

func sight(e *store.Entry, task queue.State) sighting {
	return sighting{sweep.Sighting{Request: &e.Request, Task: task, InLine: e.InLine, HasGroup: e.TaskGroup != ""}, e}
}

// repair applies each sighting's remedy, unless its record has changed since, and returns how many it applied.
func (t *term) repair(ctx context.Context, sightings []sighting) (repaired int, err error) {
	var entries []*store.Entry
	remedies := map[string]sweep.Remedy{} // by rev
	for _, s := range sightings {
		if r := s.Remedy(); r != sweep.LeaveAlone {
			entries, remedies[s.entry.Rev()] = append(entries, s.entry), r
		}
	}
	for i, r := range t.Store.ApplyMany(ctx, entries, func(e *store.Entry) error { return t.applyRemedy(remedies[e.Rev()], e) }) {
		if errors.Is(r.Err, request.ErrUnavailable) {
			return repaired, r.Err
		} else if r.Err != nil {
			continue
		}
		repaired++
		t.wakeRelease.Send()
		if remedies[entries[i].Rev()] == sweep.TakeOver {
			t.Metrics.Recovered.Inc()
			logging.Request(t.Log.Warn(), r.Entry.ID, r.Entry.Caller, r.Entry.Traceparent).
				Str("state", string(r.Entry.State)).Msg("took over a request from a silent replica")
		}
		if notice := r.Entry.Notice(); notice != nil && r.Entry.State != entries[i].State {
			err = errors.Join(err, t.notice(ctx, *notice))
		}
	}
	return repaired, err
}

func (t *term) applyRemedy(m sweep.Remedy, e *store.Entry) error {
	switch m {
	case sweep.LeaveAlone:
		return request.ErrState
	case sweep.JoinLine, sweep.LeaveLine:
		e.InLine = m == sweep.JoinLine
		return nil
	case sweep.Announce: // every write adds the callback's task when that is due
		return nil
	case sweep.Park:
		if err := e.ParkWithTask(); err != nil || e.TaskArchived {
			return err
		}
	default:
		if err := m.Apply(&e.Request, t.MaxAttempts); err != nil {
			return err
		}
	}
	e.ReplaceTask()
	return nil
}
