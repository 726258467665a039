package e2e

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sumeq/sumeq"
	"github.com/sumeq/sumeq/internal/ops"
	"github.com/sumeq/sumeq/internal/testing/rig"
	"github.com/sumeq/sumeq/internal/testing/testkit"
	"github.com/sumeq/sumeq/request"
	"github.com/sumeq/sumeq/sumetest"
)

func awaitBatch(s *testkit.Stack, name string, state request.BatchState) (b sumeq.Batch) {
	s.T.Helper()
	ok := rig.Until(testkit.Patience, func() bool { b, _ = s.Client.Batch(s.T.Context(), name); return b.State == state })
	require.True(s.T, ok, "%s never became %s: %+v", name, state, b)
	return b
}

func TestABatchThatCannotMoveSaysWhyAndHasNoETA(t *testing.T) {
	s, ctx := newStack(t, sume{}), t.Context()
	s.Start(withBothTokens)
	shop := addCaller(s, "shop", "--usd-per-day", "0.08")
	enqueueN(s, "a", 4, inBatch("capped"), byCaller("shop"))
	s.AwaitCount(sumeq.Completed, 2)
	b := awaitBatch(s, "capped", sumeq.BatchCapped)
	require.Nil(t, b.ETASeconds)
	require.Contains(t, b.Waiting, `for the caller "shop"`)
	s.Until("the command shows the cap", func() bool {
		return strings.Contains(withToken(s, shop, "", "sumeqctl", "status", "--batch", "capped").OK(t), "$0.08 a day; $0.00 is left")
	})

	require.NoError(t, s.Client.PauseCaller(ctx, "shop"))
	require.Nil(t, awaitBatch(s, "capped", sumeq.BatchPaused).ETASeconds)

	mend := refuseSends(s, "v", fault{Status: 503, Code: "overloaded", RetryAfter: "0"})
	enqueueN(s, "v", 20, inBatch("held"), asVideo)
	require.Contains(t, awaitBatch(s, "held", sumeq.BatchHeld).Waiting, "hold: ")
	s.Enqueue("image", inBatch("beside"), func(r *sumeq.Request) { r.RunAt = time.Now().Add(forever) })
	s.Until("it waits only for its time", func() bool { return strings.HasPrefix(batchOf(s, "beside").Waiting, "run_at: ") })
	mend()
}

func TestABatchsCancelNamesTheRecordsThatItCannotOpen(t *testing.T) {
	s := newLightStack(t, sume{})
	s.Start()
	for _, id := range []string{"good", "broken"} {
		_, err := s.Client.Enqueue(t.Context(), later(id, inBatch("b")))
		require.NoError(t, err)
	}
	require.NoError(t, s.Redis.HSet(t.Context(), "sumeq:r:broken", "doc", "{").Err())
	left := testkit.Decode[ops.ChangedBatch](t, s.HTTP("POST", "/v1/batches/b/cancel", "").Body).Outcome
	require.Equal(t, []int64{1, 1}, []int64{left.Changed, left.Unread})
	require.Contains(t, left.Reasons[0], `"broken"`)
	require.ErrorContains(t, s.Client.CancelBatch(t.Context(), "b"), `"broken"`)
}

func TestARetiredModelIsOneCommand(t *testing.T) {
	s := newStack(t, sume{})
	s.Start(withBothTokens)
	shop := addCaller(s, "shop", "--usd-per-day", "10")
	s.Enqueue("bought", byCaller("shop"))
	s.Await("bought", sumeq.Completed)
	s.Sume.Script(func(c sumetest.Call) *fault {
		if c.Op == sumetest.Submit && strings.Contains(c.Body, `"model":"m"`) {
			return &fault{Status: 404, Code: "model_not_found"}
		}
		return nil
	})
	const sheet = "prompt\na kite\na boat\na cat\n"
	file := strings.Fields("--file - --kind image --batch b --model")
	require.Equal(t, 5, withToken(s, shop, sheet, "enqueue", append(file, "m", "--limit", "1", "--wait")...).Code)
	require.NoError(t, s.Client.PauseBatch(t.Context(), "b"))
	withToken(s, shop, sheet, "enqueue", append(file, "m")...).OK(t)
	_, err := s.Client.Enqueue(t.Context(), later("others", byCaller("ads")))
	require.NoError(t, err)

	require.Equal(t, "replace: 3 done, 0 refused\n", withToken(s, shop, "", "sumeqctl", "replace", "--model", "m", "--to-model", "m2", "--yes").OK(t))
	require.NoError(t, s.Client.ResumeBatch(t.Context(), "b"))
	s.AwaitCount(sumeq.Completed, 4)
	require.Equal(t, "m", s.Entry("others").Model)

	again := withToken(s, shop, sheet, "enqueue", append(file, "m2")...)
	require.Contains(t, again.Err, "0 new, 0 already known, 3 conflicting", "the file with the new model buys nothing twice")
	s.RequireCharges(4)
}
