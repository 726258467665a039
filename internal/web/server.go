// Package web is a replica's HTTP face: the operations of package ops, health, metrics, the console and the
// dashboard. It finds out who calls, and bounds what calls may take.
package web

import (
	"context"
	"crypto/cipher"
	"net/http"
	"net/url"
	"reflect"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/rs/zerolog"

	"github.com/sumeq/sumeq/internal/db"
	"github.com/sumeq/sumeq/internal/ops"
	"github.com/sumeq/sumeq/internal/web/console"
)

// A Server holds what the handlers need.
type Server struct {
	Service              *ops.Service
	Metrics              prometheus.Gatherer
	APIToken, AdminToken string
	// WebhookSecret is empty if Sume's webhooks are off.
	WebhookSecret string
	Log           zerolog.Logger
	// Prefix is the path of SUMEQ_PUBLIC_URL, if that has one.
	Prefix string
	// Working reports whether the replica has started to take work.
	Working func() bool

	limits limits
	// seal encrypts the cookies.
	seal func() cipher.AEAD
	// leaving reports whether the replica has been told to stop.
	leaving func() bool
	// draining ends when it takes no more calls, which answers every waiter.
	draining context.Context
}

// A handler writes its reply, or returns an error that is sent as a problem document, or to a person as a page.
type handler func(http.ResponseWriter, *http.Request) error

func (h handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	switch err := h(w, r); {
	case err == nil:
	case wantsHTML(r):
		hangUp(w)
		console.ShowError(w, r, visitorOf(r), problemFor(err))
	default:
		writeProblem(w, problemFor(err))
	}
}

// infallible adapts a handler that writes its own errors.
func infallible(h http.Handler) handler {
	return func(w http.ResponseWriter, r *http.Request) error { h.ServeHTTP(w, r); return nil }
}

// An otherRoute is in the OpenAPI document, but is no operation of package ops. It is public unless it needs a right.
type otherRoute struct {
	ops.Operation
	handle handler
}

func (s *Server) otherRoutes() []otherRoute {
	metrics := infallible(promhttp.HandlerFor(s.Metrics, promhttp.HandlerOpts{}))
	document := sync.OnceValues(s.openAPI)
	return []otherRoute{
		{ops.Operation{Name: "metrics", Route: "GET /metrics", Needs: ops.ReadFleet, Summary: "Prometheus metrics"}, withoutBody(s.counted(ops.Report, metrics))},
		{ops.Operation{Name: "health", Route: "GET /healthz", Summary: "The process is alive"}, withoutBody(alive)},
		{ops.Operation{Name: "ready", Route: "GET /readyz", Summary: "Redis takes writes"}, withoutBody(s.ready)},
		{ops.Operation{
			Name: "sumeWebhook", Route: "POST " + WebhookPath, Summary: "Take one of Sume's signed webhooks, and poll its job now",
			Out: reflect.TypeFor[ops.Nothing](),
		}, s.webhook()},
		{ops.Operation{Name: "openapi", Route: "GET /openapi.yaml", Summary: "This document"}, withoutBody(func(w http.ResponseWriter, _ *http.Request) error {
			body, err := document()
			if err != nil {
				return err
			}
			return text(w, "application/yaml", body)
		})},
	}
}

// handler returns all the routes behind their guards.
func (s *Server) handler() http.Handler {
	s.seal = sync.OnceValue(s.newSeal)
	mux := http.NewServeMux()
	for _, op := range ops.All() {
		mux.Handle(op.Route, s.guard(op.Needs, s.serve(op)))
	}
	for _, rt := range s.otherRoutes() {
		if rt.Needs == ops.AnyToken {
			mux.Handle(rt.Route, rt.handle)
		} else {
			mux.Handle(rt.Route, s.guard(rt.Needs, rt.handle))
		}
	}
	s.routePages(mux)
	noRoute := withoutBody(func(w http.ResponseWriter, r *http.Request) error { mux.ServeHTTP(unrouted{w}, r); return nil })
	return logFailures(s.Log, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("X-Frame-Options", "DENY")
		if s.leaving() { // so that a client's next call goes to another replica
			w.Header().Set("Connection", "close")
		}
		if refused := checkHeaders(r); refused != nil {
			hangUp(w)
			writeProblem(w, refused)
		} else if _, err := url.ParseQuery(r.URL.RawQuery); err != nil { // Query would drop that parameter, and so widen a filter
			hangUp(w)
			writeProblem(w, ops.NewProblem(http.StatusBadRequest, "the query cannot be read: write a % as %25, and a ; as %3B"))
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
	writeProblem(u.ResponseWriter, ops.NewProblem(code, "no route has this method and path; write a / in an id as %2F, and see /openapi.yaml"))
}

func (unrouted) Write(p []byte) (int, error) { return len(p), nil }

// ready proves that Redis allows all that a worker does, and takes a write: a full or read-only one still answers PING.
func (s *Server) ready(w http.ResponseWriter, r *http.Request) error {
	if s.leaving() {
		return ops.NewProblem(http.StatusServiceUnavailable, "this worker is shutting down")
	}
	ctx, cancel := context.WithTimeout(r.Context(), 2*time.Second)
	defer cancel()
	if err := s.Service.DB.Prove(ctx); err != nil {
		return ops.NewProblem(http.StatusServiceUnavailable, db.Refused(err))
	}
	if !s.Working() {
		return ops.NewProblem(http.StatusServiceUnavailable, "the API key is not checked yet; the log says why")
	}
	if err := s.Service.DB.TryWrite(ctx); err != nil {
		return ops.NewProblem(http.StatusServiceUnavailable, "Redis does not take writes")
	}
	return text(w, "text/plain", []byte("ok\n"))
}

func alive(w http.ResponseWriter, _ *http.Request) error {
	return text(w, "text/plain", []byte("ok\n"))
}

func text(w http.ResponseWriter, contentType string, body []byte) error {
	w.Header().Set("Content-Type", contentType)
	_, _ = w.Write(body) // the caller has gone
	return nil
}
