package store

import (
	"context"
	"slices"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/redis/go-redis/v9"

	"github.com/sumeq/sumeq/internal/admission"
	"github.com/sumeq/sumeq/internal/lifecycle/loss"
	"github.com/sumeq/sumeq/request"
)

// orphansKey holds the Orphans by idempotency key.
const orphansKey = "sumeq:orphans"

func (w *Writes) chargeOrphan(o loss.Orphan, sign int64) {
	if fleet := (admission.Account{}); o.Cents != nil {
		w.increase(accountKey(fleet), chargedField(fleet, o.BookedAt), sign**o.Cents)
	}
}

// KeepOrphan remembers the job under an idempotency key, unless one is remembered already.
func (s *Store) KeepOrphan(ctx context.Context, key string, o loss.Orphan) error {
	var w Writes
	w.Add("HSET", orphansKey, key, string(mustJSON(o)))
	w.chargeOrphan(o, 1)
	_, err := s.WriteIf(ctx, orphansKey, key, "", w)
	return err
}

// ForgetOrphan is for an orphan that a request has taken.
func (s *Store) ForgetOrphan(ctx context.Context, key string, o loss.Orphan) error {
	var w Writes
	w.Add("HDEL", orphansKey, key)
	w.chargeOrphan(o, -1)
	_, err := s.WriteIf(ctx, orphansKey, key, string(mustJSON(o)), w)
	return err
}

// Orphans returns the orphans under those of the idempotency keys that have one.
func (s *Store) Orphans(ctx context.Context, keys []string) (loss.Orphans, error) {
	orphans := loss.Orphans{}
	for page := range slices.Chunk(keys, 2*pageSize) {
		found, err := s.rdb.HMGet(ctx, orphansKey, page...).Result()
		if err != nil {
			return nil, Unavailable(err)
		}
		for i, text := range texts(found) {
			var o loss.Orphan
			if text != "" && json.Unmarshal([]byte(text), &o) == nil {
				orphans[page[i]] = o
			}
		}
	}
	return orphans, nil
}

// LastWork stands in for the dispatcher's last save in data that has none. It is the last
// time that a job began or ended, or else the first enqueue. It is zero when there are no records.
func (s *Store) LastWork(ctx context.Context) (last time.Time, anyJob bool, err error) {
	pipe := s.rdb.Pipeline()
	reads := []*redis.StringSliceCmd{pipe.ZRange(ctx, allIndex, 0, 0)}
	for _, state := range []request.State{request.Submitted, request.Completed, request.Failed} {
		for _, index := range stateIndexes(state) {
			reads = append(reads, pipe.ZRange(ctx, index, -1, -1))
		}
	}
	_, err = pipe.Exec(ctx)
	for i, read := range reads {
		for _, member := range read.Val() {
			anyJob = anyJob || i > 0
			if at, _ := splitMember(member); at.After(last) {
				last = at
			}
		}
	}
	return last, anyJob, Unavailable(err)
}

// RedisSince is when Redis started, rounded up to a second. It is zero if Redis does not say.
func (s *Store) RedisSince(ctx context.Context) (time.Time, error) {
	info := s.rdb.InfoMap(ctx, "server")
	if info.Err() != nil && !isReply(info.Err()) {
		return time.Time{}, Unavailable(info.Err())
	}
	if uptime := info.Item("Server", "uptime_in_seconds"); uptime != "" {
		return s.Now().Add(-time.Duration(integer(uptime)) * time.Second), nil
	}
	return time.Time{}, nil
}
