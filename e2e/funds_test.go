package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sumeq/sumeq"
	"github.com/sumeq/sumeq/internal/testing/testkit"
	"github.com/sumeq/sumeq/sumetest"
)

func TestTheBalanceIsReadWithEitherSortOfKey(t *testing.T) {
	t.Parallel()
	for name, full := range map[string]bool{"model key": false, "full key": true} {
		t.Run(name, func(t *testing.T) {
			s := newRealStack(t, sume{FullKey: full, BalanceCents: new(int64(0))})
			empty := s.Run("sumeqctl", "check")
			require.Equal(t, 1, empty.Code)
			require.Contains(t, empty.Out, "top up")

			s.Start()
			s.Enqueue("a")
			awaitHolds(s, 1)
			topUp(s, 712)
			awaitHolds(s, 0)
			require.Len(t, s.Sends(), 1, "the hold lifted with no trial")
			require.Contains(t, s.Run("sumeqctl", "check").OK(t), "$7.12")
		})
	}
}

func TestRequestsThatWereRedrivenPastA402ArePaidOnceAfterAWipe(t *testing.T) {
	t.Parallel()
	const n = 12
	for name, forgets := range map[string]bool{"Sume binds the 402 to the key": false, "Sume does not": true} {
		t.Run(name, func(t *testing.T) {
			s := newStack(t, sume{Forgets402: forgets})
			stop := s.Start()
			for i := range n {
				id := fmt.Sprint("a", i)
				topUp(s, 0)
				s.Enqueue(id)
				s.Await(id, sumeq.Archived)
				stop()
				forgetHolds(s)
				stop = s.Start()
			}
			topUp(s, 100_000)
			s.Run("sumeqctl", "redrive", "--all", "--yes").OK(t)
			s.AwaitCount(sumeq.Completed, n)
			stop()

			require.NoError(t, s.Redis.FlushAll(t.Context()).Err())
			logged := len(s.Logs())
			s.EnqueueMany("a", n, sumeq.Default)
			s.Start()
			s.AwaitCount(sumeq.Completed, n)
			s.RequireCharges(n)
			s.Until("the search has ended with an alert", func() bool { return strings.Contains(s.Logs()[logged:], `"code":"redis_empty"`) })
			require.Equal(t, 1, strings.Count(s.Logs()[logged:], `"alert":true`))
		})
	}
}

func TestAFailedJobThatWasRedrivenIsPaidOnceAfterAWipe(t *testing.T) {
	s := newStack(t, sume{Plan: failingJobs, ForgetsDeadJobs: true})
	s.Enqueue("a")
	s.Start()
	s.Await("a", sumeq.Failed)
	s.Sume.Update(func(c *sume) { c.Plan = nil })
	s.Run("sumeqctl", "redrive", "--state", "failed", "--yes").OK(t)
	s.Await("a", sumeq.Completed)

	require.NoError(t, s.Redis.FlushAll(t.Context()).Err())
	s.Enqueue("a")
	s.Await("a", sumeq.Completed)
	s.RequireCharges(1)
}

func TestA402ThatPersistsThoughTheBalanceLooksEnoughStillHolds(t *testing.T) {
	s := newStack(t, sume{})
	s.Sume.Script(func(c sumetest.Call) *fault {
		if c.Op == sumetest.Submit { // as if the balance left out what running jobs hold
			return &fault{Status: 402, Code: "insufficient_funds", Details: raw(`{"required_usd":"0.04","available_usd":"0.00"}`)}
		}
		return nil
	})
	s.Enqueue("a")
	s.Start()
	s.Await("a", sumeq.Archived)
	s.Until("a person is alerted", func() bool { return strings.Contains(s.Logs(), "is holding sends of image/m (funds)") })
	require.Less(t, len(s.Sends()), 10)
}

func TestARedriveBeforeTheTopUpIsPaidOnceAfterAWipe(t *testing.T) {
	t.Parallel()
	for name, forgets := range map[string]bool{"Sume binds the 402 to the key": false, "Sume does not": true} {
		t.Run(name, func(t *testing.T) {
			s := newStack(t, sume{Forgets402: forgets, HideBalance: true, BalanceCents: new(int64(0))})
			// run takes the request to its next ending, with no hold left from the last.
			run := func() sumeq.State {
				forgetHolds(s)
				defer s.Start()()
				return s.AwaitRecord("a", "ended", func(r sumeq.Record) bool { return r.State.Ended() }).State
			}
			s.Enqueue("a")
			require.Equal(t, sumeq.Archived, run())
			s.Redrive("a")
			require.Equal(t, sumeq.Archived, run())
			topUp(s, 1000)
			s.Redrive("a")
			require.Equal(t, sumeq.Completed, run())

			require.NoError(t, s.Redis.FlushAll(t.Context()).Err())
			s.Enqueue("a")
			for run() != sumeq.Completed {
				s.Redrive("a")
			}
			s.RequireCharges(1)
		})
	}
}

// forgetHolds spares a test the wait for a trial. No worker may be running.
func forgetHolds(s *testkit.Stack) {
	require.NoError(s.T, s.Redis.Del(s.T.Context(), "sumeq:dispatcher", "sumeq:events", "sumeq:stops").Err())
}
