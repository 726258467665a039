package store

import (
	"context"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/sumeq/sumeq/internal/admission"
	"github.com/sumeq/sumeq/internal/db"
	"github.com/sumeq/sumeq/internal/ledger"
)

// When a batch's last record has expired, its sums are deleted, and its name starts afresh. But a cap covers a batch's
// whole life, so under any cap all of the sums stay, until the cap is removed.

// emptyBatchesKey lists accounts of batches that have no record, until ForgetBatches has seen to them.
const emptyBatchesKey = "sumeq:empty-batches"

// NoteIfEmpty adds the write that lists a batch's account if the batch has no record, as when its cap is removed.
func NoteIfEmpty(w *db.Writes, a admission.Account) {
	w.Add("UNLESS", batchIndex(a.Batch), "SADD", emptyBatchesKey, db.AccountName(a))
}

// A BatchWalk is a place in one walk over all keys.
type BatchWalk struct {
	cursor uint64
	done   bool
}

// FindEmptyBatches walks on by one page, and lists the empty batches on it. Earlier releases left some unlisted.
func (s *Store) FindEmptyBatches(ctx context.Context, walk *BatchWalk) error {
	if walk.done {
		return nil
	}
	accounts, next, err := s.ledger.BatchAccounts(ctx, walk.cursor)
	if err != nil {
		return err
	}
	var w db.Writes
	for _, a := range accounts {
		NoteIfEmpty(&w, a)
	}
	if err = s.db.Write(ctx, w); err == nil {
		walk.cursor, walk.done = next, next == 0
	}
	return err
}

// ForgetBatches sees to the listed empty batches, until none is left or the deadline comes.
func (s *Store) ForgetBatches(ctx context.Context, deadline time.Time) error {
	for time.Now().Before(deadline) {
		names, err := s.rdb.SRandMemberN(ctx, emptyBatchesKey, db.PageSize).Result()
		if len(names) == 0 {
			return db.Unavailable(err)
		}
		if err := s.forgetBatches(ctx, names); err != nil {
			return err
		}
	}
	return nil
}

func (s *Store) forgetBatches(ctx context.Context, names []string) error {
	pipe, reads := s.rdb.Pipeline(), make([]*redis.MapStringStringCmd, len(names))
	for i, name := range names {
		reads[i] = pipe.HGetAll(ctx, batchKey(db.ParseAccount(name).Batch))
	}
	if _, err := pipe.Exec(ctx); err != nil {
		return db.Unavailable(err)
	}
	accounts := make([][]admission.Account, len(names))
	for i, name := range names {
		accounts[i] = accountsOfBatch(db.ParseAccount(name), reads[i].Val())
	}
	standings, err := s.ledger.Standings(ctx, slices.Concat(accounts...)...)
	if err != nil {
		return err
	}
	var w db.Writes
	for i, name := range names {
		forgetBatch(&w, accounts[i], standings)
		w.Add("SREM", emptyBatchesKey, name)
	}
	return s.db.Write(ctx, w)
}

// accountsOfBatch lists the whole batch's account, then the known one, and those of the parts that its hash counts.
func accountsOfBatch(known admission.Account, fields map[string]string) []admission.Account {
	accounts := slices.Compact([]admission.Account{{Batch: known.Batch}, known})
	for field := range fields {
		caller, _, isPart := strings.Cut(field, "\t")
		if part := (admission.Account{Caller: caller, Batch: known.Batch}); isPart && !slices.Contains(accounts, part) {
			accounts = append(accounts, part)
		}
	}
	return accounts
}

// forgetBatch adds the writes for a batch with these accounts. Each checks that no record or cap has come meanwhile.
func forgetBatch(w *db.Writes, accounts []admission.Account, standings admission.Standings) {
	key, ifEmpty := batchKey(accounts[0].Batch), []string{"UNLESS", batchIndex(accounts[0].Batch)}
	for _, a := range accounts {
		if charged := standings[a].Charged[admission.ForLife]; charged > 0 {
			// Older data has lost the spend, and kept the cap's use.
			w.Add(slices.Concat(ifEmpty, []string{"HSETNX", key, partPrefix(a.Caller) + centsField, strconv.FormatInt(charged, 10)})...)
		}
	}
	ledger.ForgetBatch(w, accounts, ifEmpty, key)
}
