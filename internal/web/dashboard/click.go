package dashboard

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/hibiken/asynq"

	"github.com/sumeq/sumeq/internal/base/redact"
	"github.com/sumeq/sumeq/internal/db"
	"github.com/sumeq/sumeq/internal/ledger"
	"github.com/sumeq/sumeq/internal/store/queue"
)

// A click is one of asynqmon's task buttons.
type click struct {
	queue string
	// group is set on the tab of the tasks that wait in their lines.
	group string
	// tab is the task state that the operator was looking at. asynqmon itself
	// ignores it, so a stale tab would act on a task that has moved on.
	tab  queue.State
	verb string // run, archive, delete or cancel
	// taskID is the one task. Without it the click is on all of the tab, or on those listed in the body.
	taskID string
	all    bool
}

var clickPath = regexp.MustCompile(`^api/queues/(` + queue.Prefix + `[^/]+)(?:/groups/([^/]+))?/([a-z]+)_tasks(?:/([^/]+?))?(?::(batch_)?(run|archive|delete|cancel)(_all)?)?$`)

func parseClick(method, path string) (click, bool) {
	m := clickPath.FindStringSubmatch(path)
	if m == nil || method == http.MethodGet || method == http.MethodHead {
		return click{}, false
	}
	c := click{queue: m[1], group: m[2], tab: queue.State(m[3]), taskID: m[4], verb: m[6], all: m[7] != ""}
	if c.verb == "" && method == http.MethodDelete {
		c.verb = "delete"
	}
	return c, c.verb != ""
}

// clickReply has the fields of all of asynqmon's replies; its page reads the one that it expects.
type clickReply struct {
	Pending   []string `json:"pending_ids"`
	Archived  []string `json:"archived_ids"`
	Deleted   []string `json:"deleted_ids"`
	Canceled  []string `json:"canceled_ids"`
	ErrorIDs  []string `json:"error_ids"`
	FailedIDs []string `json:"failed_ids"`
	NDeleted  int      `json:"deleted"`
	NRun      int      `json:"scheduled"`
	// Message is for sumeq.js.
	Message string `json:"message"`
}

func (d *dashboard) serveClick(w http.ResponseWriter, r *http.Request, c click) {
	ids, err := d.targets(r, c)
	if err != nil {
		http.Error(w, redact.Message(err.Error()), http.StatusConflict)
		return
	}
	ctx, door := context.WithoutCancel(r.Context()), d.door(r) // a closed tab must not leave a bulk action half done
	var done, refused []string
	var reason error
	act := func() error {
		for page := range slices.Chunk(ids, 1000) {
			for i, err := range d.act(ctx, door, c, page) {
				if err == nil {
					done = append(done, page[i])
				} else {
					refused, reason = append(refused, page[i]), err
				}
			}
		}
		return nil
	}
	if c.taskID != "" || !queue.IsCallback(c.queue) {
		_ = act() // a change to requests writes its own entry
	} else {
		entry := ledger.AuditEntry{
			What: c.verb + " callbacks", Target: fmt.Sprintf("%d task(s) of the queue %q", len(ids), c.queue),
			Before: string(c.tab), After: "done",
		}
		reason = cmp.Or(door.Noted(ctx, entry, act), reason)
	}
	reply := clickReply{NDeleted: len(done), NRun: len(done)}
	if !c.all {
		reply.Pending, reply.Archived, reply.Deleted, reply.Canceled = done, done, done, done
		reply.ErrorIDs, reply.FailedIDs = refused, refused
	}
	if reason != nil {
		reply.Message = redact.Message(reason.Error())
	}
	if reason != nil && len(ids) > 1 {
		reply.Message = fmt.Sprintf("%d done, %d refused. The last: %s", len(done), len(refused), reply.Message)
	}
	switch {
	case reason != nil && len(done) == 0:
		http.Error(w, reply.Message, http.StatusConflict)
	case c.taskID != "":
		w.WriteHeader(http.StatusNoContent)
	default:
		w.Header().Set("Content-Type", "application/json")
		_ = json.MarshalWrite(w, reply) // the browser has gone
	}
}

// targets lists the ids of the tasks that a click is on, oldest first.
func (d *dashboard) targets(r *http.Request, c click) ([]string, error) {
	switch {
	case c.taskID != "":
		return []string{c.taskID}, nil
	case !c.all:
		var body struct {
			IDs []string `json:"task_ids"`
		}
		err := json.UnmarshalRead(r.Body, &body)
		return body.IDs, err
	case c.verb == "archive":
		return nil, errors.New("asynq's archive lists only 9,999 tasks, so archiving all could strand some; pause the queue to hold it")
	}
	const step = 1000
	var ids []string
	for page, more := 1, true; more; page++ {
		tasks, err := d.list(c, asynq.PageSize(step), asynq.Page(page))
		if err != nil {
			return nil, db.Unavailable(err)
		}
		for _, task := range tasks {
			ids = append(ids, task.ID)
		}
		more = len(tasks) > 0
	}
	return ids, nil
}

func (d *dashboard) list(c click, opts ...asynq.ListOption) ([]*asynq.TaskInfo, error) {
	tasks := d.Store.Tasks
	switch c.tab {
	case queue.Grouped:
		return tasks.ListAggregatingTasks(c.queue, c.group, opts...)
	case queue.Pending:
		return tasks.ListPendingTasks(c.queue, opts...)
	case queue.Active:
		return tasks.ListActiveTasks(c.queue, opts...)
	case queue.Scheduled:
		return tasks.ListScheduledTasks(c.queue, opts...)
	case queue.Retry:
		return tasks.ListRetryTasks(c.queue, opts...)
	case queue.Archived:
		return tasks.ListArchivedTasks(c.queue, opts...)
	case queue.Completed:
		return tasks.ListCompletedTasks(c.queue, opts...)
	default:
		return nil, nil
	}
}

func stale(c click) error {
	tab := strings.NewReplacer("retry", "waiting to retry", "aggregating", "waiting in this line").Replace(string(c.tab))
	return fmt.Errorf("the task is no longer %s; reload the page", tab)
}
