package store

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/sumeq/sumeq/internal/admission"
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
func (w *Writes) batch(l admission.Line, before, after *Entry, billed Booking) {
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
		w.Add("UNLESS", batchIndex(l.Batch), "DEL", key)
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
	accounts := []admission.Account{{Caller: caller}}
	for i, name := range names {
		reads[i] = pipe.HGetAll(ctx, batchKey(name))
		accounts = append(accounts, admission.Account{Batch: name}, admission.Account{Caller: caller, Batch: name})
	}
	if _, err := pipe.Exec(ctx); err != nil {
		return nil, Unavailable(err)
	}
	standings, err := s.Standings(ctx, accounts...)
	fleet, batches := s.recentOverview(ctx), make([]request.Batch, len(names))
	for i, name := range names {
		batches[i] = describeBatch(admission.Account{Caller: caller, Batch: name}, reads[i].Val(), standings, &fleet)
	}
	return batches, err
}

func describeBatch(part admission.Account, fields map[string]string, standings admission.Standings, fleet *Overview) request.Batch {
	field := func(name string) int64 { return integer(fields[partPrefix(part.Caller)+name]) }
	whole := standings[admission.Account{Batch: part.Batch}]
	b := request.Batch{Name: part.Batch, Counts: map[request.State]int64{}, Flawed: field(flawedField), SpendUSDCents: field(centsField), Cap: standings[part].Usage()}
	var everyones int64
	for _, state := range request.States() {
		b.Counts[state] = field(string(state))
		b.Total, everyones = b.Total+b.Counts[state], everyones+integer(fields[string(state)])
	}
	// The operator's cap on the whole batch shows if it is the lower one, and gives away nothing of another caller.
	if c := whole.Usage(); c != nil && (b.Total > 0 || b.Cap != nil) && b.Total == everyones && whole.Charged == standings[part].Charged && (b.Cap == nil || c.USDCents < b.Cap.USDCents) {
		b.Cap = c
	}
	b.SpendNotes = Booking{Cents: b.SpendUSDCents, Pending: field(pendingField)}.Notes()
	if n := field(forgottenField); n > 0 {
		b.SpendNotes = append(b.SpendNotes, fmt.Sprintf("%d record(s) have expired. The spend includes them, and the counts do not.", n))
	}
	covers := func(caller, batch string) bool {
		return batch == part.Batch && (caller == "" || caller == cmp.Or(part.Caller, caller))
	}
	atCap := slices.ContainsFunc(fleet.State.Capped, func(h admission.CapHold) bool { return covers(h.Account.Caller, h.Account.Batch) })
	rejected := slices.ContainsFunc(fleet.State.Holds, func(h *admission.Hold) bool {
		return h.Reason == admission.Rejected && covers(h.Scope.Caller, h.Scope.Batch)
	})
	paused := whole.Paused || standings[part].Paused || standings[admission.Account{Caller: part.Caller}].Paused
	for a := range fleet.Paused { // to the operator it is paused too if all that waits is in one paused part
		waiting := integer(fields[partPrefix(a.Caller)+string(request.Queued)])
		paused = paused || (part.Caller == "" && a.Caller != "" && a.Batch == part.Batch && waiting > 0 && waiting == b.Counts[request.Queued])
	}
	switch waits := b.Counts[request.Queued] > 0; {
	case paused:
		b.State = request.BatchPaused
	case atCap && waits:
		b.State = request.BatchCapped
	case rejected && waits:
		b.State = request.BatchNeedsPerson
	case b.Open() > 0:
		b.State, b.ETASeconds = request.BatchRunning, eta(b, time.UnixMilli(field(startedField)))
	case b.NeedPerson() > 0:
		b.State, b.ETASeconds = request.BatchNeedsPerson, new(int64(0))
	default:
		b.State, b.ETASeconds = request.BatchDone, new(int64(0))
	}
	return b
}

func eta(b request.Batch, started time.Time) (seconds *int64) {
	judged := b.Counts[request.Completed] + b.Counts[request.Failed]
	if judged == 0 {
		return nil
	}
	return new(1 + int64(max(0, time.Since(started).Seconds())*float64(b.Open())/float64(judged)))
}
