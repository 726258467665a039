package e2e

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sumeq/sumeq"
	"github.com/sumeq/sumeq/internal/store"
	"github.com/sumeq/sumeq/sumetest"
)

func TestCancelBeforeAnySendCostsNothing(t *testing.T) {
	s := newLightStack(t, sume{})
	s.Enqueue("a")
	require.Equal(t, sumeq.Canceled, s.Cancel("a").State)
	require.Equal(t, sumeq.Canceled, s.Enqueue("a").State)
	s.Start()
	s.Enqueue("b")
	s.Await("b", sumeq.Completed)
	require.Equal(t, []string{"b"}, prompts(s.Sends()))
	require.Empty(t, s.Cancel("b").Cancel, "an ended request is left alone")
}

func TestCancelDeepInABacklogRemovesTheTaskAtOnce(t *testing.T) {
	s := newRealStack(t, sume{})
	s.EnqueueMany("a", 4100, sumeq.Default)
	s.Cancel("a2050")
	require.Equal(t, 4099, queueInfo(s, defaultQueue).Aggregating)
	s.Run("sumeqctl", "cancel", "--state", "queued", "--yes").OK(t)
	require.Zero(t, queueInfo(s, defaultQueue).Size)
	s.Start()
	s.Enqueue("later")
	s.Await("later", sumeq.Completed)
	require.Len(t, s.Sends(), 1)
}

func TestCancelOfAJobThatHasNotStartedIsDurable(t *testing.T) {
	s := newLightStack(t, sume{StartDelay: forever, PollHint: 5 * time.Minute})
	s.Sume.Inject(sumetest.Cancel, fault{Status: 503, Code: "overloaded", RetryAfter: "1.5"})
	s.Enqueue("a")
	stop := s.Start()
	s.Await("a", sumeq.Submitted)
	stop()
	require.Equal(t, sumeq.CancelRequested, s.Cancel("a").Cancel)
	s.Start()
	e := s.Await("a", sumeq.Canceled)
	require.Equal(t, sumeq.CancelDone, e.Cancel)
	require.Zero(t, *e.CostUSDCents)
	calls := s.Sume.Calls(sumetest.Cancel)
	require.GreaterOrEqual(t, calls[1].At.Sub(calls[0].At), 1500*time.Millisecond)
	require.Zero(t, s.Status().Slots.Held)
}

func TestCancelTooLateGoesOnPollingAndSaysWhatWasCharged(t *testing.T) {
	s := newLightStack(t, sume{JobTime: 4 * time.Second})
	s.Enqueue("a")
	s.Start()
	s.Await("a", sumeq.Submitted)
	s.Cancel("a")
	e := s.Await("a", sumeq.Completed)
	require.Equal(t, sumeq.CancelTooLate, e.Cancel)
	require.EqualValues(t, 4, *e.CostUSDCents)
	require.Len(t, s.Sume.Calls(sumetest.Cancel), 1)
}

func TestCancelDuringASend(t *testing.T) {
	t.Parallel()
	for name, f := range map[string]fault{
		"accepted": {Delay: 2 * time.Second},
		"refused":  {Delay: 2 * time.Second, Status: 400, Code: "invalid_request"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newLightStack(t, sume{StartDelay: forever})
			s.Sume.Inject(sumetest.Submit, f)
			s.Enqueue("a")
			s.Start()
			s.AwaitSends(1)
			s.Cancel("a")
			s.Await("a", sumeq.Canceled)
			for _, job := range s.Sume.Ledger() {
				require.Equal(t, "canceled", job.Status)
			}
			require.Len(t, s.Sends(), 1)
		})
	}
}

func TestCancelAfterAnUnknownOutcomeFindsOutFirst(t *testing.T) {
	t.Parallel()
	for name, accepted := range map[string]bool{"a job exists": true, "none exists": false} {
		t.Run(name, func(t *testing.T) {
			s := newLightStack(t, sume{StartDelay: forever})
			s.Sume.Inject(sumetest.Submit, fault{Accept: accepted, Status: 502, Body: "<html>", RetryAfter: "500"})
			s.Enqueue("a")
			s.Start()
			s.AwaitThat("a", "in doubt", hasError)
			require.Equal(t, sumeq.Queued, s.Cancel("a").State)
			e := s.AwaitThat("a", "ended", func(e *store.Entry) bool { return e.State.Ended() })
			require.Equal(t, sumeq.Canceled, e.State)
			require.Len(t, s.Sends(), 1)
			if accepted {
				require.Equal(t, "canceled", s.Sume.Ledger()[0].Status)
			} else {
				lists := s.Sume.Calls(sumetest.List)
				require.Greater(t, lists[len(lists)-1].At.Sub(s.Sends()[0].At), haste.Of(9*time.Second), "a slow job has had time to appear")
			}
		})
	}
}

func TestACancelOfAnExpiredRequestKeepsARepeatFromRevivingIt(t *testing.T) {
	s := newLightStack(t, sume{})
	s.Enqueue("a", withInputOf(1<<20), func(r *sumeq.Request) { r.ExpiresAt = time.Now().Add(-time.Second) })
	require.Equal(t, sumeq.CancelDone, s.Cancel("a").Cancel)
	require.Equal(t, sumeq.Expired, s.Enqueue("a", withInputOf(1<<20)).State)
}
