package ops

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/hibiken/asynq"

	"github.com/sumeq/sumeq/internal/db"
	"github.com/sumeq/sumeq/internal/store"
	"github.com/sumeq/sumeq/internal/store/queue"
	"github.com/sumeq/sumeq/request"
)

// This file finds the tasks that a Press is on, and what it means for each.

// A pressedTask has a refusal, or an action for its request, or neither if the press is for the task itself.
type pressedTask struct {
	id, requestID string
	refusal       error
	action        Action
	// state is the request's. notDue means that it will still wait for its run_at after the action.
	state  request.State
	notDue bool
}

func (s Session) pressedTasks(ctx context.Context, p Press, askedAt time.Time) (tasks []*pressedTask, err error) {
	if err := s.Who.Check(Operate); err != nil {
		return nil, err
	} else if p.All && p.Verb == "archive" {
		return nil, fmt.Errorf("%w: asynq's archive lists only 9,999 tasks, so archiving all could strand some; "+
			"pause the queue to hold it", request.ErrState)
	}
	if tasks, err = s.readTasks(p, askedAt); err != nil || p.Tab == queue.Completed || queue.IsCallback(p.Queue) {
		return tasks, err
	}
	ofRequests := slices.DeleteFunc(slices.Clone(tasks), func(task *pressedTask) bool { return task.requestID == "" })
	for page := range slices.Chunk(ofRequests, db.PageSize) {
		ids := make([]string, len(page))
		for i, task := range page {
			ids[i] = task.requestID
		}
		for i, r := range s.Store.LoadMany(ctx, ids) {
			switch task := page[i]; {
			case task.refusal != nil, errors.Is(r.Err, request.ErrNotFound):
			case r.Err != nil:
				task.refusal = r.Err
			case r.Entry.TaskID == task.id: // otherwise the record has moved on, and left this task behind
				task.action, task.refusal = p.actionOn(r.Entry, askedAt)
				task.state = r.Entry.State
				task.notDue = task.action == Running && r.Entry.Stopped() && r.Entry.RunAt.After(s.DB.Now())
			}
		}
	}
	return tasks, nil
}

// readTasks reads the tasks, oldest first. It refuses those that are not where the operator saw them.
func (s Session) readTasks(p Press, askedAt time.Time) (tasks []*pressedTask, _ error) {
	pressed := func(info *asynq.TaskInfo) *pressedTask {
		var payload queue.Payload
		_ = json.Unmarshal(info.Payload, &payload) // the id then stays empty
		return &pressedTask{id: info.ID, requestID: payload.ID}
	}
	if p.All {
		for info, err := range s.Store.Tasks.InState(p.Queue, p.Tab, p.Group) {
			if err != nil {
				return nil, db.Unavailable(err)
			}
			task := pressed(info)
			if queue.CreatedAt(info.ID).After(askedAt) || info.LastFailedAt.After(askedAt) || info.CompletedAt.After(askedAt) {
				task.refusal = ErrSinceAsked
			}
			tasks = append(tasks, task)
		}
		return tasks, nil
	}
	tasks = make([]*pressedTask, len(p.TaskIDs))
	return tasks, queue.Each(len(tasks), func(i int) error {
		tasks[i] = &pressedTask{id: p.TaskIDs[i], refusal: p.stale()}
		switch info, err := s.Store.Tasks.GetTaskInfo(p.Queue, p.TaskIDs[i]); {
		case errors.Is(err, asynq.ErrTaskNotFound), errors.Is(err, asynq.ErrQueueNotFound):
		case err != nil:
			tasks[i].refusal = db.Unavailable(err)
		case info.State.String() == string(p.Tab) && (p.Group == "" || info.Group == p.Group):
			tasks[i] = pressed(info)
		}
		return nil
	})
}

// actionOn says what the press does to a request, or why it does nothing.
func (p Press) actionOn(e *store.Entry, askedAt time.Time) (Action, error) {
	// A request that the question did not count may have been sent since, or have joined its line after a wait.
	cameSince := e.GrantedAt.After(askedAt) || e.LastSentAt.After(askedAt) || (p.Tab == queue.Grouped && e.DueAt().After(askedAt))
	switch {
	case e.Stopped() != (p.Tab == queue.Archived) && p.Verb != "cancel": // it stopped, or was redriven, after the page was loaded
		return "", p.stale()
	case p.All && cameSince:
		return "", ErrSinceAsked
	case p.Verb == "run" && p.All && e.State == request.Failed:
		return "", errors.New("its job failed, and running it buys a new one: select such tasks, or redrive them in the console")
	case p.Verb == "run" && (e.Stopped() || e.JobID == ""):
		return Running, nil
	case p.Verb == "delete" && e.State == request.Failed:
		return Dismissing, nil
	case e.JobID != "":
		return "", fmt.Errorf("its job %s is paid for and must be followed; a cancel in the console asks Sume to stop it", e.JobID)
	case e.State != request.Queued && e.State != request.Archived:
		return "", p.stale()
	case p.Verb == "archive":
		return Archiving, nil
	}
	return Canceling, nil
}

func (p Press) stale() error {
	tab := strings.NewReplacer("retry", "waiting to retry", "aggregating", "waiting in this line").Replace(string(p.Tab))
	return fmt.Errorf("the task is no longer %s; reload the page", tab)
}
