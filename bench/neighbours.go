package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/sumeq/sumeq"
	"github.com/sumeq/sumeq/internal/store/queue"
	"github.com/sumeq/sumeq/internal/testing/scenario"
	"github.com/sumeq/sumeq/sumetest"
)

const (
	goodTeam, otherTeam = "good", "other"
	// The figures count from the neighbour's arrival, so they include the time that sumeq needs to notice it.
	neighbourArrives, neighbourLeaves = 10 * time.Second, 70 * time.Second
	neighbourVideoCents               = 200
)

// A neighbour is the team beside the good one.
type neighbour struct {
	name string
	work scenario.Work
	// padding is the bytes that are added to each of its prompts.
	padding int
	paused  bool
	site    site
}

// A site is what a bad neighbour's run has in common with the healthy one that it is compared with.
type site struct {
	usdPerDay, maxmemoryMB int
	// freshPrices makes each of the good team's fresh requests need an estimate.
	freshPrices bool
}

// teamImages has one priority and one model for both teams, so that only the caller tells them apart.
func teamImages(team, name string, count int) scenario.Work {
	return scenario.Work{
		Name: name, Caller: team, Model: "gpt-image-2", Priority: sumeq.Low, Count: count, JobTime: 5 * time.Second,
	}
}

func healthyWork() scenario.Work {
	work := teamImages(otherTeam, "neighbour", 600)
	work.At = neighbourArrives
	return work
}

func badNeighbours() []neighbour {
	refused := func(status int, code string) neighbour {
		work := healthyWork()
		work.Batching, work.Fault = scenario.OwnBatches, &sumetest.Fault{Status: status, Code: code}
		return neighbour{name: fmt.Sprintf("600 requests that get %d, each in its own batch", status), work: work}
	}
	dead, estimates, flood := healthyWork(), healthyWork(), healthyWork()
	dead.Video, dead.Model, dead.Fault = true, "dead", &sumetest.Fault{Status: 503, Code: "provider_capacity_exceeded"}
	estimates.Model, estimates.Batching, estimates.OwnPrices = "other", scenario.OwnBatches, true
	flood.Every = 25 * time.Millisecond
	flood.Count = int((neighbourLeaves - neighbourArrives) / flood.Every)
	return []neighbour{
		refused(503, "provider_capacity_exceeded"), refused(403, "forbidden"), refused(400, "invalid_request"),
		{name: "600 videos at $2 for a dead model, under the fleet's $50 cap", work: dead, site: site{usdPerDay: 50}},
		{
			name: "600 batches that each need an estimate, as each fresh request does",
			work: estimates, site: site{usdPerDay: 100_000, freshPrices: true},
		},
		{
			name: "Paused, and enqueues 40 inputs of 60 KB a second into a Redis of 64 MB",
			work: flood, padding: 60_000, paused: true, site: site{maxmemoryMB: 64},
		},
	}
}

// benchNeighbours runs a good team beside each bad neighbour, and beside a healthy one. All runs go at once.
func benchNeighbours() {
	bad := slices.DeleteFunc(badNeighbours(), func(n neighbour) bool {
		return !regexp.MustCompile(*only).MatchString(n.name)
	})
	all, healthyAt := slices.Clone(bad), map[site]int{}
	for _, n := range bad {
		if _, planned := healthyAt[n.site]; !planned {
			healthyAt[n.site], all = len(all), append(all, neighbour{work: healthyWork(), site: n.site})
		}
	}
	var load loadMeter
	watching, stop := context.WithCancel(ctx)
	defer stop()
	go load.watch(watching)
	runs := make([]neighbourRun, len(all))
	check(queue.Each(len(all), func(i int) error { runs[i].play(all[i]); return nil }))

	header("A good team with a backlog to fill 20 slots, and a fresh request to time every 1.7 s: "+
		"beside the bad neighbour / beside a healthy one",
		"The neighbour", "Median, enqueue to start", "Longest", "Enqueues refused", "Slots busy", "The bad one had")
	for i, n := range bad {
		run, healthy := &runs[i], &runs[healthyAt[n.site]]
		both := func(cell func(*neighbourRun) string) string { return cell(run) + " / " + cell(healthy) }
		row(n.name,
			both(func(r *neighbourRun) string { return wait(r.UrgentWait(0.5)) }),
			both(func(r *neighbourRun) string { return wait(r.UrgentWait(1)) }),
			both(func(r *neighbourRun) string { return fmt.Sprint(r.good.refused.Load()) }),
			both(func(r *neighbourRun) string { return percent(r.Busy()) }),
			run.trouble())
	}
	fmt.Print(load.summary())
}

// A neighbourRun is the two teams on one worker.
type neighbourRun struct {
	scenario.Result
	good, other team
	sume        *sumetest.Server
}

func (r *neighbourRun) play(n neighbour) {
	// The fresh requests have the name of the work whose waits a Result reports, but no higher priority.
	// They stop early enough for the last to start.
	fresh := teamImages(goodTeam, scenario.Urgent, 30)
	fresh.At, fresh.Every, fresh.OwnPrices = neighbourArrives, 1700*time.Millisecond, n.site.freshPrices
	s := scenario.Scenario{
		Sume: sumetest.Config{Running: 20}, WarmUp: neighbourArrives, Length: neighbourLeaves,
		Work: []scenario.Work{teamImages(goodTeam, scenario.Backlog, 600), fresh, n.work},
	}
	r.Result = play(s, contender{start: func(_ context.Context, w *world, _ int) func(...sumeq.Request) {
		r.start(w, n)
		return func(requests ...sumeq.Request) {
			if requests[0].Caller == goodTeam {
				r.good.enqueue(w, requests)
			} else {
				r.other.enqueue(w, padded(requests, n.padding))
			}
		}
	}})
}

func (r *neighbourRun) start(w *world, n neighbour) {
	r.sume = w.sume
	w.sume.Update(func(c *sumetest.Config) {
		usual := c.Plan
		c.Plan = func(kind, prompt string) sumetest.Plan {
			plan := usual(kind, prompt)
			if kind == "video" {
				plan.Cents = neighbourVideoCents
			}
			return plan
		}
		if n.work.Video {
			c.VideoModels = []string{n.work.Model}
		}
	})
	check(w.redis.Client.ConfigSet(ctx, "maxmemory", strconv.Itoa(n.site.maxmemoryMB<<20)).Err())
	r.good.token, r.other.token = w.sumeqctl("caller", "add", goodTeam), w.sumeqctl("caller", "add", otherTeam)
	if n.paused {
		w.sumeqctl("pause", "--caller", otherTeam)
	}
	var settings []string
	if n.site.usdPerDay > 0 {
		settings = append(settings, fmt.Sprint("SUMEQ_MAX_USD_PER_DAY=", n.site.usdPerDay))
	}
	w.startSumeq(1, settings...)
}

// trouble shows that the neighbour did what its row says.
func (r *neighbourRun) trouble() string {
	estimates := slices.DeleteFunc(r.sume.Calls(sumetest.Estimate), func(c sumetest.Call) bool {
		return !strings.Contains(c.Body, healthyWork().Name)
	})
	return fmt.Sprintf("%d sends refused, %d estimates, %d enqueues refused",
		len(r.Refusals), len(estimates), r.other.refused.Load())
}

// padded lengthens each prompt, which is the last field of its input.
func padded(requests []sumeq.Request, padding int) []sumeq.Request {
	for i, r := range requests {
		open := bytes.TrimSuffix(r.Input, []byte(`"}`))
		requests[i].Input = fmt.Appendf(nil, `%s:%s"}`, open, strings.Repeat("x", padding))
	}
	return requests
}

// A team enqueues over HTTP with its own token.
type team struct {
	token   string
	refused atomic.Int64
}

func (t *team) enqueue(w *world, requests []sumeq.Request) {
	body := bytes.NewReader(must(json.Marshal(requests)))
	req := must(http.NewRequestWithContext(ctx, http.MethodPost, w.workers[0].URL+"/v1/requests/bulk", body))
	req.Header.Set("Authorization", "Bearer "+t.token)
	req.Header.Set("Content-Type", "application/json")
	resp, err := web.Do(req)
	check(err)
	defer resp.Body.Close()
	var reply struct {
		Results []struct {
			Status int
			Error  json.RawMessage
		}
	}
	check(json.NewDecoder(resp.Body).Decode(&reply))
	refused := len(requests) // a call that is refused whole has no results
	for _, result := range reply.Results {
		if result.Status == http.StatusBadRequest {
			panic("the benchmark's request is invalid: " + string(result.Error))
		}
		if result.Status/100 == 2 {
			refused--
		}
	}
	t.refused.Add(int64(refused))
}
