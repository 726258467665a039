package main

import (
	"fmt"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/sumeq/sumeq"
	"github.com/sumeq/sumeq/internal/testing/rig"
	"github.com/sumeq/sumeq/internal/testing/scenario"
	"github.com/sumeq/sumeq/sumetest"
)

// unlimited is a Sume whose jobs end at once, and which never refuses.
var unlimited = sumetest.Config{Running: 100_000, Writes: 100_000_000, PollHint: -1}

func benchThroughput() {
	header("One replica, from HTTP enqueue to result, in requests a second (median of 3)", "Redis", "Requests", "sumeq", "Plain asynq", "Ratio")
	for _, distance := range []time.Duration{0, time.Millisecond} {
		for _, n := range []int{1000, 20_000} {
			if distance > 0 {
				n = min(n, 10_000)
			}
			var ours, plain []float64
			for range 3 {
				ours = append(ours, throughput(n, distance, func(w *world, n int) { w.startSumeq(n) }, func(w *world) int64 { return w.counts().States[sumeq.Completed] }))
				plain = append(plain, throughput(n, distance, (*world).startPlain, func(w *world) int64 {
					return int64(w.queueInfo("poll").ProcessedTotal)
				}))
			}
			a, b := scenario.Quantile(ours, 0.5), scenario.Quantile(plain, 0.5)
			row(where(distance), strconv.Itoa(n), fmt.Sprintf("%.0f", a), fmt.Sprintf("%.0f", b), fmt.Sprintf("%.2f×", a/b))
		}
	}
}

func throughput(n int, distance time.Duration, start func(*world, int), done func(*world) int64) float64 {
	const producers = 64
	w := newWorld(unlimited, distance)
	defer w.close()
	start(w, 1)
	// The plain worker's top queue, so that it makes no round trips to an empty one.
	requests := samples("r-", n, sumeq.High)
	took := timed(func() {
		var wg sync.WaitGroup
		for share := range slices.Chunk(requests, n/producers+1) {
			wg.Go(func() {
				for _, r := range share {
					post(w.workers[0].URL+"/v1/requests", r)
				}
			})
		}
		wg.Wait()
		if !rig.Until(5*time.Minute, func() bool { return done(w) == int64(n) }) {
			panic("the requests did not finish: " + w.workers[0].Log())
		}
	})
	return float64(n) / took.Seconds()
}
