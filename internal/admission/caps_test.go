package admission

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sumeq/sumeq/request"
)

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
				for _, l := range s.Limits {
					require.GreaterOrEqual(t, s.Left(l), int64(0), "seed %d: %s", seed, account)
				}
			}
		}
		b.runToRest()
		for _, queue := range b.queues {
			require.False(t, len(queue) > 0 && b.fits(queue[0]), "seed %d: %v fits and still waits", seed, queue)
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
		b.change(Line{Caller: "shop"}, func(s *Standing) { clear(s.Charged) })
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
	s, granted := Standing{Limits: []Limit{{Period: PerDay, Cents: 22}}, Reserved: 4, Unpriced: 1}, 0
	for ; s.affords(price); granted++ {
		s = s.with(price)
	}
	require.Equal(t, 3, granted)
	require.True(t, s.without(Order{Unpriced: 1}).affords(price), "the unpriced one may yet turn out to be free")
}

func TestEveryLimitThatCoversARequestBindsIt(t *testing.T) {
	shop := Account{Caller: "shop"}
	for _, c := range []struct {
		name   string
		limits []Limit
		sent   int
	}{
		{"the day's is tighter", []Limit{{Period: PerDay, Cents: 20}, {Period: PerMonth, Cents: 400}}, 5},
		{"the month's is tighter", []Limit{{Period: PerDay, Cents: 20}, {Period: PerMonth, Cents: 108}}, 2},
		{"a team's is looser", []Limit{{Period: PerDay, Cents: 12}, {Period: PerDay, ByTeam: true, Cents: 400}}, 3},
	} {
		b := newBank(nil)
		b.accounts[shop] = Standing{Limits: c.limits, Charged: map[Period]int64{PerMonth: 100}}
		b.enqueue("shop", "", 4, 50)
		b.runToRest()
		require.Equal(t, c.sent, b.sent, c.name)
	}
}

func TestAResendIsCheckedLikeAFirstSend(t *testing.T) {
	for _, c := range []struct {
		name             string
		reserved, others int64
		sent             int
	}{
		{"its own reservation fills the cap", 4, 0, 1},
		{"it reserved nothing, and the cap is full", 0, 4, 0},
		{"the cap was set below what is reserved", 4, 4, 0},
	} {
		b := newBank(map[Account]int64{{}: 4})
		l := b.enqueue("shop", "", 4, 1)
		b.queues[l][0].Reserved = c.reserved
		b.change(l, func(s *Standing) { s.Reserved = c.reserved + c.others })
		b.runToRest()
		require.Equal(t, c.sent, b.sent, c.name)
	}
}

func TestCheaperRequestsPassOneThatCanNeverFit(t *testing.T) {
	shop := Account{Caller: "shop"}
	b := newBank(map[Account]int64{shop: 100})
	dear := b.enqueue("shop", "", 150, 1)
	dear.Dear = true
	b.enqueue("shop", "", 4, 3)
	b.runToRest()
	require.Equal(t, 3, b.sent)
	alerts := b.TakeAlerts()
	require.Len(t, alerts, 1)
	require.Contains(t, alerts[0].Summary, "costs $1.50, so it can never fit")
	require.NotContains(t, alerts[0].Hold.Cause.Remedy, "midnight")
	require.Contains(t, b.WhyWaiting(dear, b.fleet.Replicas, nil, b.now), "can never fit")

	b.accounts[shop].Limits[0].Cents = 200
	b.runToRest()
	require.Equal(t, 4, b.sent)
}

func TestCheaperRequestsPassThoseThatABatchsCapNoLongerCovers(t *testing.T) {
	batch := Account{Batch: "x"}
	b := newBank(map[Account]int64{batch: 100})
	b.enqueue("shop", "x", 60, 3)
	b.runToRest()
	require.Equal(t, 1, b.sent)
	b.enqueue("shop", "x", 4, 5)
	b.runToRest()
	require.Equal(t, 1+5, b.sent)
	require.NotContains(t, b.codes(), capTooLow)

	b.accounts[batch].Limits[0].Cents = 200
	b.runToRest()
	require.Equal(t, 3+5, b.sent)
}

func TestACapThatIsUsedUpMovesFewRequests(t *testing.T) {
	for cents, moved := range map[int64]int{40: 0, 42: maxPassed} {
		b := newBank(map[Account]int64{{Batch: "x"}: cents})
		l := b.enqueue("shop", "x", 4, 1000)
		for range 10 {
			b.runToRest()
		}
		require.Len(t, b.queues[l], 1000-10-moved)
	}
}

func TestBatchesThatEndAtTheirCapsNeedNobody(t *testing.T) {
	caps := map[Account]int64{}
	for i := range 20 {
		caps[Account{Batch: fmt.Sprint(i)}] = 8
	}
	b := newBank(caps)
	for account := range caps {
		b.enqueue("shop", account.Batch, 4, 2)
	}
	b.runToRest()
	require.Equal(t, 40, b.sent)
	require.Empty(t, b.codes())
}

func TestManyBatchesThatWaitAtTheirCapsShareAnAlert(t *testing.T) {
	caps := map[Account]int64{}
	for i := range 50 {
		caps[Account{Batch: fmt.Sprint(i)}] = 0
	}
	b := newBank(caps)
	for account := range caps {
		b.enqueue("shop", account.Batch, 4, 1)
	}
	b.runToRest()
	alerts := b.TakeAlerts()
	require.Len(t, alerts, 1)
	require.Contains(t, alerts[0].Summary, "The same goes for 49 more")
}

func TestCallersAreReviewedEveryTimeHoweverManyBatchesWait(t *testing.T) {
	s := newScript()
	for i := range 3 * reviewSize {
		s.setAside(Order{Line: lineBy("a", fmt.Sprint("image/m/", i))}, obstacle{sort: account, account: Account{Batch: fmt.Sprint(i)}})
	}
	s.setAside(Order{Line: lineBy("b", "image/m")}, obstacle{sort: account, account: Account{Caller: "b"}})
	seen := AccountSet{}
	for range 3 {
		accounts := s.AccountsToReview(s.now)
		require.Contains(t, accounts, Account{Caller: "b"})
		for _, name := range accounts {
			seen[name] = true
		}
		s.now = s.now.Add(reviewGap)
	}
	require.Len(t, seen, 3*reviewSize+2)
}

func TestACapThatLiftsIsNoStall(t *testing.T) {
	b := newBank(map[Account]int64{{Caller: "shop"}: 40})
	l := b.enqueue("shop", "", 4, 100)
	b.fleet.Queued = append(b.fleet.Queued, l.Priority)
	b.runToRest()
	b.wait(10 * time.Minute)
	require.NotContains(t, b.codes(), "stalled")
	b.change(l, func(s *Standing) { clear(s.Charged) })
	b.grant()
	b.grant()
	require.NotContains(t, b.codes(), "stalled")
}

func TestARefundPassesTheLinesThatAnotherCapStops(t *testing.T) {
	b := newBank(map[Account]int64{{}: 8, {Caller: "loop"}: 4})
	b.enqueue("loop", "", 4, 1)
	b.enqueue("shop", "", 4, 1)
	require.Equal(t, 2, b.round())
	for i := range 50 {
		b.enqueue("loop", fmt.Sprint(i), 4, 1)
	}
	b.round()
	shop := b.enqueue("shop", "", 4, 1)
	b.round()
	b.end(slices.IndexFunc(b.inFlight, func(p Pick) bool { return p.Line == shop }), false)
	require.Equal(t, 1, b.round()+b.round())
}

func BenchmarkReview(b *testing.B) {
	for _, left := range []int64{0, 4} {
		b.Run(fmt.Sprint("50,000 lines, ", left, " cents left"), func(b *testing.B) {
			s := newBank(map[Account]int64{{}: left})
			for i := range 50_000 {
				l := s.enqueue("shop", fmt.Sprint(i), 4, 1)
				s.setAside(s.queues[l][0], obstacle{sort: account})
			}
			for b.Loop() {
				s.Review(s.accounts, s.now)
			}
		})
	}
}
