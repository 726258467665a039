package metrics

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/sumeq/sumeq/internal/lifecycle"
	"github.com/sumeq/sumeq/internal/validate"
	"github.com/sumeq/sumeq/request"
)

// otherCallers stands for all that are not registered, whose names any producer can make up.
const otherCallers = "(other)"

// secondsBuckets are the round numbers that an objective may name, from an urgent picture to an overnight batch.
var secondsBuckets = []float64{0.1, 0.3, 0.5, 1, 2, 5, 10, 15, 20, 30, 45, 60, 120, 300, 600, 1800, 3600, 21600, 86400}

// Requests measures the requests whose end this worker has stored.
type Requests struct {
	duration, wait *prometheus.HistogramVec
	ended          *prometheus.CounterVec
}

func newRequests(with promauto.Factory) Requests {
	histogram := func(name, help string) *prometheus.HistogramVec {
		options := prometheus.HistogramOpts{Name: name, Help: help, Buckets: secondsBuckets}
		return with.NewHistogramVec(options, []string{"caller", "priority"})
	}
	return Requests{
		duration: histogram("sumeq_request_duration_seconds", "From a request's enqueue to its first end."),
		wait:     histogram("sumeq_queue_wait_seconds", "From when a request is due to the start of its first job."),
		ended: with.NewCounterVec(prometheus.CounterOpts{
			Name: "sumeq_requests_ended_total", Help: "Requests, by the state in which they first ended.",
		}, []string{"caller", "priority", "state"}),
	}
}

// Observe measures a request that has just ended. One that is redriven is not counted again.
func (m Requests) Observe(r *lifecycle.Request, registered map[string]validate.Rights) {
	caller, priority := r.Caller, string(r.Priority)
	if _, known := registered[caller]; !known && caller != request.DefaultCaller {
		caller = otherCallers
	}
	if r.Endings == 1 {
		m.duration.WithLabelValues(caller, priority).Observe(max(0, r.EndedAt.Sub(r.CreatedAt).Seconds()))
		m.ended.WithLabelValues(caller, priority, string(r.State)).Inc()
	}
	if !r.JobStartedAt.IsZero() && !r.HadEarlierJob() {
		from, until := r.Wait()
		m.wait.WithLabelValues(caller, priority).Observe(until.Sub(from).Seconds())
	}
}
