package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/sumeq/sumeq"
	"github.com/sumeq/sumeq/internal/store"
	"github.com/sumeq/sumeq/internal/testing/rig"
	"github.com/sumeq/sumeq/internal/testing/testkit"
	"github.com/sumeq/sumeq/sumetest"
)

// asynqRecovery is the least time in which asynq alone recovers a killed worker's task.
const asynqRecovery = 55 * time.Second

func awaitExit(s *testkit.Stack, w *rig.Worker) int {
	s.T.Helper()
	select {
	case <-w.Exited():
	case <-time.After(testkit.Patience):
		s.T.Fatal("the worker did not exit")
	}
	return w.Cmd.ProcessState.ExitCode()
}

func TestTheSweepTakesOverFromAKilledWorker(t *testing.T) {
	t.Parallel()
	for _, op := range []sumetest.Op{sumetest.Submit, sumetest.Status} {
		t.Run("during a "+string(op), func(t *testing.T) {
			s := newRealStack(t, sume{JobTime: time.Millisecond})
			s.Sume.Inject(op, fault{Delay: forever})
			victim := s.Spawn()
			s.Enqueue("a")
			s.Until("the call is in flight", func() bool { return len(s.Sume.Calls(op)) == 1 })
			s.Spawn()
			victim.Kill()
			e := s.Await("a", sumeq.Completed)
			require.Less(t, e.EndedAt.Sub(e.CreatedAt), asynqRecovery/2)
			require.Equal(t, len(s.Sends()), e.Attempts)
			s.RequireCharges(1)
			require.Zero(t, s.Status().Slots.Held)
		})
	}
}

func TestASendWhoseTaskAsynqHasMovedGivesItsSlotBack(t *testing.T) {
	s := newRealStack(t, sume{})
	s.Sume.Inject(sumetest.Submit, fault{Delay: forever})
	victim := s.Spawn()
	s.Enqueue("a")
	s.AwaitSends(1)
	victim.Kill()
	// After a minute with no worker, asynq's recoverer finds the task before the sweep does.
	lease := redis.Z{Member: s.Entry("a").TaskID, Score: float64(time.Now().Add(-time.Hour).Unix())}
	require.NoError(t, s.Redis.ZAdd(t.Context(), asynqKey(defaultQueue, "lease"), lease).Err())
	s.Start(oneAtATime)
	s.Await("a", sumeq.Completed)
	s.RequireCharges(1)
}

func TestAWaitIsKeptThroughALongAbsenceOfRedis(t *testing.T) {
	s := newStack(t, sume{})
	s.Sume.Inject(sumetest.Submit, fault{Delay: time.Second, Status: 503, Code: "overloaded", RetryAfter: "500"})
	link := s.Link()
	startFleet(s, through(link))
	s.Enqueue("a")
	s.AwaitSends(1)
	link.Down.Store(true)
	link.Cut()
	time.Sleep(6 * time.Second) // longer than a claim
	link.Down.Store(false)
	s.AwaitThat("a", "refused", hasError)
	settle()
	settle()
	require.Len(t, s.Sends(), 1)
}

func TestTheSweepLeavesASlowCallToItsLiveWorker(t *testing.T) {
	s := newStack(t, sume{SubmitTime: 8 * time.Second})
	startFleet(s)
	s.Enqueue("a")
	s.Await("a", sumeq.Completed)
	require.Len(t, s.Sends(), 1)
}

func TestACallbackSurvivesItsWorker(t *testing.T) {
	s := newRealStack(t, sume{})
	hook := newReceiver(t, func(n int, _ http.ResponseWriter, r *http.Request) {
		if n == 0 {
			<-r.Context().Done()
		}
	})
	env := []string{"SUMEQ_CALLBACK_ALLOW=" + hook.URL, "SUMEQ_CALLBACK_SECRET=" + callbackSecret}
	victim := s.Spawn(env...)
	s.Enqueue("a", callbackTo(hook.URL))
	hook.await(s, 1)
	victim.Kill()
	s.Spawn(env...)
	awaitDelivery(s, "a", "delivered")
}

func TestAFrozenWorkerCannotOverwriteANewerResult(t *testing.T) {
	s := newRealStack(t, sume{})
	s.Sume.Inject(sumetest.Submit, fault{Delay: 2 * time.Second, Status: 400, Code: "invalid_request"})
	sleeper := s.Spawn()
	s.Enqueue("a")
	s.AwaitSends(1)
	sleeper.Signal(syscall.SIGSTOP)
	s.Spawn()
	newer := s.Await("a", sumeq.Completed)

	sleeper.Signal(syscall.SIGCONT)
	s.Until("it has read its old answer", func() bool { return strings.Contains(sleeper.Log(), "invalid_request") })
	settle()
	require.Equal(t, newer.Record, s.Entry("a").Record)
	require.Len(t, s.Sends(), 2)
	s.RequireCharges(1)
}

func TestAJobThatAFrozenWorkerBoughtIsStillRecorded(t *testing.T) {
	s := newRealStack(t, sume{})
	s.Sume.Inject(sumetest.Submit, fault{Delay: 2 * time.Second})
	s.Sume.Script(func(c sumetest.Call) *fault {
		if c.Op == sumetest.List { // a list that lags behind
			return &fault{Status: 200, Body: `{"data":{"jobs":[]}}`}
		}
		return nil
	})
	sleeper := s.Spawn()
	s.Enqueue("a")
	s.AwaitSends(1)
	sleeper.Signal(syscall.SIGSTOP)
	s.Cancel("a")
	s.Spawn()
	s.Await("a", sumeq.Canceled)

	sleeper.Signal(syscall.SIGCONT)
	e := s.Await("a", sumeq.Completed)
	require.Equal(t, sumeq.CancelTooLate, e.Cancel)
	require.EqualValues(t, 4, *e.CostUSDCents)
}

func TestARollingRestartLosesNoAttemptAndNoJobID(t *testing.T) {
	s := newRealStack(t, sume{Running: 10, JobTime: 200 * time.Millisecond, SubmitTime: 300 * time.Millisecond})
	s.EnqueueMany("a", 150, sumeq.Default)
	old := s.Spawn()
	for round := range 3 {
		s.AwaitSends(20 * (round + 1))
		next := s.Spawn()
		old.Signal(syscall.SIGTERM)
		require.Zero(t, awaitExit(s, old), old.Log())
		old = next
	}
	s.AwaitCount(sumeq.Completed, 150)
	require.Len(t, s.Sends(), 150)
	for i := range 150 {
		require.Equal(t, 1, s.Entry(fmt.Sprint("a", i)).Attempts)
	}
}

func TestACallThatOutlastsTheDrainIsCutAndCostsNoAttempt(t *testing.T) {
	s := newRealStack(t, sume{})
	s.Sume.Inject(sumetest.Submit, fault{Delay: forever})
	w := s.Spawn("SUMEQ_DRAIN=500ms")
	s.Enqueue("a")
	s.AwaitSends(1)
	w.Signal(syscall.SIGTERM)
	require.Zero(t, awaitExit(s, w))
	e := s.Entry("a")
	require.True(t, e.Unanswered && !e.Sending() && e.Attempts == 0, "%+v", e)
	s.Spawn()
	s.Await("a", sumeq.Completed)
	s.RequireCharges(1)
}

func TestAWorkerExitsInTimeWhileRedisHangs(t *testing.T) {
	s := newRealStack(t, sume{})
	w := s.Spawn("SUMEQ_DRAIN=500ms")
	s.Server.Signal(syscall.SIGSTOP)
	w.Signal(syscall.SIGTERM)
	require.Zero(t, awaitExit(s, w), w.Log())
	require.Contains(t, w.Log(), "Redis does not answer")
}

func TestASecondSignalExits(t *testing.T) {
	s := newRealStack(t, sume{})
	s.Sume.Inject(sumetest.Submit, fault{Delay: forever})
	w := s.Spawn("SUMEQ_DRAIN=1h")
	s.Enqueue("a")
	s.AwaitThat("a", "taken", (*store.Entry).Sending)
	w.Signal(syscall.SIGTERM)
	s.Until("it drains", func() bool { return strings.Contains(w.Log(), "draining") })
	settle()
	w.Signal(syscall.SIGTERM)
	require.NotZero(t, awaitExit(s, w))
}
