package store

import (
	"context"
	"iter"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/sumeq/sumeq/internal/db"
	"github.com/sumeq/sumeq/request"
)

// List streams the matching entries a page at a time, oldest first within each
// state. It yields an error for a record that cannot be opened and goes on; after
// request.ErrUnavailable it stops.
func (s *Store) List(ctx context.Context, f Filter) iter.Seq2[*Entry, error] {
	return func(yield func(*Entry, error) bool) {
		for paging := (request.Paging{Limit: MaxLimit}); ; {
			page, err := s.Page(ctx, f, paging, false)
			if err != nil {
				yield(nil, err)
				return
			}
			for _, err := range page.Unread {
				if !yield(nil, err) {
					return
				}
			}
			for _, e := range page.Entries {
				if !yield(e, nil) {
					return
				}
			}
			if paging.Cursor = page.Next; page.Next == "" {
				return
			}
		}
	}
}

// SentSince is List for the requests that have left the queued state since a time. It reads the
// states in the order in which a request passes them, so it misses none that moves on meanwhile.
func (s *Store) SentSince(ctx context.Context, since time.Time) iter.Seq2[*Entry, error] {
	return s.List(ctx, Filter{States: request.States()[1:], Since: since})
}

// pages walks an index's ids from one time up to another, or to its end when that is zero.
func (s *Store) pages(ctx context.Context, index string, from, until time.Time) iter.Seq2[[]string, error] {
	return func(yield func([]string, error) bool) {
		for cursor := db.Stamp(from); ; {
			ids, next, err := s.page(ctx, index, cursor, until, db.PageSize)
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
		span.Stop = "(" + db.Stamp(until)
	}
	members, err := s.rdb.ZRangeArgs(ctx, span).Result()
	return members, db.Unavailable(err)
}

// IdleInDoubt returns a page of the idle requests about whose job the list can tell by now.
func (s *Store) IdleInDoubt(ctx context.Context) ([]*Entry, error) {
	ids, _, err := s.page(ctx, doubtIndex, "", s.Now(), db.PageSize)
	return s.loadReadable(ctx, ids), err
}

// InFlight returns the requests that hold a slot.
func (s *Store) InFlight(ctx context.Context) ([]*Entry, error) {
	slots, err := s.fleet.Slots(ctx)
	ids := make([]string, len(slots))
	for i, slot := range slots {
		ids[i] = slot.ID
	}
	return s.loadReadable(ctx, ids), err
}

// RecentJobs returns the ids of a few of the newest jobs that were submitted after a time.
func (s *Store) RecentJobs(ctx context.Context, after time.Time) (jobIDs []string, err error) {
	const perIndex = 3
	for _, index := range []string{stateIndex(request.Submitted), costingIndex, stateIndex(request.Completed), stateIndex(request.Failed)} {
		members, err := s.rdb.ZRange(ctx, index, -perIndex, -1).Result()
		if err != nil {
			return nil, db.Unavailable(err)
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
		_, id := db.SplitMember(member)
		ids = append(ids, id)
	}
	return ids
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
			if at, _ := db.SplitMember(member); at.After(last) {
				last = at
			}
		}
	}
	return last, anyJob, db.Unavailable(err)
}
