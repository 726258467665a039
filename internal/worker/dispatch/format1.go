package dispatch

import (
	"context"
	"errors"
	"time"

	"github.com/hibiken/asynq"

	"github.com/sumeq/sumeq/internal/store"
	"github.com/sumeq/sumeq/internal/store/queue"
)

// adoptFormat1Gate carries on the holds, the write budget and the unsent alerts that format 1 left.
// It adds to writes what must be saved with that state.
func (t *term) adoptFormat1Gate(ctx context.Context, writes *store.Writes) error {
	old, err := t.Store.ReadFormat1Gate(ctx, t.Sume.KeyMark())
	if err != nil {
		return err
	}
	for _, h := range old.Holds {
		t.admission.Adopt(h, t.Store.Now())
	}
	for _, at := range old.Writes {
		t.admission.Writes.Spend(at)
	}
	if old.PausedUntil.After(t.admission.Writes.PausedUntil) {
		t.admission.Writes.PausedUntil = old.PausedUntil
	}
	for _, alert := range old.Alerts {
		t.Alerts.Raise(writes, alert)
	}
	*writes = append(*writes, old.Forget...)
	return nil
}

// migrate converts format 1's records until a deadline. Once all are done it only waits for ctx to end.
func (t *term) migrate(ctx context.Context, deadline time.Time) error {
	if err := t.adoptFormat1Alerts(ctx); err != nil {
		return err
	}
	done, err := t.Store.Migrate(ctx, deadline)
	if done {
		t.migrated.Store(true)
		t.wakeRelease.Send()
		<-ctx.Done()
	}
	return err
}

// adoptFormat1Alerts takes over the undelivered alerts that format 1 kept as tasks.
func (t *term) adoptFormat1Alerts(ctx context.Context) error {
	const name = queue.Prefix + "alert"
	tasks := t.Store.Tasks
	for _, list := range []func(string, ...asynq.ListOption) ([]*asynq.TaskInfo, error){tasks.ListRetryTasks, tasks.ListPendingTasks} {
		alerts, err := list(name, asynq.PageSize(1000))
		if errors.Is(err, asynq.ErrQueueNotFound) {
			return nil
		}
		for _, alert := range alerts {
			var keep store.Writes
			t.Alerts.Keep(&keep, alert.Payload)
			if err = t.Store.Write(ctx, keep); err != nil {
				break
			}
			err = tasks.Drop(name, alert.ID)
		}
		if err != nil {
			return err
		}
	}
	_ = tasks.DeleteQueue(name, false) // it stays if it has archived alerts, for a person to read
	return nil
}
