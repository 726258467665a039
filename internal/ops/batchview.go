package ops

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/sumeq/sumeq/internal/admission"
	"github.com/sumeq/sumeq/internal/fleet"
	"github.com/sumeq/sumeq/internal/ops/status"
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
	lines           []admission.Line
	sampled         sampledWait
	failedCallbacks int64
	standings       admission.Standings
	fleet           *fleet.Overview
	now             time.Time
}

func (v batchView) counts() store.BatchCounts { return v.parts[v.part.Caller] }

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
	own := v.counts()
	b := request.Batch{
		Name: v.part.Batch, Counts: map[request.State]int64{}, Total: own.Total, Flawed: own.Flawed, Paused: v.isPaused(),
		SpendUSDCents: own.Billed.Cents, SpendNotes: own.Billed.Notes(), Cap: v.cap(),
	}
	for _, state := range request.States() {
		if b.Total > 0 || b.Cap != nil { // otherwise there is no such batch
			b.Counts[state] = own.States[state]
		}
	}
	b.Dismissed = b.NeedPerson()
	for _, n := range own.Troubles {
		b.Dismissed -= n
	}
	if n := own.Forgotten; n > 0 {
		b.SpendNotes = append(b.SpendNotes, fmt.Sprintf("%d record(s) have expired. The spend includes them, and the counts do not.", n))
	}
	wait := v.wait()
	noWorker := b.Open() > 0 && len(v.fleet.Heartbeats) == 0
	b.Needs = status.Facts{
		NoWorker: noWorker, Holds: wait.holds, Troubles: own.Troubles, FailedCallbacks: v.failedCallbacks,
	}.Needs()
	switch b.State, b.Waiting = wait.state, wait.why; {
	case b.State != "":
	case b.Open() > 0:
		b.State, b.ETASeconds = request.BatchRunning, eta(own)
	case b.NeedPerson() > 0:
		b.State, b.ETASeconds = request.BatchNeedsPerson, new(int64(0))
	default:
		b.State, b.ETASeconds = request.BatchDone, new(int64(0))
	}
	return b
}

// isPaused reports whether the batch, or a part that is shown, has a pause of its own.
func (v batchView) isPaused() bool {
	for a := range v.fleet.Paused {
		if a.Batch == v.part.Batch && (v.part.Caller == "" || a.Caller == "" || a.Caller == v.part.Caller) {
			return true
		}
	}
	return false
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

// eta assumes that the batch keeps as many jobs at Sume as it has now, that these are half done,
// and that each takes as long as those before it. So no time in which the batch stood still counts.
func eta(c store.BatchCounts) (seconds *int64) {
	waiting, running := float64(c.States[request.Queued]), float64(c.States[request.Submitted])
	if c.JobTime == 0 || running == 0 {
		return nil
	}
	return new(1 + int64(c.JobTime.Seconds()*(waiting/running+0.5)))
}
