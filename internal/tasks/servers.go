package tasks

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/hibiken/asynq"
	"github.com/rs/zerolog"

	"github.com/sumeq/sumeq/internal/base/redact"
	"github.com/sumeq/sumeq/internal/store/queue"
)

const (
	// A server takes one task for each round trip to Redis. So a queue that starts busySends or busyPolls tasks
	// within one serverCheck gets extraServers, until it has not been that busy for extraFor. Idle extra servers cost
	// CPU, so both numbers are above what a plan of 40 running slots starts at once.
	serverCheck          = 500 * time.Millisecond
	busySends, busyPolls = 48, 100
	extraServers         = 4
	extraFor             = 10 * time.Second
)

// RetryDelay is asynq's RetryDelayFunc. It returns the wait that the retry policy gave the
// handler: Sume's retry-after header, else the body's hint, else jittered backoff. asynq rounds
// the time down to a whole second. The dispatcher, or a poll's handler, waits out the rest.
func RetryDelay(_ int, err error, _ *asynq.Task) time.Duration {
	if again, ok := errors.AsType[queue.Again](err); ok {
		return again.Wait
	}
	return time.Second // asynq abandoned the handler
}

// A server is an asynq server that runs only while it is wanted.
// One that has stopped cannot start again, so each start makes a new one.
type server struct {
	// queues are served in strict order.
	queues      []string
	concurrency int
	// idleCheck is the pause when the queues are empty, and dueCheck that between looks for tasks whose wait is over.
	// Each of them trades the cost of an idle replica against delay.
	idleCheck, dueCheck time.Duration
	wanted              func() bool
	running             *asynq.Server
}

// servers lists this replica's servers. Each sort of work has its own, so that none can take another's room.
func (w *Worker) servers(busyUntil map[string]time.Time) []*server {
	const ms = time.Millisecond
	always := func() bool { return true }
	list := []*server{
		{queues: queue.Submits(), concurrency: 256, idleCheck: 80 * ms, dueCheck: 500 * ms, wanted: w.maySend},
		{queues: []string{queue.Poll}, concurrency: 1024 + maxSearches, idleCheck: 120 * ms, dueCheck: 250 * ms, wanted: w.mayPoll},
	}
	for _, main := range list {
		for _, name := range main.queues {
			wanted := func() bool { return main.wanted() && time.Now().Before(busyUntil[name]) }
			for range extraServers {
				list = append(list, &server{queues: []string{name}, concurrency: 128, idleCheck: 10 * ms, dueCheck: time.Minute, wanted: wanted})
			}
		}
	}
	if w.Copier != nil {
		list = append(list, &server{queues: []string{queue.Save}, concurrency: copiesAtOnce, idleCheck: 200 * ms, dueCheck: time.Second, wanted: always})
	}
	for _, origin := range w.Callbacks.Origins {
		list = append(list, &server{
			queues: []string{queue.Callback(origin)}, concurrency: callbacksInHand,
			idleCheck: 200 * ms, dueCheck: time.Second, wanted: always,
		})
	}
	return list
}

// serve starts and stops the servers until ctx ends, and then waits for their handlers.
func (w *Worker) serve(ctx context.Context) {
	busyUntil := map[string]time.Time{}
	servers := w.servers(busyUntil)
	var stopping sync.WaitGroup
	defer stopping.Wait()
	for alive := true; alive; {
		alive = w.health.changed.Wait(ctx, serverCheck)
		for _, name := range w.running.busyQueues() {
			busyUntil[name] = time.Now().Add(extraFor)
		}
		for _, s := range servers {
			if wanted := alive && w.health.redisWorks.Load() && s.wanted(); wanted && s.running == nil {
				s.running = w.start(s)
			} else if !wanted && s.running != nil {
				stopped := s.running
				stopping.Go(func() { stopped.Stop(); stopped.Shutdown() })
				s.running = nil
			}
		}
	}
}

func (w *Worker) start(s *server) *asynq.Server {
	config := asynq.Config{
		Queues: map[string]int{}, StrictPriority: true, Concurrency: s.concurrency,
		RetryDelayFunc: RetryDelay, IsFailure: queue.IsFailure, ErrorHandler: asynq.ErrorHandlerFunc(w.onOperatorCancel),
		TaskCheckInterval: s.idleCheck, DelayedTaskCheckInterval: s.dueCheck,
		ShutdownTimeout:  w.Drain + lastWrite + 250*time.Millisecond,
		JanitorBatchSize: 100, JanitorInterval: 2 * time.Second,
		Logger: asynqLogger{w}, LogLevel: asynq.WarnLevel,
	}
	if !queue.Follows(s.queues[0]) { // only those leave finished tasks to clear away
		config.JanitorInterval = time.Hour
	}
	for i, name := range s.queues {
		config.Queues[name] = len(s.queues) - i
	}
	running := asynq.NewServerFromRedisClient(w.Redis, config)
	_ = running.Start(asynq.HandlerFunc(w.handle)) // it fails only for a server that has run before
	return running
}

// asynqLogger sends asynq's lines through zerolog.
type asynqLogger struct{ worker *Worker }

func (l asynqLogger) Debug(args ...any) { l.write(zerolog.DebugLevel, args) }
func (l asynqLogger) Info(args ...any)  { l.write(zerolog.InfoLevel, args) }
func (l asynqLogger) Warn(args ...any)  { l.write(zerolog.WarnLevel, args) }
func (l asynqLogger) Fatal(args ...any) { l.write(zerolog.FatalLevel, args) }

func (l asynqLogger) Error(args ...any) {
	l.worker.health.suspect.Send()
	l.write(zerolog.ErrorLevel, args)
}

func (l asynqLogger) write(level zerolog.Level, args []any) {
	text := fmt.Sprint(args...)
	if strings.HasPrefix(text, "Retry exhausted") || strings.HasPrefix(text, "revoke task") {
		level = zerolog.DebugLevel // asynq says so of every task that a handler archives or deletes
	}
	l.worker.Log.WithLevel(level).Str("from", "asynq").Msg(redact.Message(text))
}
