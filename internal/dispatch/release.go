package dispatch

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/hibiken/asynq"

	"github.com/sumeq/sumeq/internal/admission"
	"github.com/sumeq/sumeq/internal/lifecycle"
	"github.com/sumeq/sumeq/internal/queue"
	"github.com/sumeq/sumeq/internal/repeat"
	"github.com/sumeq/sumeq/internal/store"
	"github.com/sumeq/sumeq/request"
)

const (
	// idleRound is the longest pause between rounds. Each round shows the followers that the leader lives.
	idleRound = 500 * time.Millisecond
	// leastRound lets a busy fleet's events gather, so that a round's cost is shared.
	leastRound = 5 * time.Millisecond
	// idleSave is the longest time between saves of the state.
	idleSave = 5 * time.Second
)

// release runs rounds until ctx ends or one fails.
func (t *term) release(ctx context.Context) error {
	for savedAt := (time.Time{}); ; {
		began := time.Now()
		saved, err := t.round(ctx, time.Since(savedAt) > idleSave)
		if err != nil {
			return err
		}
		pause := idleRound
		if now := t.Store.Now(); saved { // events that came meanwhile have sent no wake
			savedAt, pause = began, 0
		} else if at := t.admission.NextAt(now); !at.IsZero() {
			pause = min(pause, at.Sub(now))
		}
		if !t.wakeRelease.Wait(ctx, pause) || !repeat.Sleep(ctx, leastRound-time.Since(began)) {
			return nil
		}
	}
}

// round takes in what has changed, lets admission decide, saves its state, and then acts.
// Saving comes first so that a successor counts every write that may have been made.
func (t *term) round(ctx context.Context, mustSave bool) (saved bool, err error) {
	feed, err := t.lead.Read(ctx)
	if err != nil {
		return false, err
	}
	a, now := t.admission, t.Store.Now()
	limit, paused := a.Limit, a.Paused
	a.SetFleet(t.fleet.Load().Fleet)
	for _, event := range feed.Events {
		a.Apply(event, now)
	}
	for line, size := range feed.Lines {
		a.SetWaiting(line, size)
	}
	a.Tick(now)

	cancels := slices.DeleteFunc(feed.Cancels, func(string) bool { return !a.GrantCancel(now) })
	var grants []admission.Grant
	if !feed.More {
		grants = a.Release(now)
	}
	var alerts store.Writes
	raised := a.TakeAlerts()
	for _, alert := range raised {
		t.Alerts.Raise(&alerts, alert)
	}
	if !mustSave && !feed.MoreLines && len(feed.Events)+len(cancels)+len(grants)+len(raised) == 0 && limit == a.Limit && slices.Equal(paused, a.Paused) {
		return false, nil
	}
	if err := t.lead.Save(ctx, &a.State, len(feed.Events), alerts); err != nil {
		return false, err
	}
	return true, errors.Join(t.grantCancels(ctx, cancels), t.grantSends(ctx, grants, now))
}

func (t *term) grantCancels(ctx context.Context, ids []string) error {
	var unreadable store.Writes
	for i, r := range t.Store.UpdateMany(ctx, ids, func(e *store.Entry) error {
		if !e.WantsCancel() {
			return store.ErrUnchanged
		}
		e.Step = lifecycle.Cancel
		return nil
	}) {
		if errors.Is(r.Err, request.ErrUnavailable) {
			return r.Err
		} else if r.Err != nil {
			unreadable.ForgetCancel(ids[i])
		}
	}
	return t.Store.Write(ctx, unreadable)
}

// grantSends gives each grant to a request at the front of its line, and has asynq run that request's task.
func (t *term) grantSends(ctx context.Context, grants []admission.Grant, now time.Time) error {
	if len(grants) == 0 {
		return nil
	}
	chosen, free, err := t.choose(ctx, grants)
	if err == nil {
		chosen, err = t.withTaskInGroup(ctx, chosen)
	}
	if err != nil {
		return err
	}
	tasks := map[string]string{}
	for _, e := range chosen {
		tasks[e.ID] = e.TaskID
	}
	var granted []*store.Entry
	for _, r := range t.lead.Grant(ctx, chosen, func(e *store.Entry) error {
		if !e.InLine || e.TaskID != tasks[e.ID] {
			return lifecycle.ErrState
		}
		e.Grant(free[e.Line()])
		return nil
	}) {
		if errors.Is(r.Err, request.ErrUnavailable) {
			return r.Err
		} else if r.Err == nil && r.Entry.Granted() {
			granted = append(granted, r.Entry)
		}
	}
	for range len(grants) - len(granted) {
		t.admission.Apply(admission.Event{UnusedGrant: now}, now)
	}
	if t.Replica.RedisFull() {
		for _, e := range granted {
			t.Replica.RunWithoutAsynq(e)
		}
		return nil
	}
	// If a task cannot be run, the sweep takes its grant back.
	queue.Each(len(granted), func(i int) error { return t.Store.Tasks.RunTask(granted[i].TaskQueue, granted[i].TaskID) })
	return nil
}

// choose returns the requests for the grants, in their order, and which lines' grants are free.
func (t *term) choose(ctx context.Context, grants []admission.Grant) (chosen []*store.Entry, free map[admission.Line]bool, err error) {
	wanted, leastTried, free := map[admission.Line]int{}, map[admission.Line]bool{}, map[admission.Line]bool{}
	for _, g := range grants {
		if wanted[g.Line]++; g.LeastTried && !leastTried[g.Line] {
			wanted[g.Line] += admission.LeastTriedAmong
			leastTried[g.Line] = true
		}
		free[g.Line] = g.Free
	}
	heads, err := t.Store.Heads(ctx, wanted)
	for line := range leastTried {
		slices.SortStableFunc(heads[line], func(a, b *store.Entry) int { return cmp.Compare(a.Attempts, b.Attempts) })
	}
	for _, g := range grants {
		if next := heads[g.Line]; len(next) > 0 {
			chosen, heads[g.Line] = append(chosen, next[0]), next[1:]
		}
	}
	return chosen, free, err
}

// withTaskInGroup returns the requests whose task lies in its group, and repairs the others.
// RunTask would also run a task that an operator has archived, and cut a retry's wait short.
func (t *term) withTaskInGroup(ctx context.Context, entries []*store.Entry) ([]*store.Entry, error) {
	listed := t.listGroups(entries)
	states := make([]queue.State, len(entries))
	err := errors.Join(queue.Each(len(entries), func(i int) (err error) {
		if states[i] = queue.Grouped; !listed[entries[i].TaskID] {
			states[i], err = t.taskState(ctx, entries[i])
		}
		return err
	})...)
	if err != nil {
		return nil, err
	}
	var ready []*store.Entry
	var repairs []sighting
	for i, e := range entries {
		if states[i] == queue.Grouped {
			ready = append(ready, e)
		} else {
			repairs = append(repairs, sighting{Entry: e, task: states[i]})
		}
	}
	_, err = t.repair(ctx, repairs)
	return ready, err
}

// listGroups returns the ids of the tasks at the front of those groups from which many are wanted. That saves asking for each.
func (t *term) listGroups(entries []*store.Entry) map[string]bool {
	type group struct{ queue, name string }
	const many, margin = 4, 16
	wanted := map[group]int{}
	for _, e := range entries {
		wanted[group{e.TaskQueue, e.TaskGroup}]++
	}
	maps.DeleteFunc(wanted, func(_ group, n int) bool { return n < many })
	groups := slices.Collect(maps.Keys(wanted))
	fronts := make([][]*asynq.TaskInfo, len(groups))
	queue.Each(len(groups), func(i int) (err error) { // what this misses is asked for by itself
		fronts[i], err = t.Store.Tasks.ListAggregatingTasks(groups[i].queue, groups[i].name, asynq.PageSize(wanted[groups[i]]+margin))
		return err
	})
	listed := map[string]bool{}
	for _, task := range slices.Concat(fronts...) {
		listed[task.ID] = true
	}
	return listed
}
