package dispatch

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/hibiken/asynq"

	"github.com/sumeq/sumeq/internal/admission"
	"github.com/sumeq/sumeq/internal/fleet"
	"github.com/sumeq/sumeq/internal/store"
	"github.com/sumeq/sumeq/internal/store/queue"
	"github.com/sumeq/sumeq/request"
)

// A loop is some work that the dispatcher repeats. Each is safe for two replicas at once.
type loop struct {
	// name completes the log line "cannot …".
	name  string
	pause time.Duration
	run   func(context.Context) error
}

func (t *term) slowLoops() []loop {
	// A long job works for this long in each second, which leaves Redis to the sends and polls.
	soon := func() time.Time { return time.Now().Add(500 * time.Millisecond) }
	walks := map[request.Priority]*walk{request.High: {}, request.Default: {}, request.Low: {}}
	return []loop{
		{"read the fleet", time.Second, t.watchFleet},
		{"deliver alerts", time.Second, t.Alerts.Deliver},
		{"probe the balance", time.Second, func(ctx context.Context) error { t.Replica.ProbeFunds(ctx, t.fleet.Load().holds); return nil }},
		{"report the balance", t.DB.Haste.Of(10 * time.Second), t.Replica.ReportBalance},
		{"empty the outbox", time.Second, func(ctx context.Context) error { return t.flushOutbox(ctx, soon()) }},
		{"expire requests", time.Second, func(ctx context.Context) error { return t.Store.Expire(ctx, soon()) }},
		{"delete old records", 2 * time.Second, func(ctx context.Context) error { return t.Store.Forget(ctx, t.Store.Now().Add(-t.Retention), soon()) }},
		{"delete old receipts", 10 * time.Second, t.forgetReceipts()},
		{"look for deleted tasks", time.Second, t.walkQueued(walks)},
		{"look for stray tasks", 2 * time.Second, func(ctx context.Context) error { return t.dropStrays(ctx, soon()) }},
		{"settle the doubts about sends", time.Second, t.Replica.SettleDoubts},
		{"watch the callbacks", time.Second, t.watchCallbacks()},
		{"watch the copies", time.Second, t.watchCopies()},
		{"delete expired batches", time.Second, t.forgetBatches(soon)},
		{"note the fleet's caps", time.Second, t.noteCaps},
		{"tidy up", 3 * time.Second, t.tidy},
		{"trim asynq's archive", time.Minute, t.trimArchive},
		{"convert earlier formats", 500 * time.Millisecond, func(ctx context.Context) error { return t.migrate(ctx, soon()) }},
		{"index what needs a person", 100 * time.Millisecond, t.indexNeeds},
	}
}

func (t *term) notice(ctx context.Context, n admission.Notice) error {
	return t.Fleet.Report(ctx, fleet.Report{Event: admission.Event{Notice: &n}})
}

func (t *term) flushOutbox(ctx context.Context, deadline time.Time) (err error) {
	for cursor := uint64(0); !t.Replica.RedisFull(); {
		if cursor, err = t.Store.FlushOutbox(ctx, cursor); cursor == 0 || err != nil || time.Now().After(deadline) {
			break
		}
	}
	return err
}

// forgetReceipts returns the loop that walks over the receipts. It covers about eight million a day.
func (t *term) forgetReceipts() func(context.Context) error {
	walk := store.ReceiptWalk{Hash: byte(rand.N(256))} // so that short terms do not all cover the same ones
	return func(ctx context.Context) error {
		return t.Store.ForgetReceipts(ctx, &walk, t.Store.Now().Add(-store.ReceiptLife))
	}
}

// forgetBatches returns the loop that clears up after batches whose records have all expired.
func (t *term) forgetBatches(soon func() time.Time) func(context.Context) error {
	var walk store.BatchWalk
	return func(ctx context.Context) error {
		return errors.Join(t.Store.FindEmptyBatches(ctx, &walk), t.Store.ForgetBatches(ctx, soon()))
	}
}

func (t *term) queues() []string {
	names := append(queue.Submits(), queue.Poll, queue.Save)
	for _, origin := range t.fleet.Load().rules.CallbackOrigins {
		names = append(names, queue.Callback(origin))
	}
	return names
}

func (t *term) tidy(ctx context.Context) error {
	err := errors.Join(t.Fleet.ForgetStops(ctx), t.Fleet.ForgetReplicas(ctx), t.Fleet.PublishRules(ctx))
	if t.Replica.RedisFull() {
		return errors.Join(err, t.notice(ctx, admission.Notice{
			Summary: "Redis is at its maxmemory, so new requests are refused and callbacks wait",
			Cause:   admission.Cause{Code: "redis_full", Remedy: "Raise maxmemory, or shorten SUMEQ_RETENTION."},
		}))
	}
	known, listErr := t.Store.Tasks.Queues()
	for _, name := range t.queues() {
		if listErr == nil && !slices.Contains(known, name) {
			err = errors.Join(err, t.Store.Tasks.Register(ctx, name))
		}
	}
	return errors.Join(err, listErr)
}

// trimArchive deletes archived tasks a day before asynq would. Its own trimming fails when thousands are due at once.
func (t *term) trimArchive(ctx context.Context) error {
	tooOld := time.Now().AddDate(0, 0, -89)
	for _, name := range t.queues() {
		tasks, err := t.Store.Tasks.ListArchivedTasks(name, asynq.PageSize(500))
		for _, task := range tasks {
			if task.LastFailedAt.After(tooOld) || queue.CreatedAt(task.ID).After(tooOld) || ctx.Err() != nil {
				break
			}
			err = errors.Join(err, t.Store.Tasks.Drop(name, task.ID))
		}
		if err != nil && !errors.Is(err, asynq.ErrQueueNotFound) {
			return fmt.Errorf("%s: %w", strings.TrimPrefix(name, queue.Prefix), err)
		}
	}
	return nil
}

// migrate converts records until a deadline. Once all are done it only waits for ctx to end.
func (t *term) migrate(ctx context.Context, deadline time.Time) error {
	done, err := t.Migration.Run(ctx, t.Alerts, deadline)
	if done {
		t.migrated.Store(true)
		t.wakeRelease.Send()
		<-ctx.Done()
	}
	return err
}

func (t *term) indexNeeds(ctx context.Context) error {
	done, err := t.Migration.IndexNeeds(ctx)
	if done {
		<-ctx.Done()
	}
	return err
}

// noteCaps keeps the audit log up with the caps in the workers' settings.
func (t *term) noteCaps(ctx context.Context) error {
	host, _ := os.Hostname() // an entry without it is still of use
	return t.Ledger.NoteFleetCaps(ctx, "worker@"+host, t.fleet.Load().limits)
}
