package store

import (
	"fmt"
	"slices"
	"time"

	"github.com/sumeq/sumeq/internal/admission"
	"github.com/sumeq/sumeq/internal/lifecycle"
	"github.com/sumeq/sumeq/request"
)

// A batchView is what has been read about a batch, for one reader.
type batchView struct {
	// part names the batch, and the caller whose part is shown. With no caller, the whole batch is.
	part admission.Account
	// fields is the batch's hash.
	fields    map[string]string
	standings admission.Standings
	fleet     *Overview
}

// field reads a count of a caller's part, or of the whole batch for the empty name.
func (v batchView) field(caller, name string) int64 {
	return integer(v.fields[partPrefix(caller)+name])
}

func (v batchView) total(caller string) (n int64) {
	for _, state := range request.States() {
		n += v.field(caller, string(state))
	}
	return n
}

func (v batchView) whole() admission.Standing {
	return v.standings[admission.Account{Batch: v.part.Batch}]
}

// shownPart is the part whose caps are shown. For a whole batch that is one caller's alone, it is that caller's.
func (v batchView) shownPart() admission.Account {
	if all := v.total(""); v.part.Caller == "" && all > 0 {
		for _, part := range accountsOfBatch(v.part, v.fields)[1:] {
			if v.total(part.Caller) == all {
				return part
			}
		}
	}
	return v.part
}

func (v batchView) describe() request.Batch {
	own := func(name string) int64 { return v.field(v.part.Caller, name) }
	b := request.Batch{
		Name: v.part.Batch, Counts: map[request.State]int64{}, Total: v.total(v.part.Caller),
		Flawed: own(flawedField), SpendUSDCents: own(centsField), Cap: v.cap(),
	}
	for _, state := range request.States() {
		b.Counts[state] = own(string(state))
	}
	b.SpendNotes = lifecycle.Booking{Cents: b.SpendUSDCents, Pending: own(pendingField)}.Notes()
	if n := own(forgottenField); n > 0 {
		b.SpendNotes = append(b.SpendNotes, fmt.Sprintf("%d record(s) have expired. The spend includes them, and the counts do not.", n))
	}
	switch waits := b.Counts[request.Queued] > 0; {
	case v.paused():
		b.State = request.BatchPaused
	case waits && v.atCap():
		b.State = request.BatchCapped
	case waits && v.rejected():
		b.State = request.BatchNeedsPerson
	case b.Open() > 0:
		b.State, b.ETASeconds = request.BatchRunning, eta(b, time.UnixMilli(own(startedField)))
	case b.NeedPerson() > 0:
		b.State, b.ETASeconds = request.BatchNeedsPerson, new(int64(0))
	default:
		b.State, b.ETASeconds = request.BatchDone, new(int64(0))
	}
	return b
}

// cap returns the cap with the least left, of the part's and the whole batch's. A caller is not shown
// the latter if the batch has other callers' work, since it would give away their spend.
func (v batchView) cap() *request.Cap {
	part, total := v.standings[v.shownPart()], v.total(v.part.Caller)
	own, whole := part.Usage(), v.whole().Usage()
	exists := total > 0 || own != nil
	alone := total == v.total("") && part.Charged[admission.ForLife] == v.whole().Charged[admission.ForLife]
	left := func(c *request.Cap) int64 { return c.USDCents - c.UsedUSDCents }
	shown := v.part.Caller == "" || (exists && alone)
	if shown && whole != nil && (own == nil || left(whole) < left(own)) {
		return whole
	}
	return own
}

func (v batchView) paused() bool {
	if v.whole().Paused || v.standings[v.part].Paused || v.standings[admission.Account{Caller: v.part.Caller}].Paused {
		return true
	}
	waiting := v.field("", string(request.Queued))
	if v.part.Caller != "" || waiting == 0 {
		return false
	}
	for paused := range v.fleet.Paused { // a whole batch is paused too if all that waits is in one paused part
		if paused.Caller != "" && paused.Batch == v.part.Batch && v.field(paused.Caller, string(request.Queued)) == waiting {
			return true
		}
	}
	return false
}

func (v batchView) atCap() bool {
	return slices.ContainsFunc(v.fleet.State.Capped, func(h admission.CapHold) bool { return v.concerns(h.Account.Caller, h.Account.Batch) })
}

func (v batchView) rejected() bool {
	return slices.ContainsFunc(v.fleet.State.Holds, func(h *admission.Hold) bool {
		return h.Reason == admission.Rejected && v.concerns(h.Scope.Caller, h.Scope.Batch)
	})
}

// concerns reports whether a hold on this caller's part of this batch stops any of the requests that are shown.
func (v batchView) concerns(caller, batch string) bool {
	return batch == v.part.Batch && (caller == "" || v.part.Caller == "" || caller == v.part.Caller)
}

// eta assumes that the open requests will end at the rate of those that have ended.
func eta(b request.Batch, started time.Time) (seconds *int64) {
	judged := b.Counts[request.Completed] + b.Counts[request.Failed]
	if judged == 0 {
		return nil
	}
	return new(1 + int64(max(0, time.Since(started).Seconds())*float64(b.Open())/float64(judged)))
}
