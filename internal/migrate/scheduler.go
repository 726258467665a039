package migrate

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/hibiken/asynq"
	"github.com/redis/go-redis/v9"

	"github.com/sumeq/sumeq/internal/admission"
	"github.com/sumeq/sumeq/internal/base/when"
	"github.com/sumeq/sumeq/internal/db"
	"github.com/sumeq/sumeq/internal/store/queue"
)

// Format 1 kept its holds, its write budget, its unsent alerts and the work behind its holds under these keys.
const (
	holdsKey  = "sumeq:gate:holds"
	writesKey = "sumeq:gate:writes"
	pagesKey  = "sumeq:gate:pages"
	parkedKey = "sumeq:gate:parked"
)

// Alerts takes over the alerts that have yet to be delivered.
type Alerts interface {
	Raise(*db.Writes, admission.Alert)
	Keep(w *db.Writes, body []byte)
}

type oldHold struct {
	admission.Cause
	Reason  admission.Reason `json:"reason"`
	Scope   string           `json:"scope"`
	Since   float64          `json:"since"`
	Eased   float64          `json:"eased"`
	NeedUSD float64          `json:"need_usd"`
	HaveUSD float64          `json:"have_usd"`
}

// convert gives a hold on a key the mark of the present one, since format 1 held all keys together.
func (old oldHold) convert(keyMark string) admission.Hold {
	h := admission.Hold{
		Reason: old.Reason, Cause: old.Cause, Since: time.UnixMilli(int64(old.Since)),
		NeedUSD: old.NeedUSD, HaveUSD: old.HaveUSD, CheapTrials: old.Reason == admission.Outage,
	}
	switch kind, model, _ := strings.Cut(old.Scope, "/"); {
	case old.Reason == admission.Key:
		h.Scope = admission.KeyScope(keyMark)
	case model != "":
		h.Scope = admission.Scope{Level: admission.OneModel, Kind: kind, Model: model}
	case kind != "":
		h.Scope = admission.Scope{Level: admission.OneKind, Kind: kind}
	}
	return h
}

// ConvertSlots converts the records that held a slot. It must come before a dispatcher reads the slots.
func (m *Migration) ConvertSlots(ctx context.Context) error {
	ids, err := m.db.Redis.SMembers(ctx, slotsKey).Result()
	if err != nil {
		return db.Unavailable(err)
	}
	return m.convert(ctx, ids)
}

// CarryOn gives a new dispatcher the holds, the write budget and the unsent alerts that format 1's scheduler left.
// It adds to w what must be saved with that state, after which nothing is left.
func (m *Migration) CarryOn(ctx context.Context, a *admission.Admission, keyMark string, alerts Alerts, w *db.Writes) error {
	pipe := m.db.Redis.Pipeline()
	holds, budget, pages := pipe.HVals(ctx, holdsKey), pipe.Get(ctx, writesKey), pipe.LRange(ctx, pagesKey, 0, -1)
	log, parked := pipe.ZRangeWithScores(ctx, writesKey+":log", 0, -1), pipe.SMembers(ctx, parkedKey)
	if _, err := pipe.Exec(ctx); err != nil && !errors.Is(err, redis.Nil) {
		return db.Unavailable(err)
	}
	for _, text := range holds.Val() {
		var old oldHold
		if json.Unmarshal([]byte(text), &old) == nil && old.Eased == 0 {
			a.Adopt(old.convert(keyMark), m.db.Now())
		}
	}
	for _, text := range pages.Val() {
		var page struct {
			Event string  `json:"event"`
			At    float64 `json:"at"`
			Hold  oldHold `json:"hold"`
		}
		if json.Unmarshal([]byte(text), &page) == nil {
			alerts.Raise(w, admission.Alert{Event: page.Event, At: time.UnixMilli(int64(page.At)), Hold: page.Hold.convert(keyMark)})
		}
	}
	for _, call := range log.Val() {
		a.Writes.Spend(time.UnixMilli(int64(call.Score)))
	}
	var old struct {
		Paused float64 `json:"paused"`
	}
	if json.Unmarshal([]byte(budget.Val()), &old) == nil && old.Paused > 0 {
		a.Writes.PausedUntil = when.Later(a.Writes.PausedUntil, time.UnixMilli(int64(old.Paused)))
	}
	w.Add("DEL", holdsKey, writesKey, writesKey+":log", pagesKey, parkedKey, "sumeq:claims", sweptKey)
	for _, scope := range parked.Val() {
		w.Add("DEL", parkedKey+":"+scope)
	}
	return nil
}

// adoptAlertTasks takes over the undelivered alerts that format 1 kept as tasks.
func (m *Migration) adoptAlertTasks(ctx context.Context, to Alerts) error {
	const name = queue.Prefix + "alert"
	tasks := m.store.Tasks
	for _, list := range []func(string, ...asynq.ListOption) ([]*asynq.TaskInfo, error){tasks.ListRetryTasks, tasks.ListPendingTasks} {
		alerts, err := list(name, asynq.PageSize(1000))
		if errors.Is(err, asynq.ErrQueueNotFound) {
			return nil
		}
		for _, alert := range alerts {
			var keep db.Writes
			to.Keep(&keep, alert.Payload)
			if err = m.db.Write(ctx, keep); err != nil {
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
