package sumetest_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sumeq/sumeq/internal/sumeclient"
	"github.com/sumeq/sumeq/sumetest"
)

type client struct {
	*sumeclient.Client
	t *testing.T
}

func start(t *testing.T, cfg sumetest.Config) (*sumetest.Server, client) {
	t.Helper()
	s := sumetest.Start(cfg)
	t.Cleanup(s.Close)
	return s, client{sumeclient.New(s.URL, func() string { return sumetest.DefaultKey }), t}
}

func (c client) submit(key, prompt string) sumeclient.Reply {
	return c.Submit(c.t.Context(), "/v1/image-router/generate", key, fmt.Appendf(nil, `{"model":"m","prompt":%q}`, prompt))
}

func TestKeysReplayAndRemember402s(t *testing.T) {
	s, c := start(t, sumetest.Config{BalanceCents: new(int64(4))})
	job := c.submit("k1", "a").Job.ID
	require.Equal(t, job, c.submit("k1", "a").Job.ID)
	require.Equal(t, job, c.submit("k1", "b").Refusal.JobID())
	require.Equal(t, 402, c.submit("k2", "a").Status)
	s.Update(func(c *sumetest.Config) { c.BalanceCents = nil })
	require.Equal(t, 402, c.submit("k2", "a").Status)
	require.Equal(t, 202, c.submit("k3", "a").Status)

	s.Update(func(c *sumetest.Config) { c.KeyLifetime = time.Nanosecond })
	require.NotEqual(t, job, c.submit("k1", "a").Job.ID)
	jobs, cents := s.Charged()
	require.Equal(t, [2]int64{3, 12}, [2]int64{int64(jobs), cents})
}

func TestBodiesAreComparedAsBytesOrAsJSON(t *testing.T) {
	for canonical, want := range map[bool]int{false: 409, true: 202} {
		_, c := start(t, sumetest.Config{CanonicalBodies: canonical})
		c.submit("k", "a")
		require.Equal(t, want, c.Submit(t.Context(), "/v1/image-router/generate", "k", []byte(`{"prompt":"a", "model":"m"}`)).Status)
	}
}

func TestAdmissionAndCancel(t *testing.T) {
	_, c := start(t, sumetest.Config{Running: 1, Queued: 1, JobTime: time.Hour})
	running, queued := c.submit("k1", "a").Job, c.submit("k2", "a").Job
	full := c.submit("k3", "a")
	require.Equal(t, "queue_full", full.Refusal.Code)
	require.InDelta(t, 1, full.Limits.Queued.Value, 0)
	require.Equal(t, "job_generation_already_started", c.Cancel(t.Context(), running.ID).Refusal.Code)
	require.Equal(t, "job_not_completed", c.Result(t.Context(), running.ID).Refusal.Code)
	require.True(t, c.Cancel(t.Context(), queued.ID).Job.Dead())
	require.Equal(t, 202, c.submit("k3", "a").Status, "queue_full frees the key")

	first := c.List(t.Context(), 2, "")
	last := c.List(t.Context(), 2, first.NextCursor)
	require.Equal(t, []string{"k3", "k2", "k1", ""}, []string{first.Jobs[0].IdempotencyKey, first.Jobs[1].IdempotencyKey, last.Jobs[0].IdempotencyKey, last.NextCursor})
}

func TestBudgetsAreSeparateAndRefuseWithAHint(t *testing.T) {
	for _, sliding := range []bool{false, true} {
		_, c := start(t, sumetest.Config{Writes: 2, Window: time.Hour, SlidingWindow: sliding})
		require.InDelta(t, 1, c.submit("k1", "a").Rate.Remaining.Value, 0)
		c.submit("k2", "a")
		refused := c.submit("k3", "a").Refusal
		require.Equal(t, "rate_limited", refused.Code)
		require.InDelta(t, 3600, refused.HeaderWait.Value, 60)
		require.InDelta(t, 79, c.List(t.Context(), 1, "").Rate.Remaining.Value, 0)
	}
}
