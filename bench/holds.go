package main

import (
	"fmt"
	"strconv"
	"time"

	"github.com/sumeq/sumeq"
	"github.com/sumeq/sumeq/internal/rig"
	"github.com/sumeq/sumeq/sumetest"
)

func benchHolds() {
	header("A key that dies under a backlog of 12,000", "Fleet", "Archived or deleted after a minute", "First job after the fix")
	for _, n := range fleetSizes() {
		deadKey(sumeqFleet(n), func(w *world) int64 { return w.counts().States[sumeq.Archived] })
	}
	deadKey(plainFleet, unauthorized) // it archives a task at its first 401

	header("From kill -9 during a submit to the next send of that request (5 runs)", "Median", "Longest")
	var times []time.Duration
	for run := range 5 {
		times = append(times, recovery(time.Duration(run)*450*time.Millisecond))
	}
	row(fmt.Sprintf("%.1f s", quantile(times, 0.5).Seconds()), fmt.Sprintf("%.1f s", quantile(times, 1).Seconds()))

	header("Redis commands a second at the largest plan, those inside scripts included", "Replicas", "1,000 waiting", "100,000 waiting")
	for _, n := range fleetSizes() {
		row(strconv.Itoa(n), commandRate(n, 1000), commandRate(n, 100_000))
	}
}

func unauthorized(w *world) (n int64) {
	for _, c := range w.sume.Calls(sumetest.Submit) {
		if c.Status == 401 {
			n++
		}
	}
	return n
}

func deadKey(c contender, stopped func(*world) int64) {
	w := newWorld(sumetest.Config{JobTime: 5 * time.Second}, 0)
	defer w.close()
	c.start(ctx, w, scenario{}, samples("low-", 12_000, sumeq.Low))
	time.Sleep(9 * time.Second)
	w.sume.Update(func(c *sumetest.Config) { c.Key = "sume_live_other" })
	time.Sleep(time.Minute) // so that every wait that Sume asked for runs out
	lost, jobs, resumed := stopped(w), len(w.sume.Ledger()), "never"
	w.sume.Update(func(c *sumetest.Config) { c.Key = sumetest.DefaultKey })
	fixed := time.Now()
	if rig.Until(20*time.Second, func() bool { return len(w.sume.Ledger()) > jobs }) {
		resumed = fmt.Sprintf("%.1f s", time.Since(fixed).Seconds())
	}
	row(c.name, strconv.FormatInt(lost, 10), resumed)
}

// recovery kills the replica that also leads the sweep, which is the slowest case.
func recovery(after time.Duration) time.Duration {
	w := newWorld(sumetest.Config{}, 0)
	defer w.close()
	sends := func(n int) {
		if !rig.Until(3*time.Minute, func() bool { return len(w.sume.Calls(sumetest.Submit)) == n }) {
			panic("the request was not sent")
		}
	}
	w.sume.Inject(sumetest.Submit, sumetest.Fault{Delay: time.Hour})
	sumeqFleet(1).start(ctx, w, scenario{}, samples("r-", 1, sumeq.Low))
	sends(1)
	w.startSumeq(1)
	time.Sleep(after)
	w.workers[0].Kill()
	return timed(func() { sends(2) })
}

func commandRate(replicas, waiting int) string {
	w := newWorld(sumetest.Config{JobTime: 5 * time.Second}, 0)
	defer w.close()
	sumeqFleet(replicas).start(ctx, w, scenario{}, samples("low-", waiting, sumeq.Low))
	time.Sleep(5 * time.Second)
	const span = 20
	before := w.info("Stats", "total_commands_processed")
	time.Sleep(span * time.Second)
	return fmt.Sprintf("%.0f", (w.info("Stats", "total_commands_processed")-before)/span)
}
