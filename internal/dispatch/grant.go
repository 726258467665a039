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
	"github.com/sumeq/sumeq/internal/store"
	"github.com/sumeq/sumeq/request"
)

// terms are what one request is granted on.
type terms struct {
	admission.Grant
	// read is the record as the choice saw it.
	read       *store.Entry
	priceCents *int64
}

// apply grants a record, unless it has changed in a way that the choice did not allow for.
func (g terms) apply(e *store.Entry) error {
	if !e.InLine || e.TaskID != g.read.TaskID || e.MayBeCharged() != g.read.MayBeCharged() {
		return lifecycle.ErrState
	}
	if !e.MayBeCharged() {
		e.PriceCents = g.priceCents
	}
	e.Grant(g.Free)
	return nil
}

// grantSends gives each grant to a request at the front of its line, and has asynq run that request's task.
func (t *term) grantSends(ctx context.Context, grants []admission.Grant, hasOrphans bool, now time.Time) error {
	if len(grants) == 0 {
		return nil
	}
	chosen, termsByID, err := t.choose(ctx, grants, hasOrphans, now)
	if err == nil {
		chosen, err = t.withTaskInGroup(ctx, chosen)
	}
	if err != nil {
		return err
	}
	var granted []*store.Entry
	for _, r := range t.lead.Grant(ctx, chosen, func(e *store.Entry) error { return termsByID[e.ID].apply(e) }) {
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

// choose returns the requests for the grants, in their order, and each one's terms by its id. It leaves out those that a cap holds.
func (t *term) choose(ctx context.Context, grants []admission.Grant, hasOrphans bool, now time.Time) (chosen []*store.Entry, _ map[string]terms, err error) {
	heads, standings, err := t.readLines(ctx, grants)
	for line := range heads {
		if hasOrphans && err == nil {
			heads[line], err = t.adoptOrphans(ctx, heads[line])
		}
	}
	if err != nil {
		return nil, nil, err
	}
	a, termsByID := t.admission, map[string]terms{}
	for _, g := range grants {
		front, i := heads[g.Line], 0
		if len(front) == 0 {
			continue
		}
		if g.LeastTried {
			least := slices.MinFunc(front, func(a, b *store.Entry) int { return cmp.Compare(a.Attempts, b.Attempts) })
			if a.Fits(orderOf(least), standings, now) {
				i = slices.Index(front, least)
			}
		}
		e, order := front[i], orderOf(front[i])
		if !a.Reserve(order, standings, now) {
			delete(heads, g.Line)
			continue
		}
		chosen, heads[g.Line] = append(chosen, e), slices.Delete(front, i, i+1)
		termsByID[e.ID] = terms{g, e, a.Prices.Of(order.PriceKey)}
	}
	return chosen, termsByID, nil
}

func orderOf(e *store.Entry) admission.Order {
	return admission.Order{ID: e.ID, Line: e.Line(), PriceKey: e.PriceKey(), Reserved: e.MayBeCharged()}
}

// readLines reads the requests that compete for the grants, and the accounts that would pay for them.
func (t *term) readLines(ctx context.Context, grants []admission.Grant) (map[admission.Line][]*store.Entry, admission.Standings, error) {
	wanted, leastTried, accounts := map[admission.Line]int{}, map[admission.Line]bool{}, map[admission.Account]bool{}
	for _, g := range grants {
		if wanted[g.Line]++; g.LeastTried && !leastTried[g.Line] {
			wanted[g.Line] += admission.LeastTriedAmong
			leastTried[g.Line] = true
		}
	}
	for line := range wanted {
		for _, account := range line.Accounts() {
			accounts[account] = true
		}
	}
	// The accounts are read last, so that a cap which was set before a request was enqueued binds it.
	heads, err := t.Store.Heads(ctx, wanted)
	if err != nil {
		return nil, nil, err
	}
	standings, err := t.standings(ctx, slices.Collect(maps.Keys(accounts)))
	return heads, standings, err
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
