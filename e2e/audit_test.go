//go:build long

package e2e

import (
	"cmp"
	"flag"
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sumeq/sumeq"
	"github.com/sumeq/sumeq/internal/lifecycle"
	"github.com/sumeq/sumeq/internal/store"
	"github.com/sumeq/sumeq/internal/store/queue"
	"github.com/sumeq/sumeq/internal/testing/rig"
	"github.com/sumeq/sumeq/internal/testing/testkit"
	"github.com/sumeq/sumeq/request"
	"github.com/sumeq/sumeq/sumetest"
)

var (
	auditRequests = flag.Int("audit.requests", 2000, "requests in the audit")
	auditKills    = flag.Int("audit.kills", 6, "kill -9s in the audit")
	auditSeed     = flag.Uint64("audit.seed", 1, "seed of the audit's schedule")
	auditMutants  = flag.Bool("audit.mutants", false, "check that the audit catches broken workers")
)

// TestAudit harms real workers and a real Redis while they work, and then checks the records against Sume's ledger.
// It keeps real time, since its freezes are set against a claim's life, which no haste shortens.
func TestAudit(t *testing.T) {
	t.Parallel()
	c := newChaos(t, testkit.RealTimeProgram(t, "worker"))
	c.run()
	require.Empty(t, c.findings())
}

// TestTheAuditCatchesABrokenWorker builds workers with one safeguard taken out.
func TestTheAuditCatchesABrokenWorker(t *testing.T) {
	if !*auditMutants {
		t.Skip("it runs only with -audit.mutants")
	}
	for _, m := range []struct{ name, file, sound, broken, finding string }{
		{"key", "tasks/submit.go", "e.IdempotencyKey, body)", "time.Now().String(), body)", "charged twice"},
		{"claim", "lifecycle/outcome.go", "case ownTask && r.Step == read.Step && sameGrant:", "case sameGrant || true:", "overwritten"},
		{"sweep", "lifecycle/sweep/sweep.go", "case s.WorkerLost:", "case false:", "never ended"},
		{"reservation", "lifecycle/grant.go", "r.PriceCents = p.PriceCents", "r.PriceCents = new(int64(0))", "cap passed"},
	} {
		t.Run(m.name, func(t *testing.T) {
			program := testkit.Mutant(t, m.file, m.sound, m.broken)
			c := newChaos(t, program)
			c.run()
			findings := c.findings()
			t.Log(findings)
			require.Contains(t, findings, m.finding)
		})
	}
}

// A finding is one broken promise: how often, and an example.
type finding struct {
	Count   int
	Example string
}

type findings map[string]finding

func (f findings) unless(kept bool, promise, example string, args ...any) {
	if !kept {
		f[promise] = finding{f[promise].Count + 1, fmt.Sprintf(example, args...)}
	}
}

func (c *chaos) findings() findings {
	f := c.found
	c.checkBooks(f)
	entries := map[string]*store.Entry{}
	for e, err := range c.Store.List(c.T.Context(), store.Filter{}) {
		require.NoError(c.T, err)
		entries[e.ID] = e
	}
	var recorded int64
	for id := range c.acknowledged {
		e := entries[id]
		f.unless(e != nil, "lost", "%s", id)
		if e == nil {
			continue
		}
		f.unless(e.State.Ended() && e.Step == lifecycle.None, "never ended", "%+v", *e)
		f.unless(!e.State.Ended() || e.State == fateOf(id) || (c.canceled[id] && e.State == sumeq.Canceled), "ended wrongly", "%+v", *e)
		f.unless(!c.canceled[id] || e.Cancel != "", "cancel forgotten", "%+v", *e)
		if first, seen := c.completedAt[id]; seen {
			f.unless(e.EndedAt.Equal(first), "overwritten", "%s completed at %s, and is now %+v", id, first, *e)
		}
		if e.CostUSDCents != nil {
			recorded += *e.CostUSDCents
		}
	}

	sends, bodies := c.Sends(), map[string]string{}
	for _, send := range sends {
		f.unless(cmp.Or(bodies[send.IdempotencyKey], send.Body) == send.Body, "bytes changed", "%+v after %s", send, bodies[send.IdempotencyKey])
		bodies[send.IdempotencyKey] = send.Body
	}
	charges := map[string]int{}
	for _, job := range c.Sume.Ledger() {
		f.unless(!job.Ended.IsZero(), "job abandoned", "%+v", job)
		if job.ChargedCents == 0 {
			continue
		}
		e := entries[job.Prompt]
		charges[job.Prompt]++
		f.unless(charges[job.Prompt] == 1, "charged twice", "%s", job.Prompt)
		f.unless(strings.Contains(bodies[job.IdempotencyKey], replacedMark) == c.replaced[job.Prompt], "wrong input bought", "%s", bodies[job.IdempotencyKey])
		f.unless(e != nil && e.JobID == job.ID && e.State == sumeq.Completed && (len(e.Artifacts) == 1) != hasNoResult(e.ID), "charged with no record", "%+v, %+v", job, e)
	}
	_, charged := c.Sume.Charged()
	status := c.Status()
	f.unless(recorded == charged && status.SpendUSDCents == charged, "cost differs", "records %d, counter %d, ledger %d", recorded, status.SpendUSDCents, charged)
	f.unless(status.Slots.Held == 0, "slot leaked", "%d held", status.Slots.Held)

	for _, p := range request.Priorities() {
		left := func() int { return queueInfo(c.Stack, queue.Submit(p)).Aggregating }
		rig.Until(10*time.Second, func() bool { return left() == 0 }) // asynq may only just have recovered a dead worker's task
		f.unless(left() == 0, "task left in its line", "%d in %s", left(), p)
	}

	previous := map[string]sumetest.Call{}
	for _, send := range sends {
		last := previous[send.Prompt]
		hint, _ := strconv.ParseFloat(last.RetryAfter, 64)
		f.unless(send.At.Sub(last.At) >= time.Duration(hint*float64(time.Second)), "sent early", "%+v after %+v", send, last)
		previous[send.Prompt] = send
	}
	for _, done := range c.replaced {
		c.harms[map[bool]string{true: "replaced", false: "too late to replace"}[done]]++
	}
	c.T.Logf("seed %d: %d requests, %d sends, %d charges for %d cents; ended as %v; harms %v",
		*auditSeed, len(c.acknowledged), len(sends), len(charges), charged, status.States, c.harms)
	return f
}
