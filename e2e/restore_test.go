package e2e

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sumeq/sumeq"
	"github.com/sumeq/sumeq/internal/admission"
	"github.com/sumeq/sumeq/internal/ops/status"
	"github.com/sumeq/sumeq/internal/store"
	"github.com/sumeq/sumeq/internal/testing/testkit"
	"github.com/sumeq/sumeq/sumetest"
)

// forgetful is a Sume whose idempotency keys protect nothing.
var forgetful = sume{KeyLifetime: time.Nanosecond}

// backUp saves Redis's data, and returns the function that puts it back in one step.
func backUp(s *testkit.Stack) (restore func()) {
	ctx, dumps := s.T.Context(), map[string]string{}
	for _, key := range s.Redis.Keys(ctx, "*").Val() {
		if dump := s.Redis.Dump(ctx, key).Val(); dump != "" && s.Redis.TTL(ctx, key).Val() < 0 {
			dumps[key] = dump
		}
	}
	return func() {
		tx := s.Redis.TxPipeline()
		tx.FlushAll(ctx)
		for key, dump := range dumps {
			tx.Restore(ctx, key, 0, dump)
		}
		_, err := tx.Exec(ctx)
		require.NoError(s.T, err)
	}
}

// backUpToFile is backUp by the commands of docs/guides/restore.md.
func backUpToFile(s *testkit.Stack) (restore func()) {
	testkit.NeedProgram(s.T, "redis-cli")
	dir := s.T.TempDir()
	runScript(s.T, dir, s.Env(), blocks(s.T, "restore", "sh")[0])
	return func() { require.NoError(s.T, s.Server.RestoreFrom(filepath.Join(dir, "backup.rdb"))) }
}

// silence makes the data look as if no dispatcher had run for over a minute. No worker may be running.
func silence(s *testkit.Stack) { ageState(s, 2*time.Minute) }

// ageState moves the dispatcher's last save back in time.
func ageState(s *testkit.Stack, by time.Duration) {
	fleet, err := s.Fleet.Overview(s.T.Context())
	require.NoError(s.T, err)
	state := s.Redis.HGet(s.T.Context(), "sumeq:dispatcher", "state").Val()
	stamp := func(t time.Time) string { return `"saved_at":"` + t.Format(time.RFC3339Nano) }
	require.Contains(s.T, state, stamp(fleet.State.SavedAt))
	state = strings.Replace(state, stamp(fleet.State.SavedAt), stamp(fleet.State.SavedAt.Add(-by)), 1)
	require.NoError(s.T, s.Redis.HSet(s.T.Context(), "sumeq:dispatcher", "state", state).Err())
}

// withHistory leaves a fleet that has bought one job, and has no worker now.
func withHistory(t *testing.T, cfg sume) *testkit.Stack {
	t.Helper()
	s := newRealStack(t, cfg)
	avoidMidnight(2 * time.Minute)
	stop := s.Start()
	s.Enqueue("history")
	s.Await("history", sumeq.Completed)
	stop()
	return s
}

// loseWork backs up a backlog, works on, and returns the function that restores the backup. Meanwhile a0 to a4 and
// "later" were bought, "unwanted" was canceled in time, and "dropped" and "dropped later" were canceled at Sume.
func loseWork(s *testkit.Stack, backUp func(*testkit.Stack) func()) (restore func()) {
	s.Enqueue("unwanted")
	enqueueN(s, "a", 5)
	s.Enqueue("dropped")
	restore = backUp(s)
	s.Cancel("unwanted")
	s.Enqueue("later")
	s.Enqueue("dropped later")
	s.Sume.Update(func(c *sume) {
		c.Plan = func(_, prompt string) sumetest.Plan {
			if strings.HasPrefix(prompt, "dropped") {
				return sumetest.Plan{Cents: 4, Sit: forever}
			}
			return sumetest.Plan{Cents: 4}
		}
	})
	stop := s.Start()
	for _, id := range []string{"dropped", "dropped later"} {
		s.Await(id, sumeq.Submitted)
		s.Cancel(id)
		s.Await(id, sumeq.Canceled)
	}
	s.AwaitCount(sumeq.Completed, 7)
	stop()
	s.Sume.Update(func(c *sume) { c.Plan = nil })
	return restore
}

func awaitRestoredHold(s *testkit.Stack) {
	s.T.Helper()
	s.Until("the backup is noticed", func() bool {
		holds := s.Status().Holds
		return len(holds) == 1 && holds[0].Reason == admission.Restored
	})
}

// requireNothingBoughtAgain follows loseWork, a restore and a resume.
func requireNothingBoughtAgain(s *testkit.Stack) {
	s.T.Helper()
	s.Enqueue("later")
	s.Enqueue("dropped later")
	s.Enqueue("new")
	s.AwaitCount(sumeq.Completed, 8)
	s.AwaitCount(sumeq.Canceled, 3)
	s.RequireCharges(8)
	require.Len(s.T, s.Sends(), 10)
	s.Until("the fleet's day has each job once", func() bool { return s.Status().Today == status.Day{ChargedUSDCents: 32} })
	require.EqualValues(s.T, 32, spendOf(s).TotalUSDCents)
	s.Run("sumeqctl", "reconcile").OK(s.T)
}

// This follows docs/guides/restore.md.
func TestTheRestoreDrill(t *testing.T) {
	s, alerts := withHistory(t, forgetful), newReceiver(t, nil)
	loseWork(s, backUpToFile)()
	silence(s)
	stop := s.Start(alertsTo(alerts))
	awaitRestoredHold(s)
	require.Contains(t, alerts.await(s, 1)[0].body, "6 job(s) whose records show no send, and 2 with no record")
	awaitWaiting(s, "a0", "restored")
	stop()
	s.Start(alertsTo(alerts))

	found := s.Run("sumeqctl", "reconcile")
	require.Equal(t, 1, found.Code)
	require.Contains(t, found.Out, "8 difference(s), 0 adopted")
	step := func(n int) string {
		return runScript(t, t.TempDir(), s.Env(), strings.Replace(blocks(t, "restore", "sh")[n], "ID", "unwanted", 1))
	}
	require.Contains(t, step(1), "8 adopted")
	s.AwaitCount(sumeq.Completed, 6)
	require.Equal(t, []string{"unwanted"}, listed(s, "--state", "queued"))
	step(2)
	require.Contains(t, step(3), "restored")
	requireNothingBoughtAgain(s)
	require.Equal(t, []string{"old_backup"}, alerts.codes(s))
}

func TestAResumeWithoutAnAdoptBuysNothingTwice(t *testing.T) {
	s := withHistory(t, forgetful)
	loseWork(s, backUp)()
	silence(s)
	s.Start()
	awaitRestoredHold(s)
	s.Cancel("unwanted")
	s.Run("sumeqctl", "resume").OK(t)
	requireNothingBoughtAgain(s)
}

func TestAnAdoptBeforeTheWorkersStartStillWaitsForAResume(t *testing.T) {
	s := withHistory(t, forgetful)
	loseWork(s, backUp)()
	silence(s)
	s.Run("sumeqctl", "reconcile", "--adopt").OK(t)
	s.Start()
	awaitRestoredHold(s)
	s.Cancel("unwanted")
	s.Enqueue("later") // a producer that does not wait
	s.Run("sumeqctl", "resume").OK(t)
	requireNothingBoughtAgain(s)
}

func TestAShortLossIsReconciledWithoutAPerson(t *testing.T) {
	s, alerts := withHistory(t, forgetful), newReceiver(t, nil)
	enqueueN(s, "a", 5)
	restore := backUp(s)
	s.Start(alertsTo(alerts))
	s.Enqueue("later")
	s.AwaitCount(sumeq.Completed, 7)
	restore()
	alerts.await(s, 1)
	s.Enqueue("later")
	s.AwaitCount(sumeq.Completed, 7)
	require.Len(t, s.Sends(), 7)
	require.Equal(t, []string{"writes_lost"}, alerts.codes(s))
}

func TestALongSilenceWithNoLossHoldsNothing(t *testing.T) {
	s, alerts := withHistory(t, sume{OtherJobs: 3, JobTime: 100 * time.Millisecond}), newReceiver(t, nil)
	s.Enqueue("a")
	silence(s)
	s.Start(alertsTo(alerts))
	s.Await("a", sumeq.Completed)
	require.True(t, s.Sume.Calls(sumetest.List)[0].At.Before(s.Sends()[1].At))
	require.Empty(t, alerts.codes(s))
}

func TestAfterALongSilenceNothingIsSentUntilTheListIsRead(t *testing.T) {
	s, alerts := withHistory(t, sume{}), newReceiver(t, nil)
	s.Enqueue("a")
	silence(s)
	s.Sume.Update(func(c *sume) { c.Key = "sume_live_other" })
	s.Start(alertsTo(alerts))
	require.Equal(t, "unauthorized", testkit.Decode[struct{ Code string }](t, alerts.await(s, 1)[0].body).Code)
	require.Zero(t, s.Entry("a").Attempts)
	s.Sume.Update(func(c *sume) { c.Key = sumetest.DefaultKey })
	s.Await("a", sumeq.Completed)
}

func TestARedisThatTurnsUpEmptyAlerts(t *testing.T) {
	s, alerts := withHistory(t, forgetful), newReceiver(t, nil)
	s.Start(alertsTo(alerts))
	s.Start(alertsTo(alerts))
	alerts.flush(s)
	require.NoError(t, s.Redis.FlushAll(t.Context()).Err())
	alerts.await(s, 1)
	require.Equal(t, []string{"redis_empty"}, alerts.codes(s))

	s.Run("sumeqctl", "reconcile", "--adopt").OK(t)
	s.Enqueue("history")
	s.Await("history", sumeq.Completed)
	s.RequireCharges(1)
}

func TestReconcileReportsEachKindOfDifference(t *testing.T) {
	s := newStack(t, sume{Writes: 100_000})
	s.Start()
	s.Enqueue("expired")
	s.Await("expired", sumeq.Completed)
	expireRecords(s)
	s.EnqueueMany("a", 230, sumeq.Default)
	s.AwaitCount(sumeq.Completed, 230)
	s.Sume.Inject(sumetest.List, fault{}, fault{Status: 429, Code: "rate_limited", RetryAfter: "0.2"})
	require.Contains(t, s.Run("sumeqctl", "reconcile").OK(t), "230 record(s) compared: 0 difference(s)")

	lost := s.Entry("a0").JobID
	s.Edit("a0", func(e *store.Entry) { e.JobID = "job_unknown" })
	s.Edit("a1", func(e *store.Entry) { e.CostUSDCents = new(int64(9)) })
	s.Sume.Update(func(c *sume) { c.OtherJobs, c.JobTime = 1, forever })
	exit := s.Run("sumeqctl", "reconcile")
	require.Equal(t, 1, exit.Code)
	require.Regexp(t, fmt.Sprintf(`job with no record +- +%s .*\n.*another application.*\nrecord with no job +a0 +job_unknown.*\n`+
		`cost that differs +a1 .* \$0.09 +\$0.04\n.*4 difference`, lost), exit.Out)
	require.Contains(t, s.Run("sumeqctl", "reconcile", "--ignore-others").Out, "3 difference")

	s.Sume.Inject(sumetest.List, refusal(403, "insufficient_scope"))
	require.Contains(t, s.Run("sumeqctl", "reconcile").Err, "read Sume's job list: insufficient_scope")
}
