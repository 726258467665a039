// Package metrics defines what Prometheus scrapes. No label takes its value from a request or from Sume's text.
package metrics

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

// Counters are one replica's own. Sum them over the fleet.
type Counters struct {
	Answers   *prometheus.CounterVec
	Waits     prometheus.Histogram
	Callbacks *prometheus.CounterVec
	Recovered prometheus.Counter
	Requests  Requests
}

// New returns a replica's counters, and a registry that has them and the fleet's gauges.
func New(reader Reader) (*Counters, *prometheus.Registry) {
	registry := prometheus.NewRegistry()
	registry.MustRegister(fleet{reader}, collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	with := promauto.With(registry)
	return &Counters{
		Answers: with.NewCounterVec(prometheus.CounterOpts{
			Name: "sumeq_answers_total", Help: "Answers from Sume. A code that the policy does not name is counted as other.",
		}, []string{"call", "code", "action"}),
		Waits: with.NewHistogram(prometheus.HistogramOpts{
			Name: "sumeq_retry_wait_seconds", Help: "Waits before a submit is repeated.",
			Buckets: []float64{1, 2, 5, 15, 30, 60, 300},
		}),
		Callbacks: with.NewCounterVec(prometheus.CounterOpts{
			Name: "sumeq_callback_attempts_total", Help: "Callback attempts: delivered, retried, or failed for good.",
		}, []string{"result"}),
		Recovered: with.NewCounter(prometheus.CounterOpts{
			Name: "sumeq_recovered_total", Help: "Requests taken over from a replica that went silent.",
		}),
		Requests: newRequests(with),
	}, registry
}
