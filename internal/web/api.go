package web

import (
	"context"
	"net/http"
	"reflect"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/sumeq/sumeq/internal/ops"
	"github.com/sumeq/sumeq/internal/ops/spend"
	"github.com/sumeq/sumeq/internal/ops/wire"
)

// serve returns the handler of an operation: it reads the input, runs the operation as the visitor, and writes the answer.
func (s *Server) serve(op *ops.Operation) handler {
	run := func(w http.ResponseWriter, r *http.Request, body []byte) error {
		if calls := s.limits.calls[op.Load]; calls != nil {
			if err := acquire(r.Context(), calls, 1); err != nil {
				return err
			}
			defer calls.Release(1)
		}
		in, out := reflect.New(op.In).Interface(), reflect.New(op.Out).Interface()
		if err := wire.Read(r, body, in); err != nil {
			return err
		} else if err := s.run(w, r, op, in, out); err != nil {
			return err
		}
		return writeAnswer(w, r, out)
	}
	switch {
	case wire.BodyOf(op.In) == nil:
		return withoutBody(func(w http.ResponseWriter, r *http.Request) error { return run(w, r, nil) })
	case op.Load == ops.Bulk:
		return withBody(s.limits.bulkBodies, int64(op.MaxBody()), run)
	}
	return withBody(s.limits.singleBodies, int64(op.MaxBody()), run)
}

func (s *Server) run(w http.ResponseWriter, r *http.Request, op *ops.Operation, in, out any) error {
	ctx, session := r.Context(), s.Service.As(visitorOf(r))
	if waiter, may := in.(ops.Waiter); !may || waiter.Waits() <= 0 {
		if op.Needs == ops.Operate || op.Needs == ops.ChangeRequests { // a client that hangs up must not leave a change half done
			ctx = context.WithoutCancel(ctx)
		}
		return session.Run(ctx, op, in, out)
	}
	if !s.limits.longPolls.TryAcquire(1) {
		return ops.NewProblem(http.StatusTooManyRequests, "this replica holds all the long polls that it can; repeat the call, or read without wait")
	}
	defer s.limits.longPolls.Release(1)
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(s.draining, cancel)()
	err := session.Run(ctx, op, in, out)
	if now, ended := s.authorize(w, r, op.Needs); ended != nil { // the token may have ended or changed meanwhile
		return ended
	} else if now != session.Who {
		return ops.NewProblem(http.StatusServiceUnavailable, "the token's role has changed; repeat the call")
	}
	return err
}

func writeAnswer(w http.ResponseWriter, r *http.Request, out any) error {
	status := http.StatusOK
	switch answer := out.(type) {
	case *ops.Nothing:
		w.WriteHeader(http.StatusNoContent)
		return nil
	case *jsontext.Value: // byte for byte
		return text(w, "application/json", *answer)
	case *ops.Enqueued:
		if answer.Created {
			status = http.StatusCreated
		}
	case *spend.Report:
		if r.URL.Query().Get("format") == "csv" {
			w.Header().Set("Content-Type", "text/csv; charset=utf-8")
			w.Header().Set("Content-Disposition", `attachment; filename="spend.csv"`)
			_ = answer.WriteCSV(w) // the caller has gone
			return nil
		}
	}
	return writeAs(w, "application/json", status, out)
}
