package store

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/sumeq/sumeq/internal/admission"
	"github.com/sumeq/sumeq/request"
)

// Heads reads the first requests of lines, as many of each as wanted says. It takes those
// that have expired or cannot be read out of their line, so it may return fewer. The dispatcher
// hears the size of each of these lines again, whether or not it grants what it got.
func (s *Store) Heads(ctx context.Context, wanted map[admission.Line]int) (map[admission.Line][]*Entry, error) {
	var touch Writes
	pipe, reads := s.rdb.Pipeline(), map[admission.Line]*redis.StringSliceCmd{}
	for line, n := range wanted {
		reads[line] = pipe.ZRange(ctx, linePrefix+lineName(line), 0, int64(n-1))
		touch.Add("SADD", changedLinesKey, lineName(line))
	}
	writeScript.Eval(ctx, pipe, nil, append(Writes{"", ""}, touch...)...)
	if _, err := pipe.Exec(ctx); err != nil {
		return nil, Unavailable(err)
	}
	var members []string
	var lines []admission.Line
	for line, read := range reads {
		live, err := s.skipExpired(ctx, line, read.Val(), wanted[line])
		if err != nil {
			return nil, Unavailable(err)
		}
		for _, member := range live {
			members, lines = append(members, member), append(lines, line)
		}
	}
	heads := map[admission.Line][]*Entry{}
	for i, r := range s.LoadMany(ctx, memberIDs(members)) {
		switch {
		case errors.Is(r.Err, request.ErrUnavailable):
			return nil, r.Err
		case r.Err != nil: // Recheck puts it back if it can be read again
			var w Writes
			_, id := splitMember(members[i])
			w.Add("ZREM", linePrefix+lineName(lines[i]), members[i])
			w.Add("ZADD", checksKey, "0", id)
			if err := s.Write(ctx, w); err != nil {
				return nil, err
			}
		case r.Entry.InLine:
			heads[lines[i]] = append(heads[lines[i]], r.Entry)
		}
	}
	return heads, nil
}

// skipExpired returns the first n live members of a line that starts with these. It removes the
// expired ones unread, so that any number of them delay nothing. Expire ends their requests.
func (s *Store) skipExpired(ctx context.Context, line admission.Line, members []string, n int) (live []string, err error) {
	const step = 2000
	key, now := linePrefix+lineName(line), s.Now()
	for {
		var expired []any
		live = live[:0]
		for _, member := range members {
			if at, _ := splitMember(member); at.UnixMilli() > 0 && at.Before(now) {
				expired = append(expired, member)
			} else if len(live) < n {
				live = append(live, member)
			}
		}
		if len(expired) == 0 {
			return live, nil
		}
		if err := s.rdb.ZRem(ctx, key, expired...).Err(); err != nil || len(live) == n {
			return live, err
		}
		if members, err = s.rdb.ZRange(ctx, key, 0, step-1).Result(); err != nil {
			return nil, err
		}
	}
}

// DueChecks returns a page of the requests that the dispatcher should look at by now, and when the next one is due.
func (s *Store) DueChecks(ctx context.Context, until time.Time) (ids []string, next time.Time, err error) {
	pipe := s.rdb.Pipeline()
	due := pipe.ZRangeArgs(ctx, redis.ZRangeArgs{Key: checksKey, ByScore: true, Start: "-inf", Stop: millis(until), Count: pageSize})
	after := pipe.ZRangeArgsWithScores(ctx, redis.ZRangeArgs{Key: checksKey, ByScore: true, Start: "(" + millis(until), Stop: "+inf", Count: 1})
	if _, err := pipe.Exec(ctx); err != nil {
		return nil, next, Unavailable(err)
	}
	if len(due.Val()) == pageSize {
		return due.Val(), until, nil
	}
	for _, first := range after.Val() {
		next = time.UnixMilli(int64(first.Score))
	}
	return due.Val(), next, nil
}

// Snooze adds a write that puts off a request's check.
func (w *Writes) Snooze(id string, until time.Time) {
	w.Add("ZADD", checksKey, "XX", "GT", millis(until), id)
}

// ForgetCancel adds a write that takes a request which cannot be read out of the cancels.
func (w *Writes) ForgetCancel(id string) { w.Add("ZREM", cancelsKey, id) }

// Quarantine adds the writes that take a record which is gone, or cannot be decoded, out of the
// fleet's way. Any data stays, for a person to read.
func (w *Writes) Quarantine(id string) {
	w.Add("ZREM", checksKey, id)
	w.ForgetCancel(id)
	w.Add("HDEL", slotsKey, id)
	w.tell(admission.Event{Slot: &admission.SlotChange{ID: id}})
}

// Recheck makes the indexes agree with a record that is due for a check it does not need.
// That puts a request back in its line after Heads could not read it. It does nothing if the record has changed.
func (s *Store) Recheck(ctx context.Context, e *Entry) error {
	var w Writes
	w.Add("ZREM", checksKey, e.ID)
	w.move(position{}, e.positions()[linePosition])
	w.Add("SADD", changedLinesKey, lineName(e.WaitingLine()))
	_, err := s.WriteIf(ctx, recordKey(e.ID), "rev", e.rev, w)
	return err
}

// A WaitingLine is a line with its size, and why its first request is not being sent.
type WaitingLine struct {
	admission.Line
	Size int64
	Why  string
}

// LongestLines describes up to n lines, longest first. If there are over a few hundred, it picks among some of them.
func (s *Store) LongestLines(ctx context.Context, n int) (lines []WaitingLine, err error) {
	pipe := s.rdb.Pipeline()
	known, changed := pipe.SScan(ctx, linesKey, 0, "", pageSize), pipe.SScan(ctx, changedLinesKey, 0, "", pageSize)
	if _, err := pipe.Exec(ctx); err != nil {
		return nil, Unavailable(err)
	}
	some, _ := known.Val()
	more, _ := changed.Val()
	names := slices.Compact(slices.Sorted(slices.Values(append(some, more...))))
	sizes := make([]*redis.IntCmd, len(names))
	for i, name := range names {
		sizes[i] = pipe.ZCard(ctx, linePrefix+name)
	}
	if _, err := pipe.Exec(ctx); err != nil {
		return nil, Unavailable(err)
	}
	for i, name := range names {
		if size := sizes[i].Val(); size > 0 {
			lines = append(lines, WaitingLine{Line: parseLine(name), Size: size})
		}
	}
	slices.SortStableFunc(lines, func(a, b WaitingLine) int { return cmp.Compare(b.Size, a.Size) })
	lines = lines[:min(n, len(lines))]
	overview := s.recentOverview(ctx)
	for i := range lines {
		lines[i].Why = overview.whyWaiting(lines[i].Line, s.Now())
	}
	return lines, nil
}
