package e2e

import (
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sumeq/sumeq"
	"github.com/sumeq/sumeq/internal/base/timing"
	"github.com/sumeq/sumeq/internal/config"
	"github.com/sumeq/sumeq/internal/testing/testkit"
	"github.com/sumeq/sumeq/sumetest"
)

// These tests are about sends that may have made a job without saying so.

// forbidList refuses the job list until allow is called.
func forbidList(s *testkit.Stack) (allow func()) {
	var allowed atomic.Bool
	s.Sume.Script(func(c sumetest.Call) *fault {
		if c.Op == sumetest.List && !allowed.Load() {
			return &fault{Status: 403, Code: "insufficient_scope", RetryAfter: "0"}
		}
		return nil
	})
	return func() { allowed.Store(true) }
}

func TestACancelStandsWhileTheJobListIsForbidden(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		redrive []string
		want    sumeq.State
		charges int
	}{
		"redrive --all":     {[]string{"--all"}, sumeq.Canceled, 0},
		"redrive by its id": {[]string{"a"}, sumeq.Completed, 1},
		"nobody acts":       {nil, sumeq.Canceled, 0},
	} {
		t.Run(name, func(t *testing.T) {
			s := newRealStack(t, sume{})
			allowList := forbidList(s)
			s.Sume.Inject(sumetest.Submit, fault{Status: 503, Code: "overloaded", RetryAfter: "8"})
			worker := s.Spawn()
			s.Enqueue("a")
			s.AwaitRecord("a", "refused", refusedOnce)
			s.Cancel("a")
			require.Equal(t, sumeq.CancelRequested, s.Await("a", sumeq.Archived).Cancel)

			worker.Kill()
			allowList()
			if c.redrive != nil {
				s.Run("sumeqctl", append([]string{"redrive", "--yes"}, c.redrive...)...).OK(t)
			}
			s.Spawn()
			s.Await("a", c.want)
			s.RequireCharges(c.charges)
		})
	}
}

func TestAFailedRequestThatWasAskedToStopIsBoughtOnlyByName(t *testing.T) {
	s := newStack(t, sume{Plan: func(string, string) sumetest.Plan { return sumetest.Plan{Time: 3 * time.Second, Cents: 4, Fail: true} }})
	s.Start()
	s.Enqueue("while it ran")
	s.Enqueue("after it failed")
	s.Await("while it ran", sumeq.Submitted)
	s.Cancel("while it ran")
	s.AwaitCount(sumeq.Failed, 2)
	s.Cancel("after it failed")
	s.Sume.Update(func(c *sume) { c.Plan = nil })

	exit := s.Run("sumeqctl", "redrive", "--state", "failed", "--yes")
	require.Contains(t, exit.Out, "0 done, 2 refused")
	require.Contains(t, exit.Err, "asked to stop")
	s.Run("sumeqctl", "redrive", "while it ran", "--state", "failed", "--yes").OK(t)
	s.Await("while it ran", sumeq.Completed)
	s.RequireCharges(1)
}

func TestACancelWaitsUntilTheJobListCanBeTrusted(t *testing.T) {
	t.Parallel()
	lag := haste.Of(10 * time.Second)
	requireBooked := func(s *testkit.Stack) {
		rec := s.AwaitRecord("a", "ended", func(r sumeq.Record) bool { return r.State.Ended() })
		require.Equal(s.T, sumeq.Completed, rec.State)
		require.Equal(s.T, sumeq.CancelTooLate, rec.Cancel)
		s.RequireCharges(1)
	}
	for name, f := range map[string]fault{
		"a 409 that names no job": {Accept: true, Status: 409, Code: "job_not_completed"},
		"a 503 that made a job":   {Accept: true, Status: 503, Code: "overloaded"},
		"a slow lost reply":       {Accept: true, Status: 500, Code: "internal_error", RetryAfter: "500"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newStack(t, sume{ListLag: lag})
			f.Delay = time.Second
			s.Sume.Inject(sumetest.Submit, f)
			s.Enqueue("a")
			s.Start()
			s.AwaitSends(1)
			s.Cancel("a")
			requireBooked(s)
		})
	}
	t.Run("a lost reply under a key with an earlier dead job", func(t *testing.T) {
		s := newStack(t, sume{ListLag: lag})
		key := s.Enqueue("a").IdempotencyKey
		listed := `{"data":{"jobs":[{"id":"job_dead","status":"failed","idempotency_key":"` + key + `"}]}}`
		s.Sume.Inject(sumetest.List, fault{Status: 200, Body: listed})
		s.Sume.Inject(sumetest.Submit, fault{Accept: true, Status: 500, Code: "internal_error", RetryAfter: "500"})
		s.Sume.Script(func(c sumetest.Call) *fault {
			if c.JobID == "job_dead" {
				return &fault{Status: 200, Body: `{"data":{"job":{"status":"failed"}}}`}
			}
			return nil
		})
		s.Start()
		s.AwaitRecord("a", "refused", refusedOnce)
		s.Cancel("a")
		requireBooked(s)
	})
}

func TestNoResendOverlapsASendThatSumeMayStillBeWorkingOn(t *testing.T) {
	t.Parallel()
	slow := haste.Of(10 * time.Second)
	for name, lags := range map[string]time.Duration{"": 0, ", and the list lags": 1} {
		t.Run("the replica is killed"+name, func(t *testing.T) {
			// The send must outlast the 3 s in which its task is taken over, and no haste shortens those.
			const haste = timing.Haste(2)
			slow := haste.Of(10 * time.Second)
			s := newRealStack(t, sume{OverlapsBuyTwice: true, ListLag: lags * slow})
			s.Sume.Inject(sumetest.Submit, fault{Delay: slow})
			// The dispatcher lives on. It lacks the kind, so the send is the victim's.
			const routes = "music=/v1/music-router/generate"
			s.Start(func(c *config.Worker) { c.Haste = haste })
			s.Until("it leads", func() bool { return strings.Contains(s.Logs(), "is now the dispatcher") })
			victim := s.Spawn("SUMEQ_ROUTES=" + routes)
			s.Until("producers know the kind", func() bool {
				_, err := s.Client.Enqueue(t.Context(), sumeq.Request{ID: "a", Kind: "music", Input: raw(`{"model":"m"}`)})
				return err == nil
			})
			s.AwaitSends(1)
			victim.Kill()
			s.Start(func(c *config.Worker) { c.Haste, c.Routes = haste, routes })
			s.Await("a", sumeq.Completed)
			s.RequireCharges(1)
		})
	}
	for name, f := range map[string]fault{
		"the connection is dropped": {Accept: true, Drop: true, Linger: slow},
		"a proxy times out":         {Accept: true, Status: 504, Body: "<html>", Linger: slow},
	} {
		t.Run(name, func(t *testing.T) {
			s := newStack(t, sume{OverlapsBuyTwice: true, ListLag: slow})
			s.Sume.Inject(sumetest.Submit, f)
			s.Enqueue("a")
			s.Start()
			s.Await("a", sumeq.Completed)
			s.RequireCharges(1)
		})
	}
}

func TestTheJobOfARequestThatWasArchivedInDoubtIsFoundWithoutAPerson(t *testing.T) {
	s := newRealStack(t, sume{})
	s.Spawn("SUMEQ_MAX_ATTEMPTS=1")
	for id, accept := range map[string]bool{"bought": true, "not bought": false} {
		s.Sume.Inject(sumetest.Submit, fault{Accept: accept, Status: 500, Code: "internal_error"})
		s.Enqueue(id)
		require.True(t, s.Await(id, sumeq.Archived).Error.OutcomeUnknown)
	}
	s.Await("bought", sumeq.Completed)
	rec := s.AwaitRecord("not bought", "known to have no job", func(r sumeq.Record) bool { return !r.Error.OutcomeUnknown })
	require.Equal(t, sumeq.Archived, rec.State)
	require.Len(t, s.Sends(), 2)
}
