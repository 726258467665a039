package e2e

import (
	"image/png"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sumeq/sumeq"
	"github.com/sumeq/sumeq/internal/config"
	"github.com/sumeq/sumeq/internal/store"
	"github.com/sumeq/sumeq/internal/testing/rig"
	"github.com/sumeq/sumeq/internal/testing/testkit"
	"github.com/sumeq/sumeq/sumetest"
)

// startSumesim runs the program, and returns a stack whose HTTP calls go to it.
func startSumesim(t *testing.T, args ...string) *testkit.Stack {
	addr := rig.FreeAddr()
	p, err := rig.Start(t.TempDir(), nil, testkit.Program(t, "sumesim"), append(args, "--listen", addr)...)
	require.NoError(t, err)
	t.Cleanup(p.Kill)
	sim := &testkit.Stack{T: t, URL: "http://" + addr}
	sim.Until("sumesim listens", func() bool {
		conn, err := net.Dial("tcp", addr)
		return err == nil && conn.Close() == nil
	})
	return sim
}

func TestEachOfSumesimsPromptsCausesItsFault(t *testing.T) {
	t.Parallel()
	met := func(code string) func(*store.Entry) bool {
		return func(e *store.Entry) bool { return len(e.History) > 0 && e.History[0].Failure.Code == code }
	}
	ends := func(state sumeq.State, code string) func(*store.Entry) bool {
		return func(e *store.Entry) bool { return e.State == state && e.Error != nil && e.Error.Code == code }
	}
	recovers := func(code string) func(*store.Entry) bool {
		return func(e *store.Entry) bool { return e.State == sumeq.Completed && met(code)(e) }
	}
	want := map[string]func(*store.Entry) bool{
		"rate_limited": recovers("rate_limited"), "overloaded": recovers("overloaded"), "internal_error": recovers("internal_error"),
		"lost_reply": recovers("no_reply"), "queue_full": met("queue_full"), "provider_capacity_exceeded": met("provider_capacity_exceeded"),
		"job_failed": ends(sumeq.Failed, "generation_failed"), "no_result": ends(sumeq.Completed, "no_result"),
		"never_starts": func(e *store.Entry) bool { return !e.JobQueuedAt.IsZero() }, "never_ends": func(e *store.Entry) bool { return e.JobStarted },
	}
	for _, code := range []string{"invalid_request", "model_not_found", "unauthorized", "insufficient_funds", "insufficient_scope"} {
		want[code] = ends(sumeq.Archived, code)
	}
	help := testkit.New(t, sume{}).Run("sumesim", "--help").OK(t)
	names := regexp.MustCompile(`sim:(\w+)`).FindAllStringSubmatch(help, -1)
	require.Len(t, names, len(want))
	for _, name := range names {
		t.Run(name[1], func(t *testing.T) {
			s := newStack(t, sume{})
			sim := startSumesim(t, "--job-time", "0s") // another fleet's jobs would look like a loss of this Redis
			s.Start(func(c *config.Worker) { c.SumeAPIBaseURL = sim.URL })
			s.Enqueue("a kite " + name[0])
			s.AwaitThat("a kite "+name[0], "as documented", want[name[1]])
			require.Contains(t, docPage(t, "simulator.md"), name[0])
		})
	}
}

func TestSumesimsRoutesSteerItAndItsWebhooksAreSigned(t *testing.T) {
	s := newRealStack(t, sume{})
	sim := startSumesim(t, "--job-time", "1s", "--poll-hint", "10m", "--image-usd", "0.07", "--balance", "10")
	put := func(method, path, body string) { require.Equal(t, 204, sim.HTTP(method, "/sim/"+path, body).Status) }
	addr, dir := rig.FreeAddr(), t.TempDir()
	s.Start(saveTo(dir), func(c *config.Worker) {
		c.SumeAPIBaseURL, c.Listen, c.PublicURL, c.WebhookSecret = sim.URL, addr, "http://"+addr, "whsec_simulated"
	})
	put("POST", "faults", `{"status":400,"code":"invalid_request","times":1}`)
	s.Enqueue("a")
	s.Await("a", sumeq.Archived)
	s.Redrive("a")
	require.Equal(t, "a.png", awaitSaved(s, "a").Artifacts[0].Saved)
	picture, err := os.Open(filepath.Join(dir, "a.png"))
	require.NoError(t, err)
	defer picture.Close()
	_, err = png.Decode(picture)
	require.NoError(t, err)
	require.Contains(t, sim.HTTP("GET", "/sim/ledger", "").Body, `"charged_jobs":1,"charged_usd_cents":7,`)

	balance := func(key string) testkit.Response { return as(sim, key, "GET", "/v1/open/balance", "") }
	require.Contains(t, balance(sumetest.DefaultKey).Body, `"balance":9.93`)
	put("PUT", "balance", `{"usd_cents":50}`)
	put("PUT", "key", `{"key":"other"}`)
	require.Equal(t, 401, balance(sumetest.DefaultKey).Status)
	put("POST", "faults", `{"call":"balance","status":503}`)
	require.Equal(t, []int{503, 503}, []int{balance("other").Status, balance("other").Status})
	put("DELETE", "faults", "")
	require.Contains(t, balance("other").Body, `"balance":0.5`)
	for _, body := range []string{`{"call":"sbumit","status":500}`, `{"stauts":500}`, `{}`, `{"status":42}`} {
		require.Equal(t, 400, sim.HTTP("POST", "/sim/faults", body).Status, body)
	}
}

func TestPlainHTTPToAnotherHostIsOnlyForTheSimulatorsKey(t *testing.T) {
	cfg := testkit.Settings("redis://127.0.0.1:1", "http://sumesim:8090")
	require.NoError(t, cfg.Check())
	cfg.SumeAPIKey = "sume_live_real"
	require.ErrorContains(t, cfg.Check(), "SUME_API_BASE_URL: must use https")

	cfg.SumeAPIKey, cfg.SumeAPIKeyFile = "", filepath.Join(t.TempDir(), "key")
	require.NoError(t, os.WriteFile(cfg.SumeAPIKeyFile, []byte(sumetest.DefaultKey), 0o600))
	key, err := cfg.Key()
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(cfg.SumeAPIKeyFile, []byte("sume_live_real"), 0o600))
	require.Equal(t, sumetest.DefaultKey, key(), "a real key that turns up later is not sent in the clear")

	cfg.SumeAPIBaseURL, cfg.PublicURL = "https://sume.example", "http://sumeq.example"
	require.ErrorContains(t, cfg.Check(), "SUMEQ_PUBLIC_URL")
}
