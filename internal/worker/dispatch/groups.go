package dispatch

import (
	"context"
	"maps"
	"slices"

	"github.com/hibiken/asynq"

	"github.com/sumeq/sumeq/internal/store"
	"github.com/sumeq/sumeq/internal/store/queue"
)

// withTaskInGroup returns the requests whose task lies in its group, and repairs the others.
// RunTask would also run a task that an operator has archived, and cut a retry's wait short.
func (t *term) withTaskInGroup(ctx context.Context, entries []*store.Entry) ([]*store.Entry, error) {
	listed := t.listGroups(entries)
	states := make([]queue.State, len(entries))
	err := queue.Each(len(entries), func(i int) (err error) {
		states[i] = queue.Grouped
		if !listed[entries[i].TaskID] {
			states[i], err = t.taskState(ctx, entries[i])
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	var ready []*store.Entry
	var repairs []sighting
	for i, e := range entries {
		if states[i] == queue.Grouped {
			ready = append(ready, e)
		} else {
			repairs = append(repairs, sight(e, states[i]))
		}
	}
	_, err = t.repair(ctx, repairs)
	return ready, err
}

// listGroups returns the ids of the tasks at the front of those groups from which many are wanted.
// That saves asking for each.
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
	_ = queue.Each(len(groups), func(i int) (err error) { // what this misses is asked for by itself
		fronts[i], err = t.Store.Tasks.ListAggregatingTasks(groups[i].queue, groups[i].name, asynq.PageSize(wanted[groups[i]]+margin))
		return err
	})
	listed := map[string]bool{}
	for _, task := range slices.Concat(fronts...) {
		listed[task.ID] = true
	}
	return listed
}
