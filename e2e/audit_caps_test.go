//go:build long

package e2e

import (
	"cmp"
	"hash/crc32"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sumeq/sumeq"
	"github.com/sumeq/sumeq/internal/admission"
	"github.com/sumeq/sumeq/internal/base/usd"
	"github.com/sumeq/sumeq/internal/ops"
	"github.com/sumeq/sumeq/internal/ops/status"
	"github.com/sumeq/sumeq/sumetest"
)

// The audit runs under a cap on each level, all of which are reached while the harms go on.
var (
	auditFleet  = admission.Account{}
	auditCaller = admission.Account{Caller: "shop"}
	auditBatch  = admission.Account{Batch: "b4"}
)

const dearest = 40

func priceOf(id string) int64 { return []int64{3, 7, dearest}[crc32.ChecksumIEEE([]byte(id+"$"))%3] }

func lineOf(id string) admission.Line {
	n, _ := strconv.Atoi(strings.TrimPrefix(id, "r"))
	r := auditRequest(n)
	return admission.Line{Caller: cmp.Or(r.Caller, "default"), Batch: r.Batch}
}

func (c *chaos) setCaps() {
	avoidMidnight(5*time.Minute + time.Duration(*auditKills)*10*time.Second)
	demand := map[admission.Account]int64{}
	for n := range *auditRequests {
		id := auditRequest(n).ID
		for _, account := range lineOf(id).Accounts() {
			if fateOf(id) == sumeq.Completed {
				demand[account] += priceOf(id)
			}
		}
	}
	// About one request is canceled for each five that a short audit has, and far fewer in a long one.
	fleetShare := 0.95 - min(0.25, 500/float64(*auditRequests))
	c.caps = map[admission.Account]int64{auditCaller: demand[auditCaller] * 6 / 10, auditBatch: demand[auditBatch] * 7 / 10}
	c.caps[auditFleet] = int64(fleetShare * float64(demand[auditFleet]-demand[auditCaller]-demand[auditBatch]+c.caps[auditCaller]+c.caps[auditBatch]))
	c.Run("sumeqctl", "caller", "add", auditCaller.Caller, "--usd-per-day", usd.Format(c.caps[auditCaller])).OK(c.T)
	c.Run("sumeqctl", "cap", "--batch", auditBatch.Batch, usd.Format(c.caps[auditBatch])).OK(c.T)
}

// liftCaps checks each cap once work has come to rest against it, and then lifts it.
// It reports false if work never came to rest.
func (c *chaos) liftCaps() bool {
	if !c.checkCaps(auditFleet) {
		return false
	}
	delete(c.caps, auditFleet)
	for i, w := range c.workers {
		w.Kill()
		c.spawn(i)
	}
	if !c.checkCaps(auditCaller, auditBatch) {
		return false
	}
	c.Run("sumeqctl", "caller", "set", auditCaller.Caller, "--usd-per-day", "none").OK(c.T)
	c.Run("sumeqctl", "cap", "--batch", auditBatch.Batch, "none").OK(c.T)
	return true
}

func (c *chaos) checkCaps(accounts ...admission.Account) (rested bool) {
	rested = c.finishUntil(func(f status.Fleet) bool {
		return f.Today.ReservedUSDCents == 0 && !slices.ContainsFunc(accounts, func(a admission.Account) bool { return !holdsCap(f, a) })
	})
	for _, account := range accounts {
		peak, used := exposure(c.Sume.Ledger(), account)
		c.T.Logf("%s: a cap of %d cents, at most %d charged and in flight, %d in the end", account, c.caps[account], peak, used)
		c.found.unless(peak <= c.caps[account], "cap passed", "%s: %d of %d", account, peak, c.caps[account])
		c.found.unless(rested && c.caps[account]-used < dearest, "cap not used up", "%s: %d of %d", account, used, c.caps[account])
	}
	return rested
}

// exposure replays Sume's ledger, and returns the most that was ever charged or in flight for
// an account, and what is now.
func exposure(ledger []sumetest.Job, account admission.Account) (peak, now int64) {
	type change struct {
		at    time.Time
		cents int64
	}
	var changes []change
	for _, job := range ledger {
		if !account.Covers(lineOf(job.Prompt)) {
			continue
		}
		changes = append(changes, change{job.Created, priceOf(job.Prompt)})
		if !job.Ended.IsZero() && job.ChargedCents == 0 {
			changes = append(changes, change{job.Ended, -priceOf(job.Prompt)})
		}
	}
	slices.SortFunc(changes, func(a, b change) int { return cmp.Or(a.at.Compare(b.at), cmp.Compare(a.cents, b.cents)) })
	for _, c := range changes {
		now += c.cents
		peak = max(peak, now)
	}
	return peak, now
}

// checkBooks compares the books and the accounts with Sume's ledger, for each caller and batch.
func (c *chaos) checkBooks(f findings) {
	want, accounts := map[string]int64{}, map[admission.Account]int64{}
	for _, job := range c.Sume.Ledger() {
		line := lineOf(job.Prompt)
		want[line.Caller+","+line.Batch] += job.ChargedCents
		for _, a := range line.Accounts() {
			accounts[a] += job.ChargedCents
		}
	}
	report, err := ops.Spend.Call(c.T.Context(), c.Door, ops.SpendInput{By: []string{"caller", "batch"}})
	require.NoError(c.T, err)
	f.unless(len(report.Groups) == len(want) && report.NotFinal == 0, "books differ", "%+v", report)
	for _, g := range report.Groups {
		f.unless(g.USDCents == want[g.Name], "books differ", "%+v, and the ledger has %d", g, want[g.Name])
	}
	for account, ledger := range accounts {
		states, err := c.Ledger.Accounts(c.T.Context(), account)
		require.NoError(c.T, err)
		got, period := states[0], admission.ForLife
		if account.ChargedByDay() {
			period = admission.PerDay
		}
		f.unless(got.Charged[period] == ledger && got.Reserved == 0 && got.Unpriced == 0 && got.Queued == 0,
			"account differs", "%s has %+v, and the ledger %d", account, got, ledger)
	}
}
