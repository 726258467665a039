// Package db is the Redis that the packages store, fleet and ledger share. It makes writes atomic, confirms them
// with Redis's replicas, proves that Redis allows every command, and keeps the fleet's clock. It knows no record.
package db

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/sumeq/sumeq/internal/base/timing"
	"github.com/sumeq/sumeq/request"
)

// Redis's channels.
const (
	// EndedChannel carries the id of each request that ends.
	EndedChannel = "sumeq:ended"
	// WakeChannel wakes the dispatcher. It is also in run.lua.
	WakeChannel = "sumeq:wake-dispatcher"
)

// PageSize is how many items one round trip reads or writes, so that Redis serves others in between.
const PageSize = 500

// A DB is one Redis database.
type DB struct {
	Redis redis.UniversalClient
	// Haste may be set before the first call.
	Haste timing.Haste

	proofs proofs
	skew   atomic.Int64
}

// New returns a DB that uses this client, and never closes it.
func New(rdb redis.UniversalClient) *DB { return &DB{Redis: rdb, Haste: timing.Linked()} }

// Unavailable marks an error from Redis as request.ErrUnavailable.
func Unavailable(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%w: Redis: %w", request.ErrUnavailable, err)
}

// IsReply reports whether err is an answer from Redis, as opposed to a failure to reach it.
func IsReply(err error) bool {
	_, ok := errors.AsType[redis.Error](err)
	return ok
}

// ReadSpread reads one field for each name, from hashes over which place spreads them. A missing one is empty.
func ReadSpread[Name any](ctx context.Context, d *DB, names []Name, place func(Name) (key, field string)) ([]string, error) {
	fields, indexes := map[string][]string{}, map[string][]int{}
	for i, name := range names {
		key, field := place(name)
		fields[key], indexes[key] = append(fields[key], field), append(indexes[key], i)
	}
	pipe, reads := d.Redis.Pipeline(), map[string]*redis.SliceCmd{}
	for key := range fields {
		reads[key] = pipe.HMGet(ctx, key, fields[key]...)
	}
	_, err := pipe.Exec(ctx)
	values := make([]string, len(names))
	for key, read := range reads {
		for n, value := range Texts(read.Val()) {
			values[indexes[key][n]] = value
		}
	}
	return values, Unavailable(err)
}

// RedisSince is when Redis started, rounded up to a second. It is zero if Redis does not say.
func (d *DB) RedisSince(ctx context.Context) (time.Time, error) {
	info := d.Redis.InfoMap(ctx, "server")
	if info.Err() != nil && !IsReply(info.Err()) {
		return time.Time{}, Unavailable(info.Err())
	}
	if uptime := info.Item("Server", "uptime_in_seconds"); uptime != "" {
		return d.Now().Add(-time.Duration(Integer(uptime)) * time.Second), nil
	}
	return time.Time{}, nil
}
