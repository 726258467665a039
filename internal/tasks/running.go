package tasks

import (
	"sync"
	"time"

	"github.com/sumeq/sumeq/internal/base/repeat"
	"github.com/sumeq/sumeq/internal/store/queue"
)

// runningTasks knows which tasks this replica's handlers have, so that the dispatcher
// does not take them over, and which queues are busy.
type runningTasks struct {
	// gotBusy is sent when a queue becomes busy.
	gotBusy repeat.Signal

	mu    sync.Mutex
	since map[string]time.Time
	// started counts each queue's tasks since countedFrom.
	started     map[string]int
	countedFrom time.Time
	busy        []string
}

// start reports false if the task is running here already.
func (r *runningTasks) start(queueName, taskID string) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if _, running := r.since[taskID]; running {
		return false
	}
	if r.since == nil {
		r.since = map[string]time.Time{}
	}
	r.since[taskID] = time.Now()
	if time.Since(r.countedFrom) > serverCheck {
		r.started, r.countedFrom = map[string]int{}, time.Now()
	}
	r.started[queueName]++
	busyAt := busySends
	if queueName == queue.Poll {
		busyAt = busyPolls
	}
	if r.started[queueName] == busyAt {
		r.busy = append(r.busy, queueName, queue.Poll) // each send is followed by a poll
		r.gotBusy.Send()
	}
	return true
}

func (r *runningTasks) end(taskID string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.since, taskID)
}

// slow lists the tasks that have run long enough for the dispatcher to wonder about them soon.
func (r *runningTasks) slow() (ids []string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for id, since := range r.since {
		if time.Since(since) > 500*time.Millisecond {
			ids = append(ids, id)
		}
	}
	return ids
}

// busyQueues lists the queues that have been busy since it was last called.
func (r *runningTasks) busyQueues() (names []string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	names, r.busy = r.busy, nil
	return names
}
