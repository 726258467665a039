package store

import (
	"context"
	"fmt"
	"time"

	"github.com/sumeq/sumeq/internal/admission"
	"github.com/sumeq/sumeq/request"
)

// A batch's hash counts its requests by state, beside the fields below. The same
// fields, after a caller's name and a tab, count that caller's part of the batch.
const (
	centsField     = "cents"
	pendingField   = "pending"
	startedField   = "started"
	forgottenField = "forgotten"
)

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
		w.increase(key, prefix+centsField, billed.Cents)
		w.increase(key, prefix+pendingField, billed.Pending)
		if before.JobID == "" && after.JobID != "" {
			w.Add("HSETNX", key, prefix+startedField, millis(after.SubmittedAt))
		}
		if after.ID == "" {
			w.increase(key, prefix+forgottenField, 1)
		}
	}
	if after.ID == "" {
		w.Add("DELWITH", key, batchIndex(l.Batch))
	}
}

// Batch reads a batch's progress. With a caller it reads only that caller's part.
// A batch exists while it has a record or a cap.
func (s *Store) Batch(ctx context.Context, name, caller string) (request.Batch, error) {
	whole, part := admission.Account{Batch: name}, admission.Account{Caller: caller, Batch: name}
	fields, err := s.rdb.HGetAll(ctx, batchKey(name)).Result()
	if err != nil {
		return request.Batch{}, Unavailable(err)
	}
	standings, err := s.Standings(ctx, whole, part)
	if err != nil {
		return request.Batch{}, err
	}
	field := func(name string) int64 { return integer(fields[partPrefix(caller)+name]) }
	b := request.Batch{Name: name, Counts: map[request.State]int64{}, SpendUSDCents: field(centsField), Cap: standings[part].Usage()}
	var everyones int64
	for _, state := range request.States() {
		b.Counts[state] = field(string(state))
		b.Total, everyones = b.Total+b.Counts[state], everyones+integer(fields[string(state)])
	}
	if name == "" || (b.Total == 0 && b.Cap == nil) {
		return request.Batch{}, fmt.Errorf("batch %q: %w", name, request.ErrNotFound)
	}
	// The operator's cap on the whole batch shows if it is the lower one, and gives away nothing of another caller.
	if c := standings[whole].Usage(); c != nil && b.Total == everyones && (b.Cap == nil || c.USDCents < b.Cap.USDCents) {
		b.Cap = c
	}
	b.SpendNotes = Booking{Cents: b.SpendUSDCents, Pending: field(pendingField)}.Notes()
	if n := field(forgottenField); n > 0 {
		b.SpendNotes = append(b.SpendNotes, fmt.Sprintf("%d record(s) have expired. The spend includes them, and the counts do not.", n))
	}
	b.ETASeconds = eta(b.Counts, time.UnixMilli(field(startedField)))
	return b, nil
}

func eta(counts map[request.State]int64, started time.Time) (seconds *int64) {
	open, judged := counts[request.Queued]+counts[request.Submitted], counts[request.Completed]+counts[request.Failed]
	switch {
	case open == 0:
		return new(int64(0))
	case judged == 0:
		return nil
	}
	return new(1 + int64(max(0, time.Since(started).Seconds())*float64(open)/float64(judged)))
}
