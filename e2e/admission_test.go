package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sumeq/sumeq"
	"github.com/sumeq/sumeq/internal/config"
	"github.com/sumeq/sumeq/internal/store"
	"github.com/sumeq/sumeq/internal/store/queue"
	"github.com/sumeq/sumeq/internal/testing/testkit"
	"github.com/sumeq/sumeq/sumetest"
)

func startFleet(s *testkit.Stack, changes ...func(*config.Worker)) {
	for range 3 {
		s.Start(changes...)
	}
}

func refused(s *testkit.Stack) []sumetest.Call {
	return slices.DeleteFunc(s.Sends(), func(c sumetest.Call) bool { return c.Status/100 == 2 })
}

func prompts(calls []sumetest.Call) (list []string) {
	for _, c := range calls {
		list = append(list, c.Prompt)
	}
	return list
}

func oneAtATime(c *config.Worker) { c.MaxJobs = 1 }

func TestAFleetIsNotRefusedOnTheSmallestPlan(t *testing.T) {
	s := newStack(t, sume{Running: 2, JobTime: 100 * time.Millisecond})
	s.EnqueueMany("a", 40, sumeq.Default)
	s.EnqueueMany("h", 30, sumeq.High)
	startFleet(s)
	s.AwaitCount(sumeq.Completed, 70)
	require.Empty(t, refused(s))
	require.Zero(t, s.Status().Slots.Held)
}

func TestOneOddResetHeaderDoesNotStretchTheWindow(t *testing.T) {
	s := newStack(t, sume{Window: 100_000 * time.Second})
	s.Enqueue("a")
	s.Start()
	s.Await("a", sumeq.Completed)
	require.InDelta(t, 60, s.Status().Writes.WindowSeconds, 0)
}

func TestPollsKeepToTheReadBudget(t *testing.T) {
	s := newStack(t, sume{Reads: 50, Window: 2 * time.Second, SlidingWindow: true, JobTime: 6 * time.Second, PollHint: 10 * time.Millisecond})
	s.Enqueue("first")
	s.Start()
	s.Until("the budget is known", func() bool { return s.Status().Reads.Limit != nil })
	s.EnqueueMany("a", 19, sumeq.Default)
	s.AwaitCount(sumeq.Completed, 20)
	polls := s.Sume.Calls(sumetest.Status)
	throttled := len(slices.DeleteFunc(slices.Clone(polls), func(c sumetest.Call) bool { return c.Status != 429 }))
	require.Less(t, throttled*10, len(polls), "without a budget nearly every poll is refused")
}

func TestTheBacklogLiesStillAndLeavesSumesQueueToHigh(t *testing.T) {
	s := newStack(t, sume{Running: 10, JobTime: forever, PollHint: time.Minute})
	s.EnqueueMany("low", 200, sumeq.Low)
	startFleet(s)
	s.AwaitSends(15)
	awaitWaiting(s, "low199", "every job slot is in use")
	s.Until("every grant is answered", func() bool { status := s.Status(); return status.States[sumeq.Submitted] == status.Slots.Held })
	sent := len(s.Sends())
	require.Less(t, sent, 30, "Sume would take 60")
	info, err := s.Inspector.GetQueueInfo(queue.Submit(sumeq.Low))
	require.NoError(t, err)
	require.Equal(t, 200-sent, info.Aggregating)

	s.Enqueue("urgent", func(r *sumeq.Request) { r.Priority = sumeq.High })
	s.Await("urgent", sumeq.Submitted)
	require.Len(t, s.Sends(), sent+1)
}

func TestAnotherApplicationsJobsAreLeftRoom(t *testing.T) {
	s := newStack(t, sume{Running: 4, OtherJobs: 18, JobTime: 100 * time.Millisecond})
	s.EnqueueMany("h", 25, sumeq.High)
	startFleet(s)
	s.AwaitCount(sumeq.Completed, 25)
	require.Empty(t, refused(s))
}

func TestWithNoLimitFieldsTheFleetGrowsPastItsFirstWindow(t *testing.T) {
	s := newStack(t, sume{HideLimits: true, JobTime: forever, PollHint: time.Minute})
	for i := range 100 {
		s.Enqueue(fmt.Sprint("a", i), dearVideo) // an image's start counts only if it is seen within a second
	}
	s.Start()
	s.AwaitSends(40)
	require.Nil(t, s.Status().Slots.RunningLimit)
}

func TestOne429PausesEveryReplica(t *testing.T) {
	s := newStack(t, sume{})
	s.Sume.Inject(sumetest.Submit, fault{Status: 429, Code: "rate_limited", RetryAfter: "3"})
	startFleet(s)
	s.Enqueue("first")
	s.AwaitThat("first", "refused", hasError)
	s.EnqueueMany("h", 10, sumeq.High)
	s.AwaitCount(sumeq.Completed, 11)
	require.GreaterOrEqual(t, s.Sends()[1].At.Sub(s.Sends()[0].At), 3*time.Second)
}

func TestAFullQueueHoldsTheFleetUntilOneOfItsJobsEnds(t *testing.T) {
	s := newStack(t, sume{JobTime: forever, StartDelay: forever})
	s.Start()
	s.Enqueue("job")
	s.Await("job", sumeq.Submitted)
	s.Sume.Inject(sumetest.Submit, fault{Status: 429, Code: "queue_full", RetryAfter: "500"})
	s.Enqueue("refused")
	s.AwaitThat("refused", "refused", hasError)
	s.Enqueue("next")
	awaitWaiting(s, "next", "Sume's queue is full")
	require.Len(t, s.Sends(), 2)

	s.Cancel("job")
	s.Await("next", sumeq.Submitted)
	require.Equal(t, []string{"job", "refused", "next"}, prompts(s.Sends()))
}

func TestHighGoesFirstAndLowIsNotStarved(t *testing.T) {
	s := newStack(t, sume{})
	s.EnqueueMany("l", 3, sumeq.Low)
	s.EnqueueMany("d", 10, sumeq.Default)
	s.EnqueueMany("h", 2, sumeq.High)
	s.Start(oneAtATime)
	s.AwaitCount(sumeq.Completed, 15)
	require.Equal(t, "h0 h1 d0 d1 d2 d3 l0 d4 d5 d6 d7 l1 d8 d9 l2", strings.Join(prompts(s.Sends()), " "))
}

func TestADueRetryDoesNotWaitBehindTheBacklog(t *testing.T) {
	t.Parallel()
	// With the longer job, asynq has sent the retry to the back by the time that a slot is free.
	for name, job := range map[string]time.Duration{"on time": 200 * time.Millisecond, "late": 4 * time.Second} {
		t.Run(name, func(t *testing.T) {
			s := newStack(t, sume{JobTime: job})
			s.Sume.Inject(sumetest.Submit, fault{Status: 503, Code: "overloaded", RetryAfter: "1"})
			s.EnqueueMany("a", 500, sumeq.Default)
			s.Start(oneAtATime)
			s.Await("a0", sumeq.Completed)
			require.Less(t, len(s.Sends()), 12)
		})
	}
}

func TestACeilingOnWritesHolds(t *testing.T) {
	s := newStack(t, sume{SlidingWindow: true}) // so that the first answer names the whole minute
	s.EnqueueMany("h", 20, sumeq.High)
	startFleet(s, func(c *config.Worker) { c.MaxWritesPerMinute = 5 })
	s.AwaitCount(sumeq.Completed, 5)
	awaitWaiting(s, "h19", "paced to Sume's rate limit")
	require.Len(t, s.Sends(), 5)
}

func TestRunAt(t *testing.T) {
	s := newStack(t, sume{})
	s.Start()
	at := time.Now().Add(1900 * time.Millisecond)
	s.Enqueue("a", func(r *sumeq.Request) { r.RunAt = at })
	s.Await("a", sumeq.Completed)
	require.False(t, s.Sends()[0].At.Before(at))
}

func TestExpiresAt(t *testing.T) {
	t.Parallel()
	in := func(d time.Duration) func(*sumeq.Request) {
		return func(r *sumeq.Request) { r.ExpiresAt = time.Now().Add(d) }
	}
	t.Run("while it waits", func(t *testing.T) {
		s := newStack(t, sume{})
		require.Equal(t, sumeq.Expired, s.Enqueue("past", in(-time.Hour)).State)
		require.NoError(t, s.Inspector.PauseQueue(queue.Submit(sumeq.Default)))
		s.Enqueue("a", in(time.Second))
		s.Start()
		s.Await("a", sumeq.Expired)
		require.Empty(t, s.Sends())
	})
	for name, accepted := range map[string]bool{"after a lost reply to a job": true, "after a lost request": false} {
		t.Run(name, func(t *testing.T) {
			s := newStack(t, sume{})
			s.Sume.Inject(sumetest.Submit, fault{Accept: accepted, Status: 500, Code: "internal_error", RetryAfter: "500"})
			s.Enqueue("a", in(forever))
			s.Start()
			s.AwaitThat("a", "in doubt", hasError)
			s.Edit("a", func(e *store.Entry) { e.ExpiresAt = e.Now })
			e := s.AwaitThat("a", "decided", func(e *store.Entry) bool { return e.State != sumeq.Queued })
			require.Equal(t, accepted, e.JobID != "")
			require.Equal(t, !accepted, e.State == sumeq.Expired)
			require.Len(t, s.Sends(), 1)
		})
	}
}
