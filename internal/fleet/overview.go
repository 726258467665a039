package fleet

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/redis/go-redis/v9"

	"github.com/sumeq/sumeq/internal/admission"
	"github.com/sumeq/sumeq/internal/db"
	"github.com/sumeq/sumeq/internal/lifecycle"
	"github.com/sumeq/sumeq/internal/validate"
)

// OverviewLife is how long one reading of the overview serves to explain records.
const OverviewLife = 250 * time.Millisecond

// An Overview is the fleet as any process can see it.
type Overview struct {
	// State is the dispatcher's, as it last saved it.
	State admission.State
	// Heartbeats are those of the live replicas, oldest first.
	Heartbeats []Heartbeat
	Paused     admission.AccountSet
	Webhooks   lifecycle.Webhooks
	// Held counts the slots. Lines is at least the number of lines that have a request.
	Held, Lines int64
	// ReadAt is set by Recent.
	ReadAt time.Time
}

// Overview reads the fleet.
func (f *Fleet) Overview(ctx context.Context) (o Overview, err error) {
	pipe := f.db.Redis.Pipeline()
	state, beats, held := pipe.HGet(ctx, dispatcherKey, "state"), pipe.HVals(ctx, heartbeatsKey), pipe.HLen(ctx, slotsKey)
	lines, changed := pipe.SCard(ctx, linesKey), pipe.SCard(ctx, changedLinesKey)
	webhooks := pipe.HGetAll(ctx, webhooksKey)
	if _, err := pipe.Exec(ctx); err != nil && !errors.Is(err, redis.Nil) {
		return o, db.Unavailable(err)
	}
	_ = json.Unmarshal([]byte(state.Val()), &o.State) // a fleet that has never run has none
	o.Heartbeats = slices.DeleteFunc(decodeHeartbeats(beats.Val()), func(h Heartbeat) bool { return f.db.Now().Sub(h.At) > listedFor })
	o.Held, o.Lines, o.Paused = held.Val(), lines.Val()+changed.Val(), admission.AccountSet{}
	o.Webhooks = decodeWebhooks(webhooks.Val())
	pauses, err := f.ledger.Pauses(ctx)
	for _, row := range pauses {
		o.Paused[row.Account] = true
	}
	return o, err
}

// Replicas lists the replicas that take new work.
func (o *Overview) Replicas() (replicas []admission.Replica) {
	for _, h := range o.Heartbeats {
		if !h.Draining {
			replicas = append(replicas, h.Replica)
		}
	}
	return replicas
}

// Rules returns what the replicas that take new work can handle between them.
func (o *Overview) Rules() (rules validate.Rules) {
	for _, h := range o.Heartbeats {
		if !h.Draining {
			rules.Add(h.Kinds, h.CallbackOrigins)
		}
	}
	return rules
}

// Recent returns the overview as it was a moment ago. If Redis is away, that is the last one read.
func (f *Fleet) Recent(ctx context.Context) Overview {
	last, _ := f.overview.Get(OverviewLife, func(Overview) (Overview, error) {
		o, err := f.Overview(ctx)
		o.ReadAt = time.Now()
		return o, err
	})
	return last
}

// WhyWaiting says why a line's requests are not being sent.
func (o *Overview) WhyWaiting(l admission.Line, now time.Time) string {
	return o.State.WhyWaiting(l, o.Replicas(), o.Paused, now)
}

// HoldsBehind describes the holds, or the cap, behind the reason why a line waits.
func (o *Overview) HoldsBehind(l admission.Line, why string) []admission.HoldStatus {
	return o.State.HoldsBehind(l, why, o.Replicas())
}

// FleetLimits lists the fleet's caps: for each period, the lowest among these settings and
// those of the replicas that take new work.
func (o *Overview) FleetLimits(own admission.Settings) []admission.Limit {
	limits := own.Limits()
	for _, h := range o.Heartbeats {
		if !h.Draining {
			limits = append(limits, h.Settings.Limits()...)
		}
	}
	slices.SortFunc(limits, func(a, b admission.Limit) int {
		return cmp.Or(cmp.Compare(a.Period, b.Period), cmp.Compare(a.Cents, b.Cents))
	})
	return slices.CompactFunc(limits, func(a, b admission.Limit) bool { return a.Period == b.Period })
}
