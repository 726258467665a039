package main

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/hibiken/asynq"

	"github.com/sumeq/sumeq"
	"github.com/sumeq/sumeq/sumetest"
)

const (
	backlog = 5000
	// warmUp is left out of the share of busy slots, and out of nothing else.
	warmUp = 30 * time.Second
)

// A scenario is a workspace. Its jobs take from half to one and a half times JobTime.
type scenario struct {
	name string
	cfg  sumetest.Config
	// later is the running limit from half time on.
	later int
	// even gives all jobs the same time. With writeBound the write budget is the bottleneck.
	even, writeBound bool
}

func scenarios() []scenario {
	const job, short = 5 * time.Second, 500 * time.Millisecond
	return []scenario{
		{name: "Largest plan", cfg: sumetest.Config{Running: 40, JobTime: job}},
		{name: "All jobs equally long", cfg: sumetest.Config{Running: 40, JobTime: job}, even: true},
		{name: "Smallest plan", cfg: sumetest.Config{Running: 2, Writes: 120, JobTime: job}},
		{name: "Submits take 10 s", cfg: sumetest.Config{Running: 40, JobTime: job, SubmitTime: 10 * time.Second}},
		{name: "Jobs sit queued 10 s", cfg: sumetest.Config{Running: 40, JobTime: job, StartDelay: 10 * time.Second}},
		{name: "Another app has half", cfg: sumetest.Config{Running: 40, JobTime: job, OtherJobs: 20}},
		{name: "Limits fall to 10", cfg: sumetest.Config{Running: 40, JobTime: job}, later: 10},
		{name: "Limits rise to 40", cfg: sumetest.Config{Running: 10, JobTime: job}, later: 40},
		{name: "No limit fields", cfg: sumetest.Config{Running: 40, JobTime: job, HideLimits: true}},
		{name: "Writes, fixed window", cfg: sumetest.Config{Running: 40, JobTime: short}, writeBound: true},
		{name: "Writes, sliding window", cfg: sumetest.Config{Running: 40, JobTime: short, SlidingWindow: true}, writeBound: true},
		{name: "Writes, sliding, 120", cfg: sumetest.Config{Running: 2, Writes: 120, JobTime: short, SlidingWindow: true}, writeBound: true},
		{name: "Writes, sliding, no fields", cfg: sumetest.Config{Running: 40, JobTime: short, SlidingWindow: true, HideLimits: true}, writeBound: true},
	}
}

// A contender starts its workers, and returns how to enqueue for them.
type contender struct {
	name  string
	start func(ctx context.Context, w *world, s scenario, backlog []sumeq.Request) func(sumeq.Request)
}

func sumeqFleet(n int) contender {
	return contender{fmt.Sprintf("sumeq ×%d", n), func(_ context.Context, w *world, _ scenario, backlog []sumeq.Request) func(sumeq.Request) {
		must(w.client.EnqueueMany(ctx, backlog))
		w.startSumeq(n)
		return func(r sumeq.Request) { must(w.client.Enqueue(ctx, r)) }
	}}
}

var plainFleet = contender{"plain asynq ×3", func(_ context.Context, w *world, _ scenario, backlog []sumeq.Request) func(sumeq.Request) {
	client := asynq.NewClientFromRedisClient(w.redis.Client)
	enqueue := func(r sumeq.Request) { check(plainEnqueue(client, r)) }
	for _, r := range backlog {
		enqueue(r)
	}
	w.startPlain(3)
	return enqueue
}}

var sdkPool = contender{"SDK pool", func(ctx context.Context, w *world, s scenario, backlog []sumeq.Request) func(sumeq.Request) {
	p := startPool(ctx, w.sume.URL, s.cfg.Running)
	for _, r := range backlog {
		p.enqueue(r)
	}
	return p.enqueue
}}

func benchGate() {
	list := slices.DeleteFunc(scenarios(), func(s scenario) bool { return !regexp.MustCompile(*only).MatchString(s.name) })
	// The runs of a wave go at once. They mostly wait, so two cores carry them.
	waves := [][]contender{{sdkPool, plainFleet}, nil, nil}
	columns := []string{"Scenario"}
	for _, n := range fleetSizes() {
		waves[1+min(1, n/5)] = append(waves[1+min(1, n/5)], sumeqFleet(n))
	}
	if *only != "" {
		waves = waves[1:]
	}
	results := make([][]string, len(list))
	for i := range results {
		results[i] = make([]string, len(slices.Concat(waves...)))
	}
	for _, wave := range waves {
		var wg sync.WaitGroup
		for _, c := range wave {
			column := len(columns) - 1
			columns = append(columns, c.name)
			for i, s := range list {
				wg.Go(func() { results[i][column] = runScenario(s, c) })
				time.Sleep(500 * time.Millisecond) // so that the starts do not compete
			}
		}
		wg.Wait()
	}
	header("Under a backlog: slots busy (or writes used) / refusals per 100 jobs / median wait of a high request", columns...)
	for i, s := range list {
		row(append([]string{s.name}, results[i]...)...)
	}
}

func runScenario(s scenario, c contender) string {
	cfg, random := s.cfg, rand.New(rand.NewPCG(1, 2))
	cfg.CountRefused = true
	cfg.Plan = func(string, string) sumetest.Plan {
		if s.even {
			return sumetest.Plan{Time: cfg.JobTime, Cents: 4}
		}
		return sumetest.Plan{Time: time.Duration((0.5 + random.Float64()) * float64(cfg.JobTime)), Cents: 4}
	}
	w := newWorld(cfg, 0)
	began := time.Now()
	defer w.close()
	running, stop := context.WithCancel(ctx)
	defer stop()
	enqueue := c.start(running, w, s, samples("low-", backlog, sumeq.Low))
	for len(w.sume.Calls(sumetest.Submit)) == 0 {
		time.Sleep(20 * time.Millisecond)
	}
	m := measure{scenario: s, began: began, start: w.sume.Calls(sumetest.Submit)[0].At, asked: map[string]time.Time{}}
	length := time.Duration(*seconds) * time.Second
	m.half, m.end = m.start.Add(length/2), m.start.Add(length)
	if s.later > 0 {
		time.AfterFunc(time.Until(m.half), func() {
			w.sume.Update(func(c *sumetest.Config) { c.Running, c.Queued = s.later, 5*s.later })
		})
	}
	// An odd gap, so that urgent requests fall in every phase of the polls and windows.
	for at := m.start.Add(warmUp / 2); at.Before(m.end.Add(-warmUp / 2)); at = at.Add(7300 * time.Millisecond) {
		time.Sleep(time.Until(at))
		id := "high-" + strconv.Itoa(len(m.asked))
		m.asked[id] = time.Now()
		enqueue(sample(id, sumeq.High))
	}
	time.Sleep(time.Until(m.end))
	return m.report(w.sume)
}

type measure struct {
	scenario
	// began is the simulator's start, and start the first send.
	began, start, half, end time.Time
	asked                   map[string]time.Time
}

func (m measure) report(sume *sumetest.Server) string {
	ledger := sume.Ledger()
	accepted, refused := 0, 0
	for _, c := range sume.Calls(sumetest.Submit) {
		if c.At.Before(m.end) && c.Status/100 == 2 {
			accepted++
		} else if c.At.Before(m.end) {
			refused++
		}
	}
	use := m.busy(ledger)
	if m.writeBound {
		use = m.writesUsed(ledger)
	}
	return fmt.Sprintf("%.1f%% / %.1f / %s", 100*use, 100*float64(refused)/float64(accepted), m.highWait(ledger))
}

// busy is the time that jobs ran, over the time that the plan's slots offered.
func (m measure) busy(ledger []sumetest.Job) float64 {
	var ran, offered float64
	span := func(from, to time.Time, slots int) {
		inSpan := 0.0
		for _, j := range ledger {
			if !j.Started.IsZero() {
				inSpan += max(0, min(cmp.Or(j.Ended, to).Sub(from), to.Sub(from))-max(0, j.Started.Sub(from))).Seconds()
			}
		}
		capacity := float64(slots) * to.Sub(from).Seconds()
		ran, offered = ran+min(inSpan, capacity), offered+capacity // jobs run on for a while after a limit falls
	}
	span(m.start.Add(warmUp), m.half, m.cfg.Running)
	span(m.half, m.end, cmp.Or(m.later, m.cfg.Running))
	return ran / offered
}

// writesUsed is the jobs bought over the budget, in the whole minutes of the simulator's clock.
func (m measure) writesUsed(ledger []sumetest.Job) float64 {
	minutes := int(m.end.Sub(m.began).Minutes())
	jobs := len(slices.DeleteFunc(slices.Clone(ledger), func(j sumetest.Job) bool { return int(j.Created.Sub(m.began).Minutes()) >= minutes }))
	return float64(jobs) / float64(minutes*cmp.Or(m.cfg.Writes, 1200))
}

// highWait is the median time from enqueue to the job's start. One that never started counts as the longest.
func (m measure) highWait(ledger []sumetest.Job) string {
	const never = time.Hour
	started := map[string]time.Time{}
	for _, j := range ledger {
		started[idOf(j.Prompt)] = j.Started
	}
	var waits []time.Duration
	for id, at := range m.asked {
		if started[id].IsZero() {
			waits = append(waits, never)
		} else {
			waits = append(waits, started[id].Sub(at))
		}
	}
	if median := quantile(waits, 0.5); median < never {
		return fmt.Sprintf("%.1f s", median.Seconds())
	}
	return "never"
}
