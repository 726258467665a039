package store

import (
	"time"

	"github.com/sumeq/sumeq/internal/db"
	"github.com/sumeq/sumeq/internal/lifecycle"
	"github.com/sumeq/sumeq/internal/store/queue"
	"github.com/sumeq/sumeq/internal/validate"
	"github.com/sumeq/sumeq/request"
)

// Task names the one asynq task that may work on a record. Any other task for it does nothing.
type Task struct {
	TaskID    string `json:"task_id"`
	TaskQueue string `json:"task_queue"`
	// TaskGroup is the group that the task lies in, and goes back to after a retry's wait.
	TaskGroup string `json:"task_group"`
	// TaskArchived means that the task was seen in asynq's archive, so only a person can have run it again.
	TaskArchived bool `json:"task_archived"`
}

// taskFate is what a write does about the record's present task.
type taskFate int

const (
	taskAsNeeded  taskFate = iota // replace it if the record now needs another
	taskInHandler                 // its handler is writing, and will then tell asynq where it goes
	taskReplaced                  // it is missing, stuck or in the wrong place
)

// InHandler marks a write by the task's own handler.
func (e *Entry) InHandler() { e.fate = taskInHandler }

// ReplaceTask gives the record a new task, if it needs one, and takes it from any worker that has it.
func (e *Entry) ReplaceTask() { e.fate = taskReplaced }

// ParkWithTask parks a request whose task an operator has archived. The task stays where
// it is, unless the dispatcher may be about to run it, which would look like a redrive.
func (e *Entry) ParkWithTask() error {
	released := e.Granted()
	if err := e.Park(); err != nil {
		return err
	}
	e.TaskArchived = e.Stopped() && !released
	return nil
}

// runAtGrace is how long after its run_at a task is scheduled. The dispatcher moves it to its line on
// time. If asynq ran a great many such tasks at once, the granted ones would wait behind them.
const runAtGrace = 30 * time.Second

// A placement is where a record's task belongs. The zero value is nowhere.
type placement struct {
	queue            string
	grouped, archive bool
	at               time.Time
}

func (e *Entry) placement() placement {
	switch {
	case e.Stopped() && e.NeedsPerson(): // only a handler can archive a task with its reason, so it runs once more
		return placement{queue: queue.Poll, archive: true}
	case e.Step == lifecycle.None:
		return placement{}
	case e.Step == lifecycle.Save:
		return placement{queue: queue.Save, at: e.DueAt()}
	case e.Step != lifecycle.Send:
		return placement{queue: queue.Poll, at: e.DueAt()}
	case e.RunAt.After(e.Now):
		return placement{queue: queue.Submit(e.Priority), at: e.RunAt.Add(runAtGrace)}
	}
	return placement{queue: queue.Submit(e.Priority), grouped: true}
}

// keepsTask reports whether the task that e had as before will do.
func (e *Entry) keepsTask(before *Entry) bool {
	want := e.placement()
	switch {
	case e.TaskID == "" || e.fate == taskReplaced:
		return false
	case e.Sending():
		return true
	case e.fate == taskAsNeeded:
		justGranted, grantReturned := e.Granted(), before.Granted() // a released task is no longer in its group
		return justGranted || (want.archive && e.TaskArchived) || (want == before.placement() && !grantReturned)
	case want.archive || want.queue == "":
		return true
	case before.Stopped(): // a task's last error tells whether a person ran it, so it must not keep an old one
		return false
	}
	return want.queue == e.TaskQueue && (queue.Follows(want.queue) || (want.grouped && e.TaskGroup != ""))
}

// placeTask points e at the task that it now needs, and returns what must be done to asynq's tasks for that.
func (e *Entry) placeTask(before *Entry, crowded bool) (chores []chore) {
	if e.State != request.Queued {
		e.Arrival = 0
	} else if e.Arrival == 0 || before.RunAt != e.RunAt {
		e.Arrival = max(db.NextMicro(e.Now), e.RunAt.UnixMicro())
	}
	mayBeInLine := e.MayBeInLine()
	if e.keepsTask(before) {
		e.InLine = e.InLine && mayBeInLine && e.fate != taskInHandler
		return nil
	}
	if e.TaskID != "" && e.fate != taskInHandler {
		chores = append(chores, e.dropTask())
	}
	want := e.placement()
	e.Task, e.InLine = (Task{}), mayBeInLine
	if want.queue == "" {
		return chores
	}
	e.Task = Task{TaskID: queue.NewTaskID(), TaskQueue: want.queue}
	task := queue.Task{ID: e.TaskID, Queue: want.queue, Type: queue.TypeSubmit, Payload: db.JSON(e.payload()), At: want.at}
	switch {
	case want.queue == queue.Poll:
		task.Type = queue.TypePoll
	case want.queue == queue.Save:
		task.Type = queue.TypeSave
	case want.grouped && crowded:
		task.Group = queue.OverflowGroup
	case want.grouped:
		task.Group = queue.Group(e.Line())
	}
	e.TaskGroup = task.Group
	return append(chores, chore{Task: task, RecordID: e.ID})
}

func (e *Entry) dropTask() chore {
	mayBeInLongList := e.TaskQueue != queue.Poll && e.TaskGroup == "" && !e.Erased()
	return chore{Task: queue.Task{ID: e.TaskID, Queue: e.TaskQueue}, Drop: true, UnlessPending: mayBeInLongList}
}

func (e *Entry) payload() queue.Payload {
	return queue.Payload{
		Version: Format, ID: e.ID, IdempotencyKey: e.IdempotencyKey,
		Caller: e.NamedCaller(), Traceparent: e.Traceparent,
	}
}

// announce returns the task for the callback of an ending, if that needs one.
func (e *Entry) announce() (chores []chore) {
	if !e.NeedsAnnouncing() {
		return nil
	}
	origin, _ := validate.Origin(e.CallbackURL) // it was checked at enqueue
	name := queue.Callback(origin)
	if e.CallbackTask != "" { // it is resent, so the failed task leaves the dashboard
		chores = append(chores, chore{Task: queue.Task{ID: e.CallbackTask, Queue: name}, Drop: true})
	}
	record := e.Record
	record.Waiting = ""
	payload := queue.CallbackPayload{Payload: e.payload(), Ending: e.Endings, URL: e.CallbackURL, Record: db.JSON(record), ResentID: e.EventID}
	e.Announced, e.EventID, e.CallbackTask = e.Endings, payload.EventID(), queue.NewTaskID()
	return append(chores, chore{Task: queue.Task{ID: e.CallbackTask, Queue: name, Type: queue.TypeCallback, Payload: db.JSON(payload)}})
}
