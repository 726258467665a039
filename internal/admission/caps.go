package admission

import (
	"cmp"
	"maps"
	"slices"
	"time"
)

// A line whose first request is paused, does not fit under a cap or has no price yet is set aside, and Release
// no longer sees it. The line comes back when that changes, or another request stands first.

const (
	// reviewGap is the least time between two reviews, and reviewSize bounds the accounts of one.
	reviewGap  = 200 * time.Millisecond
	reviewSize = 500
)

// An obstacle is what keeps an order from being sent: a price that has not been asked for, or else an account's cap or pause.
type obstacle struct {
	priceKey string
	account  Account
}

// An asideLine is a line whose first request has met an obstacle.
type asideLine struct {
	Order
	obstacle obstacle
	waiting  int
	// turn orders the lines by when they were set aside.
	turn int64
}

// compare puts the most urgent line first, and then the one that has been aside longest.
func (l *asideLine) compare(other *asideLine) int {
	return cmp.Or(l.Line.urgency()-other.Line.urgency(), cmp.Compare(l.turn, other.turn))
}

// caps is what a dispatcher remembers about caps. None of it is needed by a successor, who finds it out again.
type caps struct {
	aside  map[Line]*asideLine
	behind map[obstacle]map[Line]*asideLine
	// spending has the capped accounts that have had a grant since the last review.
	spending map[Account]bool
	// toReview has the accounts whose turn has not come yet, since one review may not reach them all.
	toReview   []Account
	reviewedAt time.Time
}

func newCaps() caps {
	return caps{aside: map[Line]*asideLine{}, behind: map[obstacle]map[Line]*asideLine{}, spending: map[Account]bool{}}
}

// obstacleTo returns what keeps an order from being sent, if anything. standings must have all of its accounts.
func (a *Admission) obstacleTo(o Order, standings Standings, now time.Time) (_ obstacle, found bool) {
	accounts, price := o.Line.Accounts(), a.Prices.Of(o.PriceKey)
	if i := slices.IndexFunc(accounts, func(account Account) bool { return standings[account].Paused }); i >= 0 {
		return obstacle{account: accounts[i]}, true
	}
	for _, account := range accounts {
		switch s := standings[account]; {
		case o.AlreadyCounted:
		case s.Cap != nil && a.Prices.NeedsEstimate(o.PriceKey, now):
			return obstacle{priceKey: o.PriceKey}, true
		case !s.affords(price):
			return obstacle{account: account}, true
		}
	}
	return obstacle{}, false
}

// Fits reports whether Reserve would let an order go.
func (a *Admission) Fits(o Order, standings Standings, now time.Time) bool {
	_, found := a.obstacleTo(o, standings, now)
	return !found
}

// Reserve reports whether the first request of a line may be sent, and adds its price to standings if so.
// The dispatcher must store that price, Prices.Of(o.PriceKey), with the grant. Otherwise the line is set aside.
func (a *Admission) Reserve(o Order, standings Standings, now time.Time) bool {
	if blocked, found := a.obstacleTo(o, standings, now); found {
		a.setAside(&asideLine{Order: o, obstacle: blocked, waiting: 1})
		return false
	}
	for _, account := range o.Line.Accounts() {
		if s := standings[account]; s.Cap != nil && !o.AlreadyCounted {
			standings[account], a.caps.spending[account] = s.with(a.Prices.Of(o.PriceKey)), true
		}
	}
	return true
}

func (a *Admission) setAside(line *asideLine) {
	a.lines.set(line.Line, 0)
	a.lines.turns++
	line.turn = a.lines.turns
	if a.caps.behind[line.obstacle] == nil {
		a.caps.behind[line.obstacle] = map[Line]*asideLine{}
	}
	a.caps.aside[line.Line], a.caps.behind[line.obstacle][line.Line] = line, line
}

func (a *Admission) bringBack(line *asideLine) {
	delete(a.caps.aside, line.Line)
	delete(a.caps.behind[line.obstacle], line.Line)
	if len(a.caps.behind[line.obstacle]) == 0 {
		delete(a.caps.behind, line.obstacle)
	}
	a.lines.set(line.Line, line.waiting)
}

// SetWaiting says how many requests stand in a line, and gives the id of the first.
func (a *Admission) SetWaiting(l Line, n int, first string) {
	line := a.caps.aside[l]
	if line == nil {
		a.lines.set(l, n)
		return
	}
	line.waiting = n
	if n == 0 || first != line.ID {
		a.bringBack(line)
	}
}

// NextToEstimate returns the line that most needs a price for its first request, leaving out the price keys that are being asked for.
func (a *Admission) NextToEstimate(asking map[string]bool) (_ Line, found bool) {
	var next *asideLine
	for blocked, lines := range a.caps.behind {
		if blocked.priceKey == "" || asking[blocked.priceKey] {
			continue
		}
		for _, line := range lines {
			if next == nil || line.compare(next) < 0 {
				next = line
			}
		}
	}
	if next == nil {
		return Line{}, false
	}
	return next.Line, true
}

// Review brings back the lines that fit again, as after a refund, a raise or midnight, and raises the
// alerts about spending. It returns the accounts whose Told has changed, for the dispatcher to store.
func (a *Admission) Review(standings Standings, now time.Time) map[Account]Told {
	told := map[Account]Told{}
	for _, account := range slices.SortedFunc(maps.Keys(standings), Account.compare) {
		s := standings[account]
		delete(a.caps.spending, account)
		held := a.reviewLines(account, s, now)
		a.showCapHold(account, s, held, now)
		if news := a.alertOnCap(account, s, held, now); news != s.Told {
			told[account] = news
		}
	}
	a.Capped = slices.DeleteFunc(a.Capped, func(h CapHold) bool { return len(a.caps.behind[obstacle{account: h.Account}]) == 0 })
	a.alertOnDaysSpend(standings[Account{}], now)
	return told
}

// reviewLines brings back as many of the lines behind an account's cap as its money covers.
// It reports whether a line stays aside for lack of money.
func (a *Admission) reviewLines(account Account, s Standing, now time.Time) (held bool) {
	if s.Paused {
		return false
	}
	var fitting []*asideLine
	for _, line := range a.caps.inTurn(obstacle{account: account}) {
		if price := a.Prices.Of(line.PriceKey); s.Cap != nil && price == nil && a.Prices.NeedsEstimate(line.PriceKey, now) {
			a.bringBack(line)
		} else if s.affords(price) {
			fitting = append(fitting, line)
		} else if s.isSpent(price) { // otherwise it only waits for an unpriced request
			held = true
		}
	}
	for _, line := range fitting {
		if price := a.Prices.Of(line.PriceKey); s.affords(price) {
			s = s.with(price)
			a.bringBack(line)
			a.moved(now) // its wait was no stall
		}
	}
	return held
}

// inTurn lists the lines behind an obstacle, next first.
func (c *caps) inTurn(o obstacle) []*asideLine {
	return slices.SortedFunc(maps.Values(c.behind[o]), (*asideLine).compare)
}

// AccountsToReview lists the accounts that Review should be told about: the fleet's, and those near or at their caps.
// It is empty while no review is due.
func (a *Admission) AccountsToReview(now time.Time) []Account {
	c := &a.caps
	if now.Sub(c.reviewedAt).Abs() < reviewGap {
		return nil
	}
	if len(c.toReview) == 0 {
		due := maps.Clone(c.spending)
		for blocked := range c.behind {
			due[blocked.account] = true
		}
		delete(due, Account{})
		c.toReview = slices.SortedFunc(maps.Keys(due), Account.compare)
	}
	n := min(len(c.toReview), reviewSize)
	accounts := append([]Account{{}}, c.toReview[:n]...)
	c.toReview, c.reviewedAt = c.toReview[n:], now
	return accounts
}
