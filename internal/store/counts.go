package store

import (
	"context"
	"errors"

	"github.com/redis/go-redis/v9"

	"github.com/sumeq/sumeq/internal/db"
	"github.com/sumeq/sumeq/request"
)

// Counts sums up the store. Reading it takes the same time for any number of records.
type Counts struct {
	States  map[request.State]int64      `json:"states"`
	Backlog map[request.Priority]Backlog `json:"backlog"`
	// Archived counts the archived requests by error code.
	Archived map[string]int64 `json:"archived"`
	// Failed does the same for those whose job failed.
	Failed map[string]int64 `json:"failed"`
	// SpendUSDCents is all that was ever captured, expired records included.
	SpendUSDCents int64 `json:"spend_usd_cents"`

	Troubles Troubles `json:"-"`
	excused  map[string]int64
}

// ByCode is Archived or Failed, and nil for any other state.
func (c Counts) ByCode(state request.State) map[string]int64 {
	return map[request.State]map[string]int64{request.Archived: c.Archived, request.Failed: c.Failed}[state]
}

// TroublesByCode is the part of ByCode that needs a person.
func (c Counts) TroublesByCode(state request.State) map[string]int64 {
	open := map[string]int64{}
	for code, n := range c.ByCode(state) {
		if n -= c.excused[string(state)+":"+code]; n > 0 {
			open[code] = n
		}
	}
	return open
}

// A Backlog is the queued requests of one priority.
type Backlog struct {
	Count int64 `json:"count"`
	// OldestSeconds does not count the time before a run_at.
	OldestSeconds float64 `json:"oldest_seconds"`
}

// Counts reads the counts. It uses no transaction, which a full Redis would refuse.
func (s *Store) Counts(ctx context.Context) (Counts, error) {
	pipe := s.rdb.Pipeline()
	sizes := map[string]*redis.IntCmd{}
	for _, state := range request.States() {
		for _, index := range stateIndexes(state) {
			sizes[index] = pipe.ZCard(ctx, index)
		}
	}
	archived, failed, spent := pipe.HGetAll(ctx, archivedKey), pipe.HGetAll(ctx, failedKey), pipe.Get(ctx, spentKey)
	excused, flawed := pipe.HGetAll(ctx, excusedKey), pipe.ZCard(ctx, troubleIndex("", request.Completed))
	if _, err := pipe.Exec(ctx); err != nil && !errors.Is(err, redis.Nil) {
		return Counts{}, db.Unavailable(err)
	}

	c := Counts{States: map[request.State]int64{}, Archived: countsByCode(archived.Val()), Failed: countsByCode(failed.Val())}
	for _, state := range request.States() {
		for _, index := range stateIndexes(state) {
			c.States[state] += sizes[index].Val()
		}
	}
	c.SpendUSDCents, c.excused = db.Integer(spent.Val()), countsByCode(excused.Val())
	c.Troubles = Troubles{request.Completed: flawed.Val()}
	for _, state := range []request.State{request.Archived, request.Failed} {
		for _, n := range c.TroublesByCode(state) {
			c.Troubles[state] += n
		}
	}
	var err error
	c.Backlog, err = s.Backlogs(ctx)
	return c, err
}

func countsByCode(stored map[string]string) map[string]int64 {
	counts := map[string]int64{}
	for code, n := range stored {
		if n != "0" {
			counts[code] = db.Integer(n)
		}
	}
	return counts
}

// Backlogs reads the queued requests of each priority.
func (s *Store) Backlogs(ctx context.Context) (map[request.Priority]Backlog, error) {
	pipe := s.rdb.Pipeline()
	sizes, oldest := map[request.Priority]*redis.IntCmd{}, map[request.Priority]*redis.StringSliceCmd{}
	for _, p := range request.Priorities() {
		sizes[p], oldest[p] = pipe.ZCard(ctx, queuedIndex(p)), pipe.ZRange(ctx, queuedIndex(p), 0, 0)
	}
	if _, err := pipe.Exec(ctx); err != nil {
		return nil, db.Unavailable(err)
	}
	backlogs := map[request.Priority]Backlog{}
	for p, first := range oldest {
		b := Backlog{Count: sizes[p].Val()}
		for _, member := range first.Val() {
			since, _ := db.SplitMember(member)
			b.OldestSeconds = max(0, s.Now().Sub(since).Seconds())
		}
		backlogs[p] = b
	}
	return backlogs, nil
}
