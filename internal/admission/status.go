package admission

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/sumeq/sumeq/request"
)

// Status is what the fleet has learned, and how much of it is in use.
type Status struct {
	Slots    SlotStatus   `json:"slots"`
	Writes   BudgetStatus `json:"writes"`
	Reads    BudgetStatus `json:"reads"`
	Holds    []HoldStatus `json:"holds"`
	Warnings []Warning    `json:"warnings"`
	// BalanceUSD is the money left at Sume. It is nil unless that was read a moment ago.
	BalanceUSD *float64 `json:"balance_usd"`
}

// balanceLife is how long a reading of the balance is shown.
const balanceLife = 5 * time.Minute

// SlotStatus counts unfinished jobs. A limit is nil until Sume names it.
type SlotStatus struct {
	Held int64 `json:"held"`
	// Target is how many the fleet holds under a backlog. High priority may go beyond it.
	Target float64 `json:"target"`
	// Reserved is how many running slots long jobs must leave to high priority.
	Reserved     int      `json:"reserved"`
	RunningLimit *float64 `json:"running_limit"`
	TotalLimit   *float64 `json:"total_limit"`
	// FullSeconds is what is left of the wait after a queue_full.
	FullSeconds float64 `json:"full_seconds"`
}

// HoldStatus is a hold as people see it.
type HoldStatus struct {
	Reason Reason `json:"reason"`
	// Scope is empty for all work, else "kind/" or "kind/model". Caller and Batch narrow it.
	Scope  string `json:"scope"`
	Caller string `json:"caller,omitzero"`
	Batch  string `json:"batch,omitzero"`
	// Replica names a worker whose API key is held. Those with another key carry on.
	Replica string `json:"replica,omitzero"`
	// Idle means that no work waits behind it, so it needs nobody.
	Idle bool `json:"idle,omitzero"`
	// NeedsPerson is false while it is idle, and for an outage that is too young to have had its alert.
	NeedsPerson bool `json:"needs_person,omitzero"`
	// ID is set if a person can lift the hold. The same work gets another when it is held again.
	ID string `json:"id,omitzero"`
	Cause
	Since time.Time `json:"since,omitzero"`
}

// Work names what the hold covers, to a person.
func (h HoldStatus) Work() string {
	work := cmp.Or(strings.TrimSuffix(h.Scope, "/"), "all sends")
	if h.Caller != "" && (h.Caller != request.DefaultCaller || h.Reason == Cap) {
		work += " of caller " + h.Caller
	}
	if h.Batch != "" {
		work += fmt.Sprintf(" in batch %q", h.Batch)
	}
	if h.Replica != "" {
		work += " with the key of " + h.Replica
	}
	return work
}

// Status describes the hold.
func (h *Hold) Status() HoldStatus {
	s := HoldStatus{Reason: h.Reason, Scope: h.Scope.Path(), Caller: h.Scope.Caller, Batch: h.Scope.Batch, Cause: h.Cause, Since: h.Since.UTC(), Idle: h.Idle}
	if h.Reason == Key {
		s.Replica = h.Replica
	}
	if h.Reason.WaitsForPerson() {
		s.ID = fmt.Sprintf("%.8x", sha256.Sum256(fmt.Appendf(nil, "%s %#v %d", h.Reason, h.Scope, h.Since.UnixMilli())))
	}
	return s
}

// holdStatus also says whether the hold needs a person, which it does from its alert on.
func (s *State) holdStatus(h *Hold) HoldStatus {
	alerted := func(in *Incident) bool { return in.includes(h) && (in.AlertAt.IsZero() || !in.AlertedAt.IsZero()) }
	status := h.Status()
	status.NeedsPerson = !h.Idle && (h.Reason.rule().alertDelay == 0 || slices.ContainsFunc(s.Incidents, alerted))
	return status
}

// Status describes the state of a fleet with these settings that holds that many slots.
func (s *State) Status(settings Settings, held int64, now time.Time) Status {
	writes := s.Writes
	writes.ceiling = settings.MaxWritesPerMinute
	const firstTarget = 10 // what firstGuess comes to, before any Release
	status := Status{
		Slots: SlotStatus{
			Held: held, Target: float64(min(cmp.Or(s.Target, firstTarget), settings.ceiling(request.Default))), Reserved: s.SlotsForHigh,
			RunningLimit: known(s.Plan.Running), TotalLimit: known(s.Plan.Total), FullSeconds: secondsLeft(s.Plan.FullUntil, now),
		},
		Holds:    s.HoldStatuses(),
		Warnings: s.Warnings,
		Writes:   writes.status(now),
		Reads:    BudgetStatus{Limit: known(s.Reads.Limit), WindowSeconds: s.Writes.windowSeconds()},
	}
	if held > 0 { // otherwise nothing is being read, and the last count is out of date
		status.Reads.Used = float64(s.Reads.Limit - s.Reads.Remaining)
	}
	if now.Sub(s.Balance.ReadAt) < balanceLife {
		status.BalanceUSD = &s.Balance.USD
	}
	return status
}

// HoldStatuses describes the holds that lie in no wider one, and the caps that hold work.
func (s *State) HoldStatuses() (all []HoldStatus) {
	for _, h := range s.Holds {
		explains := func(wider *Hold) bool { return wider != h && wider.Reason == h.Reason && wider.Scope.contains(h.Scope) }
		if !slices.ContainsFunc(s.Holds, explains) {
			all = append(all, s.holdStatus(h))
		}
	}
	for _, h := range s.Capped {
		all = append(all, h.Status())
	}
	return all
}

// Shown is the part of the state that tells people why work waits. It should be saved as soon as it changes.
func (s *State) Shown() State {
	return State{
		Bottleneck: s.Bottleneck, Paused: s.Paused, Capped: slices.Clone(s.Capped), Pricing: s.Pricing,
		Warnings: slices.Clone(s.Warnings),
	}
}
