package store

import (
	"context"
	"fmt"

	"github.com/redis/go-redis/v9"

	"github.com/sumeq/sumeq/internal/admission"
	"github.com/sumeq/sumeq/internal/lifecycle"
	"github.com/sumeq/sumeq/request"
)

// A batch's hash counts its requests by state, beside the fields below. The same
// fields, after a caller's name and a tab, count that caller's part of the batch.
const (
	centsField     = "cents"
	pendingField   = "pending"
	flawedField    = "flawed"
	startedField   = "started"
	forgottenField = "forgotten"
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
func (w *Writes) batch(l admission.Line, before, after *Entry, billed lifecycle.Booking) {
	key := batchKey(l.Batch)
	for _, account := range l.Accounts() {
		if account.Daily() {
			continue
		}
		prefix := partPrefix(account.Caller)
		state := func(e *Entry) string {
			if e.ID == "" {
				return ""
			}
			return prefix + string(e.State)
		}
		w.recount(key, state(before), state(after))
		w.increase(key, prefix+flawedField, after.flawed()-before.flawed())
		w.increase(key, prefix+centsField, billed.Cents)
		w.increase(key, prefix+pendingField, billed.Pending)
		if before.JobID == "" && after.JobID != "" {
			w.Add("HSETNX", key, prefix+startedField, millis(after.SubmittedAt))
		}
		if after.ID == "" {
			w.increase(key, prefix+forgottenField, 1)
			w.Add("UNLESS", batchIndex(l.Batch), "ZREM", batchesKey(account.Caller), l.Batch)
		} else if before.ID == "" || before.format1 {
			w.Add("ZADD", batchesKey(account.Caller), "NX", millis(after.CreatedAt), l.Batch)
		}
	}
	if after.ID == "" {
		w.noteIfEmpty(admission.Account{Batch: l.Batch})
	}
}

// flawed is what the request adds to its batch's count of that name, which format 1 did not keep.
func (e *Entry) flawed() int64 {
	if e.State == request.Completed && !e.format1 && (e.Error != nil || (e.Save != nil && e.Save.State == request.DeliveryFailed)) {
		return 1
	}
	return 0
}

// Batch reads a batch's progress. With a caller it reads only that caller's part.
// A batch exists while it has a record or a cap.
func (s *Store) Batch(ctx context.Context, name, caller string) (request.Batch, error) {
	batches, err := s.batches(ctx, caller, name)
	if err != nil {
		return request.Batch{}, err
	}
	if b := batches[0]; name != "" && (b.Total > 0 || b.Cap != nil) {
		return b, nil
	}
	return request.Batch{}, fmt.Errorf("batch %q: %w", name, request.ErrNotFound)
}

// batches reads batches as a caller sees them, or whole for the empty name.
func (s *Store) batches(ctx context.Context, caller string, names ...string) ([]request.Batch, error) {
	pipe, reads := s.rdb.Pipeline(), make([]*redis.MapStringStringCmd, len(names))
	for i, name := range names {
		reads[i] = pipe.HGetAll(ctx, batchKey(name))
	}
	if _, err := pipe.Exec(ctx); err != nil {
		return nil, Unavailable(err)
	}
	fleet, views := s.recentOverview(ctx), make([]batchView, len(names))
	accounts := []admission.Account{{Caller: caller}}
	for i, name := range names {
		views[i] = batchView{part: admission.Account{Caller: caller, Batch: name}, fields: reads[i].Val(), fleet: &fleet}
		accounts = append(accounts, admission.Account{Batch: name}, views[i].shownPart())
	}
	standings, err := s.Standings(ctx, accounts...)
	batches := make([]request.Batch, len(names))
	for i, view := range views {
		view.standings = standings
		batches[i] = view.describe()
	}
	return batches, err
}
