package admission

import (
	"time"

	"github.com/sumeq/sumeq/internal/sumeclient"
)

// A Probe is what a read, which costs nothing, has shown about the cause of a hold.
type Probe struct {
	Reason  Reason  `json:"reason"`
	Scope   Scope   `json:"scope"`
	Finding Finding `json:"finding"`
	// At is when the read began.
	At time.Time `json:"at"`
}

// A Finding is the result of a Probe.
type Finding string

// The findings.
const (
	Unclear  Finding = "unclear"
	Fixed    Finding = "fixed"
	Short    Finding = "short"    // not fixed, but a cheaper request might succeed
	Hopeless Finding = "hopeless" // no request can succeed, so none is tried
)

func (a *Admission) probed(p Probe, now time.Time) {
	h := a.findHold(p.Reason, p.Scope)
	// A key may be able to read and yet not to submit. So a good read ends a hold
	// only if an earlier read failed, or if no request has come to make a trial.
	const trialWait = 2 * time.Second
	switch {
	case h == nil || p.At.Before(h.Since):
	case p.Finding == Hopeless:
		h.SeenBroken, h.HopelessUntil = true, now.Add(hopelessFor)
	case p.Finding == Short:
		h.SeenBroken, h.HopelessUntil = true, time.Time{}
	case p.Finding == Fixed && h.SeenBroken:
		a.lift(h, true, now)
	case h.Reason == Key && h.trialDue(now): // a grant cannot choose its replica, so the trial is to let them work again
		a.lift(h, false, now)
	case p.Finding == Fixed && h.trialDue(now) && now.Sub(h.TrialAt) >= trialWait:
		a.lift(h, true, now)
	}
}

// NeedsBalance reports whether a reading of the balance can show that the hold's fault is over.
func (h *Hold) NeedsBalance() bool { return h.Reason == Funds && h.Cause.Status == 402 }

// ProbeBalance says what a balance in dollars, whose reading began at that time, means for such a hold.
func (h *Hold) ProbeBalance(usd float64, at time.Time) *Probe {
	p := &Probe{Reason: h.Reason, Scope: h.Scope, Finding: Short, At: at}
	if usd == 0 {
		p.Finding = Hopeless
	} else if usd >= h.NeedUSD && usd > h.HaveUSD {
		p.Finding = Fixed
	}
	return p
}

// ProbeKey says what the reply to a read, which began at that time, means for the hold on its API key.
func ProbeKey(mark string, f *sumeclient.Refusal, at time.Time) *Probe {
	p := &Probe{Reason: Key, Scope: KeyScope(mark), Finding: Unclear, At: at}
	if f == nil {
		p.Finding = Fixed
	} else if f.Status == 401 {
		p.Finding = Hopeless
	}
	return p
}
