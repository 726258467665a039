package dispatch

import (
	"context"
	"errors"
	"math/rand/v2"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/hibiken/asynq"

	"github.com/sumeq/sumeq/internal/db"
	"github.com/sumeq/sumeq/internal/lifecycle"
	"github.com/sumeq/sumeq/internal/store/queue"
	"github.com/sumeq/sumeq/request"
)

// One look for stray tasks reads the first strayPage tasks of strayGroups groups in each queue.
const strayGroups, strayPage = 10, 10

// dropStrays deletes the tasks that lie in a group although their record has moved on, since nothing would
// ever run them. asynq puts one there when a worker dies after writing the record and before finishing the task.
// As a group drains, its strays come to the front, so only the fronts are read.
func (t *term) dropStrays(ctx context.Context, deadline time.Time) error {
	for _, name := range queue.Submits() {
		groups, err := t.Store.Tasks.Groups(name)
		if err != nil {
			return err
		}
		rand.Shuffle(len(groups), func(i, j int) { groups[i], groups[j] = groups[j], groups[i] })
		for _, group := range groups[:min(len(groups), strayGroups)] {
			for found := true; found && time.Now().Before(deadline); {
				if found, err = t.dropStraysAtFront(ctx, name, group.Group); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

func (t *term) dropStraysAtFront(ctx context.Context, name, group string) (found bool, err error) {
	tasks, err := t.Store.Tasks.ListAggregatingTasks(name, group, asynq.PageSize(strayPage))
	if err != nil {
		return false, db.Unavailable(err)
	}
	ids := make([]string, len(tasks))
	for i, task := range tasks {
		var p queue.Payload
		_ = json.Unmarshal(task.Payload, &p) // one that names no record is a stray too
		ids[i] = p.ID
	}
	var ended []sighting
	for i, r := range t.Store.LoadMany(ctx, ids) {
		switch {
		case errors.Is(r.Err, request.ErrNotFound) || (r.Err == nil && r.Entry.TaskID != tasks[i].ID):
			found, err = true, errors.Join(err, t.Store.Tasks.Drop(name, tasks[i].ID))
		case r.Err == nil && r.Entry.Step == lifecycle.None: // it should have been deleted or archived
			ended = append(ended, sight(r.Entry, queue.Grouped))
		}
	}
	replaced, repairErr := t.repair(ctx, ended)
	return found || replaced > 0, errors.Join(err, repairErr)
}
