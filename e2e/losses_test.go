package e2e

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sumeq/sumeq"
	"github.com/sumeq/sumeq/internal/admission"
	"github.com/sumeq/sumeq/internal/testing/testkit"
	"github.com/sumeq/sumeq/sumetest"
)

// These tests are about losses of Redis's data that the records alone do not show.

func replacePrompt(s *testkit.Stack, id string) error {
	input := raw(fmt.Sprintf(`{"model":"m","prompt":"corrected %s"}`, id))
	_, err := s.Client.Replace(s.T.Context(), sumeq.Request{ID: id, Input: input})
	return err
}

func TestARestoreFromBeforeAReplacementBuysOneJobAnID(t *testing.T) {
	t.Parallel()
	t.Run("in a fleet that has run", func(t *testing.T) { restoreReplaced(withHistory(t, forgetful), 1) })
	t.Run("before any worker ran", func(t *testing.T) { restoreReplaced(newRealStack(t, forgetful), 0) })
}

func restoreReplaced(s *testkit.Stack, earlierJobs int) {
	t, alerts, ids := s.T, newReceiver(s.T, nil), []string{"a0", "a1", "a2"}
	jobs := earlierJobs + len(ids)
	replaceAll := func() {
		for _, id := range ids {
			require.NoError(t, replacePrompt(s, id))
		}
	}
	enqueueN(s, "a", len(ids))
	restore := backUp(s)
	replaceAll()
	stop := s.Start()
	bought := map[string]string{}
	for _, id := range ids {
		bought[id] = s.Await(id, sumeq.Completed).JobID
	}
	stop()
	restore()

	s.Start(alertsTo(alerts))
	awaitRestoredHold(s)
	const risk = "cap can be passed by up to $0.12"
	alert := alerts.await(s, 1)[0].body
	require.Contains(t, alert, risk)
	require.Contains(t, alert, "whose replacement is not repeated first is bought a second time")
	found := s.Run("sumeqctl", "reconcile")
	require.Equal(t, 1, found.Code)
	require.Contains(t, found.Out, "3 difference(s), 0 adopted")
	require.Contains(t, found.Out, risk)
	require.Regexp(t, `"unrecorded_usd_cents": ?12\b`, s.Run("sumeqctl", "reconcile", "--json").Out)
	require.Len(t, s.Sends(), jobs)

	replaceAll()
	s.Run("sumeqctl", "resume").OK(t)
	for _, id := range ids {
		require.Equal(t, bought[id], s.Await(id, sumeq.Completed).JobID)
	}
	require.Len(t, s.Sends(), jobs)
	s.Run("sumeqctl", "reconcile").OK(t)
}

func TestARedriveDoesNotLetARequestWithAJobBeReplaced(t *testing.T) {
	s := newStack(t, sume{})
	s.Sume.Inject(sumetest.Submit, fault{Accept: true, Status: 409, Code: "idempotency_conflict"})
	s.Enqueue("a", inBatch("b"))
	s.Start()
	s.Await("a", sumeq.Archived)
	s.Run("sumeqctl", "pause", "--batch", "b").OK(t)
	s.Redrive("a")
	require.ErrorIs(t, replacePrompt(s, "a"), sumeq.ErrState)

	s.Run("sumeqctl", "resume", "--batch", "b").OK(t)
	s.Await("a", sumeq.Completed)
	s.RequireCharges(1)
}

func TestAFlushDoesNotRenewTheFleetsCap(t *testing.T) {
	s, alerts := newMoneyStack(t, forgetful), newReceiver(t, nil)
	enqueueN(s, "a", 3)
	s.Start(fleetCap("0.16"), alertsTo(alerts))
	s.AwaitCount(sumeq.Completed, 3)
	require.NoError(t, s.Redis.FlushAll(t.Context()).Err())

	enqueueN(s, "b", 4)
	s.AwaitCount(sumeq.Completed, 1)
	awaitCap(s, admission.Account{})
	requireCharged(s, 16)
	require.EqualValues(t, 16, s.Status().Today.ChargedUSDCents)
	require.Contains(t, alerts.codes(s), "redis_empty")
}

func TestANewWorkerOnAnEmptyRedisBuysNothingAgain(t *testing.T) {
	s, alerts := withHistory(t, forgetful), newReceiver(t, nil)
	job := s.Entry("history").JobID
	require.NoError(t, s.Redis.FlushAll(t.Context()).Err())

	s.Enqueue("history")
	s.Enqueue("new")
	s.Start(alertsTo(alerts))
	require.Equal(t, job, s.Await("history", sumeq.Completed).JobID)
	s.Await("new", sumeq.Completed)
	require.Equal(t, []string{"history", "new"}, prompts(s.Sends()))
	s.Until("the day has each job once", func() bool { return s.Status().Today.ChargedUSDCents == 8 })
	require.Equal(t, []string{"redis_empty"}, alerts.codes(s))
}

func TestAnOldBackupIsHeldThoughNothingWasBoughtSince(t *testing.T) {
	s, alerts := newRealStack(t, sume{}), newReceiver(t, nil)
	require.NoError(t, s.Inspector.PauseQueue("sume-default"))
	s.Enqueue("unwanted")
	s.Enqueue("wanted")
	stop := s.Start(alertsTo(alerts))
	awaitFirstSearch(s)
	restore := backUp(s)
	s.Cancel("unwanted")
	stop()
	restore()
	ageState(s, 11*time.Minute) // that is before this Redis started
	require.NoError(t, s.Inspector.UnpauseQueue("sume-default"))

	s.Start(alertsTo(alerts))
	awaitRestoredHold(s)
	require.Contains(t, alerts.await(s, 1)[0].body, "workers were running in it")
	s.Cancel("unwanted")
	s.Run("sumeqctl", "resume").OK(t)
	s.Await("wanted", sumeq.Completed)
	require.Equal(t, []string{"wanted"}, prompts(s.Sends()))
	require.Equal(t, []string{"old_backup"}, alerts.codes(s))
}
