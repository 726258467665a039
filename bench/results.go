package main

import (
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/sumeq/sumeq"
	"github.com/sumeq/sumeq/internal/store/queue"
	"github.com/sumeq/sumeq/internal/sumeclient"
	"github.com/sumeq/sumeq/internal/testing/scenario"
	"github.com/sumeq/sumeq/sumetest"
)

// A resultWay starts a way of getting results, and returns the call that enqueues a request and waits for it.
type resultWay struct {
	name  string
	start func(*world) func(sumeq.Request)
}

// benchResults times how soon a producer hears that a job of about a minute has ended.
// The ways run at once, since they mostly wait.
func benchResults() {
	ways := []resultWay{
		{"SDK pool", func(w *world) func(sumeq.Request) {
			sume := sumeclient.New(w.sume.URL, func() string { return sumetest.DefaultKey })
			return func(r sumeq.Request) { submitAndWait(ctx, sume, r) }
		}},
		{"sumeq ×2, polling", func(w *world) func(sumeq.Request) { w.startSumeq(2); return longPoll(w) }},
		{"sumeq ×2, webhooks", startWithWebhooks},
		{"sumeq ×2, webhooks that stop half way", func(w *world) func(sumeq.Request) {
			time.AfterFunc(75*time.Second, w.stopWebhooks)
			return startWithWebhooks(w)
		}},
	}
	rows := make([][]string, len(ways))
	check(queue.Each(len(ways), func(i int) error { rows[i] = resultDelays(ways[i]); return nil }))
	header("From a job's end to a waiting producer, for 200 jobs of 55 to 65 s", "Way", "Median", "p95", "Longest", "Reads a job")
	for _, cells := range rows {
		row(cells...)
	}
}

func startWithWebhooks(w *world) func(sumeq.Request) {
	w.startHooked(2)
	return longPoll(w)
}

// longPoll waits on the second replica.
func longPoll(w *world) func(sumeq.Request) {
	return func(r sumeq.Request) {
		post(w.workers[1].URL+"/v1/requests", r)
		get(w.workers[1].URL + "/v1/requests/" + r.ID + "?wait=5m")
	}
}

func resultDelays(way resultWay) []string {
	const jobs = 200
	made := 0
	w := newWorld(sumetest.Config{Running: 2 * jobs, WebhookSecret: webhookSecret, Plan: func(_, prompt string) sumetest.Plan {
		made++
		if idOf(prompt) == "warm-up" {
			return sumetest.Plan{Cents: 4, Time: time.Second}
		}
		return sumetest.Plan{Cents: 4, Time: 55*time.Second + time.Duration(made*3571%10_000)*time.Millisecond}
	}}, 0)
	defer w.close()
	run := way.start(w)
	run(sample("warm-up", sumeq.Low))
	var heard sync.Map
	var producers sync.WaitGroup
	for _, r := range samples("r-", jobs, sumeq.Low) {
		producers.Go(func() { run(r); heard.Store(r.ID, time.Now()) })
		time.Sleep(150 * time.Millisecond)
	}
	producers.Wait()

	var delays []time.Duration
	for _, job := range w.sume.Ledger()[1:] {
		at, _ := heard.Load(idOf(job.Prompt))
		delays = append(delays, at.(time.Time).Sub(job.Ended))
	}
	reads := len(w.sume.Calls(sumetest.Status)) + len(w.sume.Calls(sumetest.GetJob)) + len(w.sume.Calls(sumetest.Result))
	return []string{
		way.name, ms(scenario.Quantile(delays, 0.5)), ms(scenario.Quantile(delays, 0.95)), ms(slices.Max(delays)), fmt.Sprintf("%.1f", float64(reads)/jobs),
	}
}
