package admission

import (
	"fmt"
	"maps"
	"slices"
	"time"
)

// A bank plays the store and Sume: it has the lines' requests and the accounts, and runs the dispatcher's rounds.
type bank struct {
	*script
	accounts Standings
	queues   map[Line][]Order
	// estimates is by price key. A key that has none is a model that is not in the catalog.
	estimates map[string]*int64
	// estimateFault refuses every estimate while it is set.
	estimateFault *Refusal
	// held is the amount that Sume holds for a job. By default that is its estimate.
	held func(Pick) int64
	// inFlight has the accepted sends, each with what is now reserved for it.
	inFlight []Pick
	sent     int
}

func newBank(caps map[Account]int64) *bank {
	b := &bank{script: newScript(), accounts: Standings{}, queues: map[Line][]Order{}, estimates: map[string]*int64{}}
	b.held = func(p Pick) int64 { return *b.estimates[p.PriceKey] }
	for account, cents := range caps {
		b.accounts[account] = Standing{Limits: []Limit{{Account: account, Period: account.Periods()[0], Cents: cents}}}
	}
	return b
}

// enqueue adds n images with a price that is known already, and returns their line.
func (b *bank) enqueue(caller, batch string, cents int64, n int) Line {
	l, key := lineBy(caller, "image/m/"+batch), fmt.Sprint(cents)
	b.estimates[key] = &cents
	b.Apply(Event{Estimate: &Estimate{Key: key, Cents: &cents}}, b.now)
	b.add(l, key, n)
	return l
}

func (b *bank) add(l Line, priceKey string, n int) {
	for range n {
		b.ids++
		id := fmt.Sprint(b.ids)
		b.queues[l] = append(b.queues[l], Order{ID: id, Line: l, PriceKey: priceKey, OwnKey: "own " + id})
		b.estimates["own "+id] = b.estimates[priceKey]
	}
}

func (b *bank) change(l Line, change func(*Standing)) {
	for _, account := range l.Accounts() {
		s := b.accounts[account]
		if s.Charged == nil {
			s.Charged = map[Period]int64{}
		}
		change(&s)
		b.accounts[account] = s
	}
}

func (b *bank) read(accounts []Account) Standings {
	standings := Standings{}
	for _, account := range accounts {
		standings[account] = b.accounts[account]
	}
	return standings
}

func (b *bank) fits(o Order) bool {
	return !slices.ContainsFunc(o.Line.Accounts(), func(a Account) bool {
		return !b.accounts[a].affords(b.estimates[o.PriceKey])
	})
}

// round runs one, a second after the last, and has Sume accept its sends. It returns how many those were.
func (b *bank) round() int {
	picks := b.grant()
	for _, p := range picks {
		b.accept(p)
	}
	return len(picks)
}

// grant runs a round, and returns its sends, which Sume has yet to answer.
func (b *bank) grant() []Pick {
	b.wait(time.Second)
	for l, queue := range b.queues {
		if len(queue) == 0 {
			b.SetWaiting(l, 0, "")
			delete(b.queues, l)
		} else {
			b.SetWaiting(l, len(queue), queue[0].ID)
		}
	}
	b.bringBackConfirmed(b.now)
	for account, alerted := range b.Review(b.read(b.AccountsToReview(b.now)), b.now) {
		s := b.accounts[account]
		s.Alerted = alerted
		b.accounts[account] = s
	}
	grants, fronts := b.Release(b.now), map[Line][]Order{}
	for l, n := range Wanted(grants) {
		fronts[l] = slices.Clone(b.queues[l][:min(n, len(b.queues[l]))])
	}
	choice := b.Choose(grants, fronts, maps.Clone(b.accounts), b.now)
	for _, p := range slices.Concat(choice.Picks, choice.TooDear) {
		b.queues[p.Line] = slices.DeleteFunc(b.queues[p.Line], func(o Order) bool { return o.ID == p.ID })
	}
	for _, p := range choice.TooDear {
		p.Line.Dear = true
		b.queues[p.Line] = append(b.queues[p.Line], p.Order)
	}
	for _, p := range choice.Picks {
		b.sent++
		b.change(p.Line, func(s *Standing) { *s = s.without(p.Order).with(p.PriceCents) })
		slot := &Slot{Line: p.Line, Since: b.now, PriceKey: p.PriceKey}
		if p.PriceCents != nil {
			slot.ExpectedCents = *p.PriceCents - p.ExtraCents
		}
		b.Apply(Event{Slot: &SlotChange{ID: p.ID, Slot: slot}}, b.now)
	}
	for _, q := range b.Questions(b.now) {
		news := Estimate{Key: q.Key, Cents: b.estimates[q.Key], Answer: Answer{Refusal: b.estimateFault}}
		b.Apply(Event{Estimate: &news}, b.now)
	}
	return choice.Picks
}

func (b *bank) unreserve(p Pick) {
	part := Standing{}.with(p.PriceCents)
	b.change(p.Line, func(s *Standing) { *s = s.without(Order{Reserved: part.Reserved, Unpriced: part.Unpriced}) })
}

func (b *bank) accept(p Pick) {
	held := b.held(p)
	b.unreserve(p)
	p.PriceCents = new(held + p.ExtraCents)
	b.change(p.Line, func(s *Standing) { *s = s.with(p.PriceCents) })
	b.inFlight = append(b.inFlight, p)
	slot := &Slot{Line: p.Line, Since: b.now, Accepted: true, PriceKey: p.PriceKey, HeldCents: held}
	b.Apply(Event{Answer: &Answer{Call: Submit, ID: p.ID, Line: p.Line, SentAt: b.now}}, b.now)
	b.Apply(Event{Slot: &SlotChange{ID: p.ID, Slot: slot}}, b.now)
}

// end gives the ith job in flight its verdict.
func (b *bank) end(i int, charged bool) {
	p := b.inFlight[i]
	b.inFlight = slices.Delete(b.inFlight, i, i+1)
	b.unreserve(p)
	b.Apply(Event{Slot: &SlotChange{ID: p.ID}}, b.now)
	if charged {
		b.change(p.Line, func(s *Standing) {
			for period := range periods {
				s.Charged[period] += *p.PriceCents
			}
		})
	}
}

func (b *bank) runToRest() {
	for idle := 0; idle < 5; idle++ {
		for b.round(); len(b.inFlight) > 0; idle = 0 {
			b.end(0, true)
		}
	}
}

func (s *script) codes() (codes []string) {
	for _, alert := range s.TakeAlerts() {
		codes = append(codes, alert.Hold.Cause.Code)
	}
	return codes
}
