package main

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/hibiken/asynq"

	"github.com/sumeq/sumeq"
	"github.com/sumeq/sumeq/internal/fleet"
	"github.com/sumeq/sumeq/internal/ops"
	"github.com/sumeq/sumeq/internal/store"
	"github.com/sumeq/sumeq/internal/store/queue"
	"github.com/sumeq/sumeq/internal/testing/rig"
	"github.com/sumeq/sumeq/internal/testing/scenario"
	"github.com/sumeq/sumeq/internal/validate"
	"github.com/sumeq/sumeq/sumetest"
)

// benchFaults runs its cases at once, since they mostly wait.
func benchFaults() {
	var cases []func() []string
	for _, n := range fleetSizes() {
		cases = append(cases, func() []string {
			return deadKey(sumeqFleet(n), func(w *world) int64 { return w.counts().States[sumeq.Archived] })
		}, func() []string { return leaderKills(n) })
	}
	cases = append(cases, func() []string { return deadKey(plainFleet, unauthorized) }) // it archives a task at its first 401
	rows := make([][]string, len(cases))
	check(queue.Each(len(cases), func(i int) error { time.Sleep(time.Duration(i) * 2 * time.Second); rows[i] = cases[i](); return nil }))
	header("Faults", "Fault", "Fleet", "Result")
	slices.SortStableFunc(rows, func(a, b []string) int { return cmp.Compare(a[0], b[0]) })
	for _, cells := range rows {
		row(cells...)
	}
	behindBacklog()
	pauseOfLargeBatch()
}

func unauthorized(w *world) (n int64) {
	for _, c := range w.sume.Calls(sumetest.Submit) {
		if c.Status == 401 {
			n++
		}
	}
	return n
}

func deadKey(c contender, stopped func(*world) int64) []string {
	w := newWorld(sumetest.Config{JobTime: 5 * time.Second}, 0)
	defer w.close()
	c.start(ctx, w, 0)(samples("low-", 12_000, sumeq.Low)...)
	time.Sleep(9 * time.Second)
	w.sume.Update(func(c *sumetest.Config) { c.Key = "sume_live_other" })
	time.Sleep(time.Minute) // so that every wait that Sume asked for runs out
	lost, jobs, resumed := stopped(w), len(w.sume.Ledger()), "none was left"
	w.sume.Update(func(c *sumetest.Config) { c.Key = sumetest.DefaultKey })
	fixed := time.Now()
	if rig.Until(20*time.Second, func() bool { return len(w.sume.Ledger()) > jobs }) {
		resumed = wait(time.Since(fixed))
	}
	return []string{"The key dies for a minute under a backlog of 12,000", c.name, fmt.Sprintf("%d archived; first job after the fix: %s", lost, resumed)}
}

// leaderKills kills the dispatcher five times and starts a replica in its place.
// It reports the longest gap between sends after each.
func leaderKills(n int) []string {
	w := newWorld(sumetest.Config{JobTime: 3 * time.Second}, 0)
	defer w.close()
	sumeqFleet(n).start(ctx, w, 0)(samples("low-", 5000, sumeq.Low)...)
	records := ops.New(w.redis.Client, validate.Rules{})
	var gaps []time.Duration
	for run := range 5 {
		time.Sleep(3*time.Second + time.Duration(run)*130*time.Millisecond)
		leader, err := records.Fleet.Leader(ctx)
		check(err)
		beats := must(records.Fleet.Overview(ctx)).Heartbeats
		pid := beats[slices.IndexFunc(beats, func(h fleet.Heartbeat) bool { return h.Name == leader.Name })].PID
		w.workers[slices.IndexFunc(w.workers, func(p *rig.Worker) bool { return p.Cmd.Process.Pid == pid })].Kill()
		last, longest := time.Now(), time.Duration(0)
		w.startSumeq(1)
		time.Sleep(8 * time.Second)
		for _, send := range append(w.sume.Calls(sumetest.Submit), sumetest.Call{At: time.Now()}) {
			if send.At.After(last) {
				longest, last = max(longest, send.At.Sub(last)), send.At
			}
		}
		gaps = append(gaps, longest)
	}
	return []string{
		"The dispatcher is killed, five times", sumeqFleet(n).name,
		fmt.Sprintf("sends resume after %s, at worst %s", wait(scenario.Quantile(gaps, 0.5)), wait(slices.Max(gaps))),
	}
}

// behindBacklog times other work while 100,000 requests expire at once, and the repair of a deleted poll task.
func behindBacklog() {
	const n, fillTime = 100_000, 30 * time.Second
	w := newWorld(sumetest.Config{JobTime: time.Second}, 0)
	defer w.close()
	requests, expiry := samples("old-", n, sumeq.Low), time.Now().Add(fillTime)
	for i := range requests {
		requests[i].ExpiresAt = expiry
	}
	must(w.client.EnqueueMany(ctx, requests))
	time.Sleep(time.Until(expiry))
	w.startSumeq(1)
	var longest time.Duration
	for i := 0; w.counts().States[sumeq.Expired] < n; i++ {
		longest = max(longest, timed(func() {
			must(w.client.Enqueue(ctx, sample("new-"+strconv.Itoa(i), sumeq.Low)))
			rig.Until(time.Minute, func() bool { return w.sends() > i })
		}))
		time.Sleep(300 * time.Millisecond)
	}
	row("100,000 requests expire at once", "sumeq ×1", "others in their line wait at most "+wait(longest))

	inspector, records := asynq.NewInspectorFromRedisClient(w.redis.Client), ops.New(w.redis.Client, validate.Rules{})
	check(inspector.PauseQueue(queue.Submit(sumeq.Low)))
	must(w.client.EnqueueMany(ctx, append(samples("more-", n, sumeq.Low), sample("polled", sumeq.High))))
	var e *store.Entry
	rig.Until(time.Minute, func() bool {
		e = must(records.Store.Load(ctx, "polled"))
		state, _ := records.Store.Tasks.State(e.TaskQueue, e.TaskID)
		return e.JobID != "" && state == queue.Scheduled && inspector.DeleteTask(e.TaskQueue, e.TaskID) == nil
	})
	late := must(w.client.Wait(ctx, "polled")).EndedAt.Sub(e.NotBefore)
	row("A poll task is deleted behind a backlog of 100,000", "sumeq ×1", "the poll is "+wait(late)+" late")
}

// pauseOfLargeBatch times how long sends go on after a person has typed the command.
func pauseOfLargeBatch() {
	w := newWorld(sumetest.Config{JobTime: time.Second}, 0)
	defer w.close()
	sumeqFleet(3).start(ctx, w, 0)(samples("low-", 100_000, sumeq.Low)...)
	var longest time.Duration
	for range 5 {
		before := w.sends()
		rig.Until(time.Minute, func() bool { return w.sends() > before+20 })
		typed := time.Now()
		w.sumeqctl("pause", "--batch", "bench")
		time.Sleep(3 * time.Second)
		sends := w.sume.Calls(sumetest.Submit)
		longest = max(longest, sends[len(sends)-1].At.Sub(typed))
		w.sumeqctl("resume", "--batch", "bench")
	}
	row("A batch of 100,000 is paused, five times", "sumeq ×3", "the last send is at most "+ms(longest)+" after the command")
}
