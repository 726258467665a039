package tasks

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"strings"
	"time"

	"github.com/rs/zerolog"

	"github.com/sumeq/sumeq/internal/admission"
	"github.com/sumeq/sumeq/internal/base/redact"
	"github.com/sumeq/sumeq/internal/base/repeat"
	"github.com/sumeq/sumeq/internal/fleet"
	"github.com/sumeq/sumeq/internal/lifecycle"
	"github.com/sumeq/sumeq/internal/store"
	"github.com/sumeq/sumeq/internal/store/queue"
	"github.com/sumeq/sumeq/request"
)

// takeStep takes a record's next step and stores its outcome.
// done is false if the record changed before the step could be taken.
func (w *Worker) takeStep(t turn, e *store.Entry) (stored *store.Entry, done bool, err error) {
	if e.Step == lifecycle.Send && e.Granted() {
		size, send := int64(e.InputBytes()), false
		if e, send, err = w.claim(t, e); err != nil {
			return nil, false, err
		} else if !send {
			return e, !e.Granted(), nil // a grant that still stands is tried again
		}
		defer w.inputs.Release(size)
	}
	return w.write(t, e, w.guarded(e, func() lifecycle.Outcome { return w.step(w.life.calls, e) }))
}

func (w *Worker) step(ctx context.Context, e *store.Entry) lifecycle.Outcome {
	switch e.Step {
	case lifecycle.Send:
		if e.Sending() {
			return w.send(ctx, e)
		}
		return lifecycle.Outcome{Change: backToLine}
	case lifecycle.LookUp, lifecycle.LookBeforeResend:
		return w.lookUp(ctx, e)
	case lifecycle.Poll:
		return w.poll(ctx, e)
	case lifecycle.Cancel:
		return w.cancel(ctx, e)
	case lifecycle.ReadResult:
		return w.readResult(ctx, e)
	case lifecycle.ReadBill:
		return w.readBill(ctx, e)
	case lifecycle.Save:
		if e.Erased() {
			return w.deleteCopies(ctx, e)
		}
		return w.save(ctx, e)
	default:
		return w.ranAgain(e)
	}
}

// backToLine is for a submit task that runs with no grant: an operator pressed Run, its run_at has
// passed, or an earlier release stored it. The write that follows returns it to its line.
func backToLine(e *lifecycle.Request) {
	if e.RunAt.After(e.Now) { // only a person runs a task early
		e.RunAt = time.Time{}
	}
}

// ranAgain is for the task of a request that has ended. If it comes from the archive, a person
// has pressed Run. Otherwise it has yet to get there, for example because its worker died first.
func (w *Worker) ranAgain(e *store.Entry) lifecycle.Outcome {
	if !e.Stopped() {
		return lifecycle.Outcome{}
	}
	if !e.TaskArchived {
		info, err := w.Store.Tasks.GetTaskInfo(e.TaskQueue, e.TaskID)
		if err != nil || withoutRemedy(info.LastErr) != withoutRemedy(queue.Archive(e.Problem()).Error()) {
			return lifecycle.Outcome{}
		}
	}
	return lifecycle.Outcome{Change: func(e *lifecycle.Request) { _ = e.Redrive() }} // one that cannot be redriven is archived again
}

// withoutRemedy cuts an archived task's error after its arrow, since a remedy's words can change between releases.
func withoutRemedy(problem string) string { return strings.SplitAfterN(problem, " → ", 2)[0] }

// guarded runs a step so that a panic harms only its own request.
func (w *Worker) guarded(e *store.Entry, step func() lifecycle.Outcome) (o lifecycle.Outcome) {
	defer func() {
		if p := recover(); p != nil {
			message := redact.Message(fmt.Sprint(p))
			about(w.Log.Error(), e).Str("stack", string(debug.Stack())).Msg("panic: " + message)
			o = lifecycle.Outcome{Change: func(e *lifecycle.Request) { e.Panicked(message) }}
		}
	}()
	return step()
}

// write stores an outcome, and outlasts a short absence of Redis.
func (w *Worker) write(t turn, read *store.Entry, o lifecycle.Outcome) (stored *store.Entry, wrote bool, err error) {
	if o.Change == nil {
		return read, false, nil
	}
	change := func(e *store.Entry) error {
		applied := e.Apply(o, &read.Request, e.TaskID == read.TaskID)
		if applied == lifecycle.AppliedAll {
			e.InHandler()
		}
		if applied == lifecycle.AppliedJob || (applied == lifecycle.AppliedAll && t.abandoned() != nil && !e.Sending()) {
			e.ReplaceTask()
		}
		wrote = applied != lifecycle.AppliedNothing
		return store.ChangedIf(wrote)
	}
	err = w.persist(w.life.writes, "store a step", func() (err error) {
		stored, err = w.Store.Apply(w.life.writes, read, change)
		return err
	})
	if err == nil && wrote && stored.State != read.State {
		w.announce(stored)
	}
	return stored, wrote, err
}

// persist repeats a write while Redis is unavailable, until ctx ends, and logs why.
func (w *Worker) persist(ctx context.Context, what string, write func() error) error {
	for failures := (repeat.FailureLog{}); ; {
		err := write()
		if !errors.Is(err, request.ErrUnavailable) || !repeat.Sleep(ctx, 250*time.Millisecond) {
			return err
		}
		if failures.IsNews(err) {
			w.Log.Warn().Err(err).Msgf("cannot %s; trying again", what)
		}
	}
}

// announce logs a request's new state, and tells a person if it needs one at once.
func (w *Worker) announce(e *store.Entry) {
	level := zerolog.DebugLevel
	if e.Stopped() {
		level = zerolog.ErrorLevel
	} else if e.State.Ended() {
		level = zerolog.InfoLevel
	}
	line := about(w.Log.WithLevel(level), e).Str("job_id", e.JobID)
	if e.Stopped() {
		line = line.Str("action", e.Error.Action).Str("code", e.Error.Code).Str("request_id", e.Error.RequestID).Str("error", e.Problem())
	}
	line.Msg("request " + string(e.State))
	if notice := e.Notice(); notice != nil {
		w.report(true, fleet.Report{Event: admission.Event{Notice: notice}})
	}
}
