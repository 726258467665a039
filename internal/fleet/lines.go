package fleet

import (
	"cmp"
	"context"
	"slices"

	"github.com/redis/go-redis/v9"

	"github.com/sumeq/sumeq/internal/admission"
	"github.com/sumeq/sumeq/internal/db"
)

const (
	// linesKey names the lines that have a request, and changedLinesKey those whose size the
	// dispatcher must read again.
	linesKey        = "sumeq:lines"
	changedLinesKey = "sumeq:lines-changed"
	linePrefix      = "sumeq:line:"
	// These, and the name of a batch or a caller, list its part of linesKey.
	batchLinesPrefix, callerLinesPrefix = "sumeq:lines-of:", "sumeq:lines-by:"
)

// LineKey is a line's sorted set. A member is the request's expiry, as a db.Stamp, and its id.
func LineKey(l admission.Line) string { return linePrefix + db.LineName(l) }

// LineChanged adds the write that has the dispatcher read a line's size again.
func LineChanged(w *db.Writes, l admission.Line) { w.Add("SADD", changedLinesKey, db.LineName(l)) }

// Fronts reads the first members of lines, as many of each as wanted says. It takes those that have expired
// out of their line. The dispatcher hears the size of each of these lines again, whether or not it grants what it got.
func (f *Fleet) Fronts(ctx context.Context, wanted map[admission.Line]int) (map[admission.Line][]string, error) {
	var touch db.Writes
	pipe, reads := f.db.Redis.Pipeline(), map[admission.Line]*redis.StringSliceCmd{}
	for line, n := range wanted {
		reads[line] = pipe.ZRange(ctx, LineKey(line), 0, int64(n-1))
		LineChanged(&touch, line)
	}
	touch.Send(ctx, pipe)
	_, err := pipe.Exec(ctx)
	fronts := map[admission.Line][]string{}
	for line, read := range reads {
		if err == nil {
			fronts[line], err = f.skipExpired(ctx, line, read.Val(), wanted[line])
		}
	}
	return fronts, db.Unavailable(err)
}

// skipExpired returns the first n live members of a line that starts with these. It removes the
// expired ones unread, so that any number of them delay nothing. store.Expire ends their requests.
func (f *Fleet) skipExpired(ctx context.Context, line admission.Line, members []string, n int) (live []string, err error) {
	const step = 2000
	key, now := LineKey(line), f.db.Now()
	for {
		var expired []any
		live = live[:0]
		for _, member := range members {
			if at, _ := db.SplitMember(member); at.UnixMilli() > 0 && at.Before(now) {
				expired = append(expired, member)
			} else if len(live) < n {
				live = append(live, member)
			}
		}
		if len(expired) == 0 {
			return live, nil
		}
		if err := f.db.Redis.ZRem(ctx, key, expired...).Err(); err != nil || len(live) == n {
			return live, err
		}
		if members, err = f.db.Redis.ZRange(ctx, key, 0, step-1).Result(); err != nil {
			return nil, err
		}
	}
}

// A WaitingLine is a line with its size, and why its first request is not being sent.
type WaitingLine struct {
	admission.Line
	Size int64
	Why  string
}

// LongestLines describes up to n lines, longest first. If there are over a few hundred, it picks among some of them.
func (f *Fleet) LongestLines(ctx context.Context, n int) (lines []WaitingLine, err error) {
	pipe := f.db.Redis.Pipeline()
	known, changed := pipe.SScan(ctx, linesKey, 0, "", db.PageSize), pipe.SScan(ctx, changedLinesKey, 0, "", db.PageSize)
	if _, err := pipe.Exec(ctx); err != nil {
		return nil, db.Unavailable(err)
	}
	some, _ := known.Val()
	more, _ := changed.Val()
	names := slices.Compact(slices.Sorted(slices.Values(append(some, more...))))
	sizes := make([]*redis.IntCmd, len(names))
	for i, name := range names {
		sizes[i] = pipe.ZCard(ctx, linePrefix+name)
	}
	if _, err := pipe.Exec(ctx); err != nil {
		return nil, db.Unavailable(err)
	}
	for i, name := range names {
		if size := sizes[i].Val(); size > 0 {
			lines = append(lines, WaitingLine{Line: db.ParseLine(name), Size: size})
		}
	}
	slices.SortStableFunc(lines, func(a, b WaitingLine) int { return cmp.Compare(b.Size, a.Size) })
	lines = lines[:min(n, len(lines))]
	overview := f.Recent(ctx)
	for i := range lines {
		lines[i].Why = overview.WhyWaiting(lines[i].Line, f.db.Now())
	}
	return lines, nil
}

// LinesOf lists, for each whole batch or caller, the lines in which the dispatcher last saw requests of it wait.
// It gives at most a few hundred for one.
func (f *Fleet) LinesOf(ctx context.Context, accounts ...admission.Account) ([][]admission.Line, error) {
	pipe, reads := f.db.Redis.Pipeline(), make([]*redis.ScanCmd, len(accounts))
	for i, a := range accounts {
		key := batchLinesPrefix + a.Batch
		if a.Batch == "" {
			key = callerLinesPrefix + a.Caller
		}
		reads[i] = pipe.SScan(ctx, key, 0, "", db.PageSize)
	}
	_, err := pipe.Exec(ctx)
	lines := make([][]admission.Line, len(accounts))
	for i, read := range reads {
		names, _ := read.Val()
		for _, name := range slices.Sorted(slices.Values(names)) {
			lines[i] = append(lines[i], db.ParseLine(name))
		}
	}
	return lines, db.Unavailable(err)
}
