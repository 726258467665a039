package main

import (
	"encoding/json"
	"fmt"
	"image/png"
	"io"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sumeq/sumeq/internal/cli"
	"github.com/sumeq/sumeq/internal/testing/clitest"
	"github.com/sumeq/sumeq/sumetest"
)

// A sim is the program, running.
type sim struct {
	t        *testing.T
	url, key string
}

func start(t *testing.T, args string) sim {
	greeting := clitest.Serve(t, run, "--listen 127.0.0.1:0 "+args)
	settings := regexp.MustCompile(`SUME_API_BASE_URL=(\S+)\nSUME_API_KEY=(\S+)\n`).FindStringSubmatch(greeting)
	require.NotNil(t, settings, greeting)
	return sim{t, settings[1], settings[2]}
}

// call returns the status and the body of the answer. The status is 0 if there is none.
func (s sim) call(method, path, body, idempotencyKey string) (int, string) {
	req, err := http.NewRequestWithContext(s.t.Context(), method, s.url+path, strings.NewReader(body))
	require.NoError(s.t, err)
	req.Close = true // on a reused connection, Go would repeat a call that got no answer
	req.Header.Set("Authorization", "Bearer "+s.key)
	req.Header.Set("Content-Type", "application/json")
	req.Header.Set("Idempotency-Key", idempotencyKey)
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return 0, err.Error()
	}
	defer resp.Body.Close()
	text, err := io.ReadAll(resp.Body)
	require.NoError(s.t, err)
	return resp.StatusCode, string(text)
}

// submit sends an image whose idempotency key follows from its prompt.
func (s sim) submit(prompt string) int {
	body := fmt.Sprintf(`{"model":"m","prompt":%q}`, prompt)
	status, _ := s.call("POST", "/v1/image-router/generate", body, fmt.Sprintf("%x", prompt))
	return status
}

func (s sim) steer(method, path, body string) {
	s.t.Helper()
	status, text := s.call(method, path, body, "")
	require.Equal(s.t, http.StatusNoContent, status, text)
}

func (s sim) ledger() (l ledger) {
	_, text := s.call("GET", "/sim/ledger", "", "")
	require.NoError(s.t, json.Unmarshal([]byte(text), &l))
	return l
}

func TestBadFlagsAreNamed(t *testing.T) {
	for args, want := range map[string]string{
		"--running 0":      "--running and --writes must be at least 1",
		"--writes 0":       "--running and --writes must be at least 1",
		"--queued=-1":      "negative",
		"--job-time=-1s":   "negative",
		"--job-time soon":  "--job-time",
		"--balance lots":   "--balance:",
		"--image-usd 1,5":  "--image-usd:",
		"--video-usd none": "--video-usd:",
	} {
		t.Run(args, func(t *testing.T) {
			clitest.Run(t, run, "", "--listen 127.0.0.1:0 "+args).Is(t, cli.ExitUsage, want)
		})
	}
}

func TestATakenAddressIsNamed(t *testing.T) {
	taken := strings.TrimPrefix(start(t, "").url, "http://")
	clitest.Run(t, run, "", "--listen "+taken).Is(t, cli.ExitFailed, "--listen:")
}

func TestFlagsAndPromptsDecideAJobsFate(t *testing.T) {
	for _, c := range []struct {
		args, kind, prompt string
		want               sumetest.Plan
	}{
		{"--image-usd 0.10", "image", "a kite", sumetest.Plan{Time: time.Second, Cents: 10}},
		{"--job-time 3s", "video", "a kite", sumetest.Plan{Time: 3 * time.Second, Cents: 40}},
		{"--video-time 1m --video-usd 2", "video", "a kite", sumetest.Plan{Time: time.Minute, Cents: 200}},
		{"--video-time 1m", "image", "a sim:job_failed kite", sumetest.Plan{Time: time.Second, Cents: 4, Fail: true}},
	} {
		var f flags
		_, err := cli.Parse(&f, "sumesim", "", strings.Fields(c.args), cli.IO{})
		require.NoError(t, err)
		cfg, err := f.config()
		require.NoError(t, err)
		require.Equal(t, c.want, cfg.Plan(c.kind, c.prompt), c.args)
	}
}

func TestAWordInThePromptCausesAFault(t *testing.T) {
	s := start(t, "")
	for _, c := range []struct {
		prompt        string
		first, second int
		jobs          int
	}{
		{"a kite", 202, 202, 1},
		{"wassim:overloaded is no such word", 202, 202, 1},
		{"sim:rate_limited", 429, 202, 1},
		{"another sim:rate_limited", 429, 202, 1},
		{"sim:lost_reply", 0, 202, 1},
		{"sim:invalid_request", 400, 400, 0},
		{"sim:insufficient_funds", 402, 402, 0},
		{"sim:rate_limit", 400, 400, 0},
		{"sim:overloaded sim:job_failed", 400, 400, 0},
	} {
		before := len(s.ledger().Jobs)
		require.Equal(t, []int{c.first, c.second}, []int{s.submit(c.prompt), s.submit(c.prompt)}, c.prompt)
		require.Len(t, s.ledger().Jobs, before+c.jobs, c.prompt)
	}
}

func TestTheRoutesRefuseWhatTheyCannotDo(t *testing.T) {
	s := start(t, "")
	for _, c := range []struct{ method, path, body, want string }{
		{"PUT", "/sim/key", `{}`, "key: is required"},
		{"PUT", "/sim/balance", `{"usd_cents":-1}`, "must not be negative"},
		{"PUT", "/sim/balance", `{"cents":1}`, "cents"},
		{"POST", "/sim/faults", `{"call":"send","status":503}`, "call: must be one of"},
		{"POST", "/sim/faults", `{"status":99}`, "status: must be from 200 to 599"},
		{"POST", "/sim/faults", `{"code":"overloaded"}`, "needs a status"},
		{"POST", "/sim/faults", `{"status":503,"times":-1}`, "times:"},
	} {
		status, text := s.call(c.method, c.path, c.body, "")
		require.Equal(t, http.StatusBadRequest, status, c.body)
		require.Contains(t, text, c.want)
	}
	require.Equal(t, 202, s.submit("none of them took effect"))
}

func TestTheRoutesSteerTheAnswers(t *testing.T) {
	s := start(t, "--job-time 0s --key sume_live_simulated_1")
	s.steer("POST", "/sim/faults", `{"status":503,"times":2}`)
	s.steer("POST", "/sim/faults", `{"status":500}`)
	require.Equal(t, []int{503, 503, 500, 500}, []int{s.submit("a"), s.submit("a"), s.submit("a"), s.submit("a")})
	s.steer("DELETE", "/sim/faults", "")
	require.Equal(t, 202, s.submit("a"))

	s.steer("PUT", "/sim/balance", `{"usd_cents":0}`)
	require.Equal(t, 402, s.submit("b"))
	s.steer("PUT", "/sim/balance", `{"usd_cents":null}`)
	require.Equal(t, 202, s.submit("sim:job_failed"))

	s.steer("PUT", "/sim/key", `{"key":"sume_live_simulated_2"}`)
	require.Equal(t, 401, s.submit("c"))
	l := s.ledger()
	require.Equal(t, 1, l.ChargedJobs, "a failed job is refunded")
	require.EqualValues(t, 4, l.ChargedUSDCents)
}

// post sends a body under an idempotency key of its own, and returns the answer.
func (s sim) post(path, body string) string {
	_, text := s.call("POST", path, body, fmt.Sprintf("%x", body))
	return text
}

func TestAFaultCanBeForOneModel(t *testing.T) {
	s := start(t, "--job-time 0s")
	s.steer("POST", "/sim/faults", `{"model":"down","status":503,"code":"overloaded"}`)
	s.steer("POST", "/sim/faults", `{"model":"sick","fail_job":true}`)
	require.Contains(t, s.post("/v1/image-router/generate", `{"model":"down","prompt":"p"}`), "overloaded")
	s.post("/v1/image-router/generate", `{"model":"sick","prompt":"p"}`)
	s.submit("healthy")
	jobs := s.ledger().Jobs
	require.Len(t, jobs, 2)
	require.Equal(t, []string{"failed", "completed"}, []string{jobs[0].Status, jobs[1].Status})
}

func TestTheEstimateAndTheBillFollowTheSettings(t *testing.T) {
	s := start(t, "--job-time 0s")
	for i, c := range []struct {
		kind, model, settings string
		cents                 int64
	}{
		{"image", "m", `"num_images":3`, 12},
		{"image", "m", `"quality":"low"`, 2},
		{"video", "seedance-2", `"duration":10,"resolution":"1080p"`, 160},
		{"video", "seedance-2", `"duration":60`, 120},
	} {
		estimate := s.post("/v1/open/estimate", fmt.Sprintf(`{"model":%q,"input":{%s}}`, c.model, c.settings))
		require.Contains(t, estimate, fmt.Sprintf(`"usd_micros":%d,`, c.cents*10_000))
		s.post("/v1/"+c.kind+"-router/generate", fmt.Sprintf(`{"model":%q,"prompt":"p",%s}`, c.model, c.settings))
		require.Equal(t, c.cents, s.ledger().Jobs[i].ChargedUSDCents, c.settings)
	}
}

func TestAClientCanFollowTheLinksInTheReplies(t *testing.T) {
	s := start(t, "--job-time 0s")
	follow := func(reply, field string) string {
		link := regexp.MustCompile(`"` + field + `":"` + s.url + `([^"]+)"`).FindStringSubmatch(reply)
		require.NotNil(t, link, reply)
		_, text := s.call("GET", link[1], "", "")
		return text
	}
	const input = `{"model":"m","prompt":"p"}`
	accepted := s.post("/v1/image-router/generate", input)
	require.Contains(t, accepted, `"result_ready":false,"next_action":"poll_status"`)
	require.Contains(t, accepted, `"model":"m","input":`+input)
	status := follow(accepted, "status_url")
	require.Contains(t, status, `"result_ready":true,"next_action":"fetch_result"`)
	picture, err := png.DecodeConfig(strings.NewReader(follow(follow(status, "result_url"), "url")))
	require.NoError(t, err)
	require.Contains(t, status, fmt.Sprintf(`"width":%d,"height":%d`, picture.Width, picture.Height))
}

func TestAWebhookURLSelectsWebhooksOnlyWithNoOtherMode(t *testing.T) {
	s := start(t, "--job-time 0s")
	called := make(chan string, 2)
	hook := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { called <- r.URL.Path }))
	defer hook.Close()
	body := `{"model":"m","prompt":"p","webhook_url":"` + hook.URL
	require.Contains(t, s.post("/v1/image-router/generate", body+`/a","mode":"async"}`), `"communication_mode":"async"`)
	require.Contains(t, s.post("/v1/image-router/generate", body+`/b"}`), `"communication_mode":"webhook"`)
	require.Equal(t, "/b", <-called)
	require.Empty(t, called)
}

func TestAnUploadCanBeReadBack(t *testing.T) {
	s := start(t, "")
	var reply struct {
		Data struct {
			Upload string `json:"upload_url"`
			Public string `json:"public_url"`
		}
	}
	offer := s.post("/v1/files/generate-upload-url", `{"content_type":"image/png","size_bytes":6}`)
	require.NoError(t, json.Unmarshal([]byte(offer), &reply))
	put, err := http.NewRequestWithContext(t.Context(), http.MethodPut, reply.Data.Upload, strings.NewReader("pixels"))
	require.NoError(t, err)
	put.Header.Set("Content-Type", "image/png")
	resp, err := http.DefaultClient.Do(put)
	require.NoError(t, err)
	require.NoError(t, resp.Body.Close())
	_, content := s.call("GET", strings.TrimPrefix(reply.Data.Public, s.url), "", "")
	require.Equal(t, "pixels", content)
}
