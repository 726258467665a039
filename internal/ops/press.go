package ops

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/sumeq/sumeq/internal/ledger"
	"github.com/sumeq/sumeq/internal/store"
	"github.com/sumeq/sumeq/internal/store/queue"
	"github.com/sumeq/sumeq/request"
)

// A Press is one of the dashboard's buttons on some tasks. It comes to a Change of their requests,
// with the same preview and apply. A task that no request waits for, such as a callback's, is changed by itself.
type Press struct {
	Queue string
	// Tab is the state in which the operator saw the tasks, and Group their line, if they wait in one.
	Tab   queue.State
	Group string
	// Verb is run, archive, delete or cancel.
	Verb string
	// All takes the whole tab, in place of TaskIDs.
	TaskIDs []string
	All     bool
}

// PressStakes is what a Press would touch.
type PressStakes struct {
	AskedAt time.Time
	// Tasks counts all that it would change. Requests is those of them that stand for one, by state.
	Tasks    int64
	Requests []Stake
}

// PreviewPress says what a Press would touch.
func (s Session) PreviewPress(ctx context.Context, p Press) (out PressStakes, _ error) {
	if err := s.DB.SyncClock(ctx); err != nil {
		return out, err
	}
	out.AskedAt = s.DB.Now()
	time.Sleep(time.Millisecond) // as in preview
	tasks, err := s.pressedTasks(ctx, p, out.AskedAt)
	for _, task := range tasks {
		if errors.Is(task.refusal, request.ErrUnavailable) {
			return out, task.refusal
		} else if task.refusal == nil && task.action == "" {
			out.Tasks++
		}
	}
	for _, c := range changesOf(tasks) {
		stakes, previewErr := s.preview(ctx, PreviewInput{Question{Change: c}})
		out.Tasks, out.Requests, err = out.Tasks+stakes.Count(), append(out.Requests, stakes.Stakes...), cmp.Or(err, previewErr)
	}
	return out, err
}

// A PressOutcome is what came of a Press.
type PressOutcome struct {
	// Done and Refused count tasks. Their ids are listed unless the press was on all.
	Done, Refused       int
	DoneIDs, RefusedIDs []string
	// Reason is why the last was refused.
	Reason string
	// Changed counts the requests by what was done to them.
	// NotDue counts those of them that still wait for their run_at.
	Changed map[Action]int
	NotDue  int
	// AfterCutOff means that an earlier try was cut off, and what that did is not counted.
	AfterCutOff bool
}

// ApplyPress makes a Press that was previewed at a time. It leaves what has come to the tab since.
func (s Session) ApplyPress(ctx context.Context, p Press, askedAt time.Time) (PressOutcome, error) {
	return Once(ctx, s, askedAt, p, func(cutOff bool) (PressOutcome, error) {
		ctx := context.WithoutCancel(ctx) // a closed tab must not leave it half done
		tasks, err := s.pressedTasks(ctx, p, askedAt)
		if err == nil {
			err = s.pressBareTasks(ctx, p, tasks)
		}
		for _, c := range changesOf(tasks) {
			if err == nil {
				err = s.pressRequests(ctx, c, askedAt, tasks)
			}
		}
		out := p.outcome(tasks)
		out.AfterCutOff = cutOff
		return out, err
	})
}

// changesOf gathers the tasks' requests by action. Each change takes only the states in which they were seen.
func changesOf(tasks []*pressedTask) (changes []Change) {
	byAction := map[Action][]*pressedTask{}
	for _, task := range tasks {
		if task.refusal == nil && task.action != "" {
			byAction[task.action] = append(byAction[task.action], task)
		}
	}
	for _, action := range slices.Sorted(maps.Keys(byAction)) {
		for part := range slices.Chunk(byAction[action], maxNamed) {
			c := Change{Action: action}
			for _, task := range part {
				if c.IDs = append(c.IDs, task.requestID); !slices.Contains(c.States, task.state) {
					c.States = append(c.States, task.state)
				}
			}
			changes = append(changes, c)
		}
	}
	return changes
}

// pressRequests makes a change, and gives each of its tasks that was left a refusal.
func (s Session) pressRequests(ctx context.Context, c Change, askedAt time.Time, tasks []*pressedTask) error {
	done, err := s.change(ctx, c, askedAt)
	left := map[string]bool{}
	for _, id := range c.IDs {
		left[id] = true
	}
	for _, id := range done.ChangedIDs {
		delete(left, id)
	}
	for _, task := range tasks {
		if task.action == c.Action && left[task.requestID] {
			task.refusal = errors.New(cmp.Or(cmp.Or(done.Reasons...), ErrSinceAsked.Error()))
		}
	}
	return err
}

// pressBareTasks changes the tasks that stand for no request. Many callbacks at once get an entry in the audit log.
func (s Session) pressBareTasks(ctx context.Context, p Press, tasks []*pressedTask) error {
	press := func() error {
		return queue.Each(len(tasks), func(i int) error {
			if task := tasks[i]; task.refusal == nil && task.action == "" {
				task.refusal = s.pressBareTask(ctx, p, task)
			}
			return nil
		})
	}
	if len(p.TaskIDs) == 1 || !queue.IsCallback(p.Queue) {
		return press()
	}
	return s.Noted(ctx, ledger.AuditEntry{
		What: p.Verb + " callbacks", Target: fmt.Sprintf("%d task(s) of the queue %q", len(tasks), p.Queue),
		Before: string(p.Tab), After: "done",
	}, press)
}

// pressBareTask also notes on the record that a callback was stopped, so that it can be resent.
func (s Session) pressBareTask(ctx context.Context, p Press, task *pressedTask) error {
	press, known := map[string]func(queue, id string) error{
		"run": s.Store.Tasks.RunTask, "archive": s.Store.Tasks.ArchiveTask, "delete": s.Store.Tasks.DeleteTask,
	}[p.Verb]
	if !known {
		return errors.New("a delivery in flight cannot be canceled; delete it once it waits to retry")
	} else if err := press(p.Queue, task.id); err != nil || !queue.IsCallback(p.Queue) || p.Verb == "run" {
		return err
	}
	_, err := s.Store.Update(ctx, task.requestID, func(e *store.Entry) error {
		return store.ChangedIf(e.CallbackTask == task.id && e.StopCallback(p.Verb == "delete"))
	})
	if errors.Is(err, request.ErrNotFound) {
		return nil
	}
	return err
}

func (p Press) outcome(tasks []*pressedTask) PressOutcome {
	out := PressOutcome{Changed: map[Action]int{}}
	for _, task := range tasks {
		if task.refusal != nil {
			out.RefusedIDs, out.Reason = append(out.RefusedIDs, task.id), ProblemOf(task.refusal).Detail
			continue
		}
		if out.DoneIDs = append(out.DoneIDs, task.id); task.action != "" {
			out.Changed[task.action]++
		}
		if task.notDue {
			out.NotDue++
		}
	}
	if out.Done, out.Refused = len(out.DoneIDs), len(out.RefusedIDs); p.All {
		out.DoneIDs, out.RefusedIDs = nil, nil
	}
	return out
}
