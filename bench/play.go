package main

import (
	"context"
	"strconv"
	"sync"
	"time"

	"github.com/sumeq/sumeq"
	"github.com/sumeq/sumeq/internal/testing/scenario"
	"github.com/sumeq/sumeq/sumetest"
)

// play runs a scenario on real processes.
func play(s scenario.Scenario, c contender) scenario.Result {
	cfg, others := s.Sume, 0
	cfg.CountRefused = true
	cfg.Plan = func(_, prompt string) sumetest.Plan {
		if prompt == "" { // the other application's
			others++
			return s.Plan("other-" + strconv.Itoa(others))
		}
		return s.Plan(idOf(prompt))
	}
	if s.Webhooks {
		cfg.WebhookSecret = webhookSecret
	}
	w := newWorld(cfg, 0, "--appendfsync", "no")
	windowsFrom := time.Now()
	defer w.close()
	running, stop := context.WithCancel(ctx)
	defer stop()
	enqueue := c.start(running, w, cfg.Running)

	start := time.Now()
	w.sume.Script(func(call sumetest.Call) *sumetest.Fault {
		if call.Op != sumetest.Submit {
			return nil
		}
		return s.FaultFor(idOf(call.Prompt), call.At.Sub(start))
	})
	if s.LaterRunning > 0 {
		time.AfterFunc(s.Length/2, func() {
			w.sume.Update(func(c *sumetest.Config) { c.Running, c.Queued = s.LaterRunning, 5*s.LaterRunning })
		})
	}
	if s.WebhooksEnd > 0 {
		time.AfterFunc(s.WebhooksEnd, w.stopWebhooks)
	}
	var producers sync.WaitGroup
	for _, work := range s.Work {
		if work.At == 0 && work.Every == 0 { // these go in the order in which they are listed
			produce(work, start, enqueue)
		} else {
			producers.Go(func() { produce(work, start, enqueue) })
		}
	}
	producers.Wait()
	time.Sleep(time.Until(start.Add(s.Length)))
	return resultOf(s, w.sume, start, windowsFrom)
}

func produce(work scenario.Work, start time.Time, enqueue func(...sumeq.Request)) {
	var due []sumeq.Request
	for n := range work.Count {
		due = append(due, work.Request(n))
		if work.Every > 0 || n == work.Count-1 {
			time.Sleep(time.Until(start.Add(work.EnqueuedAt(n))))
			enqueue(due...)
			due = nil
		}
	}
}

func resultOf(s scenario.Scenario, sume *sumetest.Server, start, windowsFrom time.Time) scenario.Result {
	since := func(t time.Time) time.Duration {
		if t.IsZero() {
			return scenario.Never
		}
		return t.Sub(start)
	}
	r := scenario.Result{Scenario: s, WindowsFrom: since(windowsFrom)}
	for _, j := range sume.Ledger() {
		r.Jobs = append(r.Jobs, scenario.Job{ID: idOf(j.Prompt), Created: since(j.Created), Started: since(j.Started), Ended: since(j.Ended)})
	}
	for _, call := range sume.Calls(sumetest.Submit) {
		if call.Status/100 != 2 {
			r.Refusals = append(r.Refusals, since(call.At))
		}
	}
	return r
}
