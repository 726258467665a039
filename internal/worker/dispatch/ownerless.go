package dispatch

import (
	"context"
	"errors"
	"fmt"

	"github.com/go-json-experiment/json"
	"github.com/hibiken/asynq"

	"github.com/sumeq/sumeq/internal/db"
	"github.com/sumeq/sumeq/internal/store/queue"
)

// Very many copies or callbacks may wait, so the sweep cannot look at each of them often. But few run at once,
// and only those can be lost with a worker. So they are found from asynq's list of running tasks.

// mostRunning is more tasks than a fleet runs from one queue.
const mostRunning = 50_000

// ownerless lists a queue's running tasks that no live replica has named in its heartbeat for a while.
func (t *term) ownerless(name string, silent *suspects) (lost []*asynq.TaskInfo, _ error) {
	running, err := t.Store.Tasks.ListActiveTasks(name, asynq.PageSize(mostRunning))
	if errors.Is(err, asynq.ErrQueueNotFound) {
		return nil, nil
	}
	view := t.fleet.Load()
	for _, task := range running {
		if silent.lost(fmt.Sprint(task.ID, task.Retried, task.LastFailedAt.Unix()), view.running[task.ID]) {
			lost = append(lost, task)
		}
	}
	return lost, db.Unavailable(err)
}

// watchCopies returns the loop that takes over the copies of silent replicas.
func (t *term) watchCopies() func(context.Context) error {
	var silent suspects
	return func(ctx context.Context) error {
		silent.startLook()
		tasks, err := t.ownerless(queue.Save, &silent)
		if err != nil {
			return err
		}
		ids := make([]string, len(tasks))
		for i, task := range tasks {
			var p queue.Payload
			_ = json.Unmarshal(task.Payload, &p) // its handler archives one that names no record
			ids[i] = p.ID
		}
		var lost []sighting
		for i, r := range t.Store.LoadMany(ctx, ids) {
			if r.Err == nil && r.Entry.TaskID == tasks[i].ID {
				s := sight(r.Entry, queue.Active)
				s.WorkerLost = true
				lost = append(lost, s)
			}
		}
		_, err = t.repair(ctx, lost)
		return err
	}
}
