// Package web is a replica's HTTP face: the producers' API, health, metrics, the
// console and the dashboard. It reads and writes Redis, and never calls Sume.
package web

import (
	"context"
	_ "embed"
	"net/http"
	"net/url"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/redis/go-redis/v9"
	"github.com/rs/zerolog"

	"github.com/sumeq/sumeq/internal/ops/status"
	"github.com/sumeq/sumeq/internal/store"
	"github.com/sumeq/sumeq/internal/validate"
	"github.com/sumeq/sumeq/internal/web/dashboard"
	"github.com/sumeq/sumeq/internal/web/link"
)

//go:embed openapi.yaml
var openAPI []byte

// A Server holds what the handlers need.
type Server struct {
	Redis                redis.UniversalClient
	Fleet                status.Reader
	Metrics              prometheus.Gatherer
	APIToken, AdminToken string
	// WebhookSecret is empty if Sume's webhooks are off.
	WebhookSecret string
	// SumeURL is the base URL, whose host may serve artifacts.
	SumeURL string
	Log     zerolog.Logger
	// Working reports whether the replica has started to take work.
	Working func() bool

	limits limits
	// draining ends when the replica begins to shut down, which answers every waiter.
	draining context.Context
}

// A handler writes its reply, or returns an error that is sent as a problem document.
type handler func(http.ResponseWriter, *http.Request) error

func (h handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if err := h(w, r); err != nil {
		writeProblem(w, problemFor(err))
	}
}

// infallible adapts a handler that writes its own errors.
func infallible(h http.Handler) handler {
	return func(w http.ResponseWriter, r *http.Request) error { h.ServeHTTP(w, r); return nil }
}

// A route is one operation of the OpenAPI document. A test holds the two together.
type route struct {
	pattern string
	need    right
	handle  handler
}

func (s *Server) routes() []route {
	metrics := infallible(promhttp.HandlerFor(s.Metrics, promhttp.HandlerOpts{}))
	return []route{
		{"POST /v1/requests", changeRequests, withBody(s.limits.singleBodies, validate.MaxRequestBytes, s.enqueue)},
		{"POST /v1/requests/bulk", changeRequests, withBody(s.limits.bulkBodies, maxBulkBytes, s.enqueueBulk)},
		{"GET /v1/requests/{id}", readRequests, withoutBody(s.get)},
		{"POST /v1/requests/{id}/cancel", changeRequests, withoutBody(s.cancel)},
		{"GET /v1/requests", readRequests, withoutBody(s.asScan(s.list))},
		{"GET /v1/requests/{id}/input", readRequests, withoutBody(s.asReport(s.input))},
		{"PUT /v1/requests/{id}", changeRequests, withBody(s.limits.singleBodies, validate.MaxRequestBytes, s.replace)},
		{"POST /v1/requests/{id}/redrive", changeRequests, withoutBody(s.redrive)},
		{"GET /v1/batches", readRequests, withoutBody(s.asReport(s.listBatches))},
		{"POST /v1/batches/{name}/pause", changeRequests, withoutBody(s.pauseBatch)},
		{"POST /v1/batches/{name}/resume", changeRequests, withoutBody(s.resumeBatch)},
		{"POST /v1/batches/{name}/cancel", changeRequests, withoutBody(s.asScan(s.cancelBatch))},
		{"POST /v1/batches/{name}/redrive", changeRequests, withoutBody(s.asScan(s.redriveBatch))},
		{"POST /v1/callers/{name}/pause", operate, withoutBody(changeCaller(s.Fleet.Store.Pause))},
		{"POST /v1/callers/{name}/resume", operate, withoutBody(changeCaller(s.Fleet.Store.Resume))},
		{"GET /v1/batches/{name}", readRequests, withoutBody(s.batch)},
		{"PUT /v1/batches/{name}/cap", changeRequests, withBody(s.limits.singleBodies, maxOtherBytes, s.capBatch)},
		{"GET /v1/status", readFleet, withoutBody(s.asReport(s.status))},
		{"POST " + WebhookPath, public, s.webhook()},
		{"GET /healthz", public, withoutBody(fixed("text/plain", []byte("ok\n")))},
		{"GET /readyz", public, withoutBody(s.ready)},
		{"GET /openapi.yaml", public, withoutBody(fixed("application/yaml", openAPI))},
		{"GET /metrics", readFleet, withoutBody(s.asReport(metrics))},
	}
}

// handler returns all the routes behind their guards.
func (s *Server) handler() http.Handler {
	mux := http.NewServeMux()
	for _, rt := range s.routes() {
		mux.Handle(rt.pattern, s.guard(rt.need, rt.handle))
	}
	mux.Handle(dashboard.Path, s.guard(operate, s.dashboard()))
	mux.Handle(link.Console, s.guard(operate, s.console()))
	mux.Handle("GET /{$}", withoutBody(infallible(http.RedirectHandler(link.Console, http.StatusFound))))
	noRoute := withoutBody(func(w http.ResponseWriter, r *http.Request) error { mux.ServeHTTP(unrouted{w}, r); return nil })
	return logFailures(s.Log, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("X-Frame-Options", "DENY")
		if refused := checkHeaders(r); refused != nil {
			hangUp(w)
			writeProblem(w, refused)
		} else if _, err := url.ParseQuery(r.URL.RawQuery); err != nil { // Query would drop that parameter, and so widen a filter
			hangUp(w)
			writeProblem(w, newProblem(http.StatusBadRequest, "the query cannot be read: write a % as %25, and a ; as %3B"))
		} else if _, pattern := mux.Handler(r); pattern == "" {
			noRoute.ServeHTTP(w, r)
		} else {
			mux.ServeHTTP(w, r)
		}
	}))
}

// unrouted turns the mux's own 404 and 405 into problem documents.
type unrouted struct{ http.ResponseWriter }

func (u unrouted) WriteHeader(code int) {
	writeProblem(u.ResponseWriter, newProblem(code, "no route has this method and path; write a / in an id as %2F, and see /openapi.yaml"))
}

func (unrouted) Write(p []byte) (int, error) { return len(p), nil }

// ready proves that Redis allows all that a worker does, and takes a write: a full or read-only one still answers PING.
func (s *Server) ready(w http.ResponseWriter, r *http.Request) error {
	ctx, cancel := context.WithTimeout(r.Context(), 2*time.Second)
	defer cancel()
	if err := s.Fleet.Store.Prove(ctx); err != nil {
		return newProblem(http.StatusServiceUnavailable, store.Refused(err))
	}
	if !s.Working() {
		return newProblem(http.StatusServiceUnavailable, "the API key is not checked yet; the log says why")
	}
	if err := s.Fleet.Store.TryWrite(ctx); err != nil {
		return newProblem(http.StatusServiceUnavailable, "Redis does not take writes")
	}
	return text(w, "text/plain", []byte("ok\n"))
}

func fixed(contentType string, body []byte) handler {
	return func(w http.ResponseWriter, _ *http.Request) error { return text(w, contentType, body) }
}

func text(w http.ResponseWriter, contentType string, body []byte) error {
	w.Header().Set("Content-Type", contentType)
	_, _ = w.Write(body) // the caller has gone
	return nil
}
