// Package scenario is the simulation: it plays a fleet on a virtual clock, so that hours take milliseconds.
//
// Every decision is made by the packages that the workers call: admission, lifecycle, sweep and loss. This package
// stands in only for what lies around them: Sume (sume.go), Redis (data.go), and the loops of the dispatcher and the
// handlers (dispatcher.go, handlers.go).
//
// A Scenario is a workload by which speed is judged. The benchmark plays the same ones on real processes.
// A Story is what a seed makes up: work, prices, caps, people and faults. Play checks the promises against it.
package scenario

import (
	"cmp"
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
	// Webhooks has Sume call the fleet when a job ends, until WebhooksEnd if that is set.
	Webhooks    bool
	WebhooksEnd time.Duration
	Work        []Work
	// Length is how long it runs. Figures leave out the time before WarmUp, unless they say otherwise.
	Length, WarmUp time.Duration
	// Seed varies the times of the jobs.
	Seed uint64
}

// Batching says which batches a work's requests are in.
type Batching int

// The possibilities.
const (
	OneBatch Batching = iota // it has the work's name
	NoBatch
	OwnBatches // each request has one of its own
)

// Work is a stream of like requests.
type Work struct {
	Name string
	// Caller is empty for the default one, and Model for one with the work's name.
	Caller, Model string
	Batching      Batching
	Video         bool
	Priority      request.Priority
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
	// DearEvery gives each nth request a setting that costs dearFactor times as much. 0 gives it to none.
	DearEvery int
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

// ModelName is the model of its requests.
func (w Work) ModelName() string { return cmp.Or(w.Model, w.Name) }

func (w Work) isDear(n int) bool { return w.DearEvery > 0 && n%w.DearEvery == 0 }

// Request returns its nth request.
func (w Work) Request(n int) request.Request { return w.version(n, 0) }

// version returns its nth request after that many changes of the prompt.
func (w Work) version(n, changes int) request.Request {
	r := request.Request{ID: w.ID(n), Kind: w.Kind(), Priority: w.Priority, Caller: cmp.Or(w.Caller, request.DefaultCaller)}
	switch w.Batching {
	case OneBatch:
		r.Batch = w.Name
	case OwnBatches:
		r.Batch = r.ID
	case NoBatch:
	}
	settings := ""
	if w.OwnPrices {
		settings = fmt.Sprintf(`"model_params":{"n":%d},`, n)
	} else if w.isDear(n) {
		settings = `"model_params":{"dear":true},`
	}
	r.Input = fmt.Appendf(nil, `{"model":%q,%s"prompt":%q}`, w.ModelName(), settings, r.ID+strings.Repeat("!", changes))
	return r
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
