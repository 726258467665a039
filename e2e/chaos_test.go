//go:build long

package e2e

import (
	"errors"
	"fmt"
	"hash/crc32"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sumeq/sumeq"
	"github.com/sumeq/sumeq/internal/admission"
	"github.com/sumeq/sumeq/internal/base/usd"
	"github.com/sumeq/sumeq/internal/fleet"
	"github.com/sumeq/sumeq/internal/ops/status"
	"github.com/sumeq/sumeq/internal/store"
	"github.com/sumeq/sumeq/internal/testing/rig"
	"github.com/sumeq/sumeq/internal/testing/testkit"
	"github.com/sumeq/sumeq/sumetest"
)

// chaos is the audit's schedule, and what its producer and operator have seen.
type chaos struct {
	*testkit.Stack
	program   string
	link      *rig.Link
	workers   [3]*rig.Worker
	addresses [3]string
	random    *rand.Rand
	harms     map[string]int
	// kills paces the producer, so that there is work in flight at every harm.
	kills atomic.Int64
	// sick means that one model answers every send with 503.
	sick *atomic.Bool

	// caps are those in force, in cents.
	caps map[admission.Account]int64
	// found has the promises that were seen broken during the run.
	found findings

	acknowledged map[string]bool
	// canceled holds the requests that had not ended when a cancel was acknowledged.
	canceled    map[string]bool
	completedAt map[string]time.Time
	// replaced holds the requests for which a new input was acknowledged.
	replaced map[string]bool
}

// fateOf is how a request ends unless it is canceled.
func fateOf(id string) sumeq.State {
	switch crc32.ChecksumIEEE([]byte(id)) % 100 {
	case 0:
		return sumeq.Archived
	case 1, 2:
		return sumeq.Failed
	}
	return sumeq.Completed
}

func hasNoResult(id string) bool { return crc32.ChecksumIEEE([]byte(id))%100 == 3 }

func newChaos(t *testing.T, program string) *chaos {
	t.Helper()
	faults := rand.New(rand.NewPCG(*auditSeed, 1)) // used under the simulator's lock
	s := testkit.NewReal(t, sume{
		Running: 400, Writes: 1_000_000, PollHint: 200 * time.Millisecond, CostDelay: 30 * time.Millisecond,
		ChecksBeforeKey: *auditSeed%2 == 1, RefusalsLeaveJob: *auditSeed%3 == 0, Replay200: *auditSeed%2 == 0,
		WebhookSecret: webhookSecret, OverlapsBuyTwice: true, ListLag: 10 * time.Second, Forgets402: *auditSeed%4 >= 2,
		Plan: func(_, id string) sumetest.Plan {
			plan := sumetest.Plan{Time: time.Duration(faults.IntN(400)) * time.Millisecond, Cents: priceOf(id), Fail: fateOf(id) == sumeq.Failed}
			if hasNoResult(id) {
				plan.Result = "null"
			}
			return plan
		},
	}, "--appendfsync", "always")
	s.DB.Haste = 0
	sick := new(atomic.Bool)
	s.Sume.Script(func(c sumetest.Call) *fault {
		if sick.Load() && strings.Contains(c.Body, `"model":"frail"`) {
			return new(refusal(503, "provider_capacity_exceeded"))
		}
		return randomFault(faults, c)
	})
	c := &chaos{
		Stack: s, sick: sick, program: program, link: s.Link(), random: rand.New(rand.NewPCG(*auditSeed, 2)), harms: map[string]int{}, found: findings{},
		acknowledged: map[string]bool{}, canceled: map[string]bool{}, completedAt: map[string]time.Time{}, replaced: map[string]bool{},
	}
	c.setCaps()
	for i := range c.workers {
		c.addresses[i] = rig.FreeAddr()
		c.spawn(i)
	}
	return c
}

func randomFault(random *rand.Rand, c sumetest.Call) *fault {
	if c.Op == sumetest.Submit && fateOf(c.Prompt) == sumeq.Archived {
		return new(refusal(400, "invalid_request"))
	}
	accept := c.Op == sumetest.Submit && random.IntN(2) == 0
	switch n := random.IntN(1000); {
	case n < 15:
		return &fault{Accept: accept, Drop: true}
	case n < 25:
		return &fault{Accept: true, Cut: true}
	case n < 35:
		return &fault{Accept: accept, Status: 502, Body: "<html>"}
	case n < 50:
		return &fault{Status: 503, Code: "overloaded", RetryAfter: "1.9"}
	case n < 51 && c.Op == sumetest.Submit:
		return &fault{Status: 429, Code: "rate_limited", RetryAfter: "0.3"}
	case n < 54 && accept: // a proxy gives up while Sume goes on
		return &fault{Accept: true, Status: 504, Body: "<html>", Linger: 8 * time.Second}
	case n < 60 && c.Op == sumetest.Submit:
		return &fault{Delay: 10 * time.Second}
	case n < 250 && c.Op == sumetest.Submit: // so that every kill and freeze meets sends in flight
		return &fault{Delay: time.Duration(random.IntN(1000)) * time.Millisecond}
	}
	return nil
}

func (c *chaos) spawn(i int) {
	var w *rig.Worker
	env := c.Env("REDIS_URL=redis://"+c.link.Addr, "SUMEQ_LOG_LEVEL=warn")
	if i > 0 { // so that a resend often comes from a worker with other settings
		env = append(env, "SUMEQ_LISTEN="+c.addresses[i], "SUMEQ_PUBLIC_URL=http://"+c.addresses[i], "SUME_WEBHOOK_SECRET="+webhookSecret)
	}
	if cents, capped := c.caps[auditFleet]; capped {
		env = append(env, "SUMEQ_MAX_USD_PER_DAY="+usd.Format(cents))
	}
	c.Until("a worker starts", func() bool { // it may exit if Redis fails just then
		w, _ = rig.StartWorker(c.T.TempDir(), env, c.program)
		return w != nil
	})
	c.T.Cleanup(w.Kill)
	c.workers[i] = w
}

func (c *chaos) run() {
	var producer sync.WaitGroup
	producer.Go(c.produce)
	others := []string{"freeze", "restart", "redis restart", "cut link", "lost replies", "slow link", "script flush", "dead key", "empty balance", "kill leader", "sick model"}
	for next := 0; c.harms["kill"] < *auditKills; {
		c.harm("kill")
		// The short audit meets each of the other harms once, and the long one every ten kills or so.
		for range max(c.random.IntN(3), (len(others)+*auditKills-1) / *auditKills) {
			if next%len(others) == 0 {
				c.random.Shuffle(len(others), func(i, j int) { others[i], others[j] = others[j], others[i] })
			}
			c.harm(others[next%len(others)])
			next++
		}
		c.redrive()
		c.kills.Add(1)
	}
	producer.Wait()

	// The harms are over, but not Sume's faults.
	if c.liftCaps() {
		c.finishUntil(func(f status.Fleet) bool { return f.States[sumeq.Queued] == 0 })
	}
}

// finishUntil waits until no job is open and the fleet is as wanted, for as long as anything still ends.
// It reports whether that came.
func (c *chaos) finishUntil(wanted func(status.Fleet) bool) bool {
	for left, since := int64(-1), time.Now(); time.Since(since) < 2*testkit.Patience; time.Sleep(time.Second) {
		redriven, f := c.redrive(), c.Status()
		jobs := f.States[sumeq.Submitted] + c.Redis.ZCard(c.T.Context(), "sumeq:index:costing").Val()
		if jobs == 0 && redriven == 0 && wanted(f) {
			return true
		} else if open := jobs + f.States[sumeq.Queued]; open != left {
			left, since = open, time.Now()
		}
	}
	return false
}

func (c *chaos) harm(name string) {
	c.harms[name]++
	pause := func(least, most int) { time.Sleep(time.Duration(least+c.random.IntN(most-least)) * time.Millisecond) }
	pause(200, 900)
	i := c.random.IntN(len(c.workers))
	switch w := c.workers[i]; name {
	case "kill":
		w.Kill()
		c.spawn(i)
	case "kill leader":
		if i = c.leader(); i >= 0 {
			c.workers[i].Kill()
			c.spawn(i)
		} else {
			c.harms[name]--
		}
	case "sick model": // it stays so through the next harms
		c.sick.Store(true)
		time.AfterFunc(10*time.Second, func() { c.sick.Store(false) })
	case "restart":
		w.Signal(syscall.SIGTERM)
		require.Zero(c.T, awaitExit(c.Stack, w), "%s\n%s", w.Cmd.ProcessState, w.Log())
		c.spawn(i)
	case "freeze": // all but one, for longer than their claims and the work that they held
		for _, frozen := range append(c.workers[:i:i], c.workers[i+1:]...) {
			frozen.Signal(syscall.SIGSTOP)
			defer frozen.Signal(syscall.SIGCONT)
		}
		pause(7000, 9000)
		c.noteCompleted()
	case "redis restart":
		require.NoError(c.T, c.Server.Restart())
	case "cut link":
		c.link.Down.Store(true)
		c.link.Cut()
		pause(500, 5000)
		c.link.Down.Store(false)
	case "lost replies":
		c.link.LoseReplies.Store(true)
		pause(100, 500)
		c.link.LoseReplies.Store(false)
	case "slow link":
		c.link.Delay.Store(int64(150 * time.Millisecond))
		pause(1000, 2000)
		c.link.Delay.Store(0)
	case "script flush":
		require.NoError(c.T, c.Redis.ScriptFlush(c.T.Context()).Err())
	case "dead key":
		c.Sume.Update(func(c *sume) { c.Key = "sume_live_other" })
		pause(1500, 3000)
		c.Sume.Update(func(c *sume) { c.Key = sumetest.DefaultKey })
	case "empty balance":
		topUp(c.Stack, 0)
		pause(1500, 3000)
		c.Sume.Update(func(c *sume) { c.BalanceCents = nil })
	}
}

// leader returns the index of the worker that is the dispatcher, or -1 if none becomes it.
func (c *chaos) leader() (i int) {
	rig.Until(10*time.Second, func() bool {
		leader, _ := c.Fleet.Leader(c.T.Context())
		overview, _ := c.Fleet.Overview(c.T.Context())
		i = slices.IndexFunc(c.workers[:], func(w *rig.Worker) bool {
			return slices.ContainsFunc(overview.Heartbeats, func(h fleet.Heartbeat) bool { return h.Name == leader.Name && h.PID == w.Cmd.Process.Pid })
		})
		return i >= 0
	})
	return i
}

// auditRequest is the nth request.
// They are spread over the priorities, three callers, two models, three prices and five batches.
func auditRequest(n int) sumeq.Request {
	r, model := testkit.Request(fmt.Sprint("r", n)), "m"
	r.Priority, r.Batch = []sumeq.Priority{sumeq.High, sumeq.Default, sumeq.Low}[n%3], []string{"", "b1", "b2", "b3", "b4"}[n%5]
	r.Caller = []string{"", "ads", "", "ads", "", "ads", "", "ads", "", "ads", "shop"}[n%11]
	if r.Batch == auditBatch.Batch {
		r.Caller = "ads" // so that neither of the two narrow caps can keep the other from being used up
	}
	if n%7 == 0 {
		model = "frail"
	}
	r.Input = raw(fmt.Sprintf(`{"model":%q,"prompt":%q,"quality":"%d"}`, model, r.ID, priceOf(r.ID)))
	return r
}

// noteCompleted remembers when the latest requests completed, which must never change.
func (c *chaos) noteCompleted() {
	var ids []string
	for _, member := range c.Redis.ZRange(c.T.Context(), "sumeq:index:completed", -5000, -1).Val() {
		ids = append(ids, strings.TrimLeft(member, "0123456789"))
	}
	for _, r := range c.Store.LoadMany(c.T.Context(), ids) {
		require.NoError(c.T, r.Err)
		if _, seen := c.completedAt[r.Entry.ID]; !seen {
			c.completedAt[r.Entry.ID] = r.Entry.EndedAt
		}
	}
}

// redrive is the operator, who sends again all that was archived for a passing cause.
func (c *chaos) redrive() int {
	var ids []string
	for e, err := range c.Store.List(c.T.Context(), store.Filter{States: []sumeq.State{sumeq.Archived}}) {
		if err == nil && e.Error.Code != "invalid_request" {
			ids = append(ids, e.ID)
		}
	}
	c.Store.UpdateMany(c.T.Context(), ids, func(e *store.Entry) error {
		if e.State != sumeq.Archived {
			return store.ErrUnchanged
		}
		return e.Redrive()
	})
	c.harms["redriven"] += len(ids)
	return len(ids)
}

// produce enqueues through the harmed link, repeats itself, and cancels and replaces a few.
func (c *chaos) produce() {
	ctx, random := c.T.Context(), rand.New(rand.NewPCG(*auditSeed, 3))
	client, _ := sumeq.Open("redis://" + c.link.Addr)
	defer client.Close()
	insist := func(call func() error) {
		for ctx.Err() == nil && errors.Is(call(), sumeq.ErrUnavailable) {
			time.Sleep(50 * time.Millisecond)
		}
	}
	perKill := *auditRequests / *auditKills
	for n := 0; n < *auditRequests && ctx.Err() == nil; time.Sleep(100 * time.Millisecond) {
		// It keeps at most one round of harms ahead, and never stands still.
		size := min(1+perKill/60, *auditRequests-n)
		if ahead := n/perKill - int(c.kills.Load()); ahead > 0 {
			size = 1
		} else if ahead < 0 {
			size = min(4*size, *auditRequests-n)
		}
		var batch []sumeq.Request
		for range size {
			batch, n = append(batch, auditRequest(n)), n+1
		}
		if repeated := auditRequest(random.IntN(n)); !c.replaced[repeated.ID] {
			batch = append(batch, repeated)
		}
		insist(func() error {
			outcomes, err := client.EnqueueMany(ctx, batch)
			for i, o := range outcomes {
				if o.Err == nil {
					c.acknowledged[batch[i].ID] = true
				}
			}
			return err
		})
		if id := fmt.Sprint("r", n-1-random.IntN(min(n, 10*size))); random.IntN(2) == 0 && !c.canceled[id] {
			insist(func() error {
				rec, err := client.Cancel(ctx, id)
				c.canceled[id] = rec.Cancel != ""
				return err
			})
		}
		// The newest requests are those that are being granted and sent right now.
		r := auditRequest(n - 1 - random.IntN(min(n, 2*size)))
		r.Input = raw(strings.TrimSuffix(string(r.Input), "}") + "," + replacedMark + "}")
		if !c.canceled[r.ID] {
			insist(func() error {
				_, err := client.Replace(ctx, r)
				c.replaced[r.ID] = err == nil
				return err
			})
		}
	}
}

// replacedMark is the field by which a replaced input differs.
const replacedMark = `"metadata":{}`
