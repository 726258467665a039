package admission

import (
	"slices"
	"time"

	"github.com/sumeq/sumeq/internal/base/when"
)

const (
	// idleHoldLife ends a hold that no request has come to try.
	idleHoldLife = 15 * time.Minute
	// busyFor covers the time in which a request that waits stands in no line, as while its job is looked for.
	busyFor = 15 * time.Second
	// maxHolds, for each caller, keeps the state small. Past it, further models and batches are not held.
	maxHolds = 50
	// hopelessFor is how long trials stop after a probe has shown that none could succeed.
	hopelessFor = 10 * time.Second
)

// A Hold stops the grants in a scope. Paid jobs are still polled.
type Hold struct {
	Reason Reason    `json:"reason"`
	Scope  Scope     `json:"scope"`
	Cause  Cause     `json:"cause"`
	Since  time.Time `json:"since"`
	// SeenAt is when a failure last confirmed it.
	SeenAt time.Time `json:"seen_at"`
	// Replica names the worker that met a dead key.
	Replica string `json:"replica,omitzero"`
	// TrialAt is when the next trial may go, and TrialInterval the seconds between the last one and that.
	TrialAt       time.Time `json:"trial_at"`
	TrialInterval float64   `json:"gap"`
	// Tried has the models that have failed under it, or had their first trial.
	Tried []string `json:"tried,omitzero"`
	// Idle means that no work has waited behind it since BusyUntil, so it needs nobody.
	Idle      bool      `json:"idle,omitzero"`
	BusyUntil time.Time `json:"busy_until,omitzero"`
	// CheapTrials means that a failed trial is retried, not archived.
	CheapTrials bool `json:"cheap_trials,omitzero"`
	// EndsBy says what shows that the fault is over.
	EndsBy Proof `json:"ends_by,omitzero"`
	// NeedUSD and HaveUSD come from a 402.
	NeedUSD float64 `json:"need_usd,omitzero"`
	HaveUSD float64 `json:"have_usd,omitzero"`
	// SeenBroken means that a probe has seen the fault. Until HopelessUntil no trial could succeed.
	SeenBroken    bool      `json:"seen_broken,omitzero"`
	HopelessUntil time.Time `json:"hopeless_until,omitzero"`
}

// A Proof is what ends a hold.
type Proof string

// The proofs.
const (
	AcceptedSend Proof = ""
	AnyAnswer    Proof = "any_answer"    // failed polls opened the hold, so a good poll ends it too
	CompletedJob Proof = "completed_job" // failed jobs opened it, so Sume accepting another proves nothing
	Resumed      Proof = "resumed"       // only a person can end it, so it has no trials
)

// KeyHold returns the hold on the replicas that have this API key, or nil.
func (s *State) KeyHold(mark string) *Hold { return s.findHold(Key, KeyScope(mark)) }

func (s *State) findHold(reason Reason, scope Scope) *Hold {
	if i := slices.IndexFunc(s.Holds, func(h *Hold) bool { return h.Reason == reason && h.Scope == scope }); i >= 0 {
		return s.Holds[i]
	}
	return nil
}

// open starts a hold because of a call that was made at sentAt, unless the same hold is in force.
func (a *Admission) open(h Hold, sentAt, now time.Time) {
	if same := a.findHold(h.Reason, h.Scope); same != nil {
		same.NeedUSD, same.HaveUSD, same.SeenAt = h.NeedUSD, h.HaveUSD, now
		return
	}
	if !sentAt.After(a.LiftedAt[h.Reason]) {
		return // the call is older than the fix
	}
	if h.Scope.width() < OneKind.width() && count(a.Holds, func(other *Hold) bool { return other.Scope.Caller == h.Scope.Caller }) >= maxHolds {
		return
	}
	h.Since, h.SeenAt, h.TrialInterval = now, now, h.schedule().first
	h.BusyUntil = now.Add(a.settings.Haste.Of(busyFor))
	// A key's hold is lifted for each of its trials, so the incident remembers how many there were.
	incident := a.joinIncident(&h, now)
	if h.Reason == Key && incident.TrialInterval > 0 {
		h.TrialInterval = h.schedule().after(incident.TrialInterval)
	}
	incident.TrialInterval, h.TrialAt = h.TrialInterval, now.Add(seconds(h.TrialInterval))
	a.Holds = append(a.Holds, &h)
}

// Adopt carries on a hold that has had its alert.
func (a *Admission) Adopt(h Hold, now time.Time) {
	since := h.Since
	a.open(h, now, now)
	for _, in := range a.Incidents {
		if in.includes(&h) {
			in.AlertAt, in.Widest.Since = time.Time{}, since
		}
	}
	if held := a.findHold(h.Reason, h.Scope); held != nil {
		held.Since = since
	}
}

// lift ends a hold. If the fault is surely over the all-clear follows at once, and otherwise after a quiet spell.
func (a *Admission) lift(h *Hold, surely bool, now time.Time) {
	wasAllStopped := (h.Scope.width() >= OneCaller.width() && h.Scope.Level != OneKey && len(a.slots) <= 1) || !a.anyKeyWorks(a.fleet.Replicas)
	a.Holds = slices.DeleteFunc(a.Holds, func(other *Hold) bool { return other == h })
	a.LiftedAt[h.Reason] = now
	a.moved(now)
	for _, narrower := range a.Holds {
		if narrower.Reason == h.Reason && h.Scope.contains(narrower.Scope) {
			narrower.TrialAt = now
		}
	}
	if wasAllStopped {
		a.Writes.Distrust()
	}
	a.holdLifted(h, surely, now)
}

// liftWhere lifts the holds that a success has shown to be needless.
func (a *Admission) liftWhere(proved func(*Hold) bool, now time.Time) {
	for _, h := range slices.Clone(a.Holds) {
		if proved(h) {
			a.lift(h, false, now)
		}
	}
}

// liftUnneededHolds ends the holds that nothing has waited behind for long, and those on keys
// that no replica has any more.
func (a *Admission) liftUnneededHolds(now time.Time) {
	for _, h := range slices.Clone(a.Holds) {
		keyGone := h.Scope.Level == OneKey && len(a.fleet.Replicas) > 0 && now.Sub(h.Since) > 2*time.Second &&
			!slices.ContainsFunc(a.fleet.Replicas, func(r Replica) bool { return r.KeyMark == h.Scope.KeyMark })
		if a.waitsBehind(h) || slices.ContainsFunc(a.inOrder, func(s *usedSlot) bool { return s.Unreadable && h.Scope.Covers(s.Line) }) {
			h.BusyUntil = when.Later(h.BusyUntil, now.Add(a.settings.Haste.Of(busyFor)))
		}
		h.Idle = now.After(h.BusyUntil) && !h.Reason.rule().alwaysNeedsPerson
		idle := h.trialDue(now) && now.Sub(when.Later(h.TrialAt, h.SeenAt)) > idleHoldLife
		if keyGone || (idle && !a.waitsBehind(h)) {
			a.lift(h, true, now)
		}
	}
	if len(a.lines.byName) == 0 {
		clear(a.lines.served)
	}
	if len(a.Holds) == 0 {
		clear(a.lines.tried)
	}
}

// expectRetry notes that a request of the line will be back at that time.
func (a *Admission) expectRetry(l Line, at time.Time) {
	for _, h := range a.Holds {
		if h.Scope.Covers(l) {
			h.BusyUntil = when.Later(h.BusyUntil, at.Add(a.settings.Haste.Of(busyFor)))
		}
	}
}

// isHeld reports whether a hold covers the line: one on its whole rota, or else one on its batch.
func (a *Admission) isHeld(l Line, wholeRota bool) bool {
	return slices.ContainsFunc(a.Holds, func(h *Hold) bool { return (h.Scope.Level == OneBatch) != wholeRota && h.Scope.Covers(l) })
}

// waitsBehind reports whether a request stands in a line that the hold covers.
func (a *Admission) waitsBehind(h *Hold) bool {
	for name := range a.lines.rotas {
		// A rota has no batch, so a batch's hold must check that its own line exists.
		if l := name.inBatch(h.Scope.Batch); h.Scope.Covers(l) && (h.Scope.Level != OneBatch || a.lines.byName[l] != nil) {
			return true
		}
	}
	return false
}
