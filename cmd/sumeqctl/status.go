package main

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/sumeq/sumeq/internal/admission"
	"github.com/sumeq/sumeq/internal/base/usd"
	"github.com/sumeq/sumeq/internal/cli"
	"github.com/sumeq/sumeq/internal/config"
	"github.com/sumeq/sumeq/internal/ops"
	"github.com/sumeq/sumeq/internal/ops/status"
	"github.com/sumeq/sumeq/request"
)

type statusCmd struct {
	Batch           string `help:"Show one batch's progress, spend and ETA."`
	config.Ceilings `embed:""`
}

func (c *statusCmd) Run(ctx context.Context, s *session) error {
	if c.Batch != "" {
		b, err := ops.GetBatch.Call(ctx, s.door, ops.Part{Name: c.Batch})
		if err != nil {
			return err
		}
		return s.printBatch(b)
	}
	if s.service != nil {
		s.service.Settings = c.Settings()
	}
	f, err := ops.Status.Call(ctx, s.door, ops.Nothing{})
	if err != nil {
		return err
	}
	if s.json {
		return cli.PrintJSON(s.Out, f)
	}
	fmt.Fprintln(s.Out, f.Needs)
	t := newTable(s.Out)
	for _, h := range f.Holds {
		cause := h.Code
		if h.Status != 0 || h.RequestID != "" {
			cause += fmt.Sprintf(" (HTTP %d, request_id %s)", h.Status, cmp.Or(h.RequestID, "none"))
		}
		t.row("HOLD", fmt.Sprintf("%s, on %s, since %s: %s", h.Reason, h.Work(), h.Since.Format(time.RFC3339), cause))
		t.row("", h.Remedy)
	}
	for _, w := range f.Warnings {
		t.row("ALERT", w.Code+": "+w.Remedy)
	}
	if len(f.Paused) > 0 {
		t.row("PAUSED", strings.Join(f.Paused, ", ")+": resume in the dashboard")
	}
	for _, account := range f.Pauses {
		t.row("PAUSED", account.String())
	}
	if f.RedisFull {
		t.row("REDIS FULL", fmt.Sprintf("%.0f%% of maxmemory is used, so new requests are refused: raise maxmemory, or shorten SUMEQ_RETENTION", f.RedisMemoryShare*100))
	}
	if len(f.Replicas) == 0 {
		t.row("NO WORKER", "nothing is sent or polled until one starts")
	}
	for _, p := range request.Priorities() {
		text := strconv.FormatInt(f.Backlog[p].Count, 10)
		if f.Backlog[p].Count > 0 {
			text += ", oldest waiting " + seconds(f.Backlog[p].OldestSeconds)
		}
		t.row("backlog "+string(p), text)
		if why := f.Waiting[p]; why != "" {
			t.row("", why)
		}
	}
	t.row("slots", fmt.Sprintf("%d held, aiming for %.0f; Sume runs %s and accepts %s%s", f.Slots.Held, f.Slots.Target,
		limit(f.Slots.RunningLimit), limit(f.Slots.TotalLimit), pause("its queue is full", f.Slots.FullSeconds)))
	if f.Slots.Reserved > 0 {
		t.row("", fmt.Sprintf("long jobs leave %d free for high priority", f.Slots.Reserved))
	}
	t.row("writes", budget(f.Writes))
	t.row("reads", budget(f.Reads))
	if f.WebhooksArrive {
		t.row("", "Sume's webhooks arrive, so polls are rare")
	}
	t.row("requests", ops.DescribeCounts(f.States))
	for _, code := range slices.Sorted(maps.Keys(f.Archived)) {
		t.row("archived", fmt.Sprintf("%d %s", f.Archived[code], code))
	}
	t.row("callbacks", fmt.Sprintf("%d waiting, %d failed", f.Callbacks.Waiting, f.Callbacks.Failed))
	if f.CopiesWaiting > 0 {
		t.row("copies", fmt.Sprintf("%d waiting", f.CopiesWaiting))
	}
	t.row("spend", usd.Format(f.SpendUSDCents))
	t.row("today", daysUse(f.Today))
	t.row("this month", monthsUse(f.Month))
	for _, c := range append(f.Callers, status.Caller{Name: "(other)", Use: f.Others}) {
		if (len(f.Callers) > 1 || !f.Others.IsIdle()) && !c.IsIdle() {
			t.row("caller "+c.Name, fmt.Sprintf("%s; %d waiting", daysUse(c.Today), c.Backlog))
			t.row("", "this month "+monthsUse(c.Month))
		}
	}
	if f.BalanceUSD != nil {
		t.row("balance", fmt.Sprintf("$%.2f", *f.BalanceUSD))
	}
	for _, r := range f.Replicas {
		t.row("replica", fmt.Sprintf("%s, pid %d, up %s", r.Host, r.PID, seconds(time.Since(r.Started).Seconds())))
	}
	return t.Flush()
}

func daysUse(d status.Day) string {
	charged, reserved := usd.Format(d.ChargedUSDCents), usd.Format(d.ReservedUSDCents)
	return fmt.Sprintf("%s charged and %s in flight%s", charged, reserved, under(d.CapUSDCents))
}

func monthsUse(m status.Month) string {
	return usd.Format(m.ChargedUSDCents) + " charged" + under(m.CapUSDCents)
}

func under(capCents *int64) string {
	if capCents == nil {
		return ""
	}
	return ", under a cap of " + usd.Format(*capCents)
}

func budget(b admission.BudgetStatus) string {
	return fmt.Sprintf("%.0f of %s in %.0fs%s", b.Used, limit(b.Limit), b.WindowSeconds, pause("throttled", b.PausedSeconds))
}

func limit(n *float64) string {
	if n == nil {
		return "(not known)"
	}
	return fmt.Sprintf("%.0f", *n)
}

func pause(why string, left float64) string {
	if left == 0 {
		return ""
	}
	return fmt.Sprintf("; %s, %s to wait", why, seconds(left))
}

func seconds(n float64) string {
	return time.Duration(n * float64(time.Second)).Round(time.Second).String()
}
