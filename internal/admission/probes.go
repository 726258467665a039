package admission

import "time"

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

// JudgeBalance says what a balance in dollars means for a hold for funds.
func (h *Hold) JudgeBalance(usd float64) Finding {
	switch {
	case usd == 0:
		return Hopeless
	case usd >= h.NeedUSD && usd > h.HaveUSD:
		return Fixed
	}
	return Short
}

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
