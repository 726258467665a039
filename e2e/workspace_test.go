package e2e

import (
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sumeq/sumeq"
	"github.com/sumeq/sumeq/internal/testing/rig"
	"github.com/sumeq/sumeq/internal/testing/testkit"
	"github.com/sumeq/sumeq/sumetest"
)

const stagingKey = "sume_live_staging"

func startStaging(t *testing.T, cfg sume) *sumetest.Server {
	cfg.Key = stagingKey
	staging := sumetest.Start(cfg)
	t.Cleanup(staging.Close)
	return staging
}

// oneHost serves two workspaces at one address, and returns its SUME_API_BASE_URL setting.
func oneHost(t *testing.T, production, staging *sumetest.Server) string {
	host := httptest.NewServer(&httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) {
		target := production.URL
		if r.In.Header.Get("Authorization") == "Bearer "+stagingKey {
			target = staging.URL
		}
		u, _ := url.Parse(target)
		r.SetURL(u)
	}, Transport: &http.Transport{DisableKeepAlives: true}})
	t.Cleanup(host.Close)
	return "SUME_API_BASE_URL=" + host.URL
}

// requireRefusesToStart runs a worker that must exit by itself, and returns what it said.
func requireRefusesToStart(s *testkit.Stack, env ...string) string {
	s.T.Helper()
	p, err := rig.Start(s.T.TempDir(), s.Env(append(env, "SUMEQ_LISTEN=127.0.0.1:0")...), testkit.Program(s.T, "worker"))
	require.NoError(s.T, err)
	defer p.Kill()
	require.NotZero(s.T, awaitExit(s, &rig.Worker{Process: p}))
	return p.Log()
}

func TestAWorkerForAnotherHostRefusesToStartUntilARebind(t *testing.T) {
	s := newRealStack(t, sume{})
	s.Spawn("SUMEQ_ROUTES=music=/v1/music-router/generate").Kill()
	s.Enqueue("a")
	staging := startStaging(t, sume{})
	env := []string{"SUME_API_BASE_URL=" + staging.URL, "SUME_API_KEY=" + stagingKey}

	require.Contains(t, requireRefusesToStart(s, env...), "sumeqctl rebind")
	require.Contains(t, s.RunWith("", env, "sumeqctl", "check").Out, "sumeqctl rebind")
	require.Empty(t, staging.Calls(sumetest.Submit))
	s.Run("enqueue", "--kind", "music", "--model", "m", "--dry-run").OK(t) // production's rules still stand

	require.Equal(t, 1, s.RunWith("n\n", env, "sumeqctl", "rebind").Code)
	s.RunWith("", env, "sumeqctl", "rebind", "--yes").OK(t)
	s.Spawn(env...)
	s.Await("a", sumeq.Completed)
	require.Empty(t, s.Sends())
	require.Contains(t, requireRefusesToStart(s), "sumeqctl rebind")
}

func TestAKeyOfAnotherWorkspaceIsRefusedAndARotationIsNot(t *testing.T) {
	t.Parallel()
	for name, full := range map[string]bool{"model keys": false, "full keys": true} {
		t.Run(name, func(t *testing.T) {
			s := newRealStack(t, sume{FullKey: full})
			staging := startStaging(t, sume{FullKey: full})
			host := oneHost(t, s.Sume, staging)
			production := s.Spawn(host)
			if !full { // only a job can tell which workspace a model key has
				s.Enqueue("first")
				s.Await("first", sumeq.Completed)
			}
			production.Kill()
			s.Enqueue("a")
			require.Contains(t, requireRefusesToStart(s, host, "SUME_API_KEY="+stagingKey), "sumeqctl rebind")

			s.Sume.Update(func(c *sume) { c.Key = "sume_live_rotated" })
			s.Spawn(host, "SUME_API_KEY=sume_live_rotated")
			s.Await("a", sumeq.Completed)
			require.Empty(t, staging.Calls(sumetest.Submit))
		})
	}
}

func TestAKeyFileThatChangesToAnotherWorkspaceStopsTheWorker(t *testing.T) {
	s := newRealStack(t, sume{})
	staging, keyFile := startStaging(t, sume{}), filepath.Join(t.TempDir(), "key")
	require.NoError(t, os.WriteFile(keyFile, []byte(sumetest.DefaultKey), 0o600))
	worker := s.Spawn(oneHost(t, s.Sume, staging), "SUME_API_KEY=", "SUME_API_KEY_FILE="+keyFile)
	s.Enqueue("first")
	s.Await("first", sumeq.Completed)

	require.NoError(t, os.WriteFile(keyFile, []byte(stagingKey), 0o600))
	s.Enqueue("a")
	require.NotZero(t, awaitExit(s, worker))
	require.Contains(t, worker.Log(), "sumeqctl rebind")
	require.Empty(t, staging.Calls(sumetest.Submit))
}

func TestARebindStopsTheOldWorkspacesWorkers(t *testing.T) {
	s := newRealStack(t, sume{})
	host := oneHost(t, s.Sume, startStaging(t, sume{}))
	old := s.Spawn(host)
	s.RunWith("", []string{host, "SUME_API_KEY=" + stagingKey}, "sumeqctl", "rebind", "--yes").OK(t)
	require.NotZero(t, awaitExit(s, old))
}

func TestAKeyThatCannotBeCheckedTakesNoWorkAndIsNotReady(t *testing.T) {
	s := newRealStack(t, sume{FullKey: true})
	staging := startStaging(t, sume{FullKey: true})
	host := oneHost(t, s.Sume, staging)
	s.Spawn(host).Kill()
	s.Enqueue("a")
	staging.Script(func(sumetest.Call) *fault { return new(refusal(503, "overloaded")) })
	worker := s.Spawn(host, "SUME_API_KEY="+stagingKey)
	require.Equal(t, 503, s.HTTP("GET", "/readyz", "").Status)
	staging.Script(nil)
	require.NotZero(t, awaitExit(s, worker))
	require.Empty(t, staging.Calls(sumetest.Submit))
}

func TestAKeyThatPassedWithNoEvidenceIsCheckedAgain(t *testing.T) {
	s := newRealStack(t, sume{})
	host := oneHost(t, s.Sume, startStaging(t, sume{}))
	s.Spawn(host)
	s.Spawn(host, "SUME_API_KEY="+stagingKey).Kill()
	s.Enqueue("first")
	s.Await("first", sumeq.Completed)
	require.Contains(t, requireRefusesToStart(s, host, "SUME_API_KEY="+stagingKey), "sumeqctl rebind")
}
