package admission

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"
)

// Money comes free with no event: by a refund, a raise, a resume or midnight.
// So the dispatcher reviews the accounts that lines wait at, several times a second.

const (
	// reviewGap is the least time between two reviews, and reviewSize bounds the batches of one.
	reviewGap  = 200 * time.Millisecond
	reviewSize = 500
)

type reviews struct {
	lastAt time.Time
	// due has the batches whose turn has not come yet, since one review may not reach them all.
	due []Account
}

// AccountsToReview lists the accounts that Review should be told about: the fleet's, and those near or at their caps.
// Batches take turns, since there is no end to them, so that one caller's cannot keep another caller waiting.
// It is empty while no review is due.
func (a *Admission) AccountsToReview(now time.Time) []Account {
	r := &a.reviews
	if now.Sub(r.lastAt).Abs() < reviewGap {
		return nil
	}
	callers, batches := AccountSet{{}: true}, AccountSet{}
	add := func(name Account) {
		if name.Batch == "" {
			callers[name] = true
		} else if len(r.due) == 0 {
			batches[name] = true
		}
	}
	for name := range a.aside.spending {
		add(name)
	}
	for blocked := range a.aside.behind {
		add(blocked.account)
	}
	if len(r.due) == 0 {
		r.due = slices.SortedFunc(maps.Keys(batches), Account.compare)
	}
	n := min(len(r.due), reviewSize)
	accounts := append(slices.SortedFunc(maps.Keys(callers), Account.compare), r.due[:n]...)
	r.due, r.lastAt = r.due[n:], now
	return accounts
}

// Review brings back the lines that fit again, and raises the alerts about spending.
// It returns the accounts whose Alerted has changed, for the dispatcher to store.
func (a *Admission) Review(standings Standings, now time.Time) map[Account][]CapAlert {
	var news []capNews
	for _, name := range slices.SortedFunc(maps.Keys(standings), Account.compare) {
		s := standings[name]
		a.reviewUnpriced(name, s, now)
		holds := a.reviewLines(name, standings, now)
		a.showCapHolds(name, holds)
		news = append(news, a.newsOfCaps(name, s, holds, now)...)
		delete(a.aside.spending, name)
	}
	a.Capped = slices.DeleteFunc(a.Capped, func(h CapHold) bool {
		return len(a.aside.behind[obstacle{sort: account, account: h.Account}]) == 0
	})
	a.showPriceWaits()
	a.alertOnDaysSpend(standings[Account{}].Charged[PerDay], now)
	return a.alertOnCaps(news, standings, now)
}

// reviewUnpriced lets a caller's next unpriced request go once the last has its price, and any
// whose own price has come.
func (a *Admission) reviewUnpriced(caller Account, s Standing, now time.Time) {
	lines := a.aside.behind[obstacle{sort: unpricedSend, account: caller}]
	if len(lines) == 0 {
		return
	}
	for _, line := range slices.SortedFunc(maps.Values(lines), a.healthiestFirst) {
		switch price, _ := a.Prices.Of(line.Order, now); {
		case price != nil:
			a.bringBack(line)
		case s.Unpriced <= 0 || a.Prices.needsEstimate(line.Order, now):
			a.aside.offered[line.Line] = s.Unpriced <= 0
			s = s.with(nil)
			a.bringBack(line)
		case line.stillSince.IsZero():
			line.stillSince = now
		case now.Sub(line.stillSince) > stallPatience:
			a.noticeUnpricedWait(line, now)
		}
	}
}

// healthiestFirst orders the lines that wait for a turn to learn a price.
// A send or a job that fails teaches none, so its line would want every turn.
func (a *Admission) healthiestFirst(x, y *asideLine) int {
	by := func(level Level) int { return a.setbacks(x.Line, level) - a.setbacks(y.Line, level) }
	return cmp.Or(by(OneModel), by(OneBatch), x.compare(y))
}

// setbacks counts the latest sends and jobs that have failed in the line's scope of that level.
func (a *Admission) setbacks(l Line, level Level) int {
	return a.evidence.failures(l.Scope(level), Outage, Rejected)
}

func (a *Admission) noticeUnpricedWait(line *asideLine, now time.Time) {
	caller := Account{Caller: line.Line.Caller}
	a.notice(Notice{
		Summary: fmt.Sprintf("request %q has no estimate, and has waited %s for jobs of %s that have no price yet",
			line.ID, stallPatience, caller),
		Cause: Cause{
			Code: "price_unknown",
			Remedy: "Under a cap, a caller has one job of unknown price at a time. " +
				"Find it with `sumeqctl list --state submitted`, and cancel it or run `sumeqctl unfollow ID`. " +
				"A job that has completed waits for its bill for a day at most.",
		},
		Ongoing: true, About: caller.Caller,
	}, now)
}

// reviewLines brings back as many of the lines behind an account as its money covers, and
// returns the caps that hold the rest.
func (a *Admission) reviewLines(name Account, standings Standings, now time.Time) (holds []CapHold) {
	s := standings[name]
	if s.Paused {
		return nil
	}
	var fitting, misplaced []*asideLine
	held := make([][]*asideLine, len(s.Limits))
	for _, line := range a.aside.behind[obstacle{sort: account, account: name}] {
		line.price = a.Prices.trusted(line.Order, now)
		switch price := line.price; {
		case a.stepsAside(line.Line, s, price, line.waiting > 1):
			misplaced = append(misplaced, line)
		case s.without(line.Order).affords(price):
			fitting = append(fitting, line)
		default:
			i := s.stoppingLimit(price)
			held[i] = append(held[i], line)
		}
	}
	a.bringBackInTurn(misplaced)
	slices.SortFunc(fitting, (*asideLine).compare)
	for _, line := range fitting {
		price := line.price
		if !s.without(line.Order).affords(price) {
			continue
		}
		a.bringBack(line)
		// A line that another account stops would not spend the money, so the next line must have it.
		if other := standings.obstacleTo(line.Order, price); other != (obstacle{}) && other != line.obstacle {
			a.setAside(line.Order, other)
			a.SetWaiting(line.Line, line.waiting, line.ID)
		} else {
			s = s.without(line.Order).with(price)
		}
	}
	for i, lines := range held {
		if len(lines) > 0 {
			holds = append(holds, a.capHold(s.Limits[i], lines, now))
		}
	}
	return holds
}

// stoppingLimit is the index of the limit that a price can never fit under, or else of the one
// with the least money left.
func (s Standing) stoppingLimit(price *int64) (tightest int) {
	for i, l := range s.Limits {
		if l.below(price) {
			return i
		} else if s.Left(l) < s.Left(s.Limits[tightest]) {
			tightest = i
		}
	}
	return tightest
}

// maxCapHolds, for each caller, keeps the state small. Further caps hold their work all the same.
const maxCapHolds = 100

// A CapHold is a cap that requests wait behind.
type CapHold struct {
	Limit
	SomeLines
	Since time.Time `json:"since"`
	// Caller is that of its first line.
	Caller string `json:"caller,omitzero"`
	// DearID names a request that can never fit under the cap, if there is one, and DearCents is its price.
	// OnlyDear means that no other request waits.
	DearID    string `json:"dear_id,omitzero"`
	DearCents int64  `json:"dear_cents,omitzero"`
	OnlyDear  bool   `json:"only_dear,omitzero"`
}

func (a *Admission) capHold(l Limit, lines []*asideLine, now time.Time) CapHold {
	h := CapHold{Limit: l, SomeLines: listLines(lines), Since: now, Caller: slices.MinFunc(lines, (*asideLine).compare).Line.Caller}
	if i := slices.IndexFunc(a.Capped, func(old CapHold) bool { return old.Account == l.Account && old.Period == l.Period }); i >= 0 {
		h.Since = a.Capped[i].Since
	}
	dear := slices.DeleteFunc(slices.Clone(lines), func(line *asideLine) bool { return !l.below(line.price) })
	if len(dear) > 0 {
		first := slices.MinFunc(dear, (*asideLine).compare)
		h.DearID, h.DearCents, h.OnlyDear = first.ID, *first.price, len(dear) == len(lines)
	}
	return h
}

// showCapHolds replaces an account's part of State.Capped.
func (a *Admission) showCapHolds(name Account, holds []CapHold) {
	place := slices.IndexFunc(a.Capped, func(h CapHold) bool { return h.Account == name })
	a.Capped = slices.DeleteFunc(a.Capped, func(h CapHold) bool { return h.Account == name })
	if place >= 0 {
		a.Capped = slices.Insert(a.Capped, place, holds...)
	} else if len(holds) > 0 && (name.Batch == "" || !a.HasUnlistedCaps(holds[0].Caller)) {
		a.Capped = append(a.Capped, holds...)
	}
}

func count[T any](items []T, counts func(T) bool) (n int) {
	for _, item := range items {
		if counts(item) {
			n++
		}
	}
	return n
}

func (a *Admission) showPriceWaits() {
	a.Pricing = nil
	for caller, lines := range a.aside.forPrice {
		if a.Pricing == nil {
			a.Pricing = map[string]SomeLines{}
		}
		a.Pricing[caller] = SomeLines{Many: true}
		if len(lines) <= maxListedLines {
			a.Pricing[caller] = listLines(slices.Collect(maps.Values(lines)))
		}
	}
}
