package admission

import (
	"maps"
	"math"
	"slices"
	"time"
)

// A price can rise at any moment, and only Sume's answer to a send shows that. So under a cap, a caller's sends of one
// model start with one at a time. Each answer that confirms the price allows one more, which doubles them with every
// round trip. Confirmations fade within seconds, and a higher price ends them.

// answerPatience is how long an unanswered send keeps the next ones waiting.
const answerPatience = 12 * time.Second

// confirmations counts the recent ones. Older ones count less.
type confirmations struct {
	count float64
	at    time.Time
}

func (a *Admission) confirmed(model Scope, now time.Time) float64 {
	c := a.confirmations[model]
	memory := 1 + 3*a.Plan.SubmitTime // seconds
	return c.count * math.Exp(-max(0, now.Sub(c.at).Seconds())/memory)
}

// sendsAllowed is how many of a model's sends may be unanswered under a cap.
func (a *Admission) sendsAllowed(model Scope, now time.Time) int {
	return 1 + int(math.Round(a.confirmed(model, now)))
}

// learnPrice takes in what a change of a slot shows about its price.
// was is zero for a new slot, and is for a freed one.
func (a *Admission) learnPrice(was, is Slot, now time.Time) {
	if is.HeldCents != was.HeldCents && is.HeldCents > 0 && is.PriceKey != "" {
		a.Prices.named(is.PriceKey, is.HeldCents, now)
	}
	if was == (Slot{}) || was.Accepted || (is != Slot{} && !is.Accepted) {
		return
	}
	model := was.Line.Scope(OneModel)
	if is.HeldCents > was.ExpectedCents && was.ExpectedCents > 0 {
		delete(a.confirmations, model)
	} else if is.Accepted {
		a.confirmations[model] = confirmations{a.confirmed(model, now) + 1, now}
	}
}

// unansweredSends counts the sends that keep others waiting, by caller and model.
func (a *Admission) unansweredSends(now time.Time) map[Scope]int {
	counts := map[Scope]int{}
	for _, slot := range a.inOrder {
		if !slot.Accepted && now.Sub(slot.Since) < a.settings.Haste.Of(answerPatience) {
			counts[slot.Line.Scope(OneModel)]++
		}
	}
	return counts
}

// forgetConfirmations drops those that have faded.
func (a *Admission) forgetConfirmations(now time.Time) {
	maps.DeleteFunc(a.confirmations, func(model Scope, _ confirmations) bool { return a.sendsAllowed(model, now) == 1 })
}

// bringBackConfirmed lets as many lines go on as there may be further unanswered sends.
func (a *Admission) bringBackConfirmed(now time.Time) {
	if len(a.aside.unconfirmed) == 0 {
		return
	}
	var free []*asideLine
	unanswered := a.unansweredSends(now)
	for model, lines := range a.aside.unconfirmed {
		if n := a.sendsAllowed(model, now) - unanswered[model]; n > 0 {
			free = append(free, slices.SortedFunc(maps.Values(lines), a.healthiestFirst)[:min(n, len(lines))]...)
		}
	}
	a.bringBackInTurn(free)
}
