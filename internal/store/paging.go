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

// readPaging checks what a client asks for.
func readPaging(p request.Paging) (limit int, c cursor, err error) {
	if p.Limit < 0 || p.Limit > MaxLimit {
		return 0, c, &request.InvalidError{Field: "limit", Reason: fmt.Sprintf("must be from 1 to %d", MaxLimit)}
	}
	limit = cmp.Or(p.Limit, defaultLimit)
	if p.Cursor == "" {
		return limit, c, nil
	}
	text, decodeErr := base64.RawURLEncoding.DecodeString(p.Cursor)
	n, member, found := strings.Cut(string(text), " ")
	c.member = member
	if c.n, err = strconv.Atoi(n); err != nil || decodeErr != nil || !found || c.n < 0 {
		return 0, c, &request.InvalidError{Field: "cursor", Reason: "must be the next_cursor of the last page"}
	}
	return limit, c, nil
}

// Requests returns a page of the records that match, oldest first.
func (s *Store) Requests(ctx context.Context, f request.Filter, p request.Paging) (page request.Page, err error) {
	entries, next, err := s.Page(ctx, Filter(f), p, false)
	for _, e := range entries {
		page.Requests = append(page.Requests, e.Record)
	}
	page.NextCursor = next
	return page, err
}

// Page returns a page of the entries that match, and the cursor of the next page. It passes over those that cannot be opened.
func (s *Store) Page(ctx context.Context, f Filter, p request.Paging, newestFirst bool) (entries []*Entry, next string, err error) {
	limit, at, err := readPaging(p)
	indexes := f.indexes()
	for looked := 0; err == nil && at.n < len(indexes); {
		if len(entries) == limit || looked >= MaxLimit {
			next = at.String()
			break
		}
		n := min(max(limit-len(entries), looked), MaxLimit-looked)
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
		for ; taken < len(members) && len(entries) < limit; taken++ {
			at.member = members[taken]
			if results[taken].Err == nil && f.Match(results[taken].Entry) {
				entries = append(entries, results[taken].Entry)
			}
		}
		looked += taken
		if taken == len(members) && len(members) < n {
			at = cursor{n: at.n + 1}
		}
	}
	s.Explain(ctx, entries...)
	return entries, next, err
}

// readOn reads up to n members of an index after one, and their records.
func (s *Store) readOn(ctx context.Context, index string, f Filter, after string, n int, backwards bool) ([]string, []Result, error) {
	span := redis.ZRangeBy{Min: "(" + max(after, stamp(f.from())), Max: "+", Count: int64(n)}
	read := s.rdb.ZRangeByLex
	if backwards {
		read, span.Min = s.rdb.ZRevRangeByLex, "("+stamp(f.from())
		if after != "" {
			span.Max = "(" + after
		}
	}
	members, err := read(ctx, index, &span).Result()
	if err != nil {
		return nil, nil, Unavailable(err)
	}
	results := s.LoadMany(ctx, memberIDs(members))
	return members, results, firstUnavailable(results)
}

// Batches returns a page of the batches that match, newest first.
func (s *Store) Batches(ctx context.Context, f request.BatchFilter, p request.Paging) (page request.BatchPage, err error) {
	limit, at, err := readPaging(p)
	if err == nil && f.State != "" && !slices.Contains(request.BatchStates(), f.State) {
		err = &request.InvalidError{Field: "state", Reason: fmt.Sprintf("must be one of %v", request.BatchStates())}
	}
	if err != nil {
		return page, err
	}
	n := limit
	if f.State != "" {
		n = MaxLimit
	}
	places, err := s.batchesAfter(ctx, f.Caller, at, n)
	names := make([]string, len(places))
	for i, place := range places {
		names[i] = place.member
	}
	batches, readErr := s.batches(ctx, f.Caller, names...)
	for i, b := range batches {
		if b.Total > 0 && b.State == cmp.Or(f.State, b.State) {
			page.Batches = append(page.Batches, b)
		}
		if len(page.Batches) == limit || i == n-1 {
			page.NextCursor = places[i].String()
			break
		}
	}
	return page, errors.Join(err, readErr)
}

// batchesAfter lists up to n batches, each as the time of its first request and its name.
func (s *Store) batchesAfter(ctx context.Context, caller string, at cursor, n int) (places []cursor, err error) {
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
		if place := (cursor{int(z.Score), name}); len(places) < n && (place.n != at.n || name < at.member) {
			places = append(places, place)
		}
	}
	return places, Unavailable(err)
}
