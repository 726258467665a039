package store

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/sumeq/sumeq/internal/admission"
	"github.com/sumeq/sumeq/internal/db"
	"github.com/sumeq/sumeq/internal/fleet"
	"github.com/sumeq/sumeq/request"
)

// Heads reads the first requests of lines, as many of each as wanted says. It takes those
// that have expired or cannot be read out of their line, so it may return fewer.
func (s *Store) Heads(ctx context.Context, wanted map[admission.Line]int) (map[admission.Line][]*Entry, error) {
	fronts, err := s.fleet.Fronts(ctx, wanted)
	if err != nil {
		return nil, err
	}
	var members []string
	var lines []admission.Line
	for line, front := range fronts {
		members, lines = append(members, front...), append(lines, slices.Repeat([]admission.Line{line}, len(front))...)
	}
	heads := map[admission.Line][]*Entry{}
	for i, r := range s.LoadMany(ctx, memberIDs(members)) {
		switch {
		case errors.Is(r.Err, request.ErrUnavailable):
			return nil, r.Err
		case r.Err != nil: // Recheck puts it back if it can be read again
			var w db.Writes
			_, id := db.SplitMember(members[i])
			w.Add("ZREM", fleet.LineKey(lines[i]), members[i])
			w.Add("ZADD", checksKey, "0", id)
			if err := s.db.Write(ctx, w); err != nil {
				return nil, err
			}
		case r.Entry.InLine:
			heads[lines[i]] = append(heads[lines[i]], r.Entry)
		}
	}
	return heads, nil
}

// Grant is ApplyMany for changes that only the dispatcher may make. They fail once its term has ended.
func (s *Store) Grant(ctx context.Context, lead *fleet.Lead, entries []*Entry, change Change) []Result {
	return s.apply(ctx, s.run, lead.Term(), resultsFor(entries), change)
}

// DueChecks returns a page of the requests that the dispatcher should look at by now, and when the next one is due.
func (s *Store) DueChecks(ctx context.Context, until time.Time) (ids []string, next time.Time, err error) {
	pipe := s.rdb.Pipeline()
	due := pipe.ZRangeArgs(ctx, redis.ZRangeArgs{Key: checksKey, ByScore: true, Start: "-inf", Stop: db.Millis(until), Count: db.PageSize})
	after := pipe.ZRangeArgsWithScores(ctx, redis.ZRangeArgs{Key: checksKey, ByScore: true, Start: "(" + db.Millis(until), Stop: "+inf", Count: 1})
	if _, err := pipe.Exec(ctx); err != nil {
		return nil, next, db.Unavailable(err)
	}
	if len(due.Val()) == db.PageSize {
		return due.Val(), until, nil
	}
	for _, first := range after.Val() {
		next = time.UnixMilli(int64(first.Score))
	}
	return due.Val(), next, nil
}

// Snooze adds a write that puts off a request's check.
func Snooze(w *db.Writes, id string, until time.Time) {
	w.Add("ZADD", checksKey, "XX", "GT", db.Millis(until), id)
}

// ForgetCancel adds a write that takes a request which cannot be read out of the cancels.
func ForgetCancel(w *db.Writes, id string) { w.Add("ZREM", fleet.CancelsKey, id) }

// Quarantine adds the writes that take a record which is gone, or cannot be decoded, out of the
// fleet's way. Any data stays, for a person to read.
func Quarantine(w *db.Writes, id string) {
	w.Add("ZREM", checksKey, id)
	ForgetCancel(w, id)
	fleet.Tell(w, admission.Event{Slot: &admission.SlotChange{ID: id}})
}

// Recheck makes the indexes agree with a record that is due for a check it does not need.
// That puts a request back in its line after Heads could not read it. It does nothing if the record has changed.
func (s *Store) Recheck(ctx context.Context, e *Entry) error {
	var w recordWrites
	w.Add("ZREM", checksKey, e.ID)
	w.move(position{}, e.positions()[linePosition])
	fleet.LineChanged(&w.Writes, e.WaitingLine())
	_, err := s.db.WriteIf(ctx, RecordKey(e.ID), "rev", e.rev, w.Writes)
	return err
}
