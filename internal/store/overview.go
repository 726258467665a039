package store

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/redis/go-redis/v9"

	"github.com/sumeq/sumeq/internal/admission"
	"github.com/sumeq/sumeq/internal/lifecycle"
	"github.com/sumeq/sumeq/internal/validate"
	"github.com/sumeq/sumeq/request"
)

// overviewLife is how long one reading of the overview serves to explain records.
const overviewLife = 250 * time.Millisecond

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
}

// Overview reads the fleet.
func (s *Store) Overview(ctx context.Context) (o Overview, err error) {
	pipe := s.rdb.Pipeline()
	state, beats, held := pipe.HGet(ctx, dispatcherKey, "state"), pipe.HVals(ctx, heartbeatsKey), pipe.HLen(ctx, slotsKey)
	lines, changed := pipe.SCard(ctx, linesKey), pipe.SCard(ctx, changedLinesKey)
	paused, webhooks := pipe.SMembers(ctx, pausedKey), pipe.HGetAll(ctx, webhooksKey)
	if _, err := pipe.Exec(ctx); err != nil && !errors.Is(err, redis.Nil) {
		return o, Unavailable(err)
	}
	_ = json.Unmarshal([]byte(state.Val()), &o.State) // a fleet that has never run has none
	o.Heartbeats = slices.DeleteFunc(decodeHeartbeats(beats.Val()), func(h Heartbeat) bool { return s.Now().Sub(h.At) > listedFor })
	o.Held, o.Lines, o.Paused = held.Val(), lines.Val()+changed.Val(), admission.AccountSet{}
	o.Webhooks = decodeWebhooks(webhooks.Val())
	for _, name := range paused.Val() {
		o.Paused[parsePause(name).Account] = true
	}
	return o, nil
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

type overviewCache struct {
	sync.Mutex
	last   Overview
	readAt time.Time
}

// recentOverview returns the overview as it was a moment ago. If Redis is away, that is the last one read.
func (s *Store) recentOverview(ctx context.Context) Overview {
	c := &s.overview
	c.Lock()
	last, stale := c.last, time.Since(c.readAt) > overviewLife
	if stale && !c.readAt.IsZero() {
		c.readAt = time.Now() // the other callers go on with the last one meanwhile
	}
	c.Unlock()
	if !stale {
		return last
	}
	o, err := s.Overview(ctx)
	if err != nil {
		return last
	}
	c.Lock()
	defer c.Unlock()
	c.last, c.readAt = o, time.Now()
	s.groups.counted(int(o.Lines))
	return o
}

// whyWaiting says why a line's requests are not being sent.
func (o *Overview) whyWaiting(l admission.Line, now time.Time) string {
	return o.State.WhyWaiting(l, o.Replicas(), o.Paused, now)
}

// Explain sets Waiting on those entries that are queued. It skips nil ones.
func (s *Store) Explain(ctx context.Context, entries ...*Entry) {
	overview := sync.OnceValue(func() *Overview { return new(s.recentOverview(ctx)) })
	for _, e := range entries {
		if e != nil && e.Waits() {
			e.Waiting = e.WhyWaiting(overview().whyWaiting(e.WaitingLine(), e.Now))
		}
	}
}

// Get is Load for a person or a producer: it also explains the wait.
func (s *Store) Get(ctx context.Context, id string) (*Entry, error) {
	e, err := s.Load(ctx, id)
	s.Explain(ctx, e)
	return e, err
}

// GetAs is Get for one caller, to whom another's request is like one that never was. An empty name sees all.
func (s *Store) GetAs(ctx context.Context, caller, id string) (*Entry, error) {
	e, err := s.Get(ctx, id)
	r := visibleTo(caller, id, Result{e, err})
	return r.Entry, r.Err
}

func visibleTo(caller, id string, r Result) Result {
	receipt, expired := errors.AsType[Receipt](r.Err)
	if caller != "" && ((r.Err == nil && r.Entry.Caller != caller) || (expired && !receipt.BelongsTo(caller))) {
		return Result{Err: named(id, request.ErrNotFound)}
	}
	return r
}

// WhyBacklogsWait explains, for each priority, the wait of its oldest request that is not being sent.
func (s *Store) WhyBacklogsWait(ctx context.Context) (map[request.Priority]string, error) {
	const looks = 20 // the first few may be on their way to Sume
	why := map[request.Priority]string{}
	for _, p := range request.Priorities() {
		oldest, _, err := s.Queued(ctx, p, "", looks)
		if err != nil {
			return nil, err
		}
		if i := slices.IndexFunc(oldest, func(e *Entry) bool { return !e.Granted() }); i >= 0 {
			s.Explain(ctx, oldest[i])
			why[p] = oldest[i].Waiting
		}
	}
	return why, nil
}

// FleetLimits lists the fleet's caps: for each period, the lowest among these settings and those of the replicas that take new work.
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
