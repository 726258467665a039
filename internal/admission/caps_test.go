package admission

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sumeq/sumeq/request"
)

// A bank plays the store's part: it has the lines' requests and the accounts, and runs the dispatcher's rounds.
type bank struct {
	*script
	accounts Standings
	queues   map[Line][]Order
	inFlight []Order
	sent     int
}

func newBank(caps map[Account]int64) *bank {
	b := &bank{script: newScript(), accounts: Standings{}, queues: map[Line][]Order{}}
	for account, cents := range caps {
		b.accounts[account] = Standing{Cap: &cents}
	}
	return b
}

// enqueue adds n requests, whose price key is their price.
func (b *bank) enqueue(caller, batch string, cents int64, n int) {
	l, key := Line{Priority: request.Default, Caller: caller, Batch: batch, Kind: "image", Model: "m"}, fmt.Sprint(cents)
	b.Apply(Event{Price: &Price{Key: key, Cents: &cents}}, b.now)
	for range n {
		b.ids++
		b.queues[l] = append(b.queues[l], Order{ID: fmt.Sprint(b.ids), Line: l, PriceKey: key})
	}
}

func (b *bank) change(l Line, change func(*Standing)) {
	for _, account := range l.Accounts() {
		s := b.accounts[account]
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

func (b *bank) round() {
	b.wait(time.Second)
	for l, queue := range b.queues {
		b.SetWaiting(l, len(queue), append(queue, Order{})[0].ID)
	}
	for account, told := range b.Review(b.read(b.AccountsToReview(b.now)), b.now) {
		s := b.accounts[account]
		s.Told = told
		b.accounts[account] = s
	}
	standings := maps.Clone(b.accounts)
	for _, g := range b.Release(b.now) {
		o := b.queues[g.Line][0]
		if !b.Reserve(o, standings, b.now) {
			continue
		}
		b.queues[g.Line], b.inFlight, b.sent = b.queues[g.Line][1:], append(b.inFlight, o), b.sent+1
		b.change(o.Line, func(s *Standing) { s.Reserved += *b.Prices.Of(o.PriceKey) })
	}
}

// end gives the ith job in flight its verdict.
func (b *bank) end(i int, charged bool) {
	o := b.inFlight[i]
	b.inFlight = slices.Delete(b.inFlight, i, i+1)
	b.change(o.Line, func(s *Standing) {
		cents := *b.Prices.Of(o.PriceKey)
		s.Reserved -= cents
		if charged {
			s.Charged += cents
		}
	})
}

func (b *bank) runToRest() {
	for idle := 0; idle < 5; idle++ {
		for b.round(); len(b.inFlight) > 0; idle = 0 {
			b.end(0, true)
		}
	}
}

func (b *bank) codes() (codes []string) {
	for _, alert := range b.TakeAlerts() {
		codes = append(codes, alert.Hold.Cause.Code)
	}
	return codes
}

func TestNoCapIsPassedAndWhatWaitsDoesNotFit(t *testing.T) {
	for seed := range uint64(200) {
		random := rand.New(rand.NewPCG(seed, 1))
		b := newBank(map[Account]int64{
			{}: random.Int64N(4000), {Caller: "a"}: random.Int64N(1500), {Batch: "x"}: random.Int64N(1500), {Caller: "b", Batch: "y"}: random.Int64N(500),
		})
		for range 60 {
			b.enqueue([]string{"a", "b", "c"}[random.IntN(3)], []string{"", "x", "y"}[random.IntN(3)], []int64{1, 7, 40}[random.IntN(3)], random.IntN(8))
			b.round()
			for range random.IntN(1 + len(b.inFlight)) {
				b.end(random.IntN(len(b.inFlight)), random.IntN(4) > 0)
			}
			if random.IntN(10) == 0 { // a successor has only the state and the prices
				prices := b.Prices.known
				b.Admission = New(b.State, Settings{})
				b.Prices.Load(prices)
				b.SetFleet(newScript().fleet)
			}
			for account, s := range b.accounts {
				require.True(t, s.Cap == nil || s.Used() <= *s.Cap, "seed %d: %s", seed, account)
			}
		}
		b.runToRest()
		for _, queue := range b.queues {
			require.False(t, len(queue) > 0 && b.Fits(queue[0], b.accounts, b.now), "seed %d: %v fits and still waits", seed, queue)
		}
	}
}

func TestADailyCapLiftsAtMidnightAndAlertsAfreshEachDay(t *testing.T) {
	shop := Account{Caller: "shop"}
	b := newBank(map[Account]int64{shop: 400})
	b.SetFleet(Fleet{Replicas: b.fleet.Replicas, Queued: []request.Priority{request.Default}})
	b.enqueue("shop", "", 4, 1000)
	for day := 1; day <= 2; day++ {
		b.runToRest()
		b.wait(10 * time.Minute)
		require.Equal(t, 100*day, b.sent)
		require.Equal(t, []string{"cap_near", "cap_reached"}, b.codes(), "and no stall")
		require.Len(t, b.Capped, 1)

		b.now = b.now.Add(24 * time.Hour)
		b.enqueue("shop", "", 4, 0)
		b.change(Line{Caller: "shop"}, func(s *Standing) { s.Charged = 0 })
	}
}

func TestRefundsAtACapDoNotRepeatItsAlerts(t *testing.T) {
	b := newBank(map[Account]int64{{Batch: "x"}: 40})
	b.enqueue("shop", "x", 4, 100)
	for range 20 {
		b.round()
		b.round()
		b.end(0, false)
	}
	require.Greater(t, b.sent, 25)
	require.Equal(t, []string{"cap_near", "cap_reached"}, b.codes())
}

func TestOneRefundBringsBackOneOfManyLines(t *testing.T) {
	b := newBank(map[Account]int64{{}: 4})
	for i := range 500 {
		b.enqueue("loop", fmt.Sprint(i), 4, 1)
	}
	for range 20 {
		b.round()
	}
	require.Empty(t, b.Release(b.now))
	b.end(0, false)
	b.wait(time.Second)
	b.Review(b.read(b.AccountsToReview(b.now)), b.now)
	require.Len(t, b.Release(b.now), 1)
}

func TestAPriceRisesAtOnceAndFallsOnlyByAnEstimate(t *testing.T) {
	s := newScript()
	learn := func(cents *int64) int64 {
		s.Apply(Event{Price: &Price{Key: "k", Cents: cents}}, s.now)
		return *s.Prices.Of("k")
	}
	require.True(t, s.Prices.NeedsEstimate("k", s.now))
	require.Equal(t, []int64{4, 9, 9, 9}, []int64{learn(new(int64(4))), learn(new(int64(9))), learn(new(int64(4))), learn(nil)})
	require.False(t, s.Prices.NeedsEstimate("k", s.now))
	s.now = s.now.Add(priceLife)
	require.True(t, s.Prices.NeedsEstimate("k", s.now))
	require.EqualValues(t, 9, learn(new(int64(0))))
	s.Apply(Event{Price: &Price{Key: "k", Cents: new(int64(4)), Estimate: true}}, s.now)
	require.EqualValues(t, 4, *s.Prices.Of("k"))

	for i := range 3 * maxPrices {
		s.Apply(Event{Price: &Price{Key: fmt.Sprint(i)}}, s.now)
	}
	require.LessOrEqual(t, len(s.Prices.known), maxPrices)
}

func TestTheBalanceAlertsOnceWhenItWillNotLastThreeHours(t *testing.T) {
	b := newBank(nil)
	spendFor := func(d time.Duration, from, perHour float64) {
		for elapsed := time.Duration(0); elapsed < d; elapsed += 10 * time.Second {
			b.now = b.now.Add(10 * time.Second)
			b.Apply(Event{BalanceUSD: new(from - perHour*elapsed.Hours())}, b.now)
		}
	}
	spendFor(time.Minute, 520, 1200)
	spendFor(time.Hour, 500, 0)
	spendFor(110*time.Minute, 500, 100)
	require.Empty(t, b.codes(), "neither a short burst, nor a balance that lasts")
	spendFor(2*time.Hour, 316, 100)
	require.Equal(t, []string{"low_balance"}, b.codes())
	spendFor(150*time.Minute, 500, 100)
	require.Equal(t, []string{"low_balance"}, b.codes(), "after a top-up it is news again")
}

func TestARequestThatWasGrantedJustBeforeItsPriceWasNamedStillCounts(t *testing.T) {
	price := new(int64(4))
	s, granted := Standing{Cap: new(int64(22)), Reserved: 4, Unpriced: 1}, 0
	for ; s.affords(price); granted++ {
		s = s.with(price)
	}
	require.Equal(t, 3, granted)
	require.False(t, s.isSpent(price), "the unpriced one may yet turn out to be free")
}
