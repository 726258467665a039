package dispatch

import (
	"context"
	"errors"

	"github.com/sumeq/sumeq/internal/lifecycle"
	"github.com/sumeq/sumeq/internal/queue"
	"github.com/sumeq/sumeq/internal/store"
	"github.com/sumeq/sumeq/request"
)

// A sighting is a request in progress, with what was seen of its task.
type sighting struct {
	*store.Entry
	task queue.State
	// workerLost means that the task is taken, and no live replica has owned to it for a while.
	workerLost bool
	paused     bool
}

// A remedy makes a record and its task agree again.
type remedy int

const (
	leaveAlone remedy = iota
	takeOver          // its worker is gone
	cancel            // an operator deleted its task
	park              // an operator archived its task
	newTask
	joinLine
	leaveLine
	announce // its callback has waited long enough for the copy
)

// taken reports whether a worker has, or had, the request in hand.
func (s sighting) taken() bool { return s.Sending() || s.task == queue.Active }

func (s sighting) remedy() remedy {
	waiting := s.Step == lifecycle.Send && !s.Granted()
	due := !s.DueAt().After(s.Now)
	switch {
	case s.Step == lifecycle.None && s.task == queue.Grouped:
		return newTask
	case s.Step == lifecycle.None:
	case s.NeedsAnnouncing():
		return announce
	case s.workerLost:
		return takeOver
	case s.Sending():
	case s.task == queue.Missing && s.State == request.Queued:
		return cancel
	case s.task == queue.Archived && s.State == request.Queued:
		return park
	case s.task == queue.Missing || s.task == queue.Archived || s.task == queue.Completed || s.task == queue.Unreadable:
		return newTask // no button abandons a paid job
	case s.Granted() && s.task != queue.Active && (s.paused || s.Now.Sub(s.GrantedAt) > lifecycle.GrantLife):
		return newTask
	case s.InLine && s.task != queue.Grouped: // an operator pressed Run, and its handler will send it back
		return leaveLine
	case waiting && due && !s.InLine && s.task == queue.Grouped:
		return joinLine
	case waiting && due && s.TaskGroup == "" && s.task == queue.Scheduled: // its run_at has come, or format 1 set it aside
		return newTask
	}
	return leaveAlone
}

// repair applies each sighting's remedy, unless its record has changed since, and returns how many it applied.
func (t *term) repair(ctx context.Context, sightings []sighting) (repaired int, err error) {
	var entries []*store.Entry
	remedies := map[string]remedy{} // by rev
	for _, s := range sightings {
		if r := s.remedy(); r != leaveAlone {
			entries, remedies[s.Rev()] = append(entries, s.Entry), r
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
		if remedies[entries[i].Rev()] == takeOver {
			t.Metrics.Recovered.Inc()
			t.Log.Warn().Str("id", r.Entry.ID).Str("caller", r.Entry.Caller).Str("state", string(r.Entry.State)).Msg("took over a request from a silent replica")
		}
		if notice := r.Entry.Notice(); notice != nil && r.Entry.State != entries[i].State {
			err = errors.Join(err, t.notice(ctx, *notice))
		}
	}
	return repaired, err
}

func (t *term) applyRemedy(r remedy, e *store.Entry) error {
	switch r {
	case leaveAlone:
		return request.ErrState
	case joinLine, leaveLine:
		e.InLine = r == joinLine
		return nil
	case announce: // every write adds the callback's task when that is due
		return nil
	case takeOver:
		e.WorkerLost(t.MaxAttempts)
	case cancel:
		e.RequestCancel()
	case park:
		if err := e.ParkWithTask(); err != nil || e.TaskArchived {
			return err
		}
	case newTask:
		e.ReturnGrant()
	}
	e.ReplaceTask()
	return nil
}
