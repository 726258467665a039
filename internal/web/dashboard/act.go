package dashboard

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/hibiken/asynq"

	"github.com/sumeq/sumeq/internal/db"
	"github.com/sumeq/sumeq/internal/ops"
	"github.com/sumeq/sumeq/internal/store"
	"github.com/sumeq/sumeq/internal/store/queue"
	"github.com/sumeq/sumeq/request"
)

// errTaskOnly means that a click concerns the task and not its record.
var errTaskOnly = errors.New("task only")

// act applies a click to tasks, and returns for each why it was refused.
func (d *dashboard) act(ctx context.Context, door ops.Door, c click, taskIDs []string) []error {
	askedAt, requestIDs := d.DB.Now(), make([]string, len(taskIDs))
	errs := queue.Each(len(taskIDs), func(i int) error {
		task, requestID, err := d.clicked(c, taskIDs[i])
		switch {
		case err != nil:
			return err
		case task.Type == queue.TypeCallback:
			return d.actOnCallback(ctx, c, task.ID, requestID)
		case c.tab == queue.Completed || requestID == "":
			return d.actOnTask(c, task.ID)
		}
		e, err := d.Store.Load(ctx, requestID)
		if err == nil {
			err = c.concerns(task.ID, e)
		}
		if errors.Is(err, errTaskOnly) || errors.Is(err, request.ErrNotFound) {
			return d.actOnTask(c, task.ID)
		} else if err == nil {
			requestIDs[i] = e.ID
		}
		return err
	})
	change := c.change()
	if change.IDs = slices.DeleteFunc(slices.Clone(requestIDs), func(id string) bool { return id == "" }); len(change.IDs) == 0 {
		return errs
	}
	done, err := ops.Apply.Call(ctx, door, ops.ApplyInput{Body: ops.Answer{Change: change, AskedAt: askedAt}})
	if err == nil && len(done.Reasons) > 0 {
		err = errors.New(done.Reasons[0])
	}
	for i, id := range requestIDs {
		if id != "" && !slices.Contains(done.ChangedIDs, id) {
			errs[i] = err
		}
	}
	return errs
}

// change is what a button means for requests. It takes only the states that the tab shows.
func (c click) change() (change ops.Change) {
	change.Action = cmp.Or(map[string]ops.Action{"run": ops.Running, "archive": ops.Archiving}[c.verb], ops.Canceling)
	switch {
	case c.verb == "cancel":
		change.States = []request.State{request.Queued, request.Archived}
	case c.tab != queue.Archived || c.verb == "archive":
		change.States = []request.State{request.Queued}
	case c.verb == "run":
		change.States = []request.State{request.Archived, request.Failed}
	default:
		change.States = []request.State{request.Archived}
	}
	return change
}

// concerns returns nil if a click on a task is to change its request, and otherwise why not.
func (c click) concerns(taskID string, e *store.Entry) error {
	switch {
	case e.TaskID != taskID: // the record has moved on, and left this task behind
		return errTaskOnly
	case e.Stopped() != (c.tab == queue.Archived) && c.verb != "cancel": // it stopped, or was redriven, after the page was loaded
		return stale(c)
	case c.verb == "run" && c.all && e.State == request.Failed:
		return errors.New("its job failed, and running it buys a new one: select such tasks, or use sumeqctl redrive --state failed")
	case c.verb == "delete" && e.State == request.Failed:
		return errTaskOnly
	case c.verb == "run" && e.Stopped():
	case e.JobID != "":
		return fmt.Errorf("its job %s is paid for and must be followed; sumeqctl cancel asks Sume to stop it", e.JobID)
	}
	return nil
}

// clicked reads a task that a click is on, if it is still where the page showed it. requestID is empty if its payload is unreadable.
func (d *dashboard) clicked(c click, taskID string) (_ *asynq.TaskInfo, requestID string, _ error) {
	task, err := d.Store.Tasks.GetTaskInfo(c.queue, taskID)
	switch {
	case errors.Is(err, asynq.ErrTaskNotFound) || errors.Is(err, asynq.ErrQueueNotFound):
		return nil, "", stale(c)
	case err != nil:
		return nil, "", db.Unavailable(err)
	case task.State.String() != string(c.tab) || (c.group != "" && task.Group != c.group):
		return nil, "", stale(c)
	}
	var p queue.Payload
	_ = json.Unmarshal(task.Payload, &p) // the id then stays empty
	return task, p.ID, nil
}

// actOnCallback also notes on the record that a callback was stopped, so that it can be resent.
func (d *dashboard) actOnCallback(ctx context.Context, c click, taskID, requestID string) error {
	if err := d.actOnTask(c, taskID); err != nil || c.verb == "run" {
		return err
	}
	_, err := d.Store.Update(ctx, requestID, func(e *store.Entry) error {
		if e.CallbackTask != taskID || !e.StopCallback(c.verb == "delete") {
			return store.ErrUnchanged
		}
		return nil
	})
	if errors.Is(err, request.ErrNotFound) {
		return nil
	}
	return err
}

func (d *dashboard) actOnTask(c click, id string) error {
	switch c.verb {
	case "run":
		return d.Store.Tasks.RunTask(c.queue, id)
	case "archive":
		return d.Store.Tasks.ArchiveTask(c.queue, id)
	case "delete":
		return d.Store.Tasks.DeleteTask(c.queue, id)
	}
	return errors.New("a delivery in flight cannot be canceled; delete it once it waits to retry")
}
