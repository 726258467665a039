package e2e

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sumeq/sumeq"
	"github.com/sumeq/sumeq/internal/ops"
	"github.com/sumeq/sumeq/internal/testing/testkit"
	"github.com/sumeq/sumeq/request"
)

func awaitNoKeysOf(s *testkit.Stack, batch string) {
	s.T.Helper()
	s.Until("the batch's keys are gone", func() bool {
		keys, err := s.Redis.Keys(s.T.Context(), "sumeq:*"+batch).Result()
		return err == nil && len(keys) == 0
	})
}

func TestAnExpiredBatchLeavesNothingUnlessItHasACap(t *testing.T) {
	s, ctx := newStack(t, sume{}), t.Context()
	setCap(s, "whole", "", new(int64(8)))
	setCap(s, "part", "a", new(int64(4)))
	for _, batch := range []string{"free", "whole", "part"} {
		s.Enqueue(batch+"-a", inBatch(batch), byCaller("a"))
		s.Enqueue(batch+"-b", inBatch(batch), byCaller("b"))
	}
	s.Start()
	s.AwaitCount(sumeq.Completed, 6)
	s.Until("all have expired", func() bool {
		require.NoError(t, s.Store.Forget(ctx, time.Now().Add(forever), time.Now().Add(forever)))
		return s.Status().States[sumeq.Completed] == 0
	})
	awaitNoKeysOf(s, "free")

	for batch, caller := range map[string]string{"whole": "", "part": "a"} {
		s.Enqueue(batch+"-again", inBatch(batch), byCaller("a"))
		awaitWaiting(s, batch+"-again", "cap:")
		b, err := ops.GetBatch.Call(ctx, s.Door, ops.Part{Name: batch, Caller: caller})
		require.NoError(t, err)
		require.Equal(t, request.Cap{USDCents: b.SpendUSDCents, UsedUSDCents: b.SpendUSDCents}, *b.Cap)

		s.Cancel(batch + "-again")
		require.NoError(t, s.Store.Forget(ctx, time.Now().Add(forever), time.Now().Add(forever)))
		setCap(s, batch, caller, nil)
	}
	awaitNoKeysOf(s, "whole")
	awaitNoKeysOf(s, "part")
}

func TestTheLeftoversOfBatchesInOlderDataAreClearedUp(t *testing.T) {
	s, ctx := newStack(t, sume{}), t.Context()
	for _, account := range []string{"\tfree", "a\tfree", "\tcapped", "a\tcapped"} {
		require.NoError(t, s.Redis.HSet(ctx, "sumeq:account:"+account, "charged", 4, "reserved", 0).Err())
	}
	require.NoError(t, s.Redis.HSet(ctx, "sumeq:account:\tcapped", "cap", 4).Err())
	s.Start()
	awaitNoKeysOf(s, "free")
	b, err := ops.GetBatch.Call(ctx, s.Door, ops.Part{Name: "capped", Caller: ""})
	require.NoError(t, err)
	require.EqualValues(t, 4, b.SpendUSDCents)
	require.Equal(t, request.Cap{USDCents: 4, UsedUSDCents: 4}, *b.Cap)
}

func setCap(s *testkit.Stack, batch, caller string, cents *int64) {
	s.T.Helper()
	testkit.Do(s, ops.CapBatch, ops.CapInput{Part: ops.Part{Name: batch, Caller: caller}, Body: ops.Amount{USDCents: cents}})
}
