package e2e

import (
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sumeq/sumeq"
	"github.com/sumeq/sumeq/internal/config"
	"github.com/sumeq/sumeq/internal/lifecycle"
	"github.com/sumeq/sumeq/internal/store"
	"github.com/sumeq/sumeq/sumetest"
)

func TestALostReplyThenA402ThenARedriveIsOneCharge(t *testing.T) {
	t.Parallel()
	for _, checksFirst := range []bool{true, false} {
		for _, accepted := range []bool{true, false} {
			t.Run(fmt.Sprint("funds checked first ", checksFirst, ", job made ", accepted), func(t *testing.T) {
				s := newStack(t, sume{ChecksBeforeKey: checksFirst, RefusalsLeaveJob: true, BalanceCents: new(int64(0))})
				if accepted {
					topUp(s, 4)
				}
				s.Sume.Inject(sumetest.Submit, fault{Accept: accepted, Cut: accepted, Drop: !accepted})
				first := s.Enqueue("a").IdempotencyKey
				s.Start()
				if checksFirst || !accepted {
					e := s.Await("a", sumeq.Archived)
					require.Equal(t, "insufficient_funds", e.Error.Code)
					require.True(t, e.Error.OutcomeUnknown)
					topUp(s, 1000)
					s.Run("sumeqctl", "redrive", "--all", "--yes").OK(t)
				}
				require.Equal(t, accepted, s.Await("a", sumeq.Completed).IdempotencyKey == first, "the key changes only when it has no job")
				s.RequireCharges(1)
				require.Equal(t, sumeq.Completed, s.Enqueue("a").State, "the request is still known under its new key")
			})
		}
	}
}

func TestARedriveKeepsAKeyThatIsNotSpentAndGivesFreshTries(t *testing.T) {
	s := newStack(t, sume{})
	lost := fault{Accept: true, Status: 500, Code: "internal_error", RetryAfter: "0"}
	s.Sume.Inject(sumetest.Submit, lost, lost, lost)
	key := s.Enqueue("a").IdempotencyKey
	s.Start(func(c *config.Worker) { c.MaxAttempts = 2 })
	s.Await("a", sumeq.Archived)
	s.Redrive("a")
	require.Equal(t, key, s.Await("a", sumeq.Completed).IdempotencyKey)
	s.RequireCharges(1)
}

func TestARedriveOfAFailedJobBuysANewOne(t *testing.T) {
	s := newStack(t, sume{Plan: failingJobs})
	s.Enqueue("a")
	s.Start()
	dead := s.Await("a", sumeq.Failed)
	s.Sume.Update(func(c *sume) { c.Plan = nil })
	s.Redrive("a")
	e := s.Await("a", sumeq.Completed)
	require.NotEqual(t, dead.JobID, e.JobID)
	require.NotEqual(t, dead.IdempotencyKey, e.IdempotencyKey)
	s.RequireCharges(1)
}

func TestAnOldUnknownOutcomeIsLookedUpBeforeItIsResent(t *testing.T) {
	s := newStack(t, sume{KeyLifetime: time.Nanosecond})
	s.Sume.Inject(sumetest.Submit, fault{Accept: true, Drop: true})
	s.Enqueue("a")
	s.Start(inRealTime, func(c *config.Worker) { c.MaxAttempts = 1 })
	s.Await("a", sumeq.Archived)
	s.Edit("a", func(e *store.Entry) { e.DoubtChecked = true }) // so that only the redrive looks for its job
	s.EnqueueMany("newer", 150, sumeq.Default)                  // so that the job is not on the list's first page
	s.AwaitCount(sumeq.Completed, 150)
	s.Edit("a", func(e *store.Entry) { e.DoubtSince = e.DoubtSince.Add(-2 * time.Hour) })
	s.Redrive("a")
	s.Await("a", sumeq.Completed)
	s.RequireCharges(151)
}

func TestAnUnknownOutcomeIsLookedUpWhenTheAPIKeyHasChanged(t *testing.T) {
	s := newStack(t, sume{KeyLifetime: time.Nanosecond}) // as if each API key had idempotency keys of its own
	s.Sume.Inject(sumetest.Submit, fault{Accept: true, Status: 502, Body: "<html>", RetryAfter: "5"})
	s.Enqueue("a")
	stop := s.Start()
	s.AwaitThat("a", "in doubt", hasError)
	stop()
	s.Sume.Update(func(c *sume) { c.Key = "sume_live_new" })
	s.Start(func(c *config.Worker) { c.SumeAPIKey = "sume_live_new" })
	s.Await("a", sumeq.Completed)
	s.RequireCharges(1)
}

func TestAFailedJobThatARefusalLeftBehindIsNoVerdict(t *testing.T) {
	s := newStack(t, sume{Running: 1, Queued: 1, OtherJobs: 2, JobTime: forever, RefusalsLeaveJob: true})
	s.Sume.Inject(sumetest.Submit, fault{Status: 503, Code: "overloaded", RetryAfter: "0"})
	s.Enqueue("a")
	s.Start()
	s.AwaitThat("a", "refused for a full queue", func(e *store.Entry) bool { return e.FullAttempts == 1 })
	s.Sume.Update(func(c *sume) { c.Running, c.JobTime = 10, 0 })
	s.Edit("a", func(e *store.Entry) { e.DoubtSince = e.DoubtSince.Add(-2 * time.Hour) })
	s.Await("a", sumeq.Completed)
	require.NotEmpty(t, s.Sume.Calls(sumetest.List))
}

func TestALongSearchOutlastsReadErrorsAndDelaysNoPoll(t *testing.T) {
	s := newStack(t, sume{OtherJobs: 600, Running: 1000, JobTime: forever, Writes: 100_000})
	pastFirstSearch(s)
	s.Sume.Update(func(c *sume) { c.JobTime = 200 * time.Millisecond })
	s.EnqueueMany("a", 300, sumeq.Default)
	for i := range 300 { // more than can be polled at once
		s.Edit(fmt.Sprint("a", i), func(e *store.Entry) { e.KeyReplays, e.Step = true, lifecycle.LookUp })
	}
	var stalled atomic.Bool
	stalled.Store(true)
	lists := 0
	s.Sume.Script(func(c sumetest.Call) *fault {
		if c.Op != sumetest.List {
			return nil
		}
		lists++
		if stalled.Load() {
			return &fault{Delay: 3 * time.Second}
		} else if lists%2 == 0 { // so no search ever sees two good pages in a row
			return &fault{Status: 503, Code: "overloaded", RetryAfter: "0"}
		}
		return nil
	})
	before := len(s.Sume.Calls(sumetest.List))
	s.Start()
	s.Until("the search has begun", func() bool { return len(s.Sume.Calls(sumetest.List)) > before })
	s.Enqueue("polled")
	s.Await("polled", sumeq.Completed)
	require.Len(t, s.Sends(), 1, "the search is still going on")
	stalled.Store(false)
	s.AwaitCount(sumeq.Completed, 301)
}

func TestAKeyIsNotChangedWhileTheJobListCannotBeRead(t *testing.T) {
	s := newStack(t, sume{BalanceCents: new(int64(0))})
	key := s.Enqueue("a").IdempotencyKey
	s.Start()
	s.Await("a", sumeq.Archived)
	for range 5 {
		s.Sume.Inject(sumetest.List, fault{Status: 403, Code: "insufficient_scope", RetryAfter: "0"})
	}
	topUp(s, 1000)
	s.Redrive("a")
	e := s.Await("a", sumeq.Archived)
	require.Contains(t, e.Error.Message, "the job list cannot be read")
	require.Equal(t, key, e.IdempotencyKey)
	require.Len(t, s.Sends(), 2, "both under the first key")
}

func TestAfterRedisIsWipedNothingIsChargedTwice(t *testing.T) {
	// The empty balance would hide a replay, so only the job list can show what was bought.
	s := newStack(t, sume{BalanceCents: new(int64(4 * 30)), ChecksBeforeKey: true})
	s.EnqueueMany("a", 30, sumeq.Default)
	s.Start()
	s.AwaitCount(sumeq.Completed, 30)
	for range 2 {
		require.NoError(t, s.Redis.FlushAll(t.Context()).Err())
		s.EnqueueMany("a", 30, sumeq.Default)
		s.AwaitCount(sumeq.Completed, 30)
		require.Len(t, s.Sends(), 30)
		s.RequireCharges(30)
	}
	queues, err := s.Inspector.Queues()
	require.NoError(t, err)
	require.Contains(t, queues, "sume-poll", "the dashboard still shows the queues")
}
