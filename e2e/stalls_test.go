package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sumeq/sumeq"
	"github.com/sumeq/sumeq/internal/admission"
	"github.com/sumeq/sumeq/internal/testing/testkit"
)

// These tests are about waits that must not keep other work waiting, or call for a person when nothing waits.

var badGateway = fault{Status: 502, Body: "<html>"}

func inOwnBatch(r *sumeq.Request) { r.Batch = r.ID }

func awaitHold(s *testkit.Stack, what string, matches func(admission.HoldStatus) bool) {
	s.T.Helper()
	s.Until("a hold is "+what, func() bool { return slices.ContainsFunc(s.Status().Holds, matches) })
}

func isOutage(h admission.HoldStatus) bool { return h.Reason == admission.Outage }

func TestATrialIsNotSpentOnALineThatACapStops(t *testing.T) {
	s := newMoneyStack(t, sume{BalanceCents: new(int64(0)), HideBalance: true})
	s.Enqueue("first")
	s.Start(fleetCap("0.39"))
	awaitHold(s, "on all sends", func(h admission.HoldStatus) bool { return h.Reason == admission.Funds && h.Scope == "" })
	enqueueN(s, "video", 8, dearVideo, inOwnBatch)
	s.Enqueue("fits")
	topUp(s, 1000)
	s.Await("fits", sumeq.Completed)
	require.Equal(t, []string{"first", "fits"}, prompts(s.Sends()))
}

func TestACallersRefusedBatchesHoldNoOtherCaller(t *testing.T) {
	t.Parallel()
	for _, f := range []fault{refusal(503, "overloaded"), refusal(403, "insufficient_scope")} {
		t.Run(fmt.Sprint(f.Status), func(t *testing.T) {
			s := newStack(t, sume{})
			refuseSends(s, "bad", f)
			enqueueN(s, "bad", 30, byCaller("a"), inOwnBatch)
			s.Start()
			awaitHold(s, "wider than a batch", func(h admission.HoldStatus) bool { return h.Batch == "" })
			s.Enqueue("good", byCaller("b"))
			require.Equal(t, 1, s.Await("good", sumeq.Completed).Attempts)
			holds := s.Status().Holds
			require.NotEmpty(t, holds)
			for _, h := range holds {
				require.Equal(t, "a", h.Caller)
			}
		})
	}
}

func TestAModelThatIsDownDoesNotUseUpTheCap(t *testing.T) {
	s := newMoneyStack(t, sume{})
	refuseSends(s, "video", badGateway)
	enqueueN(s, "video", 8, byCaller("a"), dearVideo)
	s.Start(fleetCap("2"))
	awaitHold(s, "an outage", isOutage)
	enqueueN(s, "image", 12, byCaller("b")) // they need more than one video's price
	s.AwaitCount(sumeq.Completed, 12)
	s.Until("only a trial is reserved for", func() bool { return s.Status().Today.ReservedUSDCents <= 40 })
	require.EqualValues(t, 8, s.Status().States[sumeq.Queued])
	requireCharged(s, 48)
}

func TestAnUnpricedModelThatIsDownDoesNotStopAnother(t *testing.T) {
	s := newMoneyStack(t, sume{HidePrices: true})
	refuseSends(s, "down", badGateway)
	enqueueLine(s, "down", "m1", "", 3)
	s.Start(fleetCap("1"))
	s.AwaitSends(1)
	enqueueLine(s, "up", "m2", "", 2)
	s.AwaitCount(sumeq.Completed, 2)
	requireCharged(s, 8)
}

func TestAHoldOrAPauseWithNothingBehindItNeedsNobody(t *testing.T) {
	s := newStack(t, sume{BalanceCents: new(int64(0))})
	s.Enqueue("refused")
	s.Start()
	awaitHolds(s, 1)
	s.Enqueue("waiting", inBatch("b"))
	awaitHold(s, "busy", func(h admission.HoldStatus) bool { return !h.Idle })
	require.Contains(t, s.HTTP("GET", "/metrics", "").Body, `sumeq_hold{reason="funds"} 1`)
	require.Contains(t, shown(s, ""), "the money at Sume does not cover the work")
	s.Run("sumeqctl", "pause", "--batch", "b").OK(t)
	require.Contains(t, shown(s, ""), "Some work is paused")

	s.Cancel("refused")
	s.Cancel("waiting")
	awaitHold(s, "idle", func(h admission.HoldStatus) bool { return h.Idle })
	require.Contains(t, s.HTTP("GET", "/metrics", "").Body, `sumeq_hold{reason="funds"} 0`)
	require.Contains(t, documented(s)(200, "GET", "/v1/status", ""), `"idle":true`)
	s.Until("the console needs nobody", func() bool { return strings.Contains(shown(s, ""), "Nothing needs a person") })
	require.NotContains(t, shown(s, ""), "Some work is paused")
}
