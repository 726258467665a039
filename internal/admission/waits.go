package admission

import (
	"fmt"
	"slices"
	"strings"
	"time"
)

// This file is the one answer to "why is this not moving?".

// A WaitKind is the word that starts the reason for a wait.
type WaitKind string

// The kinds of wait.
const (
	ForWorker WaitKind = "no_worker"
	ForPause  WaitKind = "paused"
	ForHold   WaitKind = "hold"
	ForCap    WaitKind = "cap"
	ForLookup WaitKind = "lookup"
	ForSume   WaitKind = "sume_wait"
	ForRunAt  WaitKind = "run_at"
	// ForTurn is the only one in which work moves.
	ForTurn WaitKind = "turn"
)

// WaitKinds lists every WaitKind.
func WaitKinds() []WaitKind {
	return []WaitKind{ForWorker, ForPause, ForHold, ForCap, ForLookup, ForSume, ForRunAt, ForTurn}
}

// Because returns the reason for a wait of this kind.
func (k WaitKind) Because(format string, args ...any) string {
	return string(k) + ": " + fmt.Sprintf(format, args...)
}

// KindOf reads the kind of a reason.
func KindOf(reason string) WaitKind {
	kind, _, _ := strings.Cut(reason, ":")
	return WaitKind(kind)
}

// WhyWaiting says why the requests of a line are not being sent. For the zero Line it speaks of the fleet as a whole.
// The line's caller reads it, so it tells nothing of another caller, nor the amount of a cap that they may share.
func (s *State) WhyWaiting(l Line, replicas []Replica, paused AccountSet, now time.Time) string {
	accounts := l.Accounts()
	if i := slices.IndexFunc(accounts, paused.Has); i >= 0 {
		return ForPause.Because("%s is paused", accounts[i])
	}
	capped := slices.IndexFunc(s.Capped, func(h CapHold) bool { return h.Account.Covers(l) && h.has(l) })
	switch h := s.holdOn(l, replicas); {
	case len(replicas) == 0:
		return ForWorker.Because("no worker is running")
	case l.Kind != "" && !anyKnows(replicas, l.Kind):
		return ForWorker.Because("no running worker has the kind %q in SUMEQ_ROUTES", l.Kind)
	case slices.Contains(s.Paused, l.Priority):
		return ForPause.Because("an operator has paused the queue of %s priority", l.Priority)
	case h != nil:
		return ForHold.Because("%s are held (%s) because of %s", h.Scope, h.Reason, h.Cause.Code)
	case capped >= 0:
		return s.Capped[capped].why(l)
	case s.Pricing[l.Caller].has(l):
		return ForSume.Because("a cap needs its price, which Sume has yet to give")
	case s.Gap.stopsSends(now):
		return ForLookup.Because("Sume's job list is being searched, in case Redis is an old backup")
	case now.Before(s.Writes.PausedUntil):
		return ForSume.Because("Sume is rate limiting the fleet until %s", s.Writes.PausedUntil.UTC().Format(time.RFC3339))
	case now.Before(s.Plan.FullUntil):
		return ForSume.Because("Sume's queue is full")
	case s.Bottleneck == FewSlots:
		return ForTurn.Because("every job slot is in use")
	case s.Bottleneck == FewWrites:
		return ForTurn.Because("sends are being paced to Sume's rate limit")
	}
	return ForTurn.Because("it waits for its turn, or is about to be retried")
}

func (h CapHold) why(l Line) string {
	if l.Dear && h.DearID != "" {
		return ForCap.Because("it can never fit under %s", h.toCaller())
	}
	return h.WhyReached()
}

// WhyReached is the reason for a wait at this cap.
func (l Limit) WhyReached() string { return ForCap.Because("%s is reached", l.toCaller()) }

// HasUnlistedCaps reports whether the caller has so many batches at their caps that WhyWaiting may not know them all.
func (s *State) HasUnlistedCaps(caller string) bool {
	return count(s.Capped, func(h CapHold) bool { return h.Caller == caller }) >= maxCapHolds
}

// HoldsBehind describes the holds, or the cap, behind the reason why a line waits.
func (s *State) HoldsBehind(l Line, why string, replicas []Replica) (holds []HoldStatus) {
	if kind := KindOf(why); kind == ForCap {
		return []HoldStatus{{Reason: Cap, NeedsPerson: true}}
	} else if kind != ForHold {
		return nil
	}
	first := s.holdOn(l, replicas)
	for _, h := range s.Holds {
		if h == first || h.Scope.Covers(l) {
			holds = append(holds, s.holdStatus(h))
		}
	}
	return holds
}

// CanPoll reports whether the jobs of a line are being followed.
func (s *State) CanPoll(l Line, replicas []Replica) bool {
	pollsFail := func(h *Hold) bool { return h.EndsBy == AnyAnswer && h.Scope.Covers(l) }
	keyReads := func(r Replica) bool { h := s.KeyHold(r.KeyMark); return h == nil || !h.SeenBroken }
	return slices.ContainsFunc(replicas, keyReads) && !slices.ContainsFunc(s.Holds, pollsFail)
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
