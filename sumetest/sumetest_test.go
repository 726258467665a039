package sumetest_test

import (
	"fmt"
	"io"
	"net/http"
	"strings"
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

// fetch calls the simulator with no client of ours in between.
func fetch(t *testing.T, s *sumetest.Server, method, path, key, body string) string {
	t.Helper()
	req, err := http.NewRequestWithContext(t.Context(), method, s.URL+path, strings.NewReader(body))
	require.NoError(t, err)
	req.Header.Set("X-Api-Key", key)
	resp, err := http.DefaultClient.Do(req)
	require.NoError(t, err)
	defer resp.Body.Close()
	text, err := io.ReadAll(resp.Body)
	require.NoError(t, err)
	return string(text)
}

func TestEachSortOfKeyHasItsOwnBalanceRoute(t *testing.T) {
	s, _ := start(t, sumetest.Config{BalanceCents: new(int64(712))})
	get := func(path string) string { return fetch(t, s, "GET", path, sumetest.DefaultKey, "") }
	require.JSONEq(t, `{"data":{"balance":7.12,"balance_usd_micros":7120000,"currency":"USD"}}`, get("/v1/open/balance"))
	require.Contains(t, get("/v1/balance"), "open_key_route_not_allowed")
	require.Contains(t, get("/v1/me"), "open_key_route_not_allowed")

	s.Update(func(c *sumetest.Config) { c.FullKey = true })
	require.JSONEq(t, `{"data":{"balance":{"available_credits":445,"available_usd":"7.12","state":"funded"}}}`, get("/v1/balance"))
	require.Contains(t, get("/v1/me"), `"workspace_id":"ws_`)
}

func TestAnEstimateNeedsNoKeyAndIgnoresWhatASubmitRefuses(t *testing.T) {
	s, c := start(t, sumetest.Config{VideoModels: []string{"v"}})
	require.JSONEq(t, `{"data":{"model":"v","currency":"USD","usd":"0.40","usd_micros":400000,
		"billing":{"unit":"output_video_second","quantity":15,"duration_seconds":15}}}`,
		fetch(t, s, "POST", "/v1/open/estimate", "wrong", `{"model":"v","input":{"prompt":"p","duration":60,"colour":"red"}}`))

	r := c.Submit(t.Context(), "/v1/video-router/generate", "k", []byte(`{"model":"v","duration":5,"colour":"red"}`))
	require.Equal(t, "invalid_request", r.Refusal.Code)
	require.Contains(t, r.Refusal.Message, "colour: Unknown field")
	require.Empty(t, s.Ledger())
}

func TestALaggingListAndOverlappingSubmits(t *testing.T) {
	s, c := start(t, sumetest.Config{ListLag: time.Hour, OverlapsBuyTwice: true})
	require.Equal(t, c.submit("k1", "a").Job.ID, c.submit("k1", "a").Job.ID, "these do not overlap")
	s.Inject(sumetest.Submit, sumetest.Fault{Linger: time.Hour})
	require.NotEqual(t, c.submit("k2", "b").Job.ID, c.submit("k2", "b").Job.ID)

	require.Empty(t, c.List(t.Context(), 100, "").Jobs)
	s.Update(func(c *sumetest.Config) { c.ListLag = 0 })
	require.Len(t, c.List(t.Context(), 100, "").Jobs, 3)
}

func TestAKeyNeedsItsSchemeAndOneHeader(t *testing.T) {
	s, _ := start(t, sumetest.Config{})
	for _, c := range []struct {
		authorization, apiKey string
		status                int
	}{{"Bearer " + sumetest.DefaultKey, "", 200}, {sumetest.DefaultKey, "", 401}, {"Bearer " + sumetest.DefaultKey, sumetest.DefaultKey, 401}} {
		req, err := http.NewRequestWithContext(t.Context(), http.MethodGet, s.URL+"/v1/jobs", nil)
		require.NoError(t, err)
		req.Header.Set("Authorization", c.authorization)
		req.Header.Set("X-Api-Key", c.apiKey)
		resp, err := http.DefaultClient.Do(req)
		require.NoError(t, err)
		require.NoError(t, resp.Body.Close())
		require.Equal(t, c.status, resp.StatusCode, c)
	}
}

func TestAFaultThatNamesAJobAlsoServesACallThatHasNone(t *testing.T) {
	s, c := start(t, sumetest.Config{})
	s.Inject(sumetest.List, sumetest.Fault{Accept: true, Status: 500, Code: "x", NameJob: true})
	require.Equal(t, "x", c.List(t.Context(), 1, "").Refusal.Code)
}
