package store

import (
	"context"

	"github.com/redis/go-redis/v9"
)

// A file that is run again may have other ids for the same work, as after a spreadsheet has rewritten them.
// So the latest row with each likeness is kept, in hashes that are spread out to stay compact.
func likenessPlace(likeness string) (key, field string) {
	return "sumeq:alike:" + likeness[:2], likeness[2:]
}

func (w *Writes) likeness(before, after *Entry) {
	if before.Likeness == after.Likeness {
		return
	}
	if before.Likeness != "" {
		key, field := likenessPlace(before.Likeness)
		w.Add("HDEL", key, field)
	}
	if after.Likeness != "" {
		key, field := likenessPlace(after.Likeness)
		w.Add("HSET", key, field, after.ID)
	}
}

// Alike returns, for each likeness, the id of the latest row that was stored with it, or the empty string.
func (s *Store) Alike(ctx context.Context, likenesses []string) ([]string, error) {
	return s.readSpread(ctx, likenesses, likenessPlace)
}

// readSpread reads one field for each name, from hashes over which place spreads them. A missing one is empty.
func (s *Store) readSpread(ctx context.Context, names []string, place func(string) (key, field string)) ([]string, error) {
	fields, indexes := map[string][]string{}, map[string][]int{}
	for i, name := range names {
		key, field := place(name)
		fields[key], indexes[key] = append(fields[key], field), append(indexes[key], i)
	}
	pipe, reads := s.rdb.Pipeline(), map[string]*redis.SliceCmd{}
	for key := range fields {
		reads[key] = pipe.HMGet(ctx, key, fields[key]...)
	}
	_, err := pipe.Exec(ctx)
	values := make([]string, len(names))
	for key, read := range reads {
		for n, value := range texts(read.Val()) {
			values[indexes[key][n]] = value
		}
	}
	return values, Unavailable(err)
}
