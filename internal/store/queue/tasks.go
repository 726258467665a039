package queue

import (
	"context"
	"errors"
	"iter"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/hibiken/asynq"
	"github.com/redis/go-redis/v9"
	"golang.org/x/sync/errgroup"

	"github.com/sumeq/sumeq/internal/base/recent"
	"github.com/sumeq/sumeq/internal/base/redisconn"
)

const (
	// asynq archives a task whose retries are used up, whatever its error. Handlers count for themselves.
	maxRetry = 1 << 30
	// asynq abandons a handler at its timeout, so this is far beyond any step.
	timeout = 24 * time.Hour
	// shownFor is how long a finished poll stays in the dashboard. Its record outlives it.
	shownFor = 6 * time.Hour
	// atOnce is how many of asynq's calls run together. asynq has no call for many tasks.
	atOnce = 48
)

// A Task is a task to add.
type Task struct {
	ID      string         `json:"id"`
	Queue   string         `json:"queue"`
	Type    string         `json:"type,omitzero"`
	Payload jsontext.Value `json:"payload,omitzero"`
	// With a Group the task lies still until it is run. With At it runs then, or up to a second before.
	Group string    `json:"group,omitzero"`
	At    time.Time `json:"at,omitzero"`
}

// Tasks is asynq's Inspector, and a way to add tasks.
type Tasks struct {
	*asynq.Inspector
	rdb    redis.UniversalClient
	client recent.Value[*asynq.Client]
}

// NewTasks returns a handle on the tasks in rdb.
func NewTasks(rdb redis.UniversalClient) *Tasks {
	return &Tasks{Inspector: asynq.NewInspectorFromRedisClient(rdb), rdb: rdb}
}

// freshClient returns a client that is at most a second old. A client registers a queue only once,
// so after a loss of Redis's data an old one would add tasks that the Inspector cannot find.
func (t *Tasks) freshClient() *asynq.Client {
	client, _ := t.client.Get(time.Second, func(*asynq.Client) (*asynq.Client, error) {
		return asynq.NewClientFromRedisClient(t.rdb), nil
	})
	return client
}

// Add adds a task, unless one with its id exists.
func (t *Tasks) Add(ctx context.Context, task Task) error {
	opts := append(make([]asynq.Option, 0, 6), asynq.TaskID(task.ID), asynq.Queue(task.Queue), asynq.MaxRetry(maxRetry), asynq.Timeout(timeout))
	if task.Group != "" {
		opts = append(opts, asynq.Group(task.Group))
	} else if task.At.Truncate(time.Second).After(time.Now()) {
		opts = append(opts, asynq.ProcessAt(task.At))
	}
	if Follows(task.Queue) {
		opts = append(opts, asynq.Retention(shownFor))
	}
	_, err := t.freshClient().EnqueueContext(ctx, asynq.NewTask(task.Type, task.Payload), opts...)
	if errors.Is(err, asynq.ErrTaskIDConflict) {
		return nil
	}
	return err
}

// Register makes a queue show in the dashboard, by adding a task and deleting it.
func (t *Tasks) Register(ctx context.Context, queue string) error {
	const id = "register"
	err := t.Add(ctx, Task{ID: id, Queue: queue, Type: TypeSubmit, Group: id})
	return errors.Join(err, t.Drop(queue, id))
}

// Drop deletes a task, if it exists. It fails for one that is running.
func (t *Tasks) Drop(queue, id string) error {
	err := t.DeleteTask(queue, id)
	// A task that asynq has trimmed from its archive keeps its data, but no call can reach it.
	if errors.Is(err, asynq.ErrTaskNotFound) || errors.Is(err, asynq.ErrQueueNotFound) || (err != nil && strings.Contains(err.Error(), "task is not found in")) {
		return nil
	}
	return err
}

// State is where asynq has a task: one of its own names, such as "retry", or one of those below.
type State string

// The states that sumeq tells apart.
const (
	Grouped   State = "aggregating"
	Pending   State = "pending"
	Active    State = "active"
	Scheduled State = "scheduled"
	Retry     State = "retry"
	Archived  State = "archived"
	Completed State = "completed"
	Missing   State = "missing"
	// Unadded means that the task waits in the outbox, because Redis is too full to take it or is failing over.
	Unadded State = "unadded"
	// Unreadable means that the task cannot be decoded, or that its queue is not registered.
	Unreadable State = "unreadable"
)

// State reads a task's state.
func (t *Tasks) State(queue, id string) (State, error) {
	info, err := t.GetTaskInfo(queue, id)
	switch {
	case err == nil:
		return State(info.State.String()), nil
	case errors.Is(err, asynq.ErrTaskNotFound):
		return Missing, nil
	case errors.Is(err, asynq.ErrQueueNotFound) || strings.Contains(err.Error(), "decode"):
		return Unreadable, nil
	}
	return "", err
}

// InState yields a queue's tasks that are in a state, oldest first. Grouped ones are those of one group.
func (t *Tasks) InState(queue string, state State, group string) iter.Seq2[*asynq.TaskInfo, error] {
	list := map[State]func(string, ...asynq.ListOption) ([]*asynq.TaskInfo, error){
		Pending: t.ListPendingTasks, Active: t.ListActiveTasks, Scheduled: t.ListScheduledTasks,
		Retry: t.ListRetryTasks, Archived: t.ListArchivedTasks, Completed: t.ListCompletedTasks,
		Grouped: func(queue string, opts ...asynq.ListOption) ([]*asynq.TaskInfo, error) {
			return t.ListAggregatingTasks(queue, group, opts...)
		},
	}[state]
	return func(yield func(*asynq.TaskInfo, error) bool) {
		for page, more := 1, list != nil; more; page++ {
			tasks, err := list(queue, asynq.PageSize(1000), asynq.Page(page))
			if err != nil {
				yield(nil, err)
			}
			for _, task := range tasks {
				if !yield(task, nil) {
					return
				}
			}
			more = len(tasks) > 0
		}
	}
}

// Info describes the queues of sumeq that exist, by name.
func (t *Tasks) Info(ctx context.Context, wanted func(queue string) bool) (map[string]*asynq.QueueInfo, error) {
	names, err := t.Queues()
	if err != nil {
		return nil, err
	}
	inspector := asynq.NewInspectorFromRedisClient(redisconn.ForQueueInfo(ctx, t.rdb))
	infos := map[string]*asynq.QueueInfo{}
	for _, name := range names {
		if !strings.HasPrefix(name, Prefix) || !wanted(name) {
			continue
		}
		// One damaged task can spoil the report on its queue, which must not hide the others.
		if info, err := inspector.GetQueueInfo(name); err == nil {
			infos[name] = info
		}
	}
	return infos, nil
}

// Unfinished counts a queue's tasks that run, or will. info may be nil.
func Unfinished(info *asynq.QueueInfo) int64 {
	if info == nil {
		return 0
	}
	return int64(info.Pending + info.Active + info.Retry + info.Scheduled)
}

// Each calls f for each index below n, as many at once as suit asynq's calls, and returns the first error.
func Each(n int, f func(i int) error) error {
	var calls errgroup.Group
	calls.SetLimit(atOnce)
	for i := range n {
		calls.Go(func() error { return f(i) })
	}
	return calls.Wait()
}
