package store

import (
	"context"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/sumeq/sumeq/internal/admission"
	"github.com/sumeq/sumeq/internal/db"
	"github.com/sumeq/sumeq/internal/ledger"
	"github.com/sumeq/sumeq/internal/lifecycle"
	"github.com/sumeq/sumeq/request"
)

// A batch's hash counts its requests by state, beside the fields below. The same
// fields, after a caller's name and a tab, count that caller's part of the batch.
const (
	centsField     = "cents"
	pendingField   = "pending"
	flawedField    = "flawed"
	forgottenField = "forgotten"
	// excusedPrefix and a state count those of its stopped or flawed requests that need nobody.
	excusedPrefix = "excused:"
	// timedField counts the jobs that have ended, and millisField sums up their times at Sume.
	timedField, millisField = "timed", "millis"
)

// batchesKey has a caller's batches, or all for the empty name, by the time of their first request.
func batchesKey(caller string) string { return "sumeq:batches:" + caller }

func partPrefix(caller string) string {
	if caller == "" {
		return ""
	}
	return caller + "\t"
}

// batch counts a change to one of a batch's requests.
func (w *recordWrites) batch(l admission.Line, before, after *Entry, billed lifecycle.Booking) {
	key := batchKey(l.Batch)
	for _, account := range l.Accounts() {
		if account.ChargedByDay() {
			continue
		}
		prefix := partPrefix(account.Caller)
		fieldIf := func(counts bool, field string) string {
			if !counts {
				return ""
			}
			return prefix + field
		}
		w.Recount(key, fieldIf(before.ID != "", string(before.State)), fieldIf(after.ID != "", string(after.State)))
		w.Recount(key, fieldIf(before.Flawed(), flawedField), fieldIf(after.Flawed(), flawedField))
		w.Recount(key,
			fieldIf(before.Excused(), excusedPrefix+string(before.State)), fieldIf(after.Excused(), excusedPrefix+string(after.State)))
		w.Increase(key, prefix+centsField, billed.Cents)
		w.Increase(key, prefix+pendingField, billed.Pending)
		if before.State == request.Submitted && (after.State == request.Completed || after.State == request.Failed) {
			w.Increase(key, prefix+timedField, 1)
			w.Increase(key, prefix+millisField, max(0, after.EndedAt.Sub(after.SubmittedAt).Milliseconds()))
		}
		if after.ID == "" {
			w.Increase(key, prefix+forgottenField, 1)
			w.Add("UNLESS", batchIndex(l.Batch), "ZREM", batchesKey(account.Caller), l.Batch)
		} else if before.ID == "" {
			w.Add("ZADD", batchesKey(account.Caller), "NX", db.Millis(after.CreatedAt), l.Batch)
		}
	}
	if after.ID == "" {
		NoteIfEmpty(&w.Writes, admission.Account{Batch: l.Batch})
	}
}

// BatchCounts is what has been counted of a batch, or of one caller's part of it.
type BatchCounts struct {
	States map[request.State]int64
	// Total counts the records, Flawed the completed ones that ended oddly, and Forgotten those that have expired.
	Total, Flawed, Forgotten int64
	Troubles                 Troubles
	Billed                   lifecycle.Booking
	// JobTime is the mean time of its jobs at Sume, or 0 until one has ended.
	JobTime time.Duration
}

// BatchParts has the counts of each caller's part of a batch, and under the empty name those of the whole.
// The default caller has no part of its own.
type BatchParts map[string]BatchCounts

// CountBatches reads the counts of batches. One that does not exist has none.
func (s *Store) CountBatches(ctx context.Context, names ...string) ([]BatchParts, error) {
	pipe, reads := s.rdb.Pipeline(), make([]*redis.MapStringStringCmd, len(names))
	for i, name := range names {
		reads[i] = pipe.HGetAll(ctx, batchKey(name))
	}
	_, err := pipe.Exec(ctx)
	batches := make([]BatchParts, len(names))
	for i, name := range names {
		batches[i] = BatchParts{}
		for _, part := range accountsOfBatch(admission.Account{Batch: name}, reads[i].Val()) {
			batches[i][part.Caller] = decodeCounts(reads[i].Val(), partPrefix(part.Caller))
		}
	}
	return batches, db.Unavailable(err)
}

func decodeCounts(fields map[string]string, prefix string) BatchCounts {
	field := func(name string) int64 { return db.Integer(fields[prefix+name]) }
	c := BatchCounts{
		States: map[request.State]int64{}, Flawed: field(flawedField), Forgotten: field(forgottenField),
		Billed: lifecycle.Booking{Cents: field(centsField), Pending: field(pendingField)},
	}
	for _, state := range request.States() {
		c.States[state] = field(string(state))
		c.Total += c.States[state]
	}
	c.Troubles = Troubles{
		request.Archived:  c.States[request.Archived] - field(excusedPrefix+string(request.Archived)),
		request.Failed:    c.States[request.Failed] - field(excusedPrefix+string(request.Failed)),
		request.Completed: c.Flawed - field(excusedPrefix+string(request.Completed)),
	}
	if timed := field(timedField); timed > 0 {
		c.JobTime = time.Duration(max(1, field(millisField)/timed)) * time.Millisecond
	}
	return c
}

// AnyWaits reports whether one of the accounts has a queued request.
func (s *Store) AnyWaits(ctx context.Context, accounts []admission.Account) (bool, error) {
	pipe := s.rdb.Pipeline()
	var callers []admission.Account
	var counts []*redis.SliceCmd
	for _, a := range accounts {
		if a.Batch == "" {
			callers = append(callers, a)
		} else {
			counts = append(counts, pipe.HMGet(ctx, batchKey(a.Batch), partPrefix(a.Caller)+string(request.Queued)))
		}
	}
	if _, err := pipe.Exec(ctx); err != nil {
		return false, db.Unavailable(err)
	}
	states, err := s.ledger.Accounts(ctx, callers...)
	return slices.ContainsFunc(states, func(a ledger.AccountState) bool { return a.Queued > 0 }) ||
		slices.ContainsFunc(counts, func(n *redis.SliceCmd) bool { return db.Integer(db.Texts(n.Val())[0]) > 0 }), err
}
