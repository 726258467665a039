package store

import (
	"context"
	"errors"
	"iter"
	"maps"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/sumeq/sumeq/request"
)

const pageSize = 500

// List streams the matching entries a page at a time, oldest first within each
// state. It yields an error for a record that cannot be opened and goes on; after
// request.ErrUnavailable it stops.
func (s *Store) List(ctx context.Context, f Filter) iter.Seq2[*Entry, error] {
	return s.list(ctx, f.indexes(), f.from(), f)
}

// Select is List for these ids, in their order, or for all records if there are none.
func (s *Store) Select(ctx context.Context, ids []string, f Filter) iter.Seq2[*Entry, error] {
	if len(ids) == 0 {
		return s.List(ctx, f)
	}
	return func(yield func(*Entry, error) bool) {
		for _, r := range s.LoadMany(ctx, ids) {
			s.Explain(ctx, r.Entry)
			if (r.Err != nil || f.Match(r.Entry)) && !yield(r.Entry, r.Err) {
				return
			}
		}
	}
}

// Each visits what Select yields, until visit returns an error. A record that cannot
// be opened does not hide the rest: the first few such are reported at the end.
func (s *Store) Each(ctx context.Context, ids []string, f Filter, visit func(*Entry) error) error {
	var unread []error
	for e, err := range s.Select(ctx, ids, f) {
		if err == nil {
			err = visit(e)
		} else if !errors.Is(err, request.ErrUnavailable) {
			unread = append(unread[:min(len(unread), 9)], err)
			continue
		}
		if errors.Is(err, ErrEnough) {
			break
		} else if err != nil {
			return err
		}
	}
	return errors.Join(unread...)
}

// ErrEnough is how a visit ends Each early. It is no failure.
var ErrEnough = errors.New("enough")

// list is List over these indexes, from a time on.
func (s *Store) list(ctx context.Context, indexes []string, from time.Time, f Filter) iter.Seq2[*Entry, error] {
	return func(yield func(*Entry, error) bool) {
		for _, index := range indexes {
			for ids, err := range s.pages(ctx, index, from, time.Time{}) {
				if err != nil {
					yield(nil, err)
					return
				}
				for _, r := range s.LoadMany(ctx, ids) {
					if errors.Is(r.Err, request.ErrNotFound) || (r.Err == nil && !f.Match(r.Entry)) {
						continue
					}
					s.Explain(ctx, r.Entry)
					if !yield(r.Entry, r.Err) || errors.Is(r.Err, request.ErrUnavailable) {
						return
					}
				}
			}
		}
	}
}

// SentSince is List for the requests that have left the queued state since a time. It reads the
// states in the order in which a request passes them, so it misses none that moves on meanwhile.
func (s *Store) SentSince(ctx context.Context, since time.Time) iter.Seq2[*Entry, error] {
	return s.list(ctx, pastQueuedIndexes(), since, Filter{})
}

func pastQueuedIndexes() (indexes []string) {
	for _, state := range request.States()[1:] {
		indexes = append(indexes, stateIndexes(state)...)
	}
	return indexes
}

// pages walks an index's ids from one time up to another, or to its end when that is zero.
func (s *Store) pages(ctx context.Context, index string, from, until time.Time) iter.Seq2[[]string, error] {
	return func(yield func([]string, error) bool) {
		for cursor := stamp(from); ; {
			ids, next, err := s.page(ctx, index, cursor, until, pageSize)
			if (len(ids) > 0 || err != nil) && !yield(ids, err) || next == "" {
				return
			}
			cursor = next
		}
	}
}

// page returns up to n ids after a cursor, and the next cursor. That is empty at the start and at the end.
func (s *Store) page(ctx context.Context, index, cursor string, until time.Time, n int) (ids []string, next string, err error) {
	members, err := s.members(ctx, index, cursor, until, n)
	if len(members) == n {
		next = members[n-1]
	}
	return memberIDs(members), next, err
}

func (s *Store) members(ctx context.Context, index, cursor string, until time.Time, n int) ([]string, error) {
	span := redis.ZRangeArgs{Key: index, ByLex: true, Start: "(" + cursor, Stop: "+", Count: int64(n)}
	if !until.IsZero() {
		span.Stop = "(" + stamp(until)
	}
	members, err := s.rdb.ZRangeArgs(ctx, span).Result()
	return members, Unavailable(err)
}

// IdleInDoubt returns a page of the idle requests about whose job the list can tell by now.
func (s *Store) IdleInDoubt(ctx context.Context) ([]*Entry, error) {
	ids, _, err := s.page(ctx, doubtIndex, "", s.Now(), pageSize)
	return s.loadReadable(ctx, ids), err
}

// InFlight returns the requests that hold a slot.
func (s *Store) InFlight(ctx context.Context) ([]*Entry, error) {
	slots, err := s.rdb.HGetAll(ctx, slotsKey).Result()
	return s.loadReadable(ctx, slices.Collect(maps.Keys(slots))), Unavailable(err)
}

// RecentJobs returns the ids of a few of the newest jobs that were submitted after a time.
func (s *Store) RecentJobs(ctx context.Context, after time.Time) (jobIDs []string, err error) {
	const perIndex = 3
	for _, index := range []string{stateIndex(request.Submitted), costingIndex, stateIndex(request.Completed), stateIndex(request.Failed)} {
		members, err := s.rdb.ZRange(ctx, index, -perIndex, -1).Result()
		if err != nil {
			return nil, Unavailable(err)
		}
		for _, e := range s.loadReadable(ctx, memberIDs(members)) {
			if e.JobID != "" && e.SubmittedAt.After(after) {
				jobIDs = append(jobIDs, e.JobID)
			}
		}
	}
	return jobIDs, nil
}

func (s *Store) loadReadable(ctx context.Context, ids []string) (entries []*Entry) {
	for _, r := range s.LoadMany(ctx, ids) {
		if r.Err == nil {
			entries = append(entries, r.Entry)
		}
	}
	return entries
}

func memberIDs(members []string) (ids []string) {
	for _, member := range members {
		_, id := splitMember(member)
		ids = append(ids, id)
	}
	return ids
}
