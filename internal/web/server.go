// Package web is a replica's HTTP face: the producers' API, health, metrics and
// the dashboard. It reads and writes Redis, and never calls Sume.
package web

import (
	"context"
	_ "embed"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/sumeq/sumeq/internal/dashboard"
	"github.com/sumeq/sumeq/internal/status"
)

//go:embed openapi.yaml
var openAPI []byte

// A Server holds what the handlers need.
type Server struct {
	Fleet                status.Reader
	Metrics              prometheus.Gatherer
	APIToken, AdminToken string
	// Draining ends when the replica begins to shut down, which answers every waiter.
	Draining context.Context
}

// A route is one operation of the OpenAPI document. A test holds the two together.
type route struct {
	pattern string
	role    role
	handle  func(http.ResponseWriter, *http.Request) error
}

func (s *Server) routes() []route {
	metrics := promhttp.HandlerFor(s.Metrics, promhttp.HandlerOpts{})
	return []route{
		{"POST /v1/requests", producer, s.enqueue},
		{"POST /v1/requests/bulk", producer, s.enqueueBulk},
		{"GET /v1/requests/{id}", producer, s.get},
		{"POST /v1/requests/{id}/cancel", producer, s.cancel},
		{"GET /v1/batches/{name}", producer, s.batch},
		{"GET /v1/status", producer, s.status},
		{"GET /healthz", anyone, func(w http.ResponseWriter, _ *http.Request) error { return text(w, "text/plain", []byte("ok\n")) }},
		{"GET /readyz", anyone, s.ready},
		{"GET /openapi.yaml", anyone, func(w http.ResponseWriter, _ *http.Request) error { return text(w, "application/yaml", openAPI) }},
		{"GET /metrics", producer, func(w http.ResponseWriter, r *http.Request) error { metrics.ServeHTTP(w, r); return nil }},
	}
}

// Handler returns all the routes behind their guards.
func (s *Server) Handler() http.Handler {
	mux := http.NewServeMux()
	for _, rt := range s.routes() {
		mux.Handle(rt.pattern, s.guard(rt.role, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if err := rt.handle(w, r); err != nil {
				writeProblem(w, problemFor(err))
			}
		})))
	}
	mux.Handle(dashboard.Path, s.guard(operator, dashboard.New(s.Fleet.Redis, s.Fleet.Store)))
	mux.Handle("GET /{$}", http.RedirectHandler(dashboard.Path, http.StatusFound))
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("X-Frame-Options", "DENY")
		if _, pattern := mux.Handler(r); pattern == "" {
			w = unrouted{w}
		}
		mux.ServeHTTP(w, r)
	})
}

// unrouted turns the mux's own 404 and 405 into problem documents.
type unrouted struct{ http.ResponseWriter }

func (u unrouted) WriteHeader(code int) {
	writeProblem(u.ResponseWriter, newProblem(code, "no route has this method and path; write a / in an id as %2F, and see /openapi.yaml"))
}

func (unrouted) Write(p []byte) (int, error) { return len(p), nil }

// ready proves that Redis takes a write: a full or read-only one still answers PING.
func (s *Server) ready(w http.ResponseWriter, r *http.Request) error {
	ctx, cancel := context.WithTimeout(r.Context(), 2*time.Second)
	defer cancel()
	if err := s.Fleet.Redis.Set(ctx, "sumeq:ready", "", time.Minute).Err(); err != nil {
		return newProblem(http.StatusServiceUnavailable, "Redis does not take writes")
	}
	return text(w, "text/plain", []byte("ok\n"))
}

func text(w http.ResponseWriter, contentType string, body []byte) error {
	w.Header().Set("Content-Type", contentType)
	_, _ = w.Write(body) // the caller has gone
	return nil
}
