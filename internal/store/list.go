package store

import (
	"context"
	"errors"
	"iter"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/sumeq/sumeq/request"
)

const pageSize = 500

// A Filter selects the records that match all of its fields that are set.
type Filter struct {
	States []request.State
	Code   string
	Batch  string
	Labels map[string]string
	// FailedCallback selects the requests whose callback was given up.
	FailedCallback bool
	// Since and Until bound UpdatedAt.
	Since, Until time.Time
}

// Match reports whether the filter selects e.
func (f Filter) Match(e *Entry) bool {
	for name, value := range f.Labels {
		if got, ok := e.Labels[name]; !ok || got != value {
			return false
		}
	}
	return (len(f.States) == 0 || slices.Contains(f.States, e.State)) &&
		(f.Code == "" || e.Error != nil && e.Error.Code == f.Code) &&
		(!f.FailedCallback || e.CallbackFailed()) &&
		(f.Batch == "" || e.Batch == f.Batch) &&
		!e.UpdatedAt.Before(f.Since) && (f.Until.IsZero() || e.UpdatedAt.Before(f.Until))
}

// List streams the matching entries a page at a time, oldest first within each
// state. It yields an error for a record that cannot be opened and goes on; after
// request.ErrUnavailable it stops.
func (s *Store) List(ctx context.Context, f Filter) iter.Seq2[*Entry, error] {
	indexes := []string{allIndex}
	if f.Batch != "" {
		indexes = []string{batchIndex(f.Batch)}
	} else if len(f.States) > 0 {
		indexes = nil
		for _, state := range request.States() {
			if slices.Contains(f.States, state) {
				indexes = append(indexes, stateIndexes(state)...)
			}
		}
	}
	return func(yield func(*Entry, error) bool) {
		for _, index := range indexes {
			for ids, err := range s.pages(ctx, index, time.Time{}) {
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

// pages walks an index's ids up to a time, or to its end when that is zero.
func (s *Store) pages(ctx context.Context, index string, until time.Time) iter.Seq2[[]string, error] {
	return func(yield func([]string, error) bool) {
		for cursor := ""; ; {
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

// ArchivedInDoubt returns a page of the archived requests about whose job the list can tell by now.
func (s *Store) ArchivedInDoubt(ctx context.Context) ([]*Entry, error) {
	ids, _, err := s.page(ctx, doubtIndex, "", s.Now(), pageSize)
	return s.loadReadable(ctx, ids), err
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
