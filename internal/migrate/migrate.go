// Package migrate converts what earlier releases have stored. No other package knows of their formats.
//
// There is one earlier format, format 1. A record of it is converted when anybody first reads it, and Run
// reads them all. One that an old producer stores later is read when its task runs.
package migrate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/sumeq/sumeq/internal/db"
	"github.com/sumeq/sumeq/internal/store"
	"github.com/sumeq/sumeq/request"
)

const (
	// progressKey holds the cursor up to which Run has come, or done.
	progressKey, done = "sumeq:migrated-to-2", "done"
	// sweptKey has the time at which a worker of format 1 was last heard from.
	sweptKey = "sumeq:swept"
)

var errOldWorker = errors.New("a worker of an earlier release is still running: stop it")

// A Migration converts one Redis.
type Migration struct {
	db    *db.DB
	store *store.Store
	// sawRecords is set by the first SkipIfEmpty.
	sawRecords atomic.Bool
}

// New returns the migration of a store, and has the store call it for each old record that it meets.
func New(d *db.DB, records *store.Store) *Migration {
	m := &Migration{db: d, store: records}
	records.Convert = m.convert
	return m
}

// CheckNoOldWorker returns an error while a worker of an earlier release runs. It could not read a
// converted record, and two schedulers would each think that all of Sume's limits were theirs.
func (m *Migration) CheckNoOldWorker(ctx context.Context) error {
	pipe := m.db.Redis.Pipeline()
	heard, now := pipe.HGet(ctx, sweptKey, "at"), pipe.Time(ctx)
	if _, err := pipe.Exec(ctx); err != nil && !errors.Is(err, redis.Nil) {
		return db.Unavailable(err)
	}
	if now.Val().Sub(time.UnixMilli(db.Integer(heard.Val()))).Abs() < 5*time.Second {
		return fmt.Errorf("%w: %w", request.ErrUnavailable, errOldWorker)
	}
	return nil
}

// SkipIfEmpty comes before an enqueue. It spares the dispatcher a walk over the records of a store that was never old.
func (m *Migration) SkipIfEmpty(ctx context.Context) {
	if m.sawRecords.CompareAndSwap(false, true) {
		var w db.Writes
		w.Add("UNLESS", allIndex, "SET", progressKey, done)
		w.Add("UNLESS", allIndex, "SET", needsKey, done)
		_ = m.db.Write(ctx, w) // failing that, the walk is made
	}
}

// Done reports whether Run has been through all records. Until then the accounts and the books may lack some.
func (m *Migration) Done(ctx context.Context) (bool, error) {
	cursor, err := m.progress(ctx, progressKey)
	return cursor == done, err
}

func (m *Migration) progress(ctx context.Context, key string) (string, error) {
	cursor, err := m.db.Redis.Get(ctx, key).Result()
	if errors.Is(err, redis.Nil) {
		return "", nil
	}
	return cursor, db.Unavailable(err)
}

// Run converts until the deadline, going on where it last stopped. It reports whether all is done.
func (m *Migration) Run(ctx context.Context, alerts Alerts, deadline time.Time) (bool, error) {
	if err := m.adoptAlertTasks(ctx, alerts); err != nil {
		return false, err
	}
	cursor, err := m.progress(ctx, progressKey)
	for err == nil && cursor != done && time.Now().Before(deadline) {
		cursor, err = m.convertPage(ctx, cursor)
	}
	return err == nil && cursor == done, err
}

func (m *Migration) convertPage(ctx context.Context, cursor string) (next string, _ error) {
	ids, next, err := m.store.IDs(ctx, cursor)
	if err == nil {
		err = m.convert(ctx, ids)
	}
	if err != nil {
		return "", err
	}
	var w db.Writes
	next = cmp.Or(next, done)
	w.Add("SET", progressKey, next)
	return next, m.db.Write(ctx, w)
}
