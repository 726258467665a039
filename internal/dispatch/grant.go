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
	if !e.InLine || e.TaskID != g.read.TaskID || e.IdempotencyKey != g.read.IdempotencyKey || e.MayBeCharged() != g.read.MayBeCharged() {
		return request.ErrState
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
	heads, err := t.readHeads(ctx, grants, hasOrphans)
	if err != nil {
		return nil, nil, err
	}
	// The accounts are read last, so that a cap which was set before a request was enqueued binds it.
	standings, err := t.standings(ctx, accountsOf(heads))
	for line := range heads {
		if standings.Pause(line) && err == nil {
			heads[line], err = t.settleDoubts(ctx, heads[line])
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

// settleDoubts is for a paused line. Its requests that may have a job must not be sent again,
// and yet a paid job must be followed. So those look for theirs, and the others are returned.
func (t *term) settleDoubts(ctx context.Context, front []*store.Entry) (others []*store.Entry, err error) {
	inDoubt := slices.DeleteFunc(slices.Clone(front), func(e *store.Entry) bool { return !e.MayBeCharged() })
	for _, r := range t.Store.ApplyMany(ctx, inDoubt, func(e *store.Entry) error { e.SettleDoubt(); return nil }) {
		if errors.Is(r.Err, request.ErrUnavailable) {
			return nil, r.Err
		}
	}
	return slices.DeleteFunc(front, (*store.Entry).MayBeCharged), nil
}

func orderOf(e *store.Entry) admission.Order {
	return admission.Order{ID: e.ID, Line: e.Line(), PriceKey: e.PriceKey(), AlreadyCounted: e.MayBeCharged()}
}

// readHeads reads the requests that compete for the grants.
func (t *term) readHeads(ctx context.Context, grants []admission.Grant, hasOrphans bool) (map[admission.Line][]*store.Entry, error) {
	wanted, leastTried := map[admission.Line]int{}, map[admission.Line]bool{}
	for _, g := range grants {
		wanted[g.Line]++
		if g.LeastTried && !leastTried[g.Line] {
			wanted[g.Line] += admission.LeastTriedAmong
			leastTried[g.Line] = true
		}
	}
	heads, err := t.Store.Heads(ctx, wanted)
	for line := range heads {
		if hasOrphans && err == nil {
			heads[line], err = t.adoptOrphans(ctx, heads[line])
		}
	}
	return heads, err
}

func accountsOf(heads map[admission.Line][]*store.Entry) []admission.Account {
	accounts := admission.AccountSet{{}: true}
	for line := range heads {
		for _, account := range line.Accounts() {
			accounts[account] = true
		}
	}
	return slices.Collect(maps.Keys(accounts))
}

// withTaskInGroup returns the requests whose task lies in its group, and repairs the others.
// RunTask would also run a task that an operator has archived, and cut a retry's wait short.
func (t *term) withTaskInGroup(ctx context.Context, entries []*store.Entry) ([]*store.Entry, error) {
	listed := t.listGroups(entries)
	states := make([]queue.State, len(entries))
	err := errors.Join(queue.Each(len(entries), func(i int) (err error) {
		states[i] = queue.Grouped
		if !listed[entries[i].TaskID] {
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
