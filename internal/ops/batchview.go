package ops

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/sumeq/sumeq/internal/admission"
	"github.com/sumeq/sumeq/internal/fleet"
	"github.com/sumeq/sumeq/internal/store"
	"github.com/sumeq/sumeq/request"
)

// A batchView is what has been read about a batch, for one reader. Its methods are pure.
type batchView struct {
	// part names the batch, and the caller whose part is shown. With no caller, the whole batch is.
	part    admission.Account
	forTeam bool
	parts   store.BatchParts
	// lines are those in which the dispatcher last saw its requests wait.
	lines     []admission.Line
	standings admission.Standings
	fleet     *fleet.Overview
	now       time.Time
}

func (v batchView) whole() admission.Standing {
	return v.standings[admission.Account{Batch: v.part.Batch}]
}

// shownPart is the part whose caps are shown. For a whole batch that is one caller's alone, it is that caller's.
func (v batchView) shownPart() admission.Account {
	for caller, counts := range v.parts {
		if v.part.Caller == "" && caller != "" && counts.Total > 0 && counts.Total == v.parts[""].Total {
			return admission.Account{Caller: caller, Batch: v.part.Batch}
		}
	}
	return v.part
}

// callers lists those of the shown callers that have requests of which count finds some.
func (v batchView) callers(count func(store.BatchCounts) int64) (callers []string) {
	ofDefault := count(v.parts[""])
	for _, caller := range slices.Sorted(maps.Keys(v.parts)) {
		if n := count(v.parts[caller]); caller != "" && n > 0 {
			callers, ofDefault = append(callers, caller), ofDefault-n
		}
	}
	if ofDefault > 0 {
		callers = append(callers, request.DefaultCaller)
	}
	return slices.DeleteFunc(callers, func(caller string) bool { return caller != cmp.Or(v.part.Caller, caller) })
}

// widerAccounts lists the accounts beyond the batch whose caps bind it, and that the reader may see.
func (v batchView) widerAccounts() (accounts []admission.Account) {
	for _, caller := range v.callers(func(c store.BatchCounts) int64 { return c.Total }) {
		accounts = append(accounts, admission.Account{Caller: caller})
	}
	if !v.forTeam {
		accounts = append(accounts, admission.Account{})
	}
	return accounts
}

func (v batchView) describe() request.Batch {
	own := v.parts[v.part.Caller]
	b := request.Batch{
		Name: v.part.Batch, Counts: map[request.State]int64{}, Total: own.Total, Flawed: own.Flawed,
		SpendUSDCents: own.Billed.Cents, SpendNotes: own.Billed.Notes(), Cap: v.cap(),
	}
	for _, state := range request.States() {
		if b.Total > 0 || b.Cap != nil { // otherwise there is no such batch
			b.Counts[state] = own.States[state]
		}
	}
	if n := own.Forgotten; n > 0 {
		b.SpendNotes = append(b.SpendNotes, fmt.Sprintf("%d record(s) have expired. The spend includes them, and the counts do not.", n))
	}
	switch b.State, b.Waiting = v.obstacle(); {
	case b.State != "":
	case b.Open() > 0:
		b.State, b.ETASeconds = request.BatchRunning, eta(own)
	case b.NeedPerson() > 0:
		b.State, b.ETASeconds = request.BatchNeedsPerson, new(int64(0))
	default:
		b.State, b.ETASeconds = request.BatchDone, new(int64(0))
	}
	if len(v.fleet.Replicas()) == 0 && b.State == request.BatchRunning {
		b.Waiting, b.ETASeconds = v.fleet.WhyWaiting(admission.Line{}, v.now), nil
	}
	return b
}

// showsWhole reports whether the reader may see the cap on the whole batch. A team may not if the
// batch has other callers' work, since the cap would give away their spend.
func (v batchView) showsWhole() bool {
	part, total := v.standings[v.part], v.parts[v.part.Caller].Total
	exists := total > 0 || len(part.Limits) > 0
	alone := total == v.parts[""].Total && part.Charged[admission.ForLife] == v.whole().Charged[admission.ForLife]
	return v.part.Caller == "" || (exists && (alone || !v.forTeam))
}

// cap returns the cap with the least left, of the part's and the whole batch's.
func (v batchView) cap() *request.Cap {
	own, whole := v.standings[v.shownPart()].Usage(), v.whole().Usage()
	left := func(c *request.Cap) int64 { return c.USDCents - c.UsedUSDCents }
	if v.showsWhole() && whole != nil && (own == nil || left(whole) < left(own)) {
		return whole
	}
	return own
}

// obstacle returns the first state that one of the shown lines is stopped in, and why. It is empty if none is stopped.
func (v batchView) obstacle() (state request.BatchState, why string) {
	own := admission.Line{Caller: v.part.Caller, Batch: v.part.Batch}
	if slices.ContainsFunc(own.Accounts(), v.fleet.Paused.Has) { // even with nothing waiting
		return request.BatchPaused, v.fleet.WhyWaiting(own, v.now)
	}
	order := request.BatchStates()
	for _, line := range v.waitingLines() {
		reason := v.fleet.WhyWaiting(line, v.now)
		word, _, _ := strings.Cut(reason, ":")
		stopped := map[string]request.BatchState{"paused": request.BatchPaused, "cap": request.BatchCapped, "hold": request.BatchHeld}[word]
		needsPerson := func(h *admission.Hold) bool { return h.Reason.WaitsForPerson() && h.Scope.Covers(line) }
		if stopped == request.BatchHeld && slices.ContainsFunc(v.fleet.State.Holds, needsPerson) {
			stopped = request.BatchNeedsPerson
		}
		if stopped != "" && (state == "" || slices.Index(order, stopped) < slices.Index(order, state)) {
			state, why = stopped, reason
		}
	}
	return state, why
}

// waitingLines lists the lines of the shown requests that wait. A caller may have none that the dispatcher has seen,
// as while its requests wait to be retried. Its line then has only the caller, the batch, and a model that is held for both.
func (v batchView) waitingLines() (lines []admission.Line) {
	for _, caller := range v.callers(func(c store.BatchCounts) int64 { return c.States[request.Queued] }) {
		seen := slices.DeleteFunc(slices.Clone(v.lines), func(l admission.Line) bool { return l.Caller != caller })
		if len(seen) == 0 {
			seen = []admission.Line{{Caller: caller, Batch: v.part.Batch}}
			for _, h := range v.fleet.State.Holds {
				if h.Scope.Caller == caller && h.Scope.Batch == v.part.Batch {
					seen[0].Kind, seen[0].Model = h.Scope.Kind, h.Scope.Model
				}
			}
		}
		lines = append(lines, seen...)
	}
	return lines
}

// eta assumes that the batch keeps as many jobs at Sume as it has now, that these are half done,
// and that each takes as long as those before it. So no time in which the batch stood still counts.
func eta(c store.BatchCounts) (seconds *int64) {
	waiting, running := float64(c.States[request.Queued]), float64(c.States[request.Submitted])
	if c.JobTime == 0 || running == 0 {
		return nil
	}
	return new(1 + int64(c.JobTime.Seconds()*(waiting/running+0.5)))
}
