package e2e

import (
	"regexp"
	"syscall"
	"testing"

	webhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"
	"github.com/stretchr/testify/require"

	"github.com/sumeq/sumeq/internal/testing/rig"
	"github.com/sumeq/sumeq/internal/testing/testkit"
)

// The demo's embedded Redis needs much of a core, so these run before the parallel tests.
func TestTheDemo(t *testing.T) {
	t.Run("runs its samples, and its curl line works", demoRunsItsSamples)
	t.Run("sends callbacks to an origin that it is given", demoSendsCallbacks)
}

func demoRunsItsSamples(t *testing.T) {
	s := newLightStack(t, sume{})
	// The environment names a Sume and a Redis, and the demo must touch neither.
	demo, err := rig.StartWorker(t.TempDir(), s.Env("SUME_API_KEY_FILE=/no/such/file"), testkit.Program(t, "worker"), "--demo")
	require.NoError(t, err)
	defer demo.Kill()
	s.Until("the samples have ended", func() bool { return regexp.MustCompile(`demo-throttled +completed +sends: 2`).MatchString(demo.Log()) })
	require.Regexp(t, `demo-archived +archived .*request_id req_`, demo.Log())

	s.URL = demo.URL
	require.Contains(t, demo.Log(), s.URL+"/dashboard/")
	require.Contains(t, s.HTTP("GET", "/dashboard/", "").Body, "sumeq.js")
	require.Contains(t, s.HTTP("GET", "/dashboard/api/queues", "").Body, "sume-poll")
	require.Equal(t, 201, s.HTTP("POST", "/v1/requests", regexp.MustCompile(`-d '(.*)'`).FindStringSubmatch(demo.Log())[1]).Status)
	require.Contains(t, s.HTTP("GET", "/v1/requests/my-first?wait=60s", "").Body, `"state":"completed"`)
	require.Empty(t, s.Sends())
	require.Zero(t, s.Redis.DBSize(t.Context()).Val())
	demo.Signal(syscall.SIGINT)
	require.Zero(t, awaitExit(s, demo))
}

func demoSendsCallbacks(t *testing.T) {
	s := newLightStack(t, sume{})
	hook := newReceiver(t, nil)
	demo, err := rig.StartWorker(t.TempDir(), s.Env(), testkit.Program(t, "worker"), "--demo", "--callback-allow", hook.URL, "--routes", "music=/v1/music-router/generate")
	require.NoError(t, err)
	defer demo.Kill()
	s.URL = demo.URL
	resp := s.HTTP("POST", "/v1/requests", `{"id":"a","kind":"music","input":{"model":"m"},"callback_url":"`+hook.URL+`"}`)
	require.Equal(t, 201, resp.Status, resp.Body)

	verifier, err := webhooks.NewWebhook(regexp.MustCompile(`whsec_\S+`).FindString(demo.Log()))
	require.NoError(t, err)
	got := hook.await(s, 1)[0]
	require.NoError(t, verifier.Verify([]byte(got.body), got.header))
}
