package admission

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sumeq/sumeq/request"
)

func TestAPriceRisesAtOnceAndFallsOnlyByAnEstimate(t *testing.T) {
	s, o := newScript(), Order{PriceKey: "k", OwnKey: "own"}
	price := func() int64 { return *s.Prices.known["k"].Cents }
	named := func(cents int64) int64 {
		s.Apply(Event{Bill: &Bill{PriceKey: "k", Cents: cents, NamedCents: cents, News: true}}, s.now)
		return price()
	}
	require.True(t, s.Prices.needsEstimate(o, s.now))
	require.EqualValues(t, 4, named(4))
	require.False(t, s.Prices.needsEstimate(o, s.now))
	require.Equal(t, []int64{9, 9, 9}, []int64{named(9), named(4), named(0)})
	s.now = s.now.Add(priceLife)
	require.True(t, s.Prices.needsEstimate(o, s.now))
	s.Apply(Event{Estimate: &Estimate{Key: "k"}}, s.now)
	require.EqualValues(t, 9, price())
	s.Apply(Event{Estimate: &Estimate{Key: "k", Cents: new(int64(4))}}, s.now)
	require.EqualValues(t, 4, price())

	for i := range 3 * maxPrices {
		s.Apply(Event{Estimate: &Estimate{Key: fmt.Sprint(i)}}, s.now)
	}
	require.LessOrEqual(t, len(s.Prices.known), maxPrices)
}

func TestAFailingEstimateIsWaitedOut(t *testing.T) {
	b := newBank(map[Account]int64{{}: 100})
	b.estimates["video"], b.estimateFault = new(int64(40)), overloaded
	b.add(line("video/m"), "video", 5)
	for range 120 {
		b.round()
	}
	require.Zero(t, b.sent)
	require.Equal(t, []string{"estimate_failing"}, b.codes())
	require.Contains(t, b.WhyWaiting(line("video/m"), b.fleet.Replicas, nil, b.now), "a cap needs its price")

	b.estimateFault = nil
	b.wait(longestEstimateWait)
	b.runToRest()
	require.Equal(t, 2, b.sent)
}

func TestABillTeachesThePrice(t *testing.T) {
	b := newBank(map[Account]int64{{}: 100})
	b.enqueue("shop", "", 4, 100)
	b.Apply(Event{Bill: &Bill{PriceKey: "4", Cents: 12, NamedCents: 4}}, b.now)
	b.runToRest()
	require.Equal(t, 8, b.sent)
}

func TestUnderACapSendsStartWithOneAndGrowUntilThePriceRises(t *testing.T) {
	b := newBank(map[Account]int64{{}: 100_000})
	b.Plan.SubmitTime = 10 // so that confirmations hardly fade between rounds
	b.enqueue("shop", "", 4, 1000)
	require.Equal(t, []int{1, 2, 4, 8}, []int{b.round(), b.round(), b.round(), b.round()})
	b.held = func(Pick) int64 { return 400 }
	b.round()
	require.Equal(t, 1, b.sendsAllowed(lineBy("shop", "image/m").Scope(OneModel), b.now))
}

func TestWithNoCapSendsNeedNoPrice(t *testing.T) {
	b := newBank(nil)
	b.add(line("image/m"), "unknown", 20)
	require.Len(t, b.grant(), 20)
}

func TestRequestsStopSharingAPriceOnceTwoHaveDiffered(t *testing.T) {
	b := newBank(map[Account]int64{{}: 300})
	l := b.enqueue("shop", "", 4, 20)
	for _, o := range b.queues[l][1:] {
		b.estimates[o.OwnKey] = new(int64(90))
	}
	b.held = func(p Pick) int64 { return *b.estimates[p.OwnKey] }
	b.runToRest()
	require.EqualValues(t, 4+3*90, b.accounts[Account{}].Used(PerDay))
	require.Equal(t, b.queues[l][0].OwnKey, b.Prices.keyOf(b.queues[l][0], b.now))
}

func TestModelsWithNoEstimateTakeTurns(t *testing.T) {
	b := newBank(map[Account]int64{{}: 100})
	b.add(line("image/down"), "down", 10)
	b.add(line("image/well"), "well", 10)
	var models []string
	for range 10 {
		for _, p := range b.grant() {
			models = append(models, p.Line.Model)
			require.Empty(t, b.grant(), "one send at a time has no price")
			b.unreserve(p) // the list shows that it made no job
			b.Apply(Event{Slot: &SlotChange{ID: p.ID}}, b.now)
		}
	}
	require.Subset(t, models[:2], []string{"down", "well"})
}

func TestUrgentJobsThatFailWithNoPriceDoNotKeepTheTurn(t *testing.T) {
	b, failing, well := newBank(map[Account]int64{{}: 100}), line("image/m/failing"), line("image/m/well")
	failing.Priority = request.High
	b.add(failing, "m", 10)
	b.add(well, "m", 10)
	var sent []Line
	for range 10 {
		for _, p := range b.grant() {
			sent = append(sent, p.Line)
			b.grant()
			b.Apply(Event{Verdict: &Verdict{ID: p.ID, Failure: &Cause{Code: "job_failed"}}}, b.now)
			b.unreserve(p)
			b.Apply(Event{Slot: &SlotChange{ID: p.ID}}, b.now)
		}
	}
	require.Equal(t, []Line{failing, well}, sent[:2])
}

func TestAJobThatNeverGetsAPriceAlertsOnceAboutTheWorkBehindIt(t *testing.T) {
	b := newBank(map[Account]int64{{}: 100})
	b.add(line("image/endless"), "endless", 1)
	b.grant()
	endless := b.grant()
	require.Len(t, endless, 1)
	b.add(line("image/other"), "other", 1)
	for range 180 {
		require.Empty(t, b.grant())
		b.wait(time.Minute)
	}
	require.Equal(t, []string{"price_unknown"}, b.codes())

	b.unreserve(endless[0]) // a person has unfollowed it
	require.Len(t, append(b.grant(), b.grant()...), 1)
}

func TestAFailingLineDoesNotTakeTheUnpricedTurnBeforeAReview(t *testing.T) {
	b, failing := newBank(map[Account]int64{{}: 100}), line("image/down")
	b.Apply(Event{Estimate: &Estimate{Key: "down"}}, b.now)
	b.answer(failing, 1, overloaded)
	b.add(failing, "down", 1)
	require.Empty(t, b.grant())
	require.Len(t, b.grant(), 1, "nobody else has wanted it")
}

func TestEstimatesArePacedAndShared(t *testing.T) {
	b := newBank(map[Account]int64{{}: 100_000})
	for i := range 600 {
		b.estimates[fmt.Sprint("a", i)] = new(int64(4))
		b.add(lineBy("a", fmt.Sprint("image/m/", i)), fmt.Sprint("a", i), 1)
	}
	for range 50 {
		for b.round(); len(b.inFlight) > 0; {
			b.end(0, true)
		}
	}
	require.LessOrEqual(t, len(b.Prices.known), estimatesPerMinute)
	require.Positive(t, b.sent)

	good := lineBy("b", "image/m")
	b.estimates["b"] = new(int64(4))
	b.add(good, "b", 1)
	b.round()
	b.round()
	require.Empty(t, b.queues[good], "one round asks, and the next sends")
}

func TestOneCallersManyPricesDoNotPushOutWhatAnothersBillsTaught(t *testing.T) {
	b := newBank(map[Account]int64{{Caller: "b"}: 100})
	b.enqueue("b", "", 4, 0)
	b.Apply(Event{Bill: &Bill{PriceKey: "4", Cents: 12, NamedCents: 4}}, b.now)
	b.wait(time.Second)
	for i := range maxPrices {
		b.Prices.named(fmt.Sprint("a", i), 4, b.now)
	}
	b.add(lineBy("b", "image/m"), "4", 100)
	b.runToRest()
	require.Equal(t, 100/12, b.sent)
}

func TestACallerThatAsksLessDoesNotWaitAtTheFloodsPace(t *testing.T) {
	s := newScript()
	for s.mayAsk("a", s.now) {
		s.Askers["a"]++
		s.Estimates.Spend(s.now)
	}
	s.Askers["b"] = 2 * fewEstimates
	require.True(t, s.mayAsk("b", s.now))
}

func TestANewDispatcherLearnsThePricesThatWereNamedWhileThereWasNone(t *testing.T) {
	now := newScript().now
	known := map[string]KnownPrice{"k": {Cents: new(int64(4)), AskAgainAt: now.Add(priceLife)}}
	slot := SlotChange{ID: "1", Slot: &Slot{Line: line("image/m"), Accepted: true, PriceKey: "k", HeldCents: 20}}
	a := Resume(State{}, Settings{}, []SlotChange{slot}, known, now)
	require.Equal(t, new(int64(20)), a.Prices.trusted(Order{PriceKey: "k"}, now))
}

func TestARefundedJobTeachesThePrice(t *testing.T) {
	s := newScript()
	s.Prices.estimated("k", new(int64(4)), s.now)
	s.Apply(Event{Verdict: &Verdict{ID: "1", PriceKey: "k", RefundedCents: 20}}, s.now)
	require.Equal(t, new(int64(20)), s.Prices.trusted(Order{PriceKey: "k"}, s.now))
}
