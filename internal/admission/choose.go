package admission

import (
	"cmp"
	"slices"
	"sync"
	"time"
)

// Release picks lines, and does not know which requests stand first in them. So the dispatcher
// reads those, and then their accounts, and Choose gives each grant to one of them.

// leastTriedAmong is how many requests at the front of a line compete for a grant while its sends fail.
const leastTriedAmong = 32

// An Order is a request at the front of its line.
type Order struct {
	ID   string
	Line Line
	// Attempts counts its sends so far.
	Attempts int
	// PriceKey is the same for one caller's requests that should cost the same. OwnKey is this request's alone.
	PriceKey, OwnKey string
	// Reserved and Unpriced are its part of its accounts' sums. It has one if an earlier send may have made a job.
	Reserved, Unpriced int64
}

// A Pick is a request that is to be sent.
type Pick struct {
	Order
	// Free is its Grant's.
	Free bool
	// PriceCents must be reserved with the grant. It is nil if no price is known.
	// ExtraCents is the part of it by which the bill is expected to exceed the price that Sume names.
	PriceCents *int64
	ExtraCents int64
}

// A Choice is what came of a round's grants.
type Choice struct {
	Picks []Pick
	// TooDear cannot fit unless a cap is raised. They must move to a line of their own, so that others can pass.
	TooDear []Pick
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

// Choose gives each grant to a request at the front of its line. If an obstacle keeps that request from being sent,
// its line is set aside, and the grant is taken back. Choose uses up fronts and standings.
func (a *Admission) Choose(grants []Grant, fronts map[Line][]Order, standings Standings, now time.Time) (c Choice) {
	purse := &purse{a, standings, now, sync.OnceValue(func() map[Scope]int { return a.unansweredSends(now) })}
	for _, g := range grants {
		front := fronts[g.Line]
		if len(front) == 0 {
			a.Writes.Refund(now)
			continue
		}
		i := purse.choose(g, front)
		pick := Pick{Order: front[i], Free: g.Free}
		pick.PriceCents, pick.ExtraCents = a.Prices.Of(pick.Order, now)
		fronts[g.Line] = slices.Delete(front, i, i+1)
		othersWait := len(fronts[g.Line]) > 0 || a.lines.byName[g.Line] != nil

		switch blocked := purse.obstacleTo(pick.Order); {
		case blocked == obstacle{}:
			purse.reserve(pick)
			a.countSend(g.Line, now)
			delete(a.aside.passed, g.Line)
			delete(a.aside.offered, g.Line)
			c.Picks = append(c.Picks, pick)
			continue
		case blocked.sort == account && a.stepsAside(g.Line, standings[blocked.account], pick.PriceCents, othersWait):
			a.aside.passed[g.Line]++
			c.TooDear = append(c.TooDear, pick)
		default:
			a.setAside(pick.Order, blocked)
			delete(fronts, g.Line)
		}
		a.Writes.Refund(now)
	}
	if len(c.Picks) < len(grants) {
		a.showPriceWaits()
	}
	return c
}

// A purse is the money as one Choose sees it.
type purse struct {
	*Admission
	standings Standings
	now       time.Time
	// unanswered counts the sends that Sume has yet to answer, by caller and model. Only a cap needs that.
	unanswered func() map[Scope]int
}

// choose returns the index of the request that a grant goes to. That is the first, but while a line's sends fail it is
// the one that was tried least, which tells a bad request from an outage. Under a cap, a trial reuses what is reserved.
func (p *purse) choose(g Grant, front []Order) int {
	if !g.LeastTried || (g.Free && front[0].Reserved > 0 && p.capped(g.Line)) {
		return 0
	}
	least := slices.MinFunc(front, func(x, y Order) int { return cmp.Compare(x.Attempts, y.Attempts) })
	if p.obstacleTo(least) != (obstacle{}) {
		return 0
	}
	return slices.Index(front, least)
}

func (p *purse) capped(l Line) bool {
	return slices.ContainsFunc(l.Accounts(), func(a Account) bool { return len(p.standings[a].Limits) > 0 })
}

// obstacleTo is the rule "a cap is never passed". It returns what keeps an order from being sent, or the zero obstacle.
func (p *purse) obstacleTo(o Order) obstacle {
	price, _ := p.Prices.Of(o, p.now)
	needsEstimate := p.Prices.needsEstimate(o, p.now)
	if needsEstimate {
		price = nil
	}
	if blocked := p.standings.obstacleTo(o, price); blocked != (obstacle{}) {
		return blocked
	}
	switch caller, model := (Account{Caller: o.Line.Caller}), o.Line.Scope(OneModel); {
	case !p.capped(o.Line):
	case needsEstimate:
		return obstacle{sort: estimate, priceKey: p.Prices.keyOf(o, p.now)}
	case price == nil && (p.standings[caller].Unpriced > 0 || p.mustBeOffered(o.Line)):
		return obstacle{sort: unpricedSend, account: caller}
	case p.unanswered()[model] >= p.sendsAllowed(model, p.now):
		return obstacle{sort: confirmation, model: model}
	}
	return obstacle{}
}

// mustBeOffered keeps a failing line from taking the unpriced turn the moment that it is free, before a review has
// seen who else waits for it.
func (p *purse) mustBeOffered(l Line) bool {
	return !p.aside.offered[l] && p.setbacks(l, OneModel)+p.setbacks(l, OneBatch) > 0
}

// obstacleTo returns the account whose pause or cap keeps an order from being sent at a price, or the zero obstacle.
func (all Standings) obstacleTo(o Order, price *int64) obstacle {
	accounts := o.Line.Accounts()
	for _, stops := range []func(Standing) bool{
		func(s Standing) bool { return s.Paused },
		func(s Standing) bool { return s.neverAffords(price) },
		func(s Standing) bool { return !s.without(o).affords(price) },
	} {
		if i := slices.IndexFunc(accounts, func(a Account) bool { return stops(all[a]) }); i >= 0 {
			return obstacle{sort: account, account: accounts[i]}
		}
	}
	return obstacle{}
}

// reserve adds a pick to the standings, for the picks after it.
func (p *purse) reserve(pick Pick) {
	for _, name := range pick.Line.Accounts() {
		s := p.standings[name].without(pick.Order).with(pick.PriceCents)
		p.standings[name] = s
		if len(s.Limits) > 0 {
			p.aside.spending[name] = p.aside.spending[name] || !s.affords(p.restOfLine(pick))
		}
	}
	if p.capped(pick.Line) {
		p.unanswered()[pick.Line.Scope(OneModel)]++
	}
}

// restOfLine is about what the requests behind a pick will cost.
func (p *purse) restOfLine(pick Pick) *int64 {
	var cents int64
	if line := p.lines.byName[pick.Line]; line != nil && pick.PriceCents != nil {
		cents = int64(line.waiting) * *pick.PriceCents
	}
	return &cents
}
