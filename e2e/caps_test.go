package e2e

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sumeq/sumeq"
	"github.com/sumeq/sumeq/internal/admission"
	"github.com/sumeq/sumeq/internal/config"
	"github.com/sumeq/sumeq/internal/testing/testkit"
	"github.com/sumeq/sumeq/sumetest"
)

// In these tests an image costs 4 cents and a video 40, unless they say otherwise.

func newMoneyStack(t *testing.T, cfg sume) *testkit.Stack {
	t.Helper()
	cfg.VideoModels = []string{"v"}
	s := newStack(t, cfg)
	avoidMidnight(2 * time.Minute)
	return s
}

func inBatch(name string) func(*sumeq.Request) { return func(r *sumeq.Request) { r.Batch = name } }

func byCaller(name string) func(*sumeq.Request) { return func(r *sumeq.Request) { r.Caller = name } }

func dearVideo(r *sumeq.Request) {
	r.Kind, r.Input = "video", raw(fmt.Sprintf(`{"model":"v","prompt":%q}`, r.ID))
}

func fleetCap(dollars string) func(*config.Worker) {
	return func(c *config.Worker) { c.MaxUSDPerDay = dollars }
}

func enqueueN(s *testkit.Stack, prefix string, n int, changes ...func(*sumeq.Request)) {
	s.T.Helper()
	for i := range n {
		s.Enqueue(fmt.Sprint(prefix, i), changes...)
	}
}

// awaitCap waits until a cap holds work and all of its jobs are billed.
func awaitCap(s *testkit.Stack, a admission.Account) {
	s.T.Helper()
	s.Until("a cap holds "+a.String(), func() bool {
		standings, err := s.Ledger.Standings(s.T.Context(), a)
		return err == nil && standings[a].Reserved+standings[a].Unpriced == 0 && holdsCap(s.Status(), a)
	})
}

func requireCharged(s *testkit.Stack, cents int64) {
	s.T.Helper()
	_, charged := s.Sume.Charged()
	require.Equal(s.T, cents, charged, "cents charged")
}

func TestALoopingCallerStopsAtItsCapAndTheOthersGoOn(t *testing.T) {
	s := newMoneyStack(t, sume{JobTime: 300 * time.Millisecond})
	alerts := newReceiver(t, nil)
	s.Run("sumeqctl", "caller", "add", "loop", "--usd-per-day", "1.02").OK(t)
	enqueueN(s, "loop", 100, byCaller("loop"))
	s.Start(alertsTo(alerts))
	awaitCap(s, admission.Account{Caller: "loop"})
	requireCharged(s, 100)
	awaitWaiting(s, "loop99", `cap: the cap of $1.02 a day for the caller "loop" is reached`)
	require.Regexp(t, `HOLD +cap, on all sends of caller loop(?s).*caller set loop --usd-per-day`, s.Run("sumeqctl", "status").OK(t))

	s.Enqueue("shop", byCaller("shop"))
	s.Await("shop", sumeq.Completed)
	require.Equal(t, []string{"cap_near", "cap_reached"}, alerts.codes(s))
	require.Contains(t, alerts.deliveries()[1].body, `"caller":"loop"`)
	require.Zero(t, s.Status().States[sumeq.Archived])
	require.Contains(t, s.HTTP("GET", "/metrics", "").Body, `sumeq_caller_backlog{caller="loop"} 75`)

	s.Run("sumeqctl", "caller", "set", "loop", "--usd-per-day", "none").OK(t)
	s.AwaitCount(sumeq.Completed, 101)
	s.Until("the hold is gone", func() bool { return len(s.Status().Holds) == 0 })
}

func TestAUniformBatchNeedsOneEstimateAndNoneOfTheKeysWrites(t *testing.T) {
	s := newMoneyStack(t, sume{})
	enqueueN(s, "a", 60)
	stop := s.Start(fleetCap("100"))
	s.AwaitCount(sumeq.Completed, 60)
	stop()
	s.Start(fleetCap("100"))
	s.Enqueue("after a restart")
	s.Await("after a restart", sumeq.Completed)
	estimates := s.Sume.Calls(sumetest.Estimate)
	require.Len(t, estimates, 1)
	require.False(t, estimates[0].Keyed)
	require.JSONEq(t, `{"model":"m","input":{"prompt":"a0"}}`, estimates[0].Body)
}

func TestWithNoCapNothingIsEstimated(t *testing.T) {
	s := newMoneyStack(t, sume{JobTime: forever})
	enqueueN(s, "a", 3)
	s.Start()
	s.AwaitCount(sumeq.Submitted, 3)
	require.Empty(t, s.Sume.Calls(sumetest.Estimate))
	require.EqualValues(t, 12, s.Status().Today.ReservedUSDCents, "Sume's holds give the prices, for a cap that is set later")
}

func TestADearRequestThatDoesNotFitBlocksNoCheaperLine(t *testing.T) {
	s := newMoneyStack(t, sume{})
	s.Enqueue("video", dearVideo, func(r *sumeq.Request) { r.Priority = sumeq.High })
	enqueueN(s, "image", 20)
	s.Start(fleetCap("0.39"))
	s.AwaitCount(sumeq.Completed, 9)
	awaitCap(s, admission.Account{})
	requireCharged(s, 36)
	require.Zero(t, s.Entry("video").Attempts)
}

func TestALineMovesAgainWhenItsDearFirstRequestIsCanceled(t *testing.T) {
	s := newMoneyStack(t, sume{Plan: func(_, prompt string) sumetest.Plan { return sumetest.Plan{Cents: int64(len(prompt))} }})
	s.Enqueue("a very dear one", func(r *sumeq.Request) { r.Input = raw(`{"model":"m","prompt":"a very dear one","quality":"high"}`) })
	s.Enqueue("cheap")
	s.Start(fleetCap("0.10"))
	awaitCap(s, admission.Account{})
	s.Cancel("a very dear one")
	s.Await("cheap", sumeq.Completed)
}

func TestARefundFreesItsMoneyAndAnUnknownOutcomeKeepsIt(t *testing.T) {
	s := newMoneyStack(t, sume{Plan: func(_, prompt string) sumetest.Plan { return sumetest.Plan{Cents: 4, Fail: prompt == "fails"} }})
	require.NoError(t, s.Client.CapBatch(t.Context(), "b", 4))
	s.Sume.Inject(sumetest.Submit, fault{}, fault{Accept: true, Status: 502, Body: "<html>", RetryAfter: "3"})
	for _, id := range []string{"fails", "unanswered", "left"} {
		s.Enqueue(id, inBatch("b"))
	}
	s.Start()
	s.Await("fails", sumeq.Failed)
	s.Await("unanswered", sumeq.Completed)
	awaitCap(s, admission.Account{Batch: "b"})
	require.Zero(t, s.Entry("left").Attempts)
	requireCharged(s, 4)
}

func TestARequestThatMayHaveAJobDoesNotWaitBehindACap(t *testing.T) {
	s := newMoneyStack(t, sume{})
	s.Sume.Inject(sumetest.Submit, fault{Accept: true, Status: 502, Body: "<html>", RetryAfter: "3"})
	s.Enqueue("in doubt", inBatch("b"))
	s.Start()
	s.AwaitThat("in doubt", "refused", hasError)
	require.NoError(t, s.Client.CapBatch(t.Context(), "b", 0))
	s.Enqueue("other", inBatch("b"))
	s.Await("in doubt", sumeq.Completed)
	require.Len(t, s.Sends(), 1, "its job is found in the list")
}

func TestWithNoPriceRequestsGoOneAtATime(t *testing.T) {
	s := newMoneyStack(t, sume{HidePrices: true, JobTime: 200 * time.Millisecond, CostDelay: 100 * time.Millisecond})
	for i := range 6 {
		s.Enqueue(fmt.Sprint(i), func(r *sumeq.Request) { r.Input = raw(fmt.Sprintf(`{"model":"m%d","prompt":"p"}`, i)) })
	}
	s.Start(fleetCap("0.10"))
	awaitCap(s, admission.Account{})
	requireCharged(s, 12) // the cap is passed by less than one job
	ledger := s.Sume.Ledger()
	for i, job := range ledger[1:] {
		require.True(t, job.Created.After(ledger[i].Ended))
	}
}

func TestAHoldInSumesAnswerStandsInForAnEstimate(t *testing.T) {
	s := newMoneyStack(t, sume{JobTime: forever})
	s.Sume.Inject(sumetest.Estimate, refusal(404, "model_not_found"))
	enqueueN(s, "a", 8)
	s.Start(fleetCap("0.22"))
	s.AwaitCount(sumeq.Submitted, 5)
	s.Until("the cap holds the rest", func() bool { return holdsCap(s.Status(), admission.Account{}) })
	require.Len(t, s.Sends(), 5)
}

func TestABatchCapFromEachWayIn(t *testing.T) {
	s := newMoneyStack(t, sume{})
	s.Start()
	rows := "id,model,prompt\n"
	for i := range 10 {
		rows += fmt.Sprintf("r%d,m,p%[1]d\n", i)
	}
	s.RunWith(rows, nil, "enqueue", "--file", "-", "--kind", "image", "--batch", "b", "--max-usd", "0.08").OK(t)
	batch := admission.Account{Batch: "b"}
	awaitCap(s, batch)
	requireCharged(s, 8)

	require.Contains(t, s.Run("sumeqctl", "cap", "--batch", "b", "$0.17").OK(t), "$0.17")
	s.AwaitCount(sumeq.Completed, 4)
	reply := s.HTTP("PUT", "/v1/batches/b/cap", `{"usd_cents":24}`)
	require.EqualValues(t, 24, testkit.Decode[sumeq.Batch](t, reply.Body).Cap.USDCents)
	s.AwaitCount(sumeq.Completed, 6)
	awaitCap(s, batch)
	requireCharged(s, 24)
	require.Equal(t, 200, s.HTTP("PUT", "/v1/batches/b/cap", `{"usd_cents":null}`).Status)
	s.AwaitCount(sumeq.Completed, 10)
}

func TestTheLowestFleetCapOfTheLiveReplicasBinds(t *testing.T) {
	s := newMoneyStack(t, sume{})
	s.Start()
	s.Enqueue("first")
	s.Await("first", sumeq.Completed)
	stop := s.Start(fleetCap("0.04"))
	settle() // the dispatcher reads the heartbeats once a second
	s.Enqueue("second")
	awaitCap(s, admission.Account{})
	stop()
	s.Await("second", sumeq.Completed)
}

func TestACostlyDayAlertsAtEachDoublingAndNamesWhoSpent(t *testing.T) {
	s := newRealStack(t, sume{Plan: func(string, string) sumetest.Plan { return sumetest.Plan{Cents: 60_00} }})
	avoidMidnight(2 * time.Minute)
	alerts := newReceiver(t, nil)
	s.Spawn("SUMEQ_ALERT_URL=" + alerts.URL)
	s.Enqueue("other")
	enqueueN(s, "a", 2, byCaller("loop"), inBatch("spring"))
	s.AwaitCount(sumeq.Completed, 3)
	require.Contains(t, alerts.await(s, 1)[0].body, "has passed $100.00")
	s.Enqueue("b", byCaller("loop"), inBatch("spring"))
	body := alerts.await(s, 2)[1].body
	require.Contains(t, body, "has passed $200.00, and is $240.00")
	require.Contains(t, body, `most today is \"loop\" ($180.00), and the batch \"spring\" ($180.00)`)
	require.Equal(t, []string{"daily_spend", "daily_spend"}, alerts.codes(s))
}

func TestTheBalanceIsAMetricAndAlertsBeforeItRunsOut(t *testing.T) {
	s := newMoneyStack(t, sume{BalanceCents: new(int64(500))})
	alerts := newReceiver(t, nil)
	s.Start(alertsTo(alerts))
	s.Until("the balance is a metric", func() bool { return strings.Contains(s.HTTP("GET", "/metrics", "").Body, "sumeq_balance_usd 5\n") })
	s.Sume.Script(func(c sumetest.Call) *fault { // so that no read sees it half way down
		return map[sumetest.Op]*fault{sumetest.Balance: {Status: 503}}[c.Op]
	})
	enqueueN(s, "a", 25)
	s.AwaitCount(sumeq.Completed, 25)
	s.Sume.Script(nil)
	require.Contains(t, alerts.await(s, 1)[0].body, "the balance of $4.00 will last about 40 minutes")
	require.Equal(t, []string{"low_balance"}, alerts.codes(s))
}

func TestABadAmountOrNameChangesNothing(t *testing.T) {
	s := newMoneyStack(t, sume{})
	one := []string{"--id", "a", "--kind", "image", "--model", "m", "--prompt", "p"}
	for cause, command := range map[string][]string{
		`"1,000" is not an amount`: {"sumeqctl", "caller", "add", "shop", "--usd-per-day", "1,000"},
		`"-5" is not an amount`:    {"sumeqctl", "caller", "add", "shop", "--usd-per-day=-5"},
		`"Shop" is not a name`:     {"sumeqctl", "caller", "add", "Shop"},
		"max-priority":             {"sumeqctl", "caller", "add", "shop", "--max-priority", "urgent"},
		"name no caller":           {"sumeqctl", "caller", "add", "default"},
		"say what to set":          {"sumeqctl", "caller", "set", "default"},
		`"NaN" is not an amount`:   {"sumeqctl", "cap", "--batch", "b", "NaN"},
		`"0.001" is not an amount`: {"sumeqctl", "cap", "--batch", "b", "0.001"},
		"printable":                {"sumeqctl", "cap", "--batch", "a\tb", "1"},
		"needs --batch":            append([]string{"enqueue", "--max-usd", "1"}, one...),
		`"ten" is not an amount`:   append([]string{"enqueue", "--batch", "b", "--max-usd", "ten"}, one...),
		`"my shop" is not a name`:  append([]string{"enqueue", "--batch", "b", "--max-usd", "1", "--caller", "my shop"}, one...),
		"SUMEQ_MAX_USD_PER_DAY":    {"worker", "--max-usd-per-day", "1e3"},
	} {
		exit := s.Run(command[0], command[1:]...)
		require.Equal(t, 2, exit.Code, command)
		require.Contains(t, exit.Err, cause)
		require.Empty(t, exit.Out)
	}
	for _, command := range []string{"set nobody --usd-per-day 1", "rotate nobody", "remove nobody"} {
		require.Equal(t, 4, s.Run("sumeqctl", strings.Fields("caller "+command)...).Code, command)
	}
	require.Empty(t, s.Redis.Keys(t.Context(), "*").Val())

	s.Start()
	for _, body := range []string{``, `{}`, `5`, `{"usd_cents":-1}`, `{"usd_cents":1.5}`, `{"usd_cents":"5"}`, `{"usd":5}`, `{"usd_cents":1e30}`, `{"usd_cents":1,"x":1}`} {
		reply := s.HTTP("PUT", "/v1/batches/b/cap", body)
		require.Equal(t, 400, reply.Status, body)
		require.Contains(t, reply.Body, `"field":"usd_cents"`)
	}
	require.Equal(t, 404, s.HTTP("GET", "/v1/batches/b", "").Status)
}

func TestAMisspeltSettingFailsTheCheck(t *testing.T) {
	s := newRealStack(t, sume{})
	s.RunWith("", []string{"SUMEQ_RETENTION=1d12h", "SUMEQ_PORT=1", "SUMEQ_SERVICE_HOST=x"}, "sumeqctl", "check").OK(t)
	for _, typo := range []string{"SUMEQ_MAX_USD_PER_DYA", "SUME_MAX_USD_PER_DAY", "sumeq_max_usd_per_day", "SUMEQ_MAX_USD"} {
		exit := s.RunWith("", []string{typo + "=5"}, "sumeqctl", "check")
		require.Equal(t, 1, exit.Code, typo)
		require.Contains(t, exit.Out, typo+": is no setting; did you mean SUMEQ_MAX_USD_PER_DAY?")
	}
	require.Contains(t, s.Spawn("SUMEQ_RETENSION=1h").Log(), "did you mean SUMEQ_RETENTION?")
}
