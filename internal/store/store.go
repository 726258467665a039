// Package store keeps the records in Redis, with their indexes and their asynq tasks. A record and all that follows
// from it are written in one step. The record is the truth, and its task only wakes a worker. The package never
// calls Sume, and checks no right.
package store

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/sumeq/sumeq/internal/base/coalesce"
	"github.com/sumeq/sumeq/internal/db"
	"github.com/sumeq/sumeq/internal/fleet"
	"github.com/sumeq/sumeq/internal/ledger"
	"github.com/sumeq/sumeq/internal/lifecycle"
	"github.com/sumeq/sumeq/internal/store/queue"
	"github.com/sumeq/sumeq/request"
)

// ErrUnchanged is how a Change leaves the record as it is. It is no failure.
var ErrUnchanged = errors.New("unchanged")

// ChangedIf is the result of a Change that may have found nothing to do.
func ChangedIf(changed bool) error {
	if !changed {
		return ErrUnchanged
	}
	return nil
}

// A Change edits an entry. It may run more than once, each time on a fresh copy.
type Change func(*Entry) error

// A Store keeps records in one Redis.
type Store struct {
	Tasks *queue.Tasks
	// Convert rewrites the records with these ids, which are in an earlier format, by Import.
	// It must be set before the first call.
	Convert func(ctx context.Context, ids []string) error
	// ShareTrips makes concurrent calls share round trips. Such a call ends by the Redis client's
	// timeouts, and not with its context. It may be set before the first call.
	ShareTrips bool
	// OnEnd is told of each request that a write of this Store has ended. Only one write can do that, so no other
	// process hears of the same ending. It may be set before the first call.
	OnEnd func(context.Context, *lifecycle.Request)

	db       *db.DB
	rdb      redis.UniversalClient
	ledger   *ledger.Ledger
	fleet    *fleet.Fleet
	watchers watchers
	groups   groupLimit
	finished finishedChores
	calls    coalesce.Group[*sharedCall, struct{}]
}

// New returns the store in a Redis.
func New(d *db.DB, money *ledger.Ledger, workers *fleet.Fleet) *Store {
	return &Store{Tasks: queue.NewTasks(d.Redis), db: d, rdb: d.Redis, ledger: money, fleet: workers}
}

// Now is the fleet's time.
func (s *Store) Now() time.Time { return s.db.Now() }

// Load reads a request's entry. If no record has exactly this id, it reads one
// whose id looks the same (see validate.FoldID), so the entry's ID may differ from id.
// If the record has expired, the error is its Receipt.
func (s *Store) Load(ctx context.Context, id string) (*Entry, error) {
	r := s.LoadMany(ctx, []string{id})[0]
	return r.Entry, r.Err
}

// A Result is one entry of many, or why it could not be read or changed.
type Result struct {
	Entry *Entry
	Err   error
}

// LoadMany reads entries in one round trip.
func (s *Store) LoadMany(ctx context.Context, ids []string) []Result {
	calls := make([]call, len(ids))
	for i, id := range ids {
		calls[i] = find(id)
	}
	return s.run(ctx, calls)
}

// LoadLikelyNew is LoadMany for ids of which usually none is known yet. It is much quicker when that is so.
func (s *Store) LoadLikelyNew(ctx context.Context, ids []string) []Result {
	if len(ids) == 0 {
		return nil
	}
	var keys []string
	for _, id := range ids {
		keys = append(keys, slices.Compact(recordKeys(id))...)
	}
	if n, err := s.rdb.Exists(ctx, keys...).Result(); n > 0 || err != nil || s.mayHaveReceipt(ctx, ids) {
		return s.LoadMany(ctx, ids)
	}
	return slices.Repeat([]Result{{Err: request.ErrNotFound}}, len(ids))
}

func (s *Store) anyExists(ctx context.Context, keys []string) (bool, error) {
	if len(keys) == 0 {
		return false, nil
	}
	n, err := s.rdb.Exists(ctx, keys...).Result()
	return n > 0, db.Unavailable(err)
}

// Update changes a request's entry with a compare-and-set, and returns it as it then stands.
func (s *Store) Update(ctx context.Context, id string, change Change) (*Entry, error) {
	r := s.UpdateMany(ctx, []string{id}, change)[0]
	return r.Entry, r.Err
}

// UpdateMany is Update for many requests, in few round trips.
func (s *Store) UpdateMany(ctx context.Context, ids []string, change Change) []Result {
	return s.apply(ctx, s.run, "", s.LoadMany(ctx, ids), change)
}

// Apply is Update for an entry that was just read.
func (s *Store) Apply(ctx context.Context, e *Entry, change Change) (*Entry, error) {
	r := s.ApplyMany(ctx, []*Entry{e}, change)[0]
	return r.Entry, r.Err
}

// ApplyMany is Apply for many entries.
func (s *Store) ApplyMany(ctx context.Context, entries []*Entry, change Change) []Result {
	return s.apply(ctx, s.run, "", resultsFor(entries), change)
}

func resultsFor(entries []*Entry) []Result {
	results := make([]Result, len(entries))
	for i, e := range entries {
		results[i].Entry = e
	}
	return results
}

// ApplyConfirmed changes the entries among results, for a person or a producer. Nothing would make
// such a change again after a failover, so it succeeds only once a replica has it, if there is one.
func (s *Store) ApplyConfirmed(ctx context.Context, results []Result, change Change) []Result {
	return s.apply(ctx, s.runConfirmed, "", results, s.reserving(ctx, s.addressing(ctx, change)))
}

// apply changes each result's entry until the write succeeds, and then does what that left to do to asynq's tasks.
func (s *Store) apply(ctx context.Context, run func(context.Context, []call) []Result, term string, results []Result, change Change) []Result {
	s.groups.count(s.fleet.Recent(ctx))
	done := make([]bool, len(results))
	var chores []chore
	for {
		var calls []call
		var indexes []int
		for i, r := range results {
			if done[i] || r.Err != nil {
				continue
			}
			before := *r.Entry
			before.Moment = s.db.Moment()
			after := before
			if err := change(&after); err != nil {
				done[i] = true
				if !errors.Is(err, ErrUnchanged) {
					results[i].Err = named(r.Entry.ID, err)
				}
				continue
			}
			calls, indexes = append(calls, s.commit(&before, &after, term)), append(indexes, i)
		}
		if len(calls) == 0 {
			_ = s.doChores(ctx, chores) // what fails stays in the outbox
			return results
		}
		for n, r := range run(ctx, calls) {
			results[indexes[n]] = r
			if r.Entry == calls[n].after {
				done[indexes[n]], chores = true, append(chores, calls[n].chores...)
			}
		}
	}
}

func named(id string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("request %q: %w", id, err)
}

// FirstUnavailable returns the first error among results that is Redis's.
func FirstUnavailable(results []Result) error {
	for _, r := range results {
		if errors.Is(r.Err, request.ErrUnavailable) {
			return r.Err
		}
	}
	return nil
}
