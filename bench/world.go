package main

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/hibiken/asynq"

	"github.com/sumeq/sumeq"
	"github.com/sumeq/sumeq/internal/ops"
	"github.com/sumeq/sumeq/internal/store"
	"github.com/sumeq/sumeq/internal/sumeclient"
	"github.com/sumeq/sumeq/internal/testing/rig"
	"github.com/sumeq/sumeq/internal/validate"
	"github.com/sumeq/sumeq/sumetest"
)

// A world is one Redis, one simulator, and the workers between them.
type world struct {
	redis *rig.Redis
	// redisURL is the way to Redis for everything that is measured.
	redisURL string
	sume     *sumetest.Server
	client   *sumeq.Client
	// webhooks means that Sume sends them.
	webhooks bool
	workers  []*rig.Worker
	closers  []func()
}

// newWorld puts Redis that far away.
func newWorld(cfg sumetest.Config, distance time.Duration, redisArgs ...string) *world {
	w := &world{redis: must(rig.StartRedis(dir, redisArgs...)), sume: sumetest.Start(cfg)}
	w.webhooks = cfg.WebhookSecret != ""
	w.redisURL, w.closers = w.redis.URL, []func(){w.sume.Close, w.redis.Close}
	if distance > 0 {
		link := must(rig.StartLink(w.redis.Addr))
		link.Delay.Store(int64(distance))
		w.redisURL, w.closers = "redis://"+link.Addr, append(w.closers, link.Close)
	}
	w.client = must(sumeq.Open(w.redisURL))
	return w
}

func (w *world) close() {
	for _, worker := range w.workers {
		worker.Kill()
	}
	_ = w.client.Close()
	for _, f := range w.closers {
		f()
	}
}

func (w *world) env() []string { return rig.Env(w.redisURL, w.sume.URL) }

func (w *world) startSumeq(n int, env ...string) {
	for range n {
		w.workers = append(w.workers, must(rig.StartWorker(dir, append(w.env(), env...), filepath.Join(dir, "worker"))))
	}
}

const webhookSecret = "whsec_bench"

// startHooked starts n workers, and has Sume call the first.
func (w *world) startHooked(n int) {
	addr := rig.FreeAddr()
	settings := []string{"SUMEQ_PUBLIC_URL=http://" + addr, "SUME_WEBHOOK_SECRET=" + webhookSecret}
	w.startSumeq(1, append(settings, "SUMEQ_LISTEN="+addr)...)
	w.startSumeq(n-1, settings...)
}

func (w *world) stopWebhooks() { w.sume.Update(func(c *sumetest.Config) { c.WebhookSecret = "" }) }

func (w *world) startPlain(n int) {
	for range n {
		w.workers = append(w.workers, must(rig.StartWorker(dir, w.env(), must(os.Executable()), plainWorkerArg)))
	}
}

func (w *world) sumeqctl(args ...string) string {
	return strings.TrimSpace(string(must(rig.Command(w.env(), filepath.Join(dir, "sumeqctl"), args...).Output())))
}

func (w *world) sends() int { return len(w.sume.Calls(sumetest.Submit)) }

func (w *world) counts() store.Counts {
	return must(ops.New(w.redis.Client, validate.Rules{}).Store.Counts(ctx))
}

// queueInfo is empty for a queue that does not exist yet.
func (w *world) queueInfo(name string) *asynq.QueueInfo {
	info, _ := asynq.NewInspectorFromRedisClient(w.redis.Client).GetQueueInfo(name)
	return cmp.Or(info, &asynq.QueueInfo{})
}

func (w *world) info(section, field string) float64 {
	return must(strconv.ParseFloat(w.redis.Client.InfoMap(ctx, strings.ToLower(section)).Item(section, field), 64))
}

// sample makes a request whose prompt starts with its id, so that the ledger can name it.
func sample(id string, priority sumeq.Priority) sumeq.Request {
	input := fmt.Sprintf(`{"model":"gpt-image-2","prompt":"%s: %s","aspect_ratio":"4:5"}`, id, samplePrompt)
	return sumeq.Request{ID: id, Kind: "image", Input: json.RawMessage(input), Priority: priority, Batch: "bench"}
}

const samplePrompt = "studio photograph of a linen jacket on a pale background, soft light from the left"

func samples(prefix string, n int, priority sumeq.Priority) []sumeq.Request {
	requests := make([]sumeq.Request, n)
	for i := range requests {
		requests[i] = sample(prefix+strconv.Itoa(i), priority)
	}
	return requests
}

func idOf(prompt string) string {
	id, _, _ := strings.Cut(prompt, ":")
	return id
}

var web = sumeclient.NewHTTPClient()

func post[T any](url string, body T) {
	drain(must(web.Post(url, "application/json", bytes.NewReader(must(json.Marshal(body)))))) //nolint:bodyclose // drain does
}

func get(url string) { drain(must(web.Get(url))) } //nolint:bodyclose // drain does

func drain(resp *http.Response) {
	defer resp.Body.Close()
	if body := must(io.ReadAll(resp.Body)); resp.StatusCode >= 400 {
		panic(resp.Status + ": " + string(body))
	}
}

func fleetSizes() (sizes []int) {
	for n := range strings.SplitSeq(*replicas, ",") {
		sizes = append(sizes, must(strconv.Atoi(n)))
	}
	return sizes
}
