package main

import (
	"fmt"
	"os"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/sumeq/sumeq"
	"github.com/sumeq/sumeq/internal/testing/scenario"
	"github.com/sumeq/sumeq/sumetest"
)

func benchIdle() {
	header("An idle fleet", "Fleet", "CPU a replica", "Memory a replica", "Enqueue to submit, median", "p99")
	for _, n := range fleetSizes() {
		idle(sumeqFleet(n))
	}
	idle(plainFleet)
}

func idle(c contender) {
	w := newWorld(sumetest.Config{}, 0)
	defer w.close()
	enqueue := c.start(ctx, w, 0)
	enqueue(sample("first", sumeq.Low))
	pid := w.workers[0].Cmd.Process.Pid
	time.Sleep(2 * time.Second)
	const span = 15
	before := cpuSeconds(pid)
	time.Sleep(span * time.Second)
	cpu, memory := (cpuSeconds(pid)-before)/span, must(w.workers[0].ResidentMB())

	waits := submitWaits(w, "idle-", enqueue)
	row(c.name, fmt.Sprintf("%.1f%%", 100*cpu), fmt.Sprintf("%.0f MB", memory), ms(scenario.Quantile(waits, 0.5)), ms(scenario.Quantile(waits, 0.99)))
}

// submitWaits enqueues 200 requests one at a time, and returns how long each took to reach Sume.
func submitWaits(w *world, prefix string, enqueue func(...sumeq.Request)) (waits []time.Duration) {
	asked := map[string]time.Time{}
	for _, r := range samples(prefix, 200, sumeq.Low) {
		asked[r.ID] = time.Now()
		enqueue(r)
		time.Sleep(73 * time.Millisecond)
	}
	for _, call := range w.sume.Calls(sumetest.Submit) {
		if at, ours := asked[idOf(call.Prompt)]; ours {
			waits = append(waits, call.At.Sub(at))
		}
	}
	return waits
}

func cpuSeconds(pid int) float64 {
	fields := strings.Fields(string(must(os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid)))))
	const user, system, ticksPerSecond = 13, 14, 100
	return (must(strconv.ParseFloat(fields[user], 64)) + must(strconv.ParseFloat(fields[system], 64))) / ticksPerSecond
}

var peakMemory = regexp.MustCompile(`VmHWM:\s*(\d+) kB`)

// residentMB is the most memory that a live process has had, or 0 once it has exited.
func residentMB(pid int) float64 {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	if m := peakMemory.FindSubmatch(status); m != nil {
		return must(strconv.ParseFloat(string(m[1]), 64)) * 1024 / 1e6
	}
	return 0
}
