package dispatch

import (
	"context"
	"slices"
	"time"

	"github.com/hibiken/asynq"

	"github.com/sumeq/sumeq/internal/admission"
	"github.com/sumeq/sumeq/internal/db"
	"github.com/sumeq/sumeq/internal/store/queue"
	"github.com/sumeq/sumeq/internal/validate"
	"github.com/sumeq/sumeq/request"
)

// heartbeatSilence is how long after its last heartbeat a replica is still given work, and left its tasks.
const heartbeatSilence = 3 * time.Second

// A fleetView is a recent look at the replicas and the queues. Nothing changes one once it is made.
type fleetView struct {
	admission.Fleet
	holds []*admission.Hold
	// limits are the fleet's caps.
	limits []admission.Limit
	// running has the ids of the tasks that a live replica says it is running.
	running map[string]bool
	rules   validate.Rules
	// backlogs lists the priorities that have a queued request, and tasksMissing those with fewer tasks than that.
	backlogs, tasksMissing []request.Priority
}

func (t *term) watchFleet(ctx context.Context) error {
	overview, err := t.Fleet.Overview(ctx)
	if err != nil {
		return err
	}
	view := &fleetView{holds: overview.State.Holds, rules: overview.Rules(), running: map[string]bool{}}
	view.limits, view.PausedAccounts = overview.FleetLimits(t.Settings), overview.Paused
	for _, h := range overview.Heartbeats {
		if t.Store.Now().Sub(h.At) > heartbeatSilence {
			continue
		}
		for _, id := range h.Tasks {
			view.running[id] = true
		}
		if !h.Draining {
			view.Replicas = append(view.Replicas, h.Replica)
		}
	}
	if err := t.watchQueues(ctx, view); err != nil {
		return err
	}
	if last := t.fleet.Swap(view); last != nil && (!slices.Equal(last.Paused, view.Paused) || len(last.Replicas) != len(view.Replicas)) {
		t.wakeRelease.Send()
	}
	return nil
}

// watchQueues asks asynq about those queues in which requests wait.
func (t *term) watchQueues(ctx context.Context, view *fleetView) error {
	before, err := t.Store.Backlogs(ctx)
	var names []string
	for _, p := range request.Priorities() {
		if before[p].Count > 0 {
			view.backlogs, names = append(view.backlogs, p), append(names, queue.Submit(p))
		}
	}
	if len(names) == 0 {
		return err
	}
	infos, err := t.Store.Tasks.Info(ctx, func(name string) bool { return slices.Contains(names, name) })
	if err != nil {
		return db.Unavailable(err)
	}
	unadded, err := t.Store.OutboxSize(ctx)
	if err != nil {
		return err
	}
	after, err := t.Store.Backlogs(ctx)
	for _, p := range view.backlogs {
		info := infos[queue.Submit(p)]
		if info == nil {
			info = &asynq.QueueInfo{}
		}
		if info.Paused {
			view.Paused = append(view.Paused, p)
		}
		if before[p].OldestSeconds > 0 {
			view.Queued = append(view.Queued, p)
		}
		if tasks := info.Aggregating + info.Scheduled + info.Retry + info.Pending + info.Active; int64(tasks)+unadded < min(before[p].Count, after[p].Count) {
			view.tasksMissing = append(view.tasksMissing, p)
		}
	}
	return err
}
