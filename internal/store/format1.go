package store

import (
	"context"
	"errors"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/redis/go-redis/v9"

	"github.com/sumeq/sumeq/internal/lifecycle"
	"github.com/sumeq/sumeq/request"
)

// A record in format 1 can be read at any time, and its next write stores it in the present
// format. Migrate makes that write for all of them. A record that an old producer stores
// later is reached through its task, which runs with no grant and so goes to its line.

const (
	format1Slots = "sumeq:slots"
	// migratedKey holds the last member of allIndex that Migrate has seen, or migrationDone.
	migratedKey   = "sumeq:migrated-to-2"
	migrationDone = "done"
)

// format1Doc has the flags that format 1 kept in place of a step.
type format1Doc struct {
	*Entry
	Lookup    bool `json:"lookup"`
	JobEnded  bool `json:"job_ended"`
	Costing   bool `json:"costing"`
	SlotsHeld int  `json:"slots_held"`
}

func (e *Entry) decodeFormat1(s stored) error {
	old := format1Doc{Entry: e}
	if err := json.Unmarshal([]byte(s.doc), &old, jsontext.AllowDuplicateNames(true)); err != nil {
		return err
	}
	e.format1 = true
	if s.body != "" {
		e.input = []byte(s.body)
	}
	switch {
	case old.Costing:
		e.Step = lifecycle.ReadBill
	case e.State == request.Submitted && old.JobEnded:
		e.Step = lifecycle.ReadResult
	case e.State == request.Submitted:
		e.Step = lifecycle.Poll
	case e.State != request.Queued:
	case old.Lookup:
		e.Step = lifecycle.LookUp
	default:
		e.Step = lifecycle.Send
	}
	if e.State == request.Queued {
		e.Arrival = max(e.UpdatedAt.UnixMicro(), e.RunAt.UnixMicro())
	}
	if e.Step == lifecycle.Send && s.busy != "" { // a worker was sending it
		since := time.UnixMilli(integer(s.busy)).UTC()
		e.GrantedAt, e.SendingSince, e.SlotSince = since, since, since
	}
	return nil
}

// leaveFormat1 deletes what only format 1 kept for a record.
func (w *Writes) leaveFormat1(before *Entry) {
	w.Add("HDEL", recordKey(before.ID), "task", "scope", "busy")
	w.Add("SREM", format1Slots, before.ID)
	if before.Step != lifecycle.None {
		w.Add("ZREM", "sumeq:due:"+before.TaskQueue, before.TaskID)
	}
}

// MigrateSlots converts the records that held a slot in format 1. It must come before the first grant.
func (s *Store) MigrateSlots(ctx context.Context) error {
	ids, err := s.rdb.SMembers(ctx, format1Slots).Result()
	if err != nil {
		return Unavailable(err)
	}
	return s.migrate(ctx, ids)
}

// skipMigrationIfEmpty spares the dispatcher a walk over every record of a store that never had format 1.
func (s *Store) skipMigrationIfEmpty(ctx context.Context) {
	if s.sawRecords.CompareAndSwap(false, true) {
		var w Writes
		w.Add("UNLESS", allIndex, "SET", migratedKey, migrationDone)
		_ = s.Write(ctx, w) // failing that, the walk is made
	}
}

// Migrated reports whether Migrate has been through all records.
func (s *Store) Migrated(ctx context.Context) (bool, error) {
	cursor, err := s.migrationCursor(ctx)
	return cursor == migrationDone, err
}

func (s *Store) migrationCursor(ctx context.Context) (string, error) {
	cursor, err := s.rdb.Get(ctx, migratedKey).Result()
	if errors.Is(err, redis.Nil) {
		return "", nil
	}
	return cursor, Unavailable(err)
}

// Migrate converts records until the deadline, going on where it last stopped. It reports whether all are done.
func (s *Store) Migrate(ctx context.Context, deadline time.Time) (done bool, err error) {
	cursor, err := s.migrationCursor(ctx)
	if err != nil {
		return false, err
	}
	for cursor != migrationDone && time.Now().Before(deadline) {
		ids, next, err := s.page(ctx, allIndex, cursor, time.Time{}, pageSize)
		if err == nil {
			err = s.migrate(ctx, ids)
		}
		if err != nil {
			return false, err
		}
		cursor = next
		if next == "" {
			cursor = migrationDone
		}
		var w Writes
		w.Add("SET", migratedKey, cursor)
		if err := s.Write(ctx, w); err != nil {
			return false, err
		}
	}
	return cursor == migrationDone, nil
}

func (s *Store) migrate(ctx context.Context, ids []string) error {
	var old []*Entry
	for _, r := range s.LoadMany(ctx, ids) {
		if errors.Is(r.Err, request.ErrUnavailable) {
			return r.Err
		} else if r.Err == nil && r.Entry.format1 {
			old = append(old, r.Entry)
		}
	}
	return firstUnavailable(s.ApplyMany(ctx, old, func(e *Entry) error {
		if !e.format1 {
			return ErrUnchanged
		}
		return nil
	}))
}

func firstUnavailable(results []Result) error {
	for _, r := range results {
		if errors.Is(r.Err, request.ErrUnavailable) {
			return r.Err
		}
	}
	return nil
}
