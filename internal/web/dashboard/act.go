package dashboard

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/hibiken/asynq"

	"github.com/sumeq/sumeq/internal/store"
	"github.com/sumeq/sumeq/internal/store/queue"
	"github.com/sumeq/sumeq/request"
)

// errTaskOnly means that a click concerns the task and not its record.
var errTaskOnly = errors.New("task only")

// act applies a click to tasks, and returns for each why it was refused.
func (d *dashboard) act(ctx context.Context, c click, taskIDs []string) []error {
	return queue.Each(len(taskIDs), func(i int) error {
		task, requestID, err := d.clicked(c, taskIDs[i])
		switch {
		case err != nil:
			return err
		case task.Type == queue.TypeCallback:
			return d.actOnCallback(ctx, c, task.ID, requestID)
		case c.tab == queue.Completed || requestID == "":
			return d.actOnTask(c, task.ID)
		}
		if err = d.actOnRecord(ctx, c, task.ID, requestID); errors.Is(err, errTaskOnly) || errors.Is(err, request.ErrNotFound) {
			return d.actOnTask(c, task.ID)
		}
		return err
	})
}

// clicked reads a task that a click is on, if it is still where the page showed it. requestID is empty if its payload is unreadable.
func (d *dashboard) clicked(c click, taskID string) (_ *asynq.TaskInfo, requestID string, _ error) {
	task, err := d.store.Tasks.GetTaskInfo(c.queue, taskID)
	switch {
	case errors.Is(err, asynq.ErrTaskNotFound) || errors.Is(err, asynq.ErrQueueNotFound):
		return nil, "", stale(c)
	case err != nil:
		return nil, "", store.Unavailable(err)
	case task.State.String() != string(c.tab) || (c.group != "" && task.Group != c.group):
		return nil, "", stale(c)
	}
	var p queue.Payload
	_ = json.Unmarshal(task.Payload, &p) // the id then stays empty
	return task, p.ID, nil
}

func (d *dashboard) actOnRecord(ctx context.Context, c click, taskID, requestID string) error {
	return d.store.UpdateConfirmed(ctx, []string{requestID}, func(e *store.Entry) error {
		switch {
		case e.TaskID != taskID: // the record has moved on, and left this task behind
			return errTaskOnly
		case e.NeedsPerson() && c.tab != queue.Archived && c.verb != "cancel": // it stopped after the page was loaded
			return stale(c)
		case !e.NeedsPerson() && c.tab == queue.Archived && c.verb == "delete": // it was redriven after the page was loaded
			return stale(c)
		}
		return d.change(c, e)
	})[0].Err
}

// actOnCallback also notes on the record that a callback was stopped, so that it can be resent.
func (d *dashboard) actOnCallback(ctx context.Context, c click, taskID, requestID string) error {
	if err := d.actOnTask(c, taskID); err != nil || c.verb == "run" {
		return err
	}
	_, err := d.store.Update(ctx, requestID, func(e *store.Entry) error {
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

// change is what a button means for a request.
func (d *dashboard) change(c click, e *store.Entry) error {
	switch {
	case c.verb == "run" && c.all && e.State == request.Failed:
		return errors.New("its job failed, and running it buys a new one: select such tasks, or use sumeqctl redrive --state failed")
	case c.verb == "run" && e.NeedsPerson():
		return e.Redrive()
	case c.verb == "run" && e.State == request.Queued && e.RunAt.After(e.Now):
		e.RunAt = time.Time{}
		return nil
	case c.verb == "run":
		return errors.New("it is waiting for its turn, for as long as Sume asked, or for a hold to lift, and runs by itself after that")
	case c.verb == "delete" && e.State == request.Failed:
		return errTaskOnly
	case e.JobID != "":
		return fmt.Errorf("its job %s is paid for and must be followed; sumeqctl cancel asks Sume to stop it", e.JobID)
	case c.verb == "archive":
		if err := e.ParkWithTask(); err != nil || !e.TaskArchived {
			return err
		}
		// The task goes first: once the record is parked, any run of the task is a redrive.
		if state, _ := d.store.Tasks.State(e.TaskQueue, e.TaskID); state == queue.Archived {
			return nil
		}
		return d.store.Tasks.ArchiveTask(e.TaskQueue, e.TaskID)
	}
	e.RequestCancel()
	return nil
}

func (d *dashboard) actOnTask(c click, id string) error {
	switch c.verb {
	case "run":
		return d.store.Tasks.RunTask(c.queue, id)
	case "archive":
		return d.store.Tasks.ArchiveTask(c.queue, id)
	case "delete":
		return d.store.Tasks.DeleteTask(c.queue, id)
	}
	return errors.New("a delivery in flight cannot be canceled; delete it once it waits to retry")
}
