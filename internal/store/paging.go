package store

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/sumeq/sumeq/internal/db"
	"github.com/sumeq/sumeq/request"
)

const (
	defaultLimit = 100
	// MaxLimit is the most items on a page, and the most that are looked at to fill one.
	// So a page takes the same time in any store, and a narrow filter gives short pages.
	MaxLimit = 1000
)

// A cursor is the last member that was looked at in the nth of a list's indexes.
type cursor struct {
	n      int
	member string
}

func (c cursor) String() string {
	return base64.RawURLEncoding.EncodeToString(fmt.Appendf(nil, "%d %s", c.n, c.member))
}

// PageLimit checks how many items a client asks for, and returns that or the default.
func PageLimit(p request.Paging) (int, error) {
	if p.Limit < 0 || p.Limit > MaxLimit {
		return 0, &request.InvalidError{Field: "limit", Reason: fmt.Sprintf("must be from 1 to %d", MaxLimit)}
	}
	return cmp.Or(p.Limit, defaultLimit), nil
}

func readPaging(p request.Paging) (limit int, c cursor, err error) {
	if limit, err = PageLimit(p); err != nil || p.Cursor == "" {
		return limit, c, err
	}
	text, decodeErr := base64.RawURLEncoding.DecodeString(p.Cursor)
	n, member, found := strings.Cut(string(text), " ")
	c.member = member
	if c.n, err = strconv.Atoi(n); err != nil || decodeErr != nil || !found || c.n < 0 {
		return 0, c, &request.InvalidError{Field: "cursor", Reason: "must be the next_cursor of the last page"}
	}
	return limit, c, nil
}

// A Page is a part of a list.
type Page struct {
	Entries []*Entry
	// Unread names the records on it that cannot be opened, and so may or may not match.
	Unread []error
	// Next is the cursor of the next page. It is empty on the last.
	Next string
	// Looked counts the records that were looked at. If they come in order of age, Reached is the last one's CreatedAt.
	Looked  int64
	Reached time.Time
}

// A Walk says how a page is looked for. It ends once the page is full, or at one of its bounds that is set.
type Walk struct {
	NewestFirst bool
	// Most is how many records may be looked at.
	Most     int
	Deadline time.Time
	// Keep, if it is set, picks among the entries that match the filter.
	Keep func(*Entry) (bool, error)
}

// isOver is false until a record has been looked at, so that the next walk always starts further on.
func (w Walk) isOver(looked int) bool {
	return looked > 0 && (looked == w.Most || (!w.Deadline.IsZero() && time.Now().After(w.Deadline)))
}

// take adds a record to the page, if it belongs there.
func (page *Page) take(r Result, f Filter, w Walk) (err error) {
	keep := r.Err == nil && f.Match(r.Entry)
	if keep && w.Keep != nil {
		keep, err = w.Keep(r.Entry)
	}
	if keep {
		page.Entries = append(page.Entries, r.Entry)
	} else if r.Err != nil && !errors.Is(r.Err, request.ErrNotFound) {
		page.Unread = append(page.Unread, r.Err)
	}
	return err
}

// Page returns a page of the entries that match.
func (s *Store) Page(ctx context.Context, f Filter, p request.Paging, newestFirst bool) (Page, error) {
	return s.Walk(ctx, f, p, Walk{NewestFirst: newestFirst, Most: MaxLimit})
}

// Walk is Page with other bounds.
func (s *Store) Walk(ctx context.Context, f Filter, p request.Paging, w Walk) (page Page, err error) {
	limit, at, err := readPaging(p)
	err = cmp.Or(err, f.Check())
	indexes := f.indexes()
	looked := 0
	isOver := func() bool { return len(page.Entries) == limit || w.isOver(looked) }
	for err == nil && at.n < len(indexes) {
		if isOver() {
			page.Next = at.String()
			break
		}
		n := min(max(limit-len(page.Entries), looked), MaxLimit)
		if w.Most > 0 {
			n = min(n, w.Most-looked)
		}
		var members []string
		var results []Result
		if members, results, err = s.readOn(ctx, indexes[at.n], f, at.member, n, w.NewestFirst); err != nil {
			break
		}
		// A cursor shows an id, so it must not come from another caller's part of a batch.
		mayBeOthers := func(r Result) bool { return r.Err != nil || r.Entry.Caller != f.Caller }
		if f.hasCallerIndex() && indexes[0] == batchIndex(f.Batch) && slices.ContainsFunc(results, mayBeOthers) {
			indexes = []string{callerIndex(f.Caller)} // it has the same order
			continue
		}
		taken := 0
		for ; taken < len(members) && !isOver() && err == nil; taken, looked = taken+1, looked+1 {
			at.member, err = members[taken], page.take(results[taken], f, w)
		}
		if taken > 0 && !f.byState() {
			page.Reached, _ = db.SplitMember(at.member)
		}
		if taken == len(members) && len(members) < n {
			at = cursor{n: at.n + 1}
		}
	}
	page.Looked = int64(looked)
	s.Explain(ctx, page.Entries...)
	return page, err
}

// readOn reads up to n members of an index after one, and their records.
func (s *Store) readOn(ctx context.Context, index string, f Filter, after string, n int, backwards bool) ([]string, []Result, error) {
	span := redis.ZRangeBy{Min: "(" + max(after, db.Stamp(f.from())), Max: "+", Count: int64(n)}
	read := s.rdb.ZRangeByLex
	if backwards {
		read, span.Min = s.rdb.ZRevRangeByLex, "("+db.Stamp(f.from())
		if after != "" {
			span.Max = "(" + after
		}
	}
	members, err := read(ctx, index, &span).Result()
	if err != nil {
		return nil, nil, db.Unavailable(err)
	}
	results := s.LoadMany(ctx, memberIDs(members))
	return members, results, FirstUnavailable(results)
}

// A ListedBatch is a batch's name, and the cursor of the batches after it.
type ListedBatch struct{ Name, Cursor string }

// Batches lists up to p.Limit of a caller's batches, or of all for the empty name, newest first.
func (s *Store) Batches(ctx context.Context, caller string, p request.Paging) (batches []ListedBatch, err error) {
	n, at, err := readPaging(p) // its number is the time of the batch's first request
	if err != nil {
		return nil, err
	}
	key, score := batchesKey(caller), strconv.Itoa(at.n)
	pipe := s.rdb.Pipeline()
	asOld := pipe.ZRevRangeByScoreWithScores(ctx, key, &redis.ZRangeBy{Min: score, Max: score})
	older := redis.ZRangeBy{Min: "-inf", Max: "(" + score, Count: int64(n)}
	if at == (cursor{}) {
		older.Max = "+inf"
	}
	rest := pipe.ZRevRangeByScoreWithScores(ctx, key, &older)
	_, err = pipe.Exec(ctx)
	for _, z := range slices.Concat(asOld.Val(), rest.Val()) {
		name, _ := z.Member.(string)
		if place := (cursor{int(z.Score), name}); len(batches) < n && (place.n != at.n || name < at.member) {
			batches = append(batches, ListedBatch{name, place.String()})
		}
	}
	return batches, db.Unavailable(err)
}
