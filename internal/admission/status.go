package admission

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/sumeq/sumeq/request"
)

// Status is what the fleet has learned, and how much of it is in use.
type Status struct {
	Slots  SlotStatus   `json:"slots"`
	Writes BudgetStatus `json:"writes"`
	Reads  BudgetStatus `json:"reads"`
	Holds  []HoldStatus `json:"holds"`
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
	return s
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
		Holds:  s.HoldStatuses(),
		Writes: writes.status(now),
		Reads:  BudgetStatus{Limit: known(s.Reads.Limit), WindowSeconds: s.Writes.windowSeconds()},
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
			all = append(all, h.Status())
		}
	}
	for _, h := range s.Capped {
		all = append(all, h.Status())
	}
	return all
}

// holdOn returns a hold that stops a line, or nil.
func (s *State) holdOn(l Line, replicas []Replica) *Hold {
	if i := slices.IndexFunc(s.Holds, func(h *Hold) bool { return h.Scope.Covers(l) }); i >= 0 {
		return s.Holds[i]
	}
	if len(replicas) > 0 && !s.anyKeyWorks(replicas) {
		return s.KeyHold(replicas[0].KeyMark)
	}
	return nil
}

// WhyWaiting says why the requests of a line are not being sent. For the zero Line it speaks of the fleet as a whole.
// The word before the colon is one of no_worker, paused, hold, cap, lookup, sume_wait and turn.
// The line's caller reads it, so it tells nothing of another caller, nor the amount of a cap that they may share.
func (s *State) WhyWaiting(l Line, replicas []Replica, paused AccountSet, now time.Time) string {
	accounts := l.Accounts()
	if i := slices.IndexFunc(accounts, paused.Has); i >= 0 {
		return fmt.Sprintf("paused: %s is paused", accounts[i])
	}
	capped := slices.IndexFunc(s.Capped, func(h CapHold) bool { return h.Account.Covers(l) && h.has(l) })
	switch h := s.holdOn(l, replicas); {
	case len(replicas) == 0:
		return "no_worker: no worker is running"
	case l.Kind != "" && !anyKnows(replicas, l.Kind):
		return fmt.Sprintf("no_worker: no running worker has the kind %q in SUMEQ_ROUTES", l.Kind)
	case slices.Contains(s.Paused, l.Priority):
		return fmt.Sprintf("paused: an operator has paused the queue of %s priority", l.Priority)
	case h != nil:
		return fmt.Sprintf("hold: %s are held (%s) because of %s", h.Scope, h.Reason, h.Cause.Code)
	case capped >= 0 && l.Dear && s.Capped[capped].DearID != "":
		return fmt.Sprintf("cap: it can never fit under %s", s.Capped[capped].toCaller())
	case capped >= 0:
		return fmt.Sprintf("cap: %s is reached", s.Capped[capped].toCaller())
	case s.Pricing[l.Caller].has(l):
		return "sume_wait: a cap needs its price, which Sume has yet to give"
	case s.Gap.stopsSends(now):
		return "lookup: Sume's job list is being searched, in case Redis is an old backup"
	case now.Before(s.Writes.PausedUntil):
		return "sume_wait: Sume is rate limiting the fleet until " + s.Writes.PausedUntil.UTC().Format(time.RFC3339)
	case now.Before(s.Plan.FullUntil):
		return "sume_wait: Sume's queue is full"
	case s.Bottleneck == FewSlots:
		return "turn: every job slot is in use"
	case s.Bottleneck == FewWrites:
		return "turn: sends are being paced to Sume's rate limit"
	}
	return "turn: it waits for its turn, or is about to be retried"
}

// Shown is the part of the state that tells people why work waits. It should be saved as soon as it changes.
func (s *State) Shown() State {
	return State{Bottleneck: s.Bottleneck, Paused: s.Paused, Capped: slices.Clone(s.Capped), Pricing: s.Pricing}
}
