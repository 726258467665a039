package tasks

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/sumeq/sumeq/internal/admission"
	"github.com/sumeq/sumeq/internal/base/repeat"
	"github.com/sumeq/sumeq/internal/fleet"
)

// health says which of asynq's servers may run. A server that runs on a Redis which
// fails it would spin, and one with a dead API key would take work from the other replicas.
type health struct {
	redisWorks, redisFull atomic.Bool
	// heldKey is this replica's key mark while that is held. keyReads means that it can still read.
	heldKey  atomic.Pointer[string]
	keyReads atomic.Bool
	// suspect asks for a check now, and changed tells of its result.
	suspect, changed repeat.Signal
}

// RedisFull reports whether Redis is at its maxmemory, where asynq can neither add a task nor take one.
func (w *Worker) RedisFull() bool { return w.health.redisFull.Load() }

func (w *Worker) maySend() bool {
	held := w.health.heldKey.Load()
	return held == nil || *held != w.Sume.KeyMark()
}

func (w *Worker) mayPoll() bool { return w.maySend() || w.health.keyReads.Load() }

func (w *Worker) watchHealth(ctx context.Context) {
	const leastGap = 100 * time.Millisecond
	var failures repeat.FailureLog
	for {
		err := w.checkRedis(ctx)
		if err == nil {
			err = w.checkKey(ctx)
		}
		if failures.IsNews(err) && ctx.Err() == nil {
			w.Log.Warn().Err(err).Msg("cannot use Redis; trying again")
		}
		w.health.changed.Send()
		if !repeat.Sleep(ctx, leastGap) || !w.health.suspect.Wait(ctx, time.Second-leastGap) {
			return
		}
	}
}

func (w *Worker) checkRedis(ctx context.Context) error {
	err := w.DB.Prove(ctx)
	full := false
	if err == nil {
		err = w.DB.TryWrite(ctx)
		full = redis.IsOOMError(err)
	}
	w.health.redisFull.Store(full)
	w.health.redisWorks.Store(err == nil)
	if full {
		return nil
	}
	return err
}

// checkKey follows the hold on this replica's API key, and probes the key while there is one.
func (w *Worker) checkKey(ctx context.Context) error {
	mark := w.Sume.KeyMark()
	overview, err := w.Fleet.Overview(ctx)
	if err != nil {
		return err
	}
	if overview.State.KeyHold(mark) == nil {
		w.health.heldKey.Store(nil)
		return nil
	}
	w.health.heldKey.Store(&mark)
	w.health.changed.Send()
	began := w.Store.Now()
	short, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	if !w.reads.await(short, w.Store.Now) {
		return nil
	}
	probe := admission.ProbeKey(mark, w.Sume.List(short, 1, "").Refusal, began)
	w.health.keyReads.Store(probe.Finding != admission.Hopeless)
	return w.Fleet.Report(ctx, fleet.Report{Event: admission.Event{Probe: probe}})
}
