package admission

import (
	"cmp"
	"slices"
	"time"
)

// Release picks lines, and does not know which requests stand first in them. So the dispatcher
// reads those, and then their accounts, and Choose gives each grant to one of them.

// leastTriedAmong is how many requests at the front of a line compete for a LeastTried grant.
const leastTriedAmong = 32

// An Order is a request at the front of its line.
type Order struct {
	ID   string
	Line Line
	// Attempts counts its sends so far.
	Attempts int
	// PriceKey is the same for requests that cost the same.
	PriceKey string
	// AlreadyCounted means that its price counts against the caps already, because an earlier send may have made a job.
	AlreadyCounted bool
}

// A Pick is a request that is to be sent.
type Pick struct {
	Order
	// Free is its Grant's.
	Free bool
	// PriceCents must be reserved with the grant. It is nil if no price is known.
	PriceCents *int64
}

// A Choice is what came of a round's grants.
type Choice struct {
	Picks []Pick
	// Doubts are paused, and may have a job. They must look for it, since they may not be sent again.
	Doubts []Order
}

// Wanted returns how many requests must be read from the front of each line.
func Wanted(grants []Grant) map[Line]int {
	wanted, leastTried := map[Line]int{}, map[Line]bool{}
	for _, g := range grants {
		wanted[g.Line]++
		if g.LeastTried && !leastTried[g.Line] {
			wanted[g.Line] += leastTriedAmong
			leastTried[g.Line] = true
		}
	}
	return wanted
}

// AccountsOf lists the accounts whose standings Choose needs for these grants.
func AccountsOf(grants []Grant) (accounts []Account) {
	listed := AccountSet{}
	for _, g := range grants {
		for _, account := range g.Line.Accounts() {
			if !listed[account] {
				accounts, listed[account] = append(accounts, account), true
			}
		}
	}
	return accounts
}

// Choose gives each grant to a request at the front of its line. If that request is paused, has no price yet or
// does not fit under a cap, its line is set aside, and the grant is taken back. Choose uses up fronts and standings.
func (a *Admission) Choose(grants []Grant, fronts map[Line][]Order, standings Standings, now time.Time) (c Choice) {
	for _, g := range grants {
		front, i := fronts[g.Line], 0
		if standings.Pause(g.Line) {
			c.Doubts = append(c.Doubts, slices.DeleteFunc(slices.Clone(front), func(o Order) bool { return !o.AlreadyCounted })...)
			front = slices.DeleteFunc(front, func(o Order) bool { return o.AlreadyCounted })
		}
		if g.LeastTried && len(front) > 0 {
			least := slices.MinFunc(front, func(x, y Order) int { return cmp.Compare(x.Attempts, y.Attempts) })
			if a.Fits(least, standings, now) {
				i = slices.Index(front, least)
			}
		}
		if len(front) == 0 || !a.Reserve(front[i], standings, now) {
			delete(fronts, g.Line)
			a.Writes.Refund(now)
			continue
		}
		a.countTrial(g.Line, now)
		c.Picks = append(c.Picks, Pick{Order: front[i], Free: g.Free, PriceCents: a.Prices.Of(front[i].PriceKey)})
		fronts[g.Line] = slices.Delete(front, i, i+1)
	}
	return c
}
