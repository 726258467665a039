// Package sweep decides what to do when a record and its asynq task disagree, as after a worker's
// death or an operator's button. It is pure: the dispatcher does the looking and the writing.
package sweep

import (
	"github.com/sumeq/sumeq/internal/lifecycle"
	"github.com/sumeq/sumeq/internal/store/queue"
	"github.com/sumeq/sumeq/request"
)

// A Sighting is a request in progress, with what was seen of its task.
type Sighting struct {
	*lifecycle.Request
	Task queue.State
	// InLine means that the request is listed in its line, and HasGroup that its task was given a group.
	InLine, HasGroup bool
	// WorkerLost means that a worker took the task, and no live one has listed it in its heartbeat for a while.
	WorkerLost bool
	// QueuePaused means that an operator has paused the task's queue.
	QueuePaused bool
}

// A Remedy makes a record and its task agree again.
type Remedy int

// The remedies.
const (
	LeaveAlone Remedy = iota
	TakeOver          // its worker is gone
	Cancel            // an operator deleted its task
	Park              // an operator archived its task
	NewTask
	JoinLine
	LeaveLine
	Announce // its callback has waited long enough for the copy
)

// Taken reports whether a worker has, or had, the request in hand.
func (s Sighting) Taken() bool { return s.Sending() || s.Task == queue.Active }

// Remedy returns what the sighting calls for.
func (s Sighting) Remedy() Remedy {
	switch {
	case s.Step == lifecycle.None && s.Task == queue.Grouped:
		return NewTask
	case s.Step == lifecycle.None:
	case s.NeedsAnnouncing():
		return Announce
	case s.WorkerLost:
		return TakeOver
	case s.Sending():
	case s.Task == queue.Missing && s.State == request.Queued:
		return Cancel
	case s.Task == queue.Archived && s.State == request.Queued:
		return Park
	case s.Task == queue.Missing || s.Task == queue.Archived || s.Task == queue.Completed || s.Task == queue.Unreadable:
		return NewTask // no button abandons a paid job
	case s.Granted() && s.Task != queue.Active && (s.QueuePaused || s.Now.Sub(s.GrantedAt) > lifecycle.GrantLife):
		return NewTask
	case s.InLine && s.Task != queue.Grouped: // an operator pressed Run, and its handler will send it back
		return LeaveLine
	case s.MayBeInLine() && !s.InLine && s.Task == queue.Grouped:
		return JoinLine
	case s.MayBeInLine() && !s.HasGroup && s.Task == queue.Scheduled: // its run_at has come, or an earlier release set it aside
		return NewTask
	}
	return LeaveAlone
}

// Apply makes the remedy's change to the request itself. Most remedies only concern its task.
func (m Remedy) Apply(r *lifecycle.Request, maxTries int) error {
	switch m {
	case TakeOver:
		r.WorkerLost(maxTries)
	case Cancel:
		r.RequestCancel()
	case Park:
		return r.Park()
	case NewTask:
		r.ReturnGrant()
	default:
	}
	return nil
}
