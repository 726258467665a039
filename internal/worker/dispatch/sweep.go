package dispatch

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/sumeq/sumeq/internal/base/repeat"
	"github.com/sumeq/sumeq/internal/db"
	"github.com/sumeq/sumeq/internal/lifecycle"
	"github.com/sumeq/sumeq/internal/lifecycle/sweep"
	"github.com/sumeq/sumeq/internal/store"
	"github.com/sumeq/sumeq/internal/store/queue"
	"github.com/sumeq/sumeq/request"
)

const (
	// leastSweep and idleSweep bound the pause between sweeps.
	leastSweep = 25 * time.Millisecond
	idleSweep  = 500 * time.Millisecond
	// ownerSilence is how long a taken task may go without a heartbeat that lists it.
	ownerSilence = 2500 * time.Millisecond
)

// suspects times how long taken tasks have had no owner.
type suspects struct {
	// since is keyed by task and by anything that changes when its worker makes progress.
	since    map[string]time.Time
	lookedAt time.Time
}

// startLook forgets everything after a gap, in which this replica was frozen or Redis was away.
// The others need time to speak up.
func (s *suspects) startLook() {
	if s.since == nil || time.Since(s.lookedAt) > 2*time.Second {
		s.since = map[string]time.Time{}
	}
	maps.DeleteFunc(s.since, func(_ string, since time.Time) bool { return time.Since(since) > time.Minute })
	s.lookedAt = time.Now()
}

func (s *suspects) lost(key string, owned bool) bool {
	if owned {
		delete(s.since, key)
		return false
	}
	if s.since[key].IsZero() {
		s.since[key] = time.Now()
	}
	return time.Since(s.since[key]) > ownerSilence
}

// sweepLoop looks at each request whose wait is over or whose step is late, until ctx ends.
// asynq alone would need a minute or two to recover a dead replica's tasks.
func (t *term) sweepLoop(ctx context.Context) {
	var failures repeat.FailureLog
	var silent suspects
	for {
		next, err := t.sweepOnce(ctx, &silent)
		pause := idleSweep
		if err != nil {
			silent = suspects{}
		} else if !next.IsZero() {
			pause = min(pause, next.Sub(t.Store.Now()))
		}
		if failures.IsNews(err) && ctx.Err() == nil {
			t.Log.Warn().Err(err).Msg("cannot sweep; trying again")
		}
		if !repeat.Sleep(ctx, leastSweep) || !t.wakeSweep.Wait(ctx, pause-leastSweep) {
			return
		}
	}
}

func (t *term) sweepOnce(ctx context.Context, silent *suspects) (next time.Time, err error) {
	ids, next, err := t.Store.DueChecks(ctx, t.Store.Now())
	silent.startLook()
	if len(ids) == 0 {
		return next, err
	}
	var after db.Writes
	entries, err := t.readable(ctx, ids, &after)
	if err != nil {
		return next, err
	}
	sightings, err := t.look(ctx, entries)
	if err != nil {
		return next, err
	}
	view := t.fleet.Load()
	for i := range sightings {
		s := &sightings[i]
		s.QueuePaused = slices.Contains(view.Paused, s.Priority)
		s.WorkerLost = s.Taken() && silent.lost(s.entry.Rev(), view.running[s.entry.TaskID])
		if s.Remedy() != sweep.LeaveAlone {
			continue
		}
		store.Snooze(&after, s.ID, s.Now.Add(s.snooze()))
		if t.Replica.RedisFull() && !s.Sending() && s.Step != lifecycle.Send && s.Step != lifecycle.Save {
			t.Replica.RunWithoutAsynq(s.entry)
		}
	}
	if _, err = t.repair(ctx, sightings); err != nil {
		return next, err
	}
	return t.Store.Now().Add(minSnooze), t.DB.Write(ctx, after)
}

const minSnooze = 50 * time.Millisecond

// snooze is how long to leave a request that is late, but whose task is on its way.
func (s sighting) snooze() time.Duration {
	switch {
	case s.Step == lifecycle.Save && !s.Taken():
		return store.SaveLateAfter
	case s.Taken() || s.Granted():
		return 500 * time.Millisecond
	case s.Step != lifecycle.Send:
		return time.Second
	case !s.HasGroup && s.Task == queue.Pending: // there may be very many, and each one's handler puts it in its line
		return 30 * time.Second
	}
	// asynq is about to return it to its group. If it does not, look less and less often.
	return min(max(minSnooze, s.Now.Sub(s.DueAt())/4), 2*time.Second)
}

// readable loads the requests that need a look. It adds to after what must be done about the others.
func (t *term) readable(ctx context.Context, ids []string, after *db.Writes) (entries []*store.Entry, err error) {
	for i, r := range t.Store.LoadMany(ctx, ids) {
		switch {
		case errors.Is(r.Err, request.ErrUnavailable):
			return nil, r.Err
		case errors.Is(r.Err, store.ErrNewer):
			store.Snooze(after, ids[i], t.Store.Now().Add(5*time.Second))
		case r.Err != nil:
			t.Log.Error().Err(r.Err).Msg("set a request aside")
			store.Quarantine(after, ids[i])
		case r.Entry.InLine || r.Entry.Step == lifecycle.None:
			if err := t.Store.Recheck(ctx, r.Entry); err != nil {
				return nil, err
			}
		default:
			entries = append(entries, r.Entry)
		}
	}
	return entries, nil
}

// look reads the states of requests' tasks.
func (t *term) look(ctx context.Context, entries []*store.Entry) ([]sighting, error) {
	sightings := make([]sighting, len(entries))
	return sightings, queue.Each(len(entries), func(i int) error {
		state, err := t.taskState(ctx, entries[i])
		sightings[i] = sight(entries[i], state)
		return err
	})
}

// taskState reads the state of a request's task. While Redis is full asynq moves no
// task and the steps run without it, so then only what an operator did to the task counts.
func (t *term) taskState(ctx context.Context, e *store.Entry) (queue.State, error) {
	state, err := t.Store.TaskState(ctx, e)
	switch ignored := state == queue.Unadded || (t.Replica.RedisFull() && state != queue.Missing && state != queue.Archived); {
	case ignored && e.Step == lifecycle.Send:
		return queue.Grouped, err
	case ignored:
		return queue.Pending, err
	}
	return state, err
}
