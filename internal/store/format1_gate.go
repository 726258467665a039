package store

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/redis/go-redis/v9"

	"github.com/sumeq/sumeq/internal/admission"
)

// Format 1 kept its holds, its write budget, its unsent alerts and the time of its last sweep under these keys.
const (
	format1Holds  = "sumeq:gate:holds"
	format1Writes = "sumeq:gate:writes"
	format1Swept  = "sumeq:swept"
	format1Pages  = "sumeq:gate:pages"
)

type format1Hold struct {
	admission.Cause
	Reason  admission.Reason `json:"reason"`
	Scope   string           `json:"scope"`
	Since   float64          `json:"since"`
	Eased   float64          `json:"eased"`
	NeedUSD float64          `json:"need_usd"`
	HaveUSD float64          `json:"have_usd"`
}

// convert gives a hold on a key the mark of the present one, since format 1 held all keys together.
func (old format1Hold) convert(keyMark string) admission.Hold {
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

// Format1WorkerAlive reports whether a worker of format 1 has been heard from in the last few seconds.
func (s *Store) Format1WorkerAlive(ctx context.Context) (bool, error) {
	pipe := s.rdb.Pipeline()
	heard, now := pipe.HGet(ctx, format1Swept, "at"), pipe.Time(ctx)
	if _, err := pipe.Exec(ctx); err != nil && !errors.Is(err, redis.Nil) {
		return false, Unavailable(err)
	}
	return now.Val().Sub(time.UnixMilli(integer(heard.Val()))).Abs() < 5*time.Second, nil
}

// Format1Gate is what format 1's scheduler had learned.
type Format1Gate struct {
	Holds []admission.Hold
	// Writes are the times of the latest writes, and PausedUntil the end of a 429's wait.
	Writes      []time.Time
	PausedUntil time.Time
	// Alerts had not been sent yet.
	Alerts []admission.Alert
	// Forget deletes all of this. It belongs in the save of the state that has taken it in.
	Forget Writes
}

// ReadFormat1Gate reads what format 1's scheduler left, which is nothing after the first save.
func (s *Store) ReadFormat1Gate(ctx context.Context, keyMark string) (g Format1Gate, err error) {
	pipe := s.rdb.Pipeline()
	holds, budget, pages := pipe.HVals(ctx, format1Holds), pipe.Get(ctx, format1Writes), pipe.LRange(ctx, format1Pages, 0, -1)
	log, parked := pipe.ZRangeWithScores(ctx, format1Writes+":log", 0, -1), pipe.SMembers(ctx, "sumeq:gate:parked")
	if _, err := pipe.Exec(ctx); err != nil && !errors.Is(err, redis.Nil) {
		return g, Unavailable(err)
	}
	for _, text := range holds.Val() {
		var old format1Hold
		if json.Unmarshal([]byte(text), &old) == nil && old.Eased == 0 {
			g.Holds = append(g.Holds, old.convert(keyMark))
		}
	}
	for _, text := range pages.Val() {
		var page struct {
			Event string      `json:"event"`
			At    float64     `json:"at"`
			Hold  format1Hold `json:"hold"`
		}
		if json.Unmarshal([]byte(text), &page) == nil {
			g.Alerts = append(g.Alerts, admission.Alert{Event: page.Event, At: time.UnixMilli(int64(page.At)), Hold: page.Hold.convert(keyMark)})
		}
	}
	for _, call := range log.Val() {
		g.Writes = append(g.Writes, time.UnixMilli(int64(call.Score)))
	}
	var old struct {
		Paused float64 `json:"paused"`
	}
	if json.Unmarshal([]byte(budget.Val()), &old) == nil && old.Paused > 0 {
		g.PausedUntil = time.UnixMilli(int64(old.Paused))
	}
	g.Forget.Add("DEL", format1Holds, format1Writes, format1Writes+":log", format1Pages, "sumeq:gate:parked", "sumeq:claims", format1Swept)
	for _, scope := range parked.Val() {
		g.Forget.Add("DEL", "sumeq:gate:parked:"+scope)
	}
	return g, nil
}
