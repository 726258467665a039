package main

import (
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/sumeq/sumeq"
	"github.com/sumeq/sumeq/sumetest"
)

// benchRelease measures all the CPU that a worker and Redis use, at Sume's 20 sends a second.
func benchRelease() {
	header("The cost of a release: CPU of the worker and Redis, over the sends made", "Waiting", "CPU a send", "Against ten batches")
	base := releaseCost(2000, 10)
	row("2,000 requests in ten batches", ms(base), "1.00×")
	for _, c := range []struct{ requests, batches int }{{50_000, 50_000}, {*records, 10}} {
		cost := releaseCost(c.requests, c.batches)
		row(fmt.Sprintf("%d requests in %d batches", c.requests, c.batches), ms(cost), fmt.Sprintf("%.2f×", float64(cost)/float64(base)))
	}
}

func releaseCost(n, batches int) time.Duration {
	w := newWorld(sumetest.Config{JobTime: 500 * time.Millisecond}, 0, "--auto-aof-rewrite-percentage", "0")
	defer w.close()
	requests := samples("r-", n, sumeq.Low)
	for i := range requests {
		requests[i].Batch = "batch-" + strconv.Itoa(i%batches)
	}
	for page := range slices.Chunk(requests, 50_000) {
		must(w.client.EnqueueMany(ctx, page))
	}
	w.startSumeq(1)
	time.Sleep(10 * time.Second) // past the first burst
	used := func() float64 { return cpuSeconds(w.workers[0].Cmd.Process.Pid) + cpuSeconds(w.redis.Cmd.Process.Pid) }
	cpu, sends := used(), w.sends()
	time.Sleep(20 * time.Second)
	return time.Duration((used() - cpu) / float64(w.sends()-sends) * float64(time.Second))
}
