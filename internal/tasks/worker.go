// Package tasks is a replica's share of the work: asynq's servers, its RetryDelayFunc, and the
// handlers that send, poll and look up. A handler makes one call, lets package lifecycle decide
// what the answer means, stores that, and reports it to the dispatcher.
package tasks

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/rs/zerolog"
	"golang.org/x/sync/semaphore"

	"github.com/sumeq/sumeq/internal/base/coalesce"
	"github.com/sumeq/sumeq/internal/base/logging"
	"github.com/sumeq/sumeq/internal/base/repeat"
	"github.com/sumeq/sumeq/internal/db"
	"github.com/sumeq/sumeq/internal/files/artifact"
	"github.com/sumeq/sumeq/internal/fleet"
	"github.com/sumeq/sumeq/internal/lifecycle"
	"github.com/sumeq/sumeq/internal/store"
	"github.com/sumeq/sumeq/internal/sumeclient"
	"github.com/sumeq/sumeq/internal/worker/metrics"
	"github.com/sumeq/sumeq/internal/worker/notify"
	"github.com/sumeq/sumeq/internal/worker/tracing"
)

// A Worker is one replica. Set its exported fields, then call Run once.
type Worker struct {
	Redis     redis.UniversalClient
	DB        *db.DB
	Fleet     *fleet.Fleet
	Store     *store.Store
	Sume      *sumeclient.Client
	Callbacks notify.Callbacks
	// Copier is nil unless artifacts are to be copied.
	Copier  *artifact.Copier
	Metrics *metrics.Counters
	Tracer  *tracing.Tracer
	Log     zerolog.Logger

	// Identity is the part of the heartbeat that never changes.
	Identity fleet.Heartbeat
	// Routes maps each kind to Sume's path.
	Routes      map[string]string
	MaxAttempts int
	// WebhookURL is where Sume is asked to report each job's end. It is empty if webhooks are off.
	WebhookURL string
	// Drain is how long calls in flight may go on after Run's context ends.
	Drain time.Duration

	life     lifetimes
	health   health
	running  runningTasks
	reads    readBudget
	inputs   *semaphore.Weighted
	searches *semaphore.Weighted
	lookups  coalesce.Group[*lifecycle.Query, *sumeclient.Refusal]
	balances coalesce.Group[struct{}, sumeclient.Balance]
	// deliveries shares each receiver between the callers.
	deliveries deliveries
	// copyLog is thinned out, since a store that fails does so for every request.
	copyLog zerolog.Logger
	// readReportedAt is when a read that went well was last reported, in Unix milliseconds.
	readReportedAt atomic.Int64
	// webhookRefused means that Sume does not take WebhookURL.
	webhookRefused atomic.Bool
	// missing is held while a missing webhook is being dealt with.
	missing sync.Mutex
	// unqueued counts the steps that run without asynq.
	unqueued sync.WaitGroup
}

// lifetimes are the three stages of a shutdown. None is asynq's BaseContext, whose end would fail every queued task.
type lifetimes struct {
	// taking ends first, then the calls to Sume, and last the writes to Redis.
	taking, calls, writes context.Context
}

// lastWrite is the time that handlers get, after their calls are cut, to store what they know.
const lastWrite = 1500 * time.Millisecond

// Run works until ctx ends, and then drains. Meanwhile it runs dispatch, which must return when ctx ends.
func (w *Worker) Run(ctx context.Context, dispatch func(context.Context)) {
	calls, cutCalls := context.WithCancel(context.WithoutCancel(ctx))
	defer cutCalls()
	writes, cutWrites := context.WithCancel(context.WithoutCancel(ctx))
	defer cutWrites()
	w.life = lifetimes{ctx, calls, writes}
	w.inputs, w.searches = semaphore.NewWeighted(maxInputBytes), semaphore.NewWeighted(maxSearches)
	w.health.changed, w.health.suspect, w.reads.Trust = repeat.NewSignal(), repeat.NewSignal(), 1
	w.copyLog = w.Log.Sample(&zerolog.BurstSampler{Burst: 5, Period: 10 * time.Second})
	w.running.gotBusy = w.health.changed

	var working, beating sync.WaitGroup
	beating.Go(func() {
		repeat.Every(writes, time.Second, logging.Cannot(w.Log, "send a heartbeat"), func(writes context.Context) error { return w.beat(writes, ctx.Err() != nil) })
	})
	working.Go(func() { w.watchHealth(ctx) })
	working.Go(func() { w.serve(ctx) })
	working.Go(func() { dispatch(ctx); w.unqueued.Wait() })

	<-ctx.Done()
	defer time.AfterFunc(w.Drain, cutCalls).Stop()
	defer time.AfterFunc(w.Drain+lastWrite, cutWrites).Stop()
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		working.Wait()
		cutWrites()
		beating.Wait()
		_ = w.Fleet.Leave(context.WithoutCancel(ctx), w.Identity.Name) // failing that, it lapses
	}()
	select {
	case <-stopped:
	case <-time.After(w.Drain + 2*time.Second):
		w.Log.Warn().Msg("Redis does not answer; the other replicas take over what is left")
	}
}

// Join shows this replica to the fleet, and lets producers enqueue what it can handle, without waiting for Run.
func (w *Worker) Join(ctx context.Context) error {
	return errors.Join(w.beat(ctx, false), w.Fleet.PublishRules(ctx))
}

func (w *Worker) beat(ctx context.Context, draining bool) error {
	h := w.Identity
	h.KeyMark, h.Draining, h.Tasks = w.Sume.KeyMark(), draining, w.running.slow()
	return w.Fleet.Beat(ctx, h)
}
