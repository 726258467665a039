package tasks

import (
	"context"
	"errors"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/hibiken/asynq"

	"github.com/sumeq/sumeq/internal/base/logging"
	"github.com/sumeq/sumeq/internal/base/repeat"
	"github.com/sumeq/sumeq/internal/lifecycle"
	"github.com/sumeq/sumeq/internal/store"
	"github.com/sumeq/sumeq/internal/store/queue"
	"github.com/sumeq/sumeq/request"
)

const (
	// shortWait is the longest wait that a handler sits out itself, because asynq cannot time it.
	shortWait = 1100 * time.Millisecond
	// longestTurn is when a handler with only short waits gives its task back to asynq all the same.
	longestTurn = 3 * time.Second
)

var waitForNewer = queue.Again{Wait: 5 * time.Second, Reason: "waiting for a newer worker"}

// handle is asynq's handler. ctx ends when asynq gives up on it, but it goes on: Sume may have taken the money.
func (w *Worker) handle(ctx context.Context, t *asynq.Task) error {
	taskID, _ := asynq.GetTaskID(ctx)
	name, _ := asynq.GetQueueName(ctx)
	if !w.running.start(name, taskID) {
		return queue.Again{Wait: time.Second, Reason: "it is still running"}
	}
	defer w.running.end(taskID)

	var p queue.Payload
	switch err := json.Unmarshal(t.Payload(), &p); {
	case p.Version > store.Format:
		return waitForNewer
	case err != nil:
		return queue.Archive("the task cannot be decoded: " + err.Error())
	case t.Type() == queue.TypeCallback:
		done, err := w.deliveries.await(w.life.taking, name, p.CallerName())
		if err != nil {
			return err
		}
		defer done()
		tries, _ := asynq.GetRetryCount(ctx)
		return w.Callbacks.Handle(w.life.calls, w.life.writes, t.Payload(), tries)
	}

	e, err := w.Store.Load(w.life.calls, p.ID)
	if err == nil {
		e, err = w.work(turn{taskID: taskID, abandoned: ctx.Err}, e)
	}
	switch {
	case errors.Is(err, request.ErrNotFound):
		return queue.Archive("the task belongs to no request: enqueue through sumeq, not with an asynq client")
	case errors.Is(err, store.ErrNewer):
		return waitForNewer
	case errors.Is(err, store.ErrCorrupt):
		return queue.Archive(err.Error())
	case err != nil:
		logging.Request(w.Log.Warn(), p.ID, p.CallerName(), p.Traceparent).
			Err(err).Msg("could not finish a step; it will be repeated")
		return queue.Again{Wait: time.Second, Reason: "Redis was unavailable"}
	case queue.Follows(name) && (e.TaskID != taskID || (e.Erased() && e.Step == lifecycle.None)):
		return asynq.RevokeTask // as a finished task it would keep its last error where no erasure finds it
	case e.TaskID == taskID && e.State == request.Completed && e.Step == lifecycle.None:
		_, _ = t.ResultWriter().Write([]byte(e.Summary())) // it is only for the dashboard
	}
	return resultFor(e, taskID, w.Store.Now())
}

// A turn is one run of a record's task.
type turn struct {
	taskID string
	// abandoned returns an error once asynq will no longer hear what the handler returns.
	abandoned func() error
}

// work takes a record's steps for as long as they are due and belong to this task.
// It returns the record as it then stands.
func (w *Worker) work(t turn, e *store.Entry) (*store.Entry, error) {
	for began := time.Now(); e.TaskID == t.taskID && !e.Sending(); {
		if e.TaskQueue == queue.Poll && e.Step != lifecycle.None && e.Step != lifecycle.Send {
			wait := e.DueAt().Sub(w.Store.Now()) + time.Millisecond // by which Now is rounded up
			if wait > shortWait || time.Since(began) > longestTurn || !w.mayPoll() || !repeat.Sleep(w.life.taking, wait) {
				break
			}
		}
		if e.Step == lifecycle.Save && (w.Copier == nil || e.DueAt().Sub(w.Store.Now()) > shortWait) {
			break
		}
		stored, done, err := w.takeStep(t, e)
		if err != nil {
			return nil, err
		}
		// A submit task takes one step, unless the record changed under it before it could.
		if e = stored; e.Step == lifecycle.None || (done && e.TaskQueue != queue.Poll) || e.Step == lifecycle.Save {
			break
		}
	}
	return e, nil
}

// resultFor is what asynq should do with a task, given its record as stored.
func resultFor(e *store.Entry, taskID string, now time.Time) error {
	wait := max(0, e.DueAt().Sub(now))
	switch {
	case e.TaskID != taskID:
		return nil
	case e.Stopped() && e.NeedsPerson():
		return queue.Archive(e.Problem())
	case e.Step == lifecycle.None:
		return nil
	case e.Sending():
		return queue.Again{Wait: time.Second, Reason: "another worker is sending it"}
	case e.Step == lifecycle.ReadBill:
		return queue.Again{Wait: wait, Reason: "completed; waiting for the final cost"}
	case e.Step == lifecycle.Save && e.Erased():
		return queue.Again{Wait: max(wait, time.Second), Reason: "erased; waiting to delete its copies. " + e.Save.Error}
	case e.Step == lifecycle.Save:
		return queue.Again{Wait: max(wait, time.Second), Reason: "completed; waiting to be copied. " + e.Save.Error, Failure: e.Save.Error != ""}
	case e.Error != nil:
		return queue.Again{Wait: wait, Reason: e.Problem(), Failure: true}
	case e.JobID != "":
		return queue.Again{Wait: wait, Reason: "waiting for " + e.JobID}
	}
	return queue.Again{Wait: wait, Reason: "waiting for its turn"}
}

// RunWithoutAsynq starts a record's next step, for as long as Redis is too full for asynq to do so.
// Finishing requests is what frees memory. It must be called from Run's dispatch.
func (w *Worker) RunWithoutAsynq(e *store.Entry) {
	if !w.running.start("", e.TaskID) {
		return
	}
	w.unqueued.Go(func() {
		defer w.running.end(e.TaskID)
		noAsynq := errors.New("asynq is not running the task")
		_, _ = w.work(turn{taskID: e.TaskID, abandoned: func() error { return noAsynq }}, e) // the dispatcher tries again
	})
}

// onOperatorCancel gives a stock asynqmon's Cancel its plain meaning. To asynq it means "retry".
func (w *Worker) onOperatorCancel(_ context.Context, t *asynq.Task, err error) {
	var p queue.Payload
	if errors.Is(err, context.Canceled) && t.Type() == queue.TypeSubmit && json.Unmarshal(t.Payload(), &p) == nil {
		cancel := func(e *store.Entry) error { e.RequestCancel(); return nil }
		if _, err := w.Store.Update(w.life.writes, p.ID, cancel); err != nil {
			logging.Request(w.Log.Warn(), p.ID, p.CallerName(), p.Traceparent).Err(err).Msg("cannot cancel")
		}
	}
}
