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
}

// Page returns a page of the entries that match.
func (s *Store) Page(ctx context.Context, f Filter, p request.Paging, newestFirst bool) (page Page, err error) {
	limit, at, err := readPaging(p)
	err = cmp.Or(err, f.Check())
	indexes := f.indexes()
	for looked := 0; err == nil && at.n < len(indexes); {
		if len(page.Entries) == limit || looked >= MaxLimit {
			page.Next = at.String()
			break
		}
		n := min(max(limit-len(page.Entries), looked), MaxLimit-looked)
		var members []string
		var results []Result
		if members, results, err = s.readOn(ctx, indexes[at.n], f, at.member, n, newestFirst); err != nil {
			break
		}
		// A cursor shows an id, so it must not come from another caller's part of a batch.
		if own := callerIndex(f.Caller); f.hasCallerIndex() && indexes[0] != own && slices.ContainsFunc(results, func(r Result) bool { return r.Err != nil || r.Entry.Caller != f.Caller }) {
			indexes = []string{own} // it has the same order
			continue
		}
		taken := 0
		for ; taken < len(members) && len(page.Entries) < limit; taken++ {
			at.member = members[taken]
			if r := results[taken]; r.Err == nil && f.Match(r.Entry) {
				page.Entries = append(page.Entries, r.Entry)
			} else if r.Err != nil && !errors.Is(r.Err, request.ErrNotFound) {
				page.Unread = append(page.Unread, r.Err)
			}
		}
		looked += taken
		if taken == len(members) && len(members) < n {
			at = cursor{n: at.n + 1}
		}
	}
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
