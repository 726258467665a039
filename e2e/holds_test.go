package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sumeq/sumeq"
	"github.com/sumeq/sumeq/internal/admission"
	"github.com/sumeq/sumeq/internal/config"
	"github.com/sumeq/sumeq/internal/ops/status"
	"github.com/sumeq/sumeq/internal/testing/testkit"
	"github.com/sumeq/sumeq/sumetest"
)

func awaitHolds(s *testkit.Stack, n int) []admission.HoldStatus {
	s.T.Helper()
	s.Until("the holds are as expected", func() bool { return len(s.Status().Holds) == n })
	return s.Status().Holds
}

func topUp(s *testkit.Stack, cents int64) { s.Sume.Update(func(c *sume) { c.BalanceCents = &cents }) }

// failFromFirstSend answers the first submit, and every call after it, with a fault.
func failFromFirstSend(s *testkit.Stack, f fault) {
	sent := false
	s.Sume.Script(func(c sumetest.Call) *fault {
		if sent = sent || c.Op == sumetest.Submit; !sent {
			return nil
		}
		return &f
	})
}

type alert struct{ Text, Event, Code string }

func requireAlerts(s *testkit.Stack, pager *receiver, events ...string) {
	s.T.Helper()
	pager.await(s, len(events))
	pager.flush(s)
	var got []string
	for _, d := range pager.deliveries() {
		p := testkit.Decode[alert](s.T, d.body)
		require.Contains(s.T, p.Text, "sumeq")
		got = append(got, p.Event)
	}
	require.Equal(s.T, events, got)
	require.EqualValues(s.T, 1+pager.markers.Load(), strings.Count(s.Logs(), `"alert":true`))
}

func TestADeadKeyHoldsTheFleetPagesOnceAndLiftsWhenTheKeyFileChanges(t *testing.T) {
	s := newStack(t, sume{Key: "sume_live_new"})
	pager, keyFile := newReceiver(t, nil), filepath.Join(t.TempDir(), "key")
	require.NoError(t, os.WriteFile(keyFile, []byte("sume_live_old\n"), 0o600))
	s.Enqueue("first")
	startFleet(s, func(c *config.Worker) { c.SumeAPIKey, c.SumeAPIKeyFile, c.AlertURL = "", keyFile, pager.URL })

	awaitHolds(s, 1)
	s.EnqueueMany("a", 59, sumeq.Default)
	hold := testkit.Decode[status.Fleet](t, s.HTTP("GET", "/v1/status", "").Body).Holds[0]
	require.Equal(t, admission.Key, hold.Reason)
	require.Contains(t, hold.Remedy, "SUME_API_KEY")
	require.WithinDuration(t, time.Now(), hold.Since, time.Minute)
	s.Until("a trial would have been due", func() bool { return len(s.Sume.Calls(sumetest.List)) > 6 })
	require.Empty(t, s.Sends(), "the first search of the job list has shown the key to be dead")

	require.NoError(t, os.WriteFile(keyFile, []byte("sume_live_new\r\n"), 0o600))
	s.AwaitCount(sumeq.Completed, 60)
	require.Empty(t, s.Status().Archived)
	requireAlerts(s, pager, "started", "ended")
	require.NotContains(t, s.Logs(), "sume_live_")
}

func TestPollsWaitOutADeadKeyAtTheGate(t *testing.T) {
	s := newStack(t, sume{JobTime: 3 * time.Second})
	s.Enqueue("a")
	s.Start()
	s.Await("a", sumeq.Submitted)
	s.Sume.Update(func(c *sume) { c.Key = "sume_live_other" })
	s.Until("the key is known to be dead", func() bool { return len(s.Sume.Calls(sumetest.List)) > 2 })
	polls := len(s.Sume.Calls(sumetest.Status))
	settle()
	require.Len(t, s.Sume.Calls(sumetest.Status), polls)
	require.True(t, s.Entry("a").NotBefore.Before(time.Now()), "the poll is ready for the fix")
	s.Sume.Update(func(c *sume) { c.Key = sumetest.DefaultKey })
	s.Await("a", sumeq.Completed)
}

func TestAnEmptyBalanceHoldsSendsButNotPolls(t *testing.T) {
	s := newStack(t, sume{BalanceCents: new(int64(4)), JobTime: 3 * time.Second})
	s.Start()
	s.Enqueue("paid")
	s.Await("paid", sumeq.Submitted)
	s.Enqueue("unpaid")
	require.Equal(t, admission.Funds, awaitHolds(s, 1)[0].Reason)
	s.Enqueue("waiting", asVideo)
	s.Await("paid", sumeq.Completed)
	s.Until("a trial would have been due", func() bool { return len(s.Sume.Calls(sumetest.Balance)) > 6 })
	require.Len(t, s.Sends(), 2)

	topUp(s, 1000)
	s.Await("waiting", sumeq.Submitted)
	awaitHolds(s, 0)
}

func TestAHoldThatNoReadCanSeeLiftsByTrial(t *testing.T) {
	s := newStack(t, sume{BalanceCents: new(int64(0)), HideBalance: true})
	s.Enqueue("first")
	s.Start()
	awaitHolds(s, 1)
	s.EnqueueMany("a", 19, sumeq.Default)
	topUp(s, 1000)
	awaitHolds(s, 0)
	s.AwaitCount(sumeq.Queued, 0)
	require.GreaterOrEqual(t, s.Sends()[1].At.Sub(s.Sends()[0].At), 4*time.Second)
	require.Len(t, refused(s), 1)
}

func TestOneCostlyVideoDoesNotStopImages(t *testing.T) {
	s := newStack(t, sume{BalanceCents: new(int64(39))})
	s.Start(oneAtATime, inRealTime)
	s.Enqueue("video0", asVideo)
	require.Equal(t, "video/m", awaitHolds(s, 1)[0].Scope)
	for _, id := range []string{"video1", "video2", "video3", "video4", "video5", "video6"} {
		s.Enqueue(id, asVideo)
	}
	s.EnqueueMany("image", 5, sumeq.Default)
	s.AwaitCount(sumeq.Completed, 5)
	require.Len(t, s.Status().Holds, 1)

	topUp(s, 1000)
	s.AwaitCount(sumeq.Queued, 0)
	s.Await("video6", sumeq.Completed)
	require.LessOrEqual(t, s.Status().States[sumeq.Archived], int64(3), "the first video, and the trials")
}

func TestAForbiddenKindDoesNotStopTheOthers(t *testing.T) {
	s := newStack(t, sume{})
	s.Sume.Script(func(c sumetest.Call) *fault {
		if c.Kind == "video" {
			return new(refusal(403, "insufficient_scope"))
		}
		return nil
	})
	s.Start()
	s.Enqueue("video0", asVideo)
	require.Equal(t, "video/m", awaitHolds(s, 1)[0].Scope)
	s.Sume.Script(nil)
	s.Enqueue("video1", asVideo)
	s.Enqueue("video2", asVideo)
	s.Enqueue("image")
	s.AwaitCount(sumeq.Completed, 3)
	require.Equal(t, []string{"video0", "image", "video1", "video2"}, prompts(s.Sends()))
	awaitHolds(s, 0)
}

func TestAnOutageHoldsTheFleetAndArchivesNothing(t *testing.T) {
	s := newStack(t, sume{})
	pager := newReceiver(t, nil)
	failFromFirstSend(s, badGateway)
	s.EnqueueMany("a", 100, sumeq.Default)
	startFleet(s, func(c *config.Worker) { c.AlertURL = pager.URL })
	since := awaitHolds(s, 1)[0].Since
	trials := func() (calls []sumetest.Call) {
		for _, c := range s.Sends() {
			if c.At.After(since.Add(1500 * time.Millisecond)) {
				calls = append(calls, c)
			}
		}
		return calls
	}
	s.Until("two trials", func() bool { return len(trials()) >= 2 })
	require.Greater(t, trials()[1].At.Sub(trials()[0].At), haste.Of(3*time.Second), "the gaps grow")

	s.Sume.Script(nil)
	s.AwaitCount(sumeq.Completed, 100)
	requireAlerts(s, pager, "started", "ended")
}

func TestARefusalThatMeetsEveryRequestHoldsTheFleet(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		fault    fault
		archived int64
	}{
		"a lasting 429":    {fault{Status: 429, Code: "rate_limited", RetryAfter: "0.2"}, 0},
		"a new 429":        {fault{Status: 429, Code: "brand_new", RetryAfter: "0.2"}, 30},
		"a proxy's 404":    {fault{Status: 404, Body: "<html>"}, 30},
		"a lasting outage": {fault{Status: 503, Code: "overloaded", RetryAfter: "1"}, 0},
	} {
		t.Run(name, func(t *testing.T) {
			s := newStack(t, sume{})
			failFromFirstSend(s, c.fault)
			s.Enqueue("urgent", func(r *sumeq.Request) { r.Priority = sumeq.High })
			s.EnqueueMany("a", 200, sumeq.Default)
			s.Start(func(c *config.Worker) { c.MaxAttempts = 5 })
			require.Equal(t, admission.Outage, awaitHolds(s, 1)[0].Reason)
			s.AwaitSends(len(s.Sends()) + 2) // trials go on
			require.LessOrEqual(t, s.Status().States[sumeq.Archived], c.archived)
		})
	}
}

func TestALowBalancePagesOnceUntilItStopsEverything(t *testing.T) {
	s := newStack(t, sume{BalanceCents: new(int64(12)), Plan: func(_, prompt string) sumetest.Plan {
		if strings.HasPrefix(prompt, "costly") {
			return sumetest.Plan{Cents: 500}
		}
		return sumetest.Plan{Cents: 4}
	}})
	pager := newReceiver(t, nil)
	s.Start(func(c *config.Worker) { c.AlertURL = pager.URL })
	for _, n := range []string{"1", "2"} {
		s.Enqueue("costly" + n)
		s.Await("costly"+n, sumeq.Archived)
		s.Enqueue("cheap" + n)
		s.Await("cheap"+n, sumeq.Completed)
	}
	requireAlerts(s, pager, "started")

	topUp(s, 0)
	s.Enqueue("other", asVideo)
	require.Contains(t, pager.await(s, 2)[1].body, "holding all sends")
}

func TestAnAlertCodePagesOnceForABacklog(t *testing.T) {
	s := newStack(t, sume{})
	pager := newReceiver(t, nil)
	failFromFirstSend(s, refusal(503, "provider_not_configured"))
	s.EnqueueMany("a", 200, sumeq.Default)
	startFleet(s, func(c *config.Worker) { c.AlertURL = pager.URL })
	awaitHolds(s, 1)
	require.Contains(t, pager.await(s, 1)[0].body, "provider_not_configured")
	s.Until("the outage's own alert would have been due", func() bool {
		fleet, err := s.Fleet.Overview(t.Context())
		return err == nil && len(fleet.State.Incidents) == 1 && fleet.State.Incidents[0].AlertAt.IsZero()
	})
	pager.flush(s)
	require.Len(t, pager.deliveries(), 1)
	require.Less(t, s.Status().States[sumeq.Archived], int64(40), "the first ten, those in flight, and the trials")
}
