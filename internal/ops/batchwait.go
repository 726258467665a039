package ops

import (
	"cmp"
	"context"
	"slices"

	"github.com/sumeq/sumeq/internal/admission"
	"github.com/sumeq/sumeq/internal/store"
	"github.com/sumeq/sumeq/request"
)

// This file finds what stops a batch, from the reasons for which its lines wait.

// A batchWait is why some of a batch's requests do not move, and the state that this gives the batch.
type batchWait struct {
	state request.BatchState
	why   string
	// holds are those that its requests wait behind, caps included.
	holds []admission.HoldStatus
}

// wait returns the gravest of the waits of the shown requests. Its state is empty if none waits for more than its turn.
func (v batchView) wait() (w batchWait) {
	order, running := request.BatchStates(), v.counts().States[request.Submitted] > 0
	add := func(l admission.Line, why string) {
		state, holds := request.BatchHeld, v.fleet.HoldsBehind(l, why)
		w.holds = append(w.holds, holds...)
		switch admission.KindOf(why) {
		case admission.ForTurn:
			return
		case admission.ForPause:
			state = request.BatchPaused
		case admission.ForCap:
			state = request.BatchCapped
		case admission.ForHold:
			if slices.ContainsFunc(holds, func(h admission.HoldStatus) bool { return h.Reason.WaitsForPerson() }) {
				state = request.BatchNeedsPerson
			}
		case admission.ForSume, admission.ForLookup, admission.ForRunAt: // these pass by themselves, while the rest goes on
			if running || v.anyLineMoves() {
				state = request.BatchRunning
			}
		default:
		}
		if w.state == "" || slices.Index(order, state) < slices.Index(order, w.state) {
			w.state, w.why = state, why
		}
	}
	own := admission.Line{Caller: v.part.Caller, Batch: v.part.Batch}
	if slices.ContainsFunc(own.Accounts(), func(a admission.Account) bool { return a.Batch != "" && v.fleet.Paused.Has(a) }) {
		add(own, v.fleet.WhyWaiting(own, v.now)) // even with nothing waiting
	}
	for _, l := range v.waitingLines() {
		add(l, v.fleet.WhyWaiting(l, v.now))
	}
	if v.sampled.why != "" {
		add(v.sampled.line, v.sampled.why)
	}
	for _, caller := range v.callers(func(c store.BatchCounts) int64 { return c.States[request.Submitted] }) {
		if l := v.lineOf(caller); !v.fleet.State.CanPoll(l, v.fleet.Replicas()) {
			add(l, v.fleet.WhyWaiting(l, v.now))
		}
	}
	w.holds = distinct(w.holds)
	return w
}

func distinct[T comparable](items []T) (each []T) {
	for _, item := range items {
		if !slices.Contains(each, item) {
			each = append(each, item)
		}
	}
	return each
}

func (v batchView) seenLines(caller string) []admission.Line {
	return slices.DeleteFunc(slices.Clone(v.lines), func(l admission.Line) bool { return l.Caller != cmp.Or(caller, l.Caller) })
}

func (v batchView) anyLineMoves() bool {
	return slices.ContainsFunc(v.seenLines(v.part.Caller), func(l admission.Line) bool {
		return admission.KindOf(v.fleet.WhyWaiting(l, v.now)) == admission.ForTurn
	})
}

// waitingLines lists the lines of the shown requests that wait.
func (v batchView) waitingLines() (lines []admission.Line) {
	for _, caller := range v.callers(func(c store.BatchCounts) int64 { return c.States[request.Queued] }) {
		seen := v.seenLines(caller)
		if len(seen) == 0 { // as while its requests wait to be retried
			seen = []admission.Line{v.lineOf(caller)}
		}
		lines = append(lines, seen...)
	}
	return lines
}

// lineOf stands for a caller's part of the batch. It names a model only if that is held for both.
func (v batchView) lineOf(caller string) admission.Line {
	l := admission.Line{Caller: caller, Batch: v.part.Batch}
	for _, h := range v.fleet.State.Holds {
		if h.Scope.Caller == caller && h.Scope.Batch == v.part.Batch {
			l.Kind, l.Model = h.Scope.Kind, h.Scope.Model
		}
	}
	return l
}

// A sampledWait is why some of a batch's records wait, where its lines cannot tell.
type sampledWait struct {
	line admission.Line
	why  string
}

// sampleWait reads a few waiting requests of a batch that seems to run. They tell more than its lines if they stand in
// none, as before their run_at or a retry, or if they wait at a cap that the dispatcher has no room to list.
func (s Session) sampleWait(ctx context.Context, v batchView) (sampledWait, error) {
	const few = 5
	lines, own := v.seenLines(v.part.Caller), v.cap()
	unlisted := func(l admission.Line) bool { return v.fleet.State.HasUnlistedCaps(l.Caller) }
	mayBeCapped := own != nil && slices.ContainsFunc(lines, unlisted)
	if v.counts().States[request.Queued] == 0 || (len(lines) > 0 && !mayBeCapped) || v.wait().state != "" {
		return sampledWait{}, nil
	}
	f := store.Filter{Batch: v.part.Batch, Caller: v.part.Caller, States: []request.State{request.Queued}}
	page, err := s.Store.Page(ctx, f, request.Paging{Limit: int(min(few, v.counts().States[request.Queued]))}, true)
	moves := func(e *store.Entry) bool { return e.Granted() || admission.KindOf(e.Waiting) == admission.ForTurn }
	if err != nil || len(page.Entries) == 0 {
		return sampledWait{}, err
	} else if first := page.Entries[0]; !slices.ContainsFunc(page.Entries, moves) {
		return sampledWait{first.WaitingLine(), first.Waiting}, nil
	} else if !mayBeCapped {
		return sampledWait{}, nil
	}
	prices, err := s.Store.PricesOf(ctx, page.Entries[:1])
	if left := own.USDCents - own.UsedUSDCents; err != nil || *cmp.Or(prices[0], new(int64(1))) <= left {
		return sampledWait{}, err
	}
	reached := admission.Limit{Account: admission.Account{Batch: v.part.Batch}, Period: admission.ForLife}
	return sampledWait{why: reached.WhyReached()}, nil
}
