package main

import (
	"context"
	"fmt"
	"net/http"
	"strconv"
	"time"

	"github.com/sumeq/sumeq"
	"github.com/sumeq/sumeq/internal/base/repeat"
	"github.com/sumeq/sumeq/internal/testing/rig"
	"github.com/sumeq/sumeq/internal/testing/scenario"
	"github.com/sumeq/sumeq/sumetest"
)

func benchCaps() {
	benchUnreachedCaps()
	benchLoopingCaller()
	benchTokens()
}

var cappedFleet = contender{"sumeq ×3, three caps", 3, func(_ context.Context, w *world, _ int) func(...sumeq.Request) {
	w.sumeqctl("caller", "set", "default", "--usd-per-day", "100000")
	w.sumeqctl("cap", "--batch", scenario.Backlog, "100000")
	w.startSumeq(3, "SUMEQ_MAX_USD_PER_DAY=100000")
	return func(requests ...sumeq.Request) { must(w.client.EnqueueMany(ctx, requests)) }
}}

func benchUnreachedCaps() {
	busy := func(r scenario.Result) string { return percent(r.Busy()) }
	images, videos := scenario.SlotBound()[0], scenario.UrgentBehindVideos(time.Minute, 3*time.Minute)
	videos.Name, videos.Work = "One-minute videos, each with its own price", videos.Work[:1]
	ownImages := scenario.SlotBound()[0]
	ownImages.Name = "Images, each with its own price"
	videos.Work[0].OwnPrices, ownImages.Work[0].OwnPrices = true, true
	compare("Caps that are not reached: slots busy",
		[]line{{images, busy}, {scenario.SlotBound()[2], busy}, {videos, busy}, {ownImages, busy}}, []contender{sumeqFleet(3), cappedFleet})
}

// benchLoopingCaller times one caller's requests while another enqueues 200 a second against its cap.
func benchLoopingCaller() {
	header("Beside a caller that loops at its cap: enqueue to submit", "The other caller", "Median", "p99", "It spent, of $5")
	w := newWorld(sumetest.Config{Writes: 100_000}, 0)
	defer w.close()
	w.sumeqctl("caller", "add", "loop", "--usd-per-day", "5")
	enqueue := sumeqFleet(3).start(ctx, w, 0)
	measure := func(name string) {
		waits := submitWaits(w, name, enqueue)
		var cents int64
		for _, job := range w.sume.Ledger() {
			if idOf(job.Prompt)[0] == '#' {
				cents += job.ChargedCents
			}
		}
		row(name, ms(scenario.Quantile(waits, 0.5)), ms(scenario.Quantile(waits, 0.99)), fmt.Sprintf("%d cents", cents))
	}
	submitWaits(w, "warm-up", enqueue)
	measure("is idle")
	for n, c := range []struct {
		name    string
		batches int
	}{{"loops on fresh ids", 1}, {"loops on fresh ids and batches", 1 << 30}} {
		looping, stop := context.WithCancel(ctx)
		stopped := make(chan struct{})
		go func() {
			defer close(stopped)
			for i := 0; repeat.Sleep(looping, 5*time.Millisecond); i++ {
				r := sample(fmt.Sprint("#", n, "-", i), sumeq.Low)
				r.Caller, r.Batch = "loop", strconv.Itoa(i%c.batches)
				enqueue(r)
			}
		}()
		measure(c.name)
		stop()
		<-stopped
	}
}

// benchTokens times how long three replicas, which are asked all the while, take to follow a change.
func benchTokens() {
	w := newWorld(sumetest.Config{}, 0)
	defer w.close()
	w.startSumeq(3)
	untilAll := func(token string, status int) time.Duration {
		return timed(func() {
			for _, worker := range w.workers {
				rig.Until(time.Minute, func() bool {
					req := must(http.NewRequestWithContext(ctx, http.MethodGet, worker.URL+"/v1/requests/none", nil))
					req.Header.Set("Authorization", "Bearer "+token)
					resp, err := web.Do(req)
					check(err)
					defer resp.Body.Close()
					return resp.StatusCode == status
				})
			}
		})
	}
	var starts, ends time.Duration
	for range 10 {
		token := w.sumeqctl("caller", "add", "shop")
		starts = max(starts, untilAll(token, http.StatusNotFound))
		w.sumeqctl("caller", "remove", "shop")
		ends = max(ends, untilAll(token, http.StatusUnauthorized))
	}
	header("A caller's token on three replicas, the slowest of ten", "Takes effect", "Ends")
	row(ms(starts), ms(ends))
}
