package store

import (
	"context"
	"encoding/base64"
	"slices"

	"github.com/redis/go-redis/v9"

	"github.com/sumeq/sumeq/internal/db"
)

// A file that is run again may have other ids for the same work, as after a spreadsheet has rewritten them.
// So each likeness has a sorted set of its rows. A member is a mark for the row's batch, and then its id.
func likenessKey(likeness string) string { return "sumeq:alike:" + likeness[:min(len(likeness), 16)] }

const batchMarkBytes = 4

func batchMark(batch string) string {
	return base64.RawURLEncoding.EncodeToString(db.Digest(batch))[:batchMarkBytes]
}

func (e *Entry) likenessPosition() position {
	if e.Likeness == "" {
		return position{}
	}
	return position{key: likenessKey(e.Likeness), member: batchMark(e.Batch) + e.ID}
}

// A Likeness selects the stored rows that look alike, in one batch or, for the empty name, in any.
type Likeness struct {
	Likeness string `json:"likeness"`
	Batch    string `json:"batch,omitzero"`
}

// Alike returns the ids of the rows that have each likeness.
func (s *Store) Alike(ctx context.Context, wanted []Likeness) (map[Likeness][]string, error) {
	const most = 100_000
	seen := map[[2]string]bool{} // each part of an index is read once, however many likenesses lead to it
	wanted = slices.DeleteFunc(slices.Clone(wanted), func(l Likeness) bool {
		part := [2]string{likenessKey(l.Likeness), batchMark(l.Batch)}
		again := seen[part]
		seen[part] = true
		return again
	})
	keys := make([]string, len(wanted))
	for i, l := range wanted {
		keys[i] = likenessKey(l.Likeness)
	}
	if some, err := s.anyExists(ctx, keys); !some {
		return nil, err
	}
	pipe, reads := s.rdb.Pipeline(), make([]*redis.StringSliceCmd, len(wanted))
	for i, l := range wanted {
		span := redis.ZRangeBy{Min: "-", Max: "+", Count: most}
		if l.Batch != "" {
			span.Min, span.Max = "["+batchMark(l.Batch), "("+batchMark(l.Batch)+"\xff"
		}
		reads[i] = pipe.ZRangeByLex(ctx, keys[i], &span)
	}
	_, err := pipe.Exec(ctx)
	ids := map[Likeness][]string{}
	for i, read := range reads {
		for _, member := range read.Val() {
			ids[wanted[i]] = append(ids[wanted[i]], member[batchMarkBytes:])
		}
	}
	return ids, db.Unavailable(err)
}
