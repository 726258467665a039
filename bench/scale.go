package main

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/hibiken/asynq"

	"github.com/sumeq/sumeq"
	"github.com/sumeq/sumeq/internal/ops"
	"github.com/sumeq/sumeq/internal/store"
	"github.com/sumeq/sumeq/internal/store/queue"
	"github.com/sumeq/sumeq/internal/sumeclient"
	"github.com/sumeq/sumeq/internal/testing/rig"
	"github.com/sumeq/sumeq/internal/testing/scenario"
	"github.com/sumeq/sumeq/internal/validate"
	"github.com/sumeq/sumeq/request"
	"github.com/sumeq/sumeq/sumetest"
)

func benchScale() {
	small, large := timeInterfaces(1000), timeInterfaces(*records)
	header("Each interface, with half of the records waiting and half ended", "Call", "1,000 records", fmt.Sprintf("%d records", *records), "Peak memory", "Longest Redis command")
	for i, m := range large {
		row(m.name, ms(small[i].took), ms(m.took), m.memory, m.block)
	}
}

func benchBytes() {
	const n = 50_000
	w := newWorld(unlimited, 0)
	defer w.close()
	used := func() float64 { // without the buffers of clients and of the append-only file
		check(w.redis.Client.ClientKillByFilter(ctx, "TYPE", "normal").Err())
		return w.info("Memory", "used_memory") - w.info("Memory", "mem_not_counted_for_evict")
	}
	empty := used()
	each := func() string {
		return fmt.Sprintf("%.0f", (used()-empty)/n)
	}
	must(w.client.EnqueueMany(ctx, samples("sku-", n, sumeq.Low)))
	waiting := each()
	w.startSumeq(1)
	rig.Until(5*time.Minute, func() bool { return w.counts().States[sumeq.Completed] == n })
	w.workers[0].Kill()
	shown := each()
	must(asynq.NewInspectorFromRedisClient(w.redis.Client).DeleteAllCompletedTasks(queue.Poll))
	header(fmt.Sprintf("Redis bytes a request, with an input of %d bytes", len(sample("sku-10000", "").Input)), "Waiting", "Ended, and still in the dashboard", "Ended")
	row(waiting, shown, each())
}

type timing struct {
	name          string
	took          time.Duration
	memory, block string
}

func timeInterfaces(n int) (timings []timing) {
	// The append-only file is rewritten by a fork, whose pause is Redis's own and no command's.
	w := newWorld(sumetest.Config{Key: "sume_live_other"}, 0, "--slowlog-log-slower-than", "1000", "--auto-aof-rewrite-percentage", "0")
	defer w.close()
	fill(w, n)
	w.startSumeq(1) // it holds at its first send, so the records lie still
	time.Sleep(2 * time.Second)
	w.startSumeq(1, "SUMEQ_API_TOKEN=api", "SUMEQ_ADMIN_TOKEN=admin")
	url := w.workers[0].URL
	teamsURL := strings.Replace(w.workers[1].URL, "//", "//shop:"+w.sumeqctl("caller", "add", "shop")+"@", 1)

	measure := func(name string, runs int, call func() (time.Duration, float64)) {
		if !regexp.MustCompile(*only).MatchString(name) {
			return
		}
		check(w.redis.Client.Do(ctx, "SLOWLOG", "RESET").Err())
		t := timing{name: name, block: "under 1 ms"}
		var times []time.Duration
		for range runs {
			took, peak := call()
			times = append(times, took)
			if peak > 0 && runs == 1 {
				t.memory = fmt.Sprintf("%.0f MB", peak)
			}
		}
		var longest time.Duration
		for _, slow := range must(w.redis.Client.SlowLogGet(ctx, 1000).Result()) {
			longest = max(longest, slow.Duration)
			t.block = ms(longest)
		}
		t.took = scenario.Quantile(times, 0.5)
		timings = append(timings, t)
	}
	call := func(name string, f func()) {
		measure(name, 11, func() (time.Duration, float64) { return timed(f), 0 })
	}
	ctl := func(runs int, args string) {
		measure("sumeqctl "+args, runs, func() (time.Duration, float64) { return w.command("sumeqctl", strings.Fields(args)...) })
	}
	call("Go, Get", func() { must(w.client.Get(ctx, "old-7")) })
	call("Go, Batch", func() { must(w.client.Batch(ctx, "bench")) })
	for _, path := range []string{
		"/v1/requests?state=completed", "/v1/requests?batch=bench&state=queued", "/v1/requests?label=no=match", "/v1/requests?model=none&since=1d", "/v1/batches",
		"/console/", "/console/requests", "/console/requests?label=no=match", "/console/requests?q=old-7", "/console/requests?q=" + must(w.client.Get(ctx, "old-7")).JobID,
		"/console/requests/old-7", "/console/batches", "/console/batches/bench", "/console/spend", "/console/audit",
		"/console/actions/cancel?batch=bench",
		"/v1/requests/old-7", "/v1/status", "/metrics", "/dashboard/api/queues", "/dashboard/api/queues/sume-low/groups/image:gpt-image-2:bench/aggregating_tasks",
	} {
		call("GET "+path, func() { get(url + path) })
	}
	for _, path := range []string{"", "requests", "requests?needs_person=true", "batches", "batches/bench", "spend"} {
		call("GET /console/"+path+", as the team", func() { get(teamsURL + "/console/" + path) })
	}
	next := n / 4 // the middle of the line
	call("POST cancel, deep in the backlog", func() { next++; post(url+"/v1/requests/new-"+strconv.Itoa(next)+"/cancel", "") })
	for _, args := range []string{"status", "status --batch bench", "get old-7", "list --state completed"} {
		ctl(11, args)
	}
	for _, args := range []string{"export", "spend --by model", "cancel --all --yes", "redrive --state canceled --yes"} {
		ctl(1, args)
	}
	return timings
}

// fill stores the ended half, which is a team's, through the store, as a worker would have left it.
func fill(w *world, n int) {
	records := ops.New(w.redis.Client, validate.Rules{})
	for page := range slices.Chunk(samples("old-", n/2, sumeq.Low), 500) {
		for i := range page {
			page[i].Caller = "shop"
		}
		var ids []string
		for _, o := range must(w.client.EnqueueMany(ctx, page)) {
			ids = append(ids, o.Record.ID)
		}
		for _, r := range records.Store.UpdateMany(ctx, ids, func(e *store.Entry) error {
			e.Accept("job_" + e.IdempotencyKey)
			result := &sumeclient.Result{Artifacts: []request.Artifact{{Type: "image", URL: "https://media.sume.example/" + e.JobID + "/image.png"}}}
			bill := &sumeclient.Usage{Final: true, CapturedCents: sumeclient.Number{Value: 4, OK: true}}
			e.JobEnded(sumeclient.Job{Status: sumeclient.Completed, Result: result, Usage: bill}, sumeclient.Reply{}, true)
			return nil
		}) {
			check(r.Err)
		}
	}
	must(w.client.EnqueueMany(ctx, samples("new-", n/2, sumeq.Low)))
}
