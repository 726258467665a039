package web

import (
	"context"
	"errors"
	"fmt"
	stdlog "log"
	"net"
	"net/http"
	"time"

	"github.com/sumeq/sumeq/internal/base/shutdown"
	"github.com/sumeq/sumeq/internal/ops"
)

const (
	// idleTimeout is longer than the usual client's or balancer's, so that they close first.
	idleTimeout = 2 * time.Minute
	// longestLinger is how long a balancer gets to notice that a replica is leaving.
	longestLinger = 5 * time.Second
)

// Serve answers calls on listener until ctx ends, and returns at most drain later. From then on /readyz fails. After
// SIGTERM it lingers: it still takes calls, since a balancer may still send some. At last it answers every long
// poll, and gives the other calls in progress the rest of drain to finish.
func (s *Server) Serve(ctx context.Context, listener net.Listener, drain time.Duration) error {
	connections := connectionLimit()
	draining, answerLongPolls := context.WithCancel(context.WithoutCancel(ctx))
	defer answerLongPolls()
	s.limits, s.draining = newLimits(connections), draining
	s.leaving = func() bool { return ctx.Err() != nil }
	server := &http.Server{
		Handler: underPrefix(s.Prefix, s.handler()), ErrorLog: stdlog.New(s.Log, "", 0),
		ConnContext: rememberConn, ConnState: trackConn,
		// ReadTimeout covers the headers, and a body that no handler reads. A pacedBody moves
		// the deadline on, and net/http lifts it at the body's end, so long polls are not cut.
		ReadTimeout: maxStall, IdleTimeout: idleTimeout, MaxHeaderBytes: maxHeaderBytes,
	}
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(&boundedListener{Listener: listener, limit: connections}) }()
	select {
	case err := <-failed:
		return errors.Join(fmt.Errorf("serve HTTP: %w", err), server.Close())
	case <-ctx.Done():
	}
	grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), drain)
	defer cancel()
	if shutdown.Terminated(ctx) {
		time.Sleep(min(s.Service.DB.Haste.Of(longestLinger), drain/2))
	}
	answerLongPolls()
	if server.Shutdown(grace) != nil {
		return server.Close()
	}
	return nil
}

// ServeWithoutRedis stands in for Serve while a replica waits for Redis at its start: /healthz passes, and all else
// gets 503. stop closes the listener.
func ServeWithoutRedis(listener net.Listener) (stop func()) {
	mux := http.NewServeMux()
	mux.Handle("GET /healthz", handler(alive))
	mux.HandleFunc("/", func(w http.ResponseWriter, _ *http.Request) {
		writeProblem(w, ops.NewProblem(http.StatusServiceUnavailable, "this worker is waiting for Redis"))
	})
	server := &http.Server{Handler: mux, ReadTimeout: maxStall, MaxHeaderBytes: maxHeaderBytes}
	server.SetKeepAlivesEnabled(false)
	go server.Serve(listener) //nolint:errcheck // it ends at stop
	return func() {
		_ = server.Close()
		_ = listener.Close() // in case the server has yet to take it
	}
}
