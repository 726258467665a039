package store

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/sumeq/sumeq/internal/admission"
	"github.com/sumeq/sumeq/internal/db"
	"github.com/sumeq/sumeq/internal/retrypolicy"
	"github.com/sumeq/sumeq/internal/validate"
	"github.com/sumeq/sumeq/request"
)

const (
	// ReceiptLife is how long a receipt outlives its record.
	ReceiptLife = 400 * 24 * time.Hour
	// forgottenKey has one member, whose score is the latest time at which a record that has expired had ended.
	forgottenKey = "sumeq:forgotten"
)

// receiptStates numbers the states in which a record can expire. The order is part of the stored format.
var receiptStates = []request.State{request.Completed, request.Failed, request.Canceled, request.Expired}

// A Receipt is all that stays of a request after its record has expired: enough to know it when it is enqueued
// again. It is stored as these bytes, big-endian. As an error it is a request.ErrNotFound.
type Receipt struct {
	State uint8
	// Ended and Issued are Unix seconds. Cents is -1 if the cost is unknown.
	Ended, Issued uint32
	Cents         int32
	// Caller and Work are the start of the SHA-256 of the caller's name, and of the first idempotency key.
	Caller [4]byte
	Work   [6]byte
}

// receiptPlace spreads the receipts over 256 hashes, since a key for each would double their memory.
func receiptPlace(id string) (key, field string) {
	sum := sha256.Sum256([]byte(validate.FoldID(id)))
	return receiptsKey(sum[0]), base64.RawURLEncoding.EncodeToString(sum[1:11])
}

func receiptsKey(n byte) string { return fmt.Sprintf("sumeq:receipts:%02x", n) }

func (w *recordWrites) receipt(e *Entry) {
	r := Receipt{
		State: uint8(slices.Index(receiptStates, e.State)), Ended: uint32(e.EndedAt.Unix()), Issued: uint32(e.Now.Unix()), Cents: -1,
		Caller: [4]byte(db.Digest(e.Caller)), Work: WorkOf(e.NthKey(0)),
	}
	if e.CostUSDCents != nil {
		r.Cents = int32(*e.CostUSDCents)
	}
	value, _ := binary.Append(nil, binary.BigEndian, r) // its size is fixed
	key, field := receiptPlace(e.ID)
	w.Add("HSET", key, field, string(value))
	w.Add("ZADD", forgottenKey, "GT", db.Millis(e.EndedAt), "ended")
}

// decodeReceipt returns a Receipt, or ErrCorrupt.
func decodeReceipt(value string) error {
	var r Receipt
	if _, err := binary.Decode([]byte(value), binary.BigEndian, &r); err != nil || int(r.State) >= len(receiptStates) {
		return ErrCorrupt
	}
	return r
}

func (r Receipt) endedAt() time.Time { return time.Unix(int64(r.Ended), 0).UTC() }

func (r Receipt) Error() string {
	return fmt.Sprintf("not found: it ended as %s on %s, and its record has expired", receiptStates[r.State], admission.Day(r.endedAt()))
}

// Unwrap returns request.ErrNotFound.
func (Receipt) Unwrap() error { return request.ErrNotFound }

// WorkOf stands for an id, a kind and an input, given their first idempotency key.
func WorkOf(firstKey string) [6]byte { return [6]byte(db.Digest(firstKey)) }

// SameWork reports whether the request had c's id, kind and input.
func (r Receipt) SameWork(c validate.Checked) bool { return r.Work == WorkOf(c.Key) }

// BelongsTo reports whether the request was this caller's.
func (r Receipt) BelongsTo(caller string) bool { return r.Caller == [4]byte(db.Digest(caller)) }

// Record fills in, on the record of a repeat, how the request ended.
func (r Receipt) Record(repeat request.Record) request.Record {
	repeat.State, repeat.CreatedAt, repeat.UpdatedAt, repeat.EndedAt = receiptStates[r.State], r.endedAt(), r.endedAt(), r.endedAt()
	if r.Cents >= 0 {
		repeat.CostUSDCents = new(int64(r.Cents))
	}
	repeat.Error = &request.Failure{
		Action: string(retrypolicy.Fix), Code: retrypolicy.CodeRecordExpired,
		Message: "the record has expired, and any artifacts' links with it; nothing was bought now. Use a new id to buy it again",
	}
	return repeat
}

// mayHaveReceipt reports whether one of the ids has a receipt, or Redis cannot say.
func (s *Store) mayHaveReceipt(ctx context.Context, ids []string) bool {
	if until, err := s.ForgottenUntil(ctx); err == nil && until.IsZero() {
		return false
	}
	receipts, err := db.ReadSpread(ctx, s.db, ids, receiptPlace)
	return err != nil || cmp.Or(receipts...) != ""
}

// ForgottenUntil is the time up to which ended requests may have lost their record. It is zero if none has.
func (s *Store) ForgottenUntil(ctx context.Context) (time.Time, error) {
	ms, err := s.rdb.ZScore(ctx, forgottenKey, "ended").Result()
	if errors.Is(err, redis.Nil) {
		return time.Time{}, nil
	}
	return time.UnixMilli(int64(ms)).UTC(), db.Unavailable(err)
}

// A ReceiptWalk is a place in the endless walk over all receipts.
type ReceiptWalk struct {
	Hash   byte
	cursor uint64
}

// ForgetReceipts walks on by one page, and deletes the receipts on it that were issued before a time.
func (s *Store) ForgetReceipts(ctx context.Context, walk *ReceiptWalk, before time.Time) error {
	key := receiptsKey(walk.Hash)
	pairs, next, err := s.rdb.HScan(ctx, key, walk.cursor, "", 2*db.PageSize).Result()
	if err != nil {
		return db.Unavailable(err)
	}
	var w db.Writes
	for pair := range slices.Chunk(pairs, 2) {
		if r, ok := errors.AsType[Receipt](decodeReceipt(pair[1])); ok && int64(r.Issued) < before.Unix() {
			w.Add("HDEL", key, pair[0])
		}
	}
	walk.cursor = next
	if next == 0 {
		walk.Hash++
	}
	return s.db.Write(ctx, w)
}
