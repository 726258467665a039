package e2e

import (
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hibiken/asynq"
	"github.com/stretchr/testify/require"

	"github.com/sumeq/sumeq"
	"github.com/sumeq/sumeq/internal/admission"
	"github.com/sumeq/sumeq/internal/config"
	"github.com/sumeq/sumeq/internal/testing/testkit"
	"github.com/sumeq/sumeq/sumetest"
)

// These tests are about faults that must stop only what they touch, and alert once.

// enqueueLine stores n requests for one model and batch, whose ids and prompts start with name.
func enqueueLine(s *testkit.Stack, name, model, batch string, n int, changes ...func(*sumeq.Request)) {
	s.T.Helper()
	requests := make([]sumeq.Request, n)
	for i := range requests {
		id := fmt.Sprint(name, i)
		requests[i] = sumeq.Request{ID: id, Kind: "image", Batch: batch, Input: raw(fmt.Sprintf(`{"model":%q,"prompt":%q}`, model, id))}
		for _, change := range changes {
			change(&requests[i])
		}
	}
	_, err := s.Client.EnqueueMany(s.T.Context(), requests)
	require.NoError(s.T, err)
}

// refuseSends answers the submits whose prompt has a prefix with a fault, until mend is called.
func refuseSends(s *testkit.Stack, prefix string, f fault) (mend func()) {
	s.Sume.Script(func(c sumetest.Call) *fault {
		if c.Op == sumetest.Submit && strings.HasPrefix(c.Prompt, prefix) {
			return &f
		}
		return nil
	})
	return func() { s.Sume.Script(nil) }
}

func alertsTo(pager *receiver) func(*config.Worker) {
	return func(c *config.Worker) { c.AlertURL = pager.URL }
}

func TestOneModelsOutageHoldsOnlyThatModel(t *testing.T) {
	s := newStack(t, sume{})
	pager := newReceiver(t, nil)
	mend := refuseSends(s, "sick", refusal(503, "provider_capacity_exceeded"))
	enqueueLine(s, "sick", "sick-model", "", 300)
	enqueueLine(s, "well", "m", "", 200)
	startFleet(s, alertsTo(pager))
	s.AwaitCount(sumeq.Completed, 200)
	hold := awaitHolds(s, 1)[0]
	require.Equal(t, []string{"outage", "image/sick-model"}, []string{string(hold.Reason), hold.Scope})
	require.Less(t, len(refused(s)), 100)
	awaitWaiting(s, "sick299", "hold: sends of image/sick-model are held (outage)")
	require.Contains(t, s.Run("sumeqctl", "status").OK(t), "hold: sends of image/sick-model")
	s.Enqueue("urgent", func(r *sumeq.Request) { r.Priority = sumeq.High })
	s.Await("urgent", sumeq.Completed)

	mend()
	s.AwaitCount(sumeq.Completed, 501)
	requireAlerts(s, pager, "started", "ended")
}

func TestARetiredModelIsHeldAfterAFew(t *testing.T) {
	s := newStack(t, sume{})
	pager := newReceiver(t, nil)
	refuseSends(s, "old", refusal(404, "model_not_found"))
	enqueueLine(s, "old", "retired", "spring", 1000)
	enqueueLine(s, "new", "m", "spring", 100)
	startFleet(s, alertsTo(pager))
	s.AwaitCount(sumeq.Completed, 100)
	hold := awaitHolds(s, 1)[0]
	require.Equal(t, admission.HoldStatus{
		Reason: admission.Rejected, Scope: "image/retired", Caller: "default", Cause: hold.Cause, Since: hold.Since,
		NeedsPerson: true, ID: hold.ID,
	}, hold)
	require.Less(t, s.Status().States[sumeq.Archived], int64(100))
	requireAlerts(s, pager, "started")
}

func TestABatchWhoseJobsAllFailIsHeldUntilOneCompletes(t *testing.T) {
	var mended atomic.Bool
	s := newStack(t, sume{Running: 10, Plan: func(_, prompt string) sumetest.Plan {
		return sumetest.Plan{Time: 300 * time.Millisecond, Cents: 4, Fail: strings.HasPrefix(prompt, "bad") && !mended.Load()}
	}})
	pager := newReceiver(t, nil)
	enqueueLine(s, "bad", "m", "bad", 200)
	enqueueLine(s, "good", "m", "good", 100)
	s.Start(alertsTo(pager))
	s.AwaitCount(sumeq.Completed, 100)
	hold := awaitHolds(s, 1)[0]
	require.Equal(t, []string{"rejected", "image/m", "bad"}, []string{string(hold.Reason), hold.Scope, hold.Batch})
	require.Less(t, s.Status().States[sumeq.Failed], int64(80))
	requireAlerts(s, pager, "started")

	mended.Store(true)
	s.AwaitCount(sumeq.Queued, 0)
}

func TestWorkWithNoBatchIsNotHeldForItsOwnInputsButAlerts(t *testing.T) {
	s := newStack(t, sume{})
	pager := newReceiver(t, nil)
	refuseSends(s, "", refusal(422, "provider_refused"))
	s.EnqueueMany("a", 60, sumeq.Default)
	s.Start(alertsTo(pager))
	s.AwaitCount(sumeq.Archived, 60)
	require.Empty(t, s.Status().Holds)
	requireAlerts(s, pager, "alert")
}

func TestFailingPollsShowAnOutageWhileTheSlotsAreFull(t *testing.T) {
	s := newStack(t, sume{Running: 10, JobTime: forever, PollHint: time.Second})
	pager := newReceiver(t, nil)
	s.EnqueueMany("a", 10, sumeq.Default)
	s.Start(alertsTo(pager))
	s.AwaitCount(sumeq.Submitted, 10)
	s.Sume.Script(func(sumetest.Call) *fault { return &fault{Status: 502, Body: "<html>", RetryAfter: "1"} })
	require.Contains(t, pager.await(s, 1)[0].body, "holding all sends (outage)")
	s.Sume.Script(nil)
	requireAlerts(s, pager, "started", "ended")
}

func TestAnOutageUsesUpNoTriesOfASmallBacklog(t *testing.T) {
	s := newStack(t, sume{})
	pager := newReceiver(t, nil)
	var sends atomic.Int32
	s.Sume.Script(func(c sumetest.Call) *fault {
		switch {
		case c.Op != sumetest.Submit:
			return nil
		case sends.Add(1) <= 9: // so that the first request cannot use up its tries before the others have had one
			return &fault{Status: 500, Code: "internal_error", RetryAfter: "3"}
		}
		return &fault{Status: 500, Code: "internal_error", RetryAfter: "0"}
	})
	s.EnqueueMany("a", 9, sumeq.Default)
	s.Start(alertsTo(pager), func(c *config.Worker) { c.MaxAttempts = 3 })
	pager.await(s, 1)
	s.Until("a trial has failed too", func() bool { return sends.Load() > 9 })
	s.Sume.Script(nil)
	s.AwaitCount(sumeq.Completed, 9)
	requireAlerts(s, pager, "started", "ended")
}

func TestOneRequestThatFailsAloneIsArchivedWithAnAlert(t *testing.T) {
	s := newStack(t, sume{})
	pager := newReceiver(t, nil)
	refuseSends(s, "", fault{Status: 503, Code: "overloaded", RetryAfter: "0"})
	s.Enqueue("a")
	s.Start(alertsTo(pager))
	s.Await("a", sumeq.Archived)
	require.Empty(t, s.Status().Holds)
	requireAlerts(s, pager, "alert")
}

func TestOneReplicasRevokedKeyStopsOnlyThatReplica(t *testing.T) {
	s := newRealStack(t, sume{Running: 10, JobTime: 200 * time.Millisecond})
	pager := newReceiver(t, nil)
	alerts := "SUMEQ_ALERT_URL=" + pager.URL
	s.Spawn(alerts)
	s.Spawn(alerts)
	revoked := s.Spawn(alerts, "SUME_API_KEY=sume_live_revoked")
	s.EnqueueMany("a", 400, sumeq.Default)
	require.Contains(t, pager.await(s, 1)[0].body, fmt.Sprintf("(pid %d)", revoked.Cmd.Process.Pid))
	s.AwaitCount(sumeq.Queued, 0)
	s.AwaitCount(sumeq.Submitted, 0)
	require.Greater(t, s.Status().States[sumeq.Completed], int64(370))
	require.Len(t, pager.deliveries(), 1)

	revoked.Kill()
	require.Contains(t, pager.await(s, 2)[1].body, `"event":"ended"`)
}

func TestAJobWhoseStatusRouteFailsIsReadAnotherWay(t *testing.T) {
	s := newStack(t, sume{JobTime: time.Second})
	s.Sume.Script(func(c sumetest.Call) *fault {
		if c.Op == sumetest.Status {
			return &fault{Status: 500, Code: "internal_error", RetryAfter: "0.2"}
		}
		return nil
	})
	s.EnqueueMany("a", 100, sumeq.Default)
	s.Start()
	s.AwaitCount(sumeq.Completed, 100)
}

func TestJobsThatCannotBeReadKeepNoSlotThatSumeHasFreed(t *testing.T) {
	s := newStack(t, sume{Running: 4, JobTime: time.Second})
	s.EnqueueMany("lost", 6, sumeq.Default)
	lost := map[string]bool{}
	s.Sume.Script(func(c sumetest.Call) *fault {
		if c.JobID != "" && (lost[c.JobID] || len(lost) < 6) {
			lost[c.JobID] = true
			return &fault{Status: 500, Code: "internal_error", RetryAfter: "0.2"}
		}
		return nil
	})
	s.Start()
	s.AwaitCount(sumeq.Submitted, 6)
	s.EnqueueMany("a", 20, sumeq.Default)
	s.AwaitCount(sumeq.Completed, 20)
}

func TestAnOperatorCanStopFollowingAJobAndFollowItAgain(t *testing.T) {
	s := newStack(t, sume{JobTime: 5 * time.Second})
	s.Enqueue("a")
	s.Start()
	job := s.Await("a", sumeq.Submitted).JobID
	require.Contains(t, s.Run("sumeqctl", "unfollow", "a", "--yes").OK(t), "1 done")
	require.Contains(t, s.AwaitTask("a", "archived").LastErr, "unfollowed")
	require.Zero(t, s.Status().Slots.Held)
	s.Redrive("a")
	require.Equal(t, job, s.Await("a", sumeq.Completed).JobID)
	s.RequireCharges(1)
}

func TestJobsThatSitAtSumeKeepNoOtherModelFromItsSlots(t *testing.T) {
	s := newStack(t, sume{Running: 4, PollHint: 300 * time.Millisecond, Plan: func(_, prompt string) sumetest.Plan {
		if strings.HasPrefix(prompt, "sits") {
			return sumetest.Plan{Sit: forever}
		}
		return sumetest.Plan{Time: 300 * time.Millisecond}
	}})
	enqueueLine(s, "sits", "slow-start", "", 100)
	s.Start()
	s.AwaitSends(6)
	enqueueLine(s, "runs", "m", "", 40)
	s.AwaitCount(sumeq.Completed, 40)
	require.Empty(t, refused(s))
}

func TestASecondBatchSharesTheSlotsAndEachKeepsItsOrder(t *testing.T) {
	s := newStack(t, sume{})
	enqueueLine(s, "a", "m", "first", 6)
	enqueueLine(s, "b", "m", "second", 3)
	groups, err := s.Inspector.Groups(defaultQueue)
	require.NoError(t, err)
	require.ElementsMatch(t, []*asynq.GroupInfo{{Group: "image:m:first", Size: 6}, {Group: "image:m:second", Size: 3}}, groups)
	s.Start(oneAtATime)
	s.AwaitCount(sumeq.Completed, 9)
	require.Contains(t, []string{"a0 b0 a1 b1 a2 b2 a3 a4 a5", "b0 a0 b1 a1 b2 a2 a3 a4 a5"}, strings.Join(prompts(s.Sends()), " "))
}

func TestVeryManyBatchesMakeABoundedNumberOfGroups(t *testing.T) {
	s := newRealStack(t, sume{})
	enqueueLine(s, "a", "m", "", 3000, func(r *sumeq.Request) { r.Batch = "batch/" + r.ID })
	info := queueInfo(s, defaultQueue)
	require.Equal(t, 3000, info.Aggregating)
	require.LessOrEqual(t, info.Groups, 1001)
}

func TestLongJobsLeaveTheReservedSlotsToHigh(t *testing.T) {
	s := newStack(t, sume{Running: 10, JobTime: forever})
	enqueueLine(s, "video", "m", "", 30, asVideo)
	s.Start(func(c *config.Worker) { c.ReserveSlots = "2" })
	s.AwaitCount(sumeq.Submitted, 8)
	awaitWaiting(s, "video8", "turn: every job slot is in use")
	s.Enqueue("urgent", func(r *sumeq.Request) { r.Priority = sumeq.High })
	s.Await("urgent", sumeq.Submitted)
	ledger := s.Sume.Ledger()
	require.Len(t, ledger, 9)
	require.Equal(t, "processing", ledger[8].Status)
}

func TestAWaitingRecordSaysWhy(t *testing.T) {
	s := newStack(t, sume{})
	require.Contains(t, s.Enqueue("a").Waiting, "no_worker:")
	require.Contains(t, s.Enqueue("later", func(r *sumeq.Request) { r.RunAt = time.Now().Add(forever) }).Waiting, "run_at:")
	s.Sume.Inject(sumetest.Submit, fault{Status: 503, Code: "overloaded", RetryAfter: "500"})
	resume := startPaused(s)
	awaitWaiting(s, "a", "paused:")
	s.Until("the worker says so too", func() bool { return strings.Contains(s.HTTP("GET", "/v1/requests/a", "").Body, `"waiting":"paused:`) })
	resume()
	awaitWaiting(s, "a", "sume_wait:")
	require.Contains(t, s.Run("sumeqctl", "get", "a").OK(t), "sume_wait:")
	require.Empty(t, s.Cancel("later").Waiting)
}

func TestAStockRunOnAWaitingTaskSendsItBackToItsLine(t *testing.T) {
	s := newStack(t, sume{JobTime: forever})
	s.EnqueueMany("a", 3, sumeq.Default)
	s.Enqueue("later", func(r *sumeq.Request) { r.RunAt = time.Now().Add(forever) })
	s.Start(oneAtATime)
	s.Await("a0", sumeq.Submitted)
	_, err := s.Inspector.RunAllAggregatingTasks(defaultQueue, defaultGroup)
	require.NoError(t, err)
	require.NoError(t, s.Inspector.RunTask(defaultQueue, s.Entry("later").TaskID))
	s.Until("all are in their line", func() bool { return queueInfo(s, defaultQueue).Aggregating == 3 })
	require.Zero(t, s.Entry("later").RunAt)
	require.Len(t, s.Sends(), 1)
}

func TestAnotherReplicaReleasesOnceTheLeaderIsKilled(t *testing.T) {
	s := newRealStack(t, sume{})
	leader := s.Spawn()
	s.Enqueue("first")
	s.Await("first", sumeq.Completed)
	s.Spawn()
	leader.Kill()
	s.Enqueue("second")
	s.Await("second", sumeq.Completed)
	require.NotNil(t, s.Status().Writes.Limit)
	require.EqualValues(t, 2, s.Status().Writes.Used, "the successor carries the budget on")
	require.False(t, slices.ContainsFunc(s.Sends(), func(c sumetest.Call) bool { return c.Status != 202 }))
}
