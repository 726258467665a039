package store

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"github.com/sumeq/sumeq/internal/db"
	"github.com/sumeq/sumeq/request"
)

// aliasHashes is how many hashes hold the aliases.
// With a million requests each is still small enough for Redis's compact form.
const aliasHashes = 8192

// aliasPlace is where the id of the request with a job id, or with one of Sume's request_ids, is kept.
func aliasPlace(alias string) (key, field string) {
	sum := db.Digest(alias)
	return fmt.Sprintf("sumeq:alias:%x", binary.BigEndian.Uint16(sum)%aliasHashes), base64.RawURLEncoding.EncodeToString(sum[2:8])
}

func (w *recordWrites) aliases(before, after *Entry) {
	was, is := before.Aliases(), after.Aliases()
	for _, alias := range was {
		if !slices.Contains(is, alias) {
			key, field := aliasPlace(alias)
			w.Add("HDEL", key, field)
		}
	}
	for _, alias := range is {
		if !slices.Contains(was, alias) {
			key, field := aliasPlace(alias)
			w.Add("HSET", key, field, after.ID)
		}
	}
}

// ByAlias reads the request that has had a job with this id, or a failed call with this request_id.
func (s *Store) ByAlias(ctx context.Context, alias string) (*Entry, error) {
	ids, err := db.ReadSpread(ctx, s.db, []string{alias}, aliasPlace)
	if err != nil || ids[0] == "" {
		return nil, cmp.Or(err, request.ErrNotFound)
	}
	e, err := s.Load(ctx, ids[0])
	if err == nil && !slices.Contains(e.Aliases(), alias) {
		return nil, request.ErrNotFound
	}
	return e, err
}

// Find reads the request that has this id, or else this alias.
func (s *Store) Find(ctx context.Context, text string) (*Entry, error) {
	e, err := s.Load(ctx, text)
	if _, expired := errors.AsType[Receipt](err); errors.Is(err, request.ErrNotFound) && !expired {
		return s.ByAlias(ctx, text)
	}
	return e, err
}
