package dispatch

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/hibiken/asynq"

	"github.com/sumeq/sumeq/internal/admission"
	"github.com/sumeq/sumeq/internal/store"
	"github.com/sumeq/sumeq/internal/store/queue"
	"github.com/sumeq/sumeq/internal/worker/notify"
	"github.com/sumeq/sumeq/request"
)

// watchCallbacks takes over the callbacks of silent replicas, and tells a person when callbacks pile up.
func (t *term) watchCallbacks() func(context.Context) error {
	var silent suspects
	backlog := notify.BacklogWatch{Haste: t.DB.Haste}
	return func(ctx context.Context) error {
		view := t.fleet.Load()
		if len(view.rules.CallbackOrigins) == 0 {
			return nil
		}
		infos, err := t.Store.Tasks.Info(ctx, queue.IsCallback)
		if err != nil {
			return err
		}
		silent.startLook()
		for name, info := range infos {
			if info.Active == 0 {
				continue
			}
			lost, listErr := t.ownerless(name, &silent)
			for _, task := range lost {
				err = errors.Join(err, t.announceAgain(ctx, task))
			}
			err = errors.Join(err, listErr)
		}
		if waiting := queue.CallbacksWaiting(infos); backlog.Stuck(waiting, time.Now()) {
			return errors.Join(err, t.notice(ctx, admission.Notice{
				Summary: fmt.Sprintf("%d callbacks wait for delivery, and their number is not falling", waiting),
				Cause:   admission.Cause{Code: "callback_backlog", Remedy: "Check the receivers. The workers' logs have their answers."},
			}))
		}
		return err
	}
}

// announceAgain replaces a callback's task. That of an earlier ending is left to asynq's slower recovery.
func (t *term) announceAgain(ctx context.Context, task *asynq.TaskInfo) error {
	var p queue.Payload
	_ = json.Unmarshal(task.Payload, &p) // its handler archives one that names no record
	_, err := t.Store.Update(ctx, p.ID, func(e *store.Entry) error {
		if e.CallbackTask != task.ID || e.Callback.State != request.DeliveryPending {
			return store.ErrUnchanged
		}
		e.AnnounceAgain()
		return nil
	})
	return err
}
