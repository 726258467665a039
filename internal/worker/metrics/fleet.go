package metrics

import (
	"context"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/sumeq/sumeq/internal/admission"
	"github.com/sumeq/sumeq/internal/ops/status"
)

// fleet reads the shared state at each scrape. Every replica reports the same values, so take their max.
type fleet struct{ read Reader }

// Describe sends nothing, which makes this an unchecked collector.
func (fleet) Describe(chan<- *prometheus.Desc) {}

func (c fleet) Collect(out chan<- prometheus.Metric) {
	gauge := func(name, help string, value float64, labels prometheus.Labels) {
		out <- prometheus.MustNewConstMetric(prometheus.NewDesc("sumeq_"+name, help, nil, labels), prometheus.GaugeValue, value)
	}
	limit := func(name, help string, value *float64, labels prometheus.Labels) {
		if value != nil {
			gauge(name, help, *value, labels)
		}
	}
	ctx, cancel := context.WithTimeout(context.Background(), 3*time.Second)
	defer cancel()
	f, err := c.read(ctx)
	gauge("redis_up", "Whether this replica could read Redis for this scrape.", flag(err == nil), nil)
	if err != nil {
		return
	}

	for _, need := range (status.Facts{}).Possible() {
		gauge("needs_person", "What a person is needed for: how many requests, callbacks, holds or alerts, or else 1.",
			float64(f.Needs.Count(need.Reason)), prometheus.Labels{"reason": string(need.Reason)})
	}
	for state, n := range f.States {
		gauge("requests", "Stored requests.", float64(n), prometheus.Labels{"state": string(state)})
	}
	for priority, b := range f.Backlog {
		labels := prometheus.Labels{"priority": string(priority)}
		gauge("backlog", "Requests that have no job yet.", float64(b.Count), labels)
		gauge("backlog_oldest_seconds", "How long the oldest of them has waited.", b.OldestSeconds, labels)
		for _, kind := range admission.WaitKinds() {
			gauge("backlog_waiting", "Whether the oldest of them waits for this reason.",
				flag(admission.KindOf(f.Waiting[priority]) == kind),
				prometheus.Labels{"priority": string(priority), "reason": string(kind)})
		}
	}
	gauge("slots_held", "Unfinished jobs and sends in flight.", float64(f.Slots.Held), nil)
	gauge("slots_target", "Slots that the fleet holds under a backlog.", f.Slots.Target, nil)
	gauge("slots_reserved", "Running slots that long jobs must leave to high priority.", float64(f.Slots.Reserved), nil)
	limit("slots_running_limit", "Jobs that Sume runs at once.", f.Slots.RunningLimit, nil)
	for name, b := range map[string]admission.BudgetStatus{"writes": f.Writes, "reads": f.Reads} {
		labels := prometheus.Labels{"budget": name}
		gauge("budget_used", "Calls in the present window.", b.Used, labels)
		limit("budget_limit", "Calls allowed in a window.", b.Limit, labels)
	}
	for _, reason := range admission.Reasons() {
		held := false
		for _, h := range f.Holds {
			held = held || (h.Reason == reason && !h.Idle)
		}
		gauge("hold", "Whether work waits behind a hold of this reason.", flag(held), prometheus.Labels{"reason": string(reason)})
	}
	limit("balance_usd", "The money left at Sume, if the key can read it.", f.BalanceUSD, nil)
	money := func(prefix string, d status.Day, m status.Month, labels prometheus.Labels) {
		gauge(prefix+"charged_today_usd_cents", "Final bills of this UTC day.", float64(d.ChargedUSDCents), labels)
		gauge(prefix+"reserved_usd_cents", "The price of the jobs in flight.", float64(d.ReservedUSDCents), labels)
		if d.CapUSDCents != nil {
			gauge(prefix+"cap_usd_cents", "The daily cap.", float64(*d.CapUSDCents), labels)
		}
		gauge(prefix+"charged_this_month_usd_cents", "Bills of this UTC month.", float64(m.ChargedUSDCents), labels)
		if m.CapUSDCents != nil {
			gauge(prefix+"monthly_cap_usd_cents", "The monthly cap.", float64(*m.CapUSDCents), labels)
		}
	}
	money("", f.Today, f.Month, nil)
	for _, c := range append(f.Callers, status.Caller{Name: otherCallers, Use: f.Others}) {
		labels := prometheus.Labels{"caller": c.Name}
		money("caller_", c.Today, c.Month, labels)
		gauge("caller_backlog", "Requests that have no job yet.", float64(c.Backlog), labels)
	}
	gauge("callbacks_waiting", "Callbacks that are still being tried.", float64(f.Callbacks.Waiting), nil)
	gauge("callbacks_failed", "Callbacks that were given up, and not resent or dismissed.", float64(f.Callbacks.Failed), nil)
	gauge("copies_waiting", "Requests whose artifacts are yet to be copied.", float64(f.CopiesWaiting), nil)
	gauge("pauses", "Batches and callers that are paused.", float64(len(f.Pauses)), nil)
	gauge("queues_paused", "Queues that an operator has paused.", float64(len(f.Paused)), nil)
	gauge("replicas", "Live workers.", float64(len(f.Replicas)), nil)
	gauge("redis_memory_ratio", "Redis's used memory over its maxmemory, or 0 with no limit.", f.RedisMemoryShare, nil)
	out <- prometheus.MustNewConstMetric(
		prometheus.NewDesc("sumeq_spend_usd_cents_total", "Final captured amounts, for the whole fleet.", nil, nil),
		prometheus.CounterValue, float64(f.SpendUSDCents))
}

func flag(on bool) float64 {
	if on {
		return 1
	}
	return 0
}

// A Reader reads the fleet's state.
type Reader func(context.Context) (status.Fleet, error)
