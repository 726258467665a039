// Package scenario describes the workloads by which the dispatcher is judged, and measures a
// run of one. The benchmark runs them on real processes. Virtual runs them on a virtual clock,
// through packages admission and lifecycle, so that hours take seconds.
package scenario

import (
	"fmt"
	"hash/fnv"
	"math/rand/v2"
	"strconv"
	"strings"
	"time"

	"github.com/sumeq/sumeq/request"
	"github.com/sumeq/sumeq/sumetest"
)

// A Scenario is a workspace and the work that is enqueued for it.
type Scenario struct {
	Name string
	// Sume gives the plan, the write budget and the delays. Refused writes count against the budget.
	Sume sumetest.Config
	// LaterRunning is the plan's running limit from half time on, if it changes.
	LaterRunning int
	Work         []Work
	// Length is how long it runs. Figures leave out the time before WarmUp, unless they say otherwise.
	Length, WarmUp time.Duration
	// Seed varies the times of the jobs.
	Seed uint64
}

// Work is a stream of like requests. Its name is their batch and their model.
type Work struct {
	Name     string
	Video    bool
	Priority request.Priority
	// Count requests are enqueued from At on: all at once, or one in each Every.
	Count     int
	At, Every time.Duration
	// Jobs take from half to one and a half times JobTime, or with Even exactly that.
	JobTime time.Duration
	Even    bool
	// Staggered cuts the first jobs short by a random share, as if the work had long been running.
	Staggered bool
	// OwnPrices gives each request a setting of its own, so that under a cap each needs an estimate.
	OwnPrices bool
	// Sit is how long Sume keeps each job queued even while it has free slots.
	Sit time.Duration
	// Fault answers all sends, or that share of them, until FaultEnds. It lasts for ever if that is zero.
	Fault      *sumetest.Fault
	FaultShare float64
	FaultEnds  time.Duration
}

// ID names a work's nth request.
func (w Work) ID(n int) string { return w.Name + "-" + strconv.Itoa(n) }

// Kind is the kind of its requests.
func (w Work) Kind() string {
	if w.Video {
		return "video"
	}
	return "image"
}

// EnqueuedAt is the time from the start until the nth request is enqueued.
func (w Work) EnqueuedAt(n int) time.Duration { return w.At + time.Duration(n)*w.Every }

// WorkOf returns the work that a request belongs to. For another application's job, which has no id, that is the first.
func (s Scenario) WorkOf(id string) (w Work, n int) {
	name, number, _ := strings.Cut(id, "-")
	n, _ = strconv.Atoi(number)
	for _, w := range s.Work {
		if w.Name == name {
			return w, n
		}
	}
	return s.Work[0], -1
}

// chance is a number from 0 to 1 that is the same for the same scenario and words.
func (s Scenario) chance(words ...any) float64 {
	h := fnv.New64()
	fmt.Fprint(h, words...)
	return rand.New(rand.NewPCG(s.Seed, h.Sum64())).Float64()
}

// Plan is the fate of a request's job. It is the same in every run.
func (s Scenario) Plan(id string) sumetest.Plan {
	w, n := s.WorkOf(id)
	share := 0.5 + s.chance(id)
	if w.Even {
		share = 1
	}
	if w.Staggered && n < s.Sume.Running {
		share *= s.chance(id, "stagger")
	}
	return sumetest.Plan{Time: time.Duration(share * float64(w.JobTime)), Cents: 4, Sit: w.Sit}
}

// FaultFor returns the fault, or nil, for a send of a request at that time since the start.
func (s Scenario) FaultFor(id string, at time.Duration) *sumetest.Fault {
	w, _ := s.WorkOf(id)
	if (w.FaultEnds > 0 && at >= w.FaultEnds) || (w.FaultShare > 0 && s.chance(id, at) >= w.FaultShare) {
		return nil
	}
	return w.Fault
}
