package e2e

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sumeq/sumeq"
	"github.com/sumeq/sumeq/internal/admission"
	"github.com/sumeq/sumeq/internal/ops/status"
	"github.com/sumeq/sumeq/internal/retrypolicy"
	"github.com/sumeq/sumeq/sumetest"
)

// These tests are about caps whose requests have a price that is unknown, wrong or too high.

// dearAt prices the jobs whose prompt starts with "dear" at that much, and the others at 4 cents.
func dearAt(cents int64) func(kind, prompt string) sumetest.Plan {
	return func(_, prompt string) sumetest.Plan {
		if strings.HasPrefix(prompt, "dear") {
			return sumetest.Plan{Cents: cents}
		}
		return sumetest.Plan{Cents: 4}
	}
}

// answerAll answers every call of one kind with a fault.
func answerAll(op sumetest.Op, f fault) func(sumetest.Call) *fault {
	return func(c sumetest.Call) *fault { return map[sumetest.Op]*fault{op: &f}[c.Op] }
}

func TestAFailingEstimateIsWaitedOut(t *testing.T) {
	s := newMoneyStack(t, sume{Plan: dearAt(24_00)})
	s.Sume.Script(answerAll(sumetest.Estimate, refusal(503, "overloaded")))
	s.Enqueue("dear", dearVideo)
	s.Enqueue("cheap")
	s.Start(fleetCap("1"))
	awaitWaiting(s, "dear", "sume_wait: a cap needs its price")
	s.Until("both were asked for again", func() bool { return len(s.Sume.Calls(sumetest.Estimate)) >= 4 })
	require.Empty(t, s.Sends())

	s.Sume.Script(nil)
	s.Await("cheap", sumeq.Completed)
	awaitWaiting(s, "dear", "can never fit")
	requireCharged(s, 4)
}

func TestABillAboveTheHoldTeachesThePrice(t *testing.T) {
	s := newMoneyStack(t, sume{Plan: func(string, string) sumetest.Plan {
		return sumetest.Plan{Cents: 4, ExtraCents: 8, Time: 300 * time.Millisecond}
	}})
	s.Enqueue("first")
	s.Start(fleetCap("0.44"))
	s.Until("the first is billed", func() bool { return s.Status().Today.ChargedUSDCents == 12 })
	enqueueN(s, "a", 10)
	awaitCap(s, admission.Account{})
	requireCharged(s, 36)
}

func TestAPriceThatRisesInMidBatchIsSeenBeforeTheRestIsSent(t *testing.T) {
	s := newMoneyStack(t, sume{Plan: dearAt(1_00), SubmitTime: 200 * time.Millisecond})
	s.Enqueue("cheap")
	enqueueN(s, "dear", 12)
	s.Start(fleetCap("3"))
	awaitCap(s, admission.Account{})
	requireCharged(s, 2_04)
}

func TestARequestDearerThanItsCapStandsAsideAndSaysSo(t *testing.T) {
	s, alerts := newMoneyStack(t, sume{Plan: dearAt(1_50)}), newReceiver(t, nil)
	lasting := func(seconds int) func(*sumeq.Request) {
		return func(r *sumeq.Request) {
			r.Kind, r.Input = "video", raw(fmt.Sprintf(`{"model":"v","prompt":%q,"duration":%d}`, r.ID, seconds))
		}
	}
	s.Enqueue("dear", lasting(10))
	enqueueN(s, "short", 2, lasting(2))
	s.Start(fleetCap("1"), alertsTo(alerts))
	s.AwaitCount(sumeq.Completed, 2)
	awaitWaiting(s, "dear", "cap: it can never fit under ")
	alert := alerts.await(s, 1)[0].body
	require.Contains(t, alert, `request \"dear\" costs $1.50, so it can never fit under`)
	require.NotContains(t, alert, "midnight")
	require.Equal(t, []string{"cap_too_low"}, alerts.codes(s))
	requireCharged(s, 8)
}

func TestUnfollowBooksThePriceOnce(t *testing.T) {
	s := newMoneyStack(t, sume{JobTime: 200 * time.Millisecond})
	s.Sume.Script(func(c sumetest.Call) *fault {
		if c.JobID == "" {
			return nil
		}
		return &fault{Status: 200, Body: `{"data":{"job":{"status":"processing"}}}`}
	})
	s.Enqueue("a")
	s.Start()
	s.Await("a", sumeq.Submitted)
	require.Equal(t, status.Day{ReservedUSDCents: 4}, s.Status().Today)
	s.Run("sumeqctl", "unfollow", "a", "--yes").OK(t)
	require.Equal(t, status.Day{ChargedUSDCents: 4}, s.Status().Today)

	s.Sume.Script(nil)
	s.Redrive("a")
	s.AwaitRecord("a", "billed", func(r sumeq.Record) bool { return r.CostUSDCents != nil })
	require.Equal(t, status.Day{ChargedUSDCents: 4}, s.Status().Today)
	require.EqualValues(t, 4, spendOf(s).TotalUSDCents)
	s.RequireCharges(1)
}

func TestARequestWithNoInputToPriceDoesNotBlockItsLine(t *testing.T) {
	s := newMoneyStack(t, sume{})
	s.Enqueue("emptied", withInputOf(30_000)) // large enough to be stored apart
	s.Enqueue("next")
	require.NoError(t, s.Redis.HDel(t.Context(), "sumeq:r:emptied", "body").Err())
	s.Start(fleetCap("1"))
	s.Await("next", sumeq.Completed)
	require.Equal(t, retrypolicy.CodeNoInput, s.Await("emptied", sumeq.Archived).Error.Code)
}
