package dispatch

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/sumeq/sumeq/internal/admission"
	"github.com/sumeq/sumeq/internal/store"
	"github.com/sumeq/sumeq/internal/store/queue"
	"github.com/sumeq/sumeq/request"
)

// grantSends gives each grant to a request at the front of its line, and has asynq run that request's task.
func (t *term) grantSends(ctx context.Context, grants []admission.Grant, hasOrphans bool, now time.Time) error {
	if len(grants) == 0 {
		return nil
	}
	fronts, read, err := t.readFronts(ctx, grants, hasOrphans)
	if err != nil {
		return err
	}
	// The accounts are read last, so that a cap which was set before a request was enqueued binds it.
	standings, err := t.standings(ctx, admission.AccountsOf(grants))
	if err != nil {
		return err
	}
	choice := t.admission.Choose(grants, fronts, standings, now)
	if _, err := t.applyPicks(ctx, choice.TooDear, read, (*store.Entry).StandAside); err != nil {
		return err
	}
	granted, err := t.applyPicks(ctx, choice.Picks, read, (*store.Entry).Grant)
	if err != nil {
		return err
	}
	granted = slices.DeleteFunc(granted, func(e *store.Entry) bool { return !e.Granted() }) // it has just expired
	for range len(choice.Picks) - len(granted) {
		t.admission.Apply(admission.Event{UnusedGrant: now}, now)
	}
	t.runTasks(granted)
	return nil
}

// readFronts reads the requests that compete for the grants: by line as admission takes them, and by id.
func (t *term) readFronts(ctx context.Context, grants []admission.Grant, hasOrphans bool) (
	fronts map[admission.Line][]admission.Order, read map[string]*store.Entry, err error,
) {
	heads, err := t.Store.Heads(ctx, admission.Wanted(grants))
	fronts, read = map[admission.Line][]admission.Order{}, map[string]*store.Entry{}
	for line, entries := range heads {
		if hasOrphans && err == nil {
			entries, err = t.claimOrphans(ctx, entries)
		}
		for _, e := range entries {
			fronts[line], read[e.ID] = append(fronts[line], e.Order(e.PriceKey())), e
		}
	}
	return fronts, read, err
}

// applyPicks changes the picked requests, and returns them. It leaves out any that has changed in a way that matters.
func (t *term) applyPicks(
	ctx context.Context, picks []admission.Pick, read map[string]*store.Entry, change func(*store.Entry, admission.Pick),
) (changed []*store.Entry, err error) {
	var entries []*store.Entry
	byID := map[string]admission.Pick{}
	for _, p := range picks {
		entries, byID[p.ID] = append(entries, read[p.ID]), p
	}
	if entries, err = t.withTaskInGroup(ctx, entries); err != nil {
		return nil, err
	}
	for _, r := range t.Store.Grant(ctx, t.lead, entries, func(e *store.Entry) error {
		was := read[e.ID]
		if !e.InLine || e.TaskID != was.TaskID || e.IdempotencyKey != was.IdempotencyKey || e.Tally() != was.Tally() {
			return request.ErrState
		}
		change(e, byID[e.ID])
		return nil
	}) {
		if errors.Is(r.Err, request.ErrUnavailable) {
			return nil, r.Err
		} else if r.Err == nil {
			changed = append(changed, r.Entry)
		}
	}
	return changed, nil
}

// runTasks starts the granted requests' tasks. If one cannot be run, the sweep takes its grant back.
func (t *term) runTasks(granted []*store.Entry) {
	if t.Replica.RedisFull() {
		for _, e := range granted {
			t.Replica.RunWithoutAsynq(e)
		}
		return
	}
	_ = queue.Each(len(granted), func(i int) error { // the sweep finds a task that did not run
		return t.Store.Tasks.RunTask(granted[i].TaskQueue, granted[i].TaskID)
	})
}
