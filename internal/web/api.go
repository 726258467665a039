package web

import (
	"context"
	"net/http"
	"reflect"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/sumeq/sumeq/internal/base/traceparent"
	"github.com/sumeq/sumeq/internal/base/traceparent/w3c"
	"github.com/sumeq/sumeq/internal/ops"
	"github.com/sumeq/sumeq/internal/ops/spend"
	"github.com/sumeq/sumeq/internal/ops/wire"
	"github.com/sumeq/sumeq/request"
)

// serve returns the handler of an operation: it reads the input, runs the operation as the
// visitor, and writes the answer.
func (s *Server) serve(op *ops.Operation) handler {
	return func(w http.ResponseWriter, r *http.Request) error {
		in, out := reflect.New(op.In).Interface(), reflect.New(op.Out).Interface()
		if file := wire.StreamIn(in); file != nil {
			return withStream(file, op.MaxBody(), s.counted(op.Load, func(w http.ResponseWriter, r *http.Request) error {
				if err := wire.Read(r, nil, in); err != nil {
					return err
				}
				return s.run(w, r, op, in, out)
			}))(w, r)
		}
		waits := false
		err := s.withBodyOf(op, func(w http.ResponseWriter, r *http.Request, body []byte) error {
			return s.counted(op.Load, func(w http.ResponseWriter, r *http.Request) error {
				err := wire.Read(r, body, in)
				waiter, may := in.(ops.Waiter)
				if waits = may && waiter.Waits() > 0; err != nil || waits { // a wait must not keep its body's room
					return err
				}
				return s.run(w, r, op, in, out)
			})(w, r)
		})(w, r)
		if err == nil && waits {
			return s.longPoll(w, r, op, in, out)
		}
		return err
	}
}

func (s *Server) withBodyOf(op *ops.Operation, next bodyHandler) handler {
	switch {
	case wire.BodyOf(op.In) == nil:
		return withoutBody(func(w http.ResponseWriter, r *http.Request) error { return next(w, r, nil) })
	case op.Load == ops.Bulk:
		return withBody(s.limits.bulkBodies, op.MaxBody(), next)
	}
	return withBody(s.limits.singleBodies, op.MaxBody(), next)
}

func (s *Server) run(w http.ResponseWriter, r *http.Request, op *ops.Operation, in, out any) error {
	ctx := traceparent.With(r.Context(), w3c.Parse(r.Header.Get(traceparent.Name)))
	if op.Changes() { // a client that hangs up must not leave a change half done
		ctx = context.WithoutCancel(ctx)
	}
	if err := s.Service.As(visitorOf(r)).Run(ctx, op, in, out); err != nil {
		return err
	}
	return writeAnswer(w, r, out)
}

// longPoll runs an operation that waits. A worker that shuts down ends the wait.
func (s *Server) longPoll(w http.ResponseWriter, r *http.Request, op *ops.Operation, in, out any) error {
	room, size := s.limits.longPolls.of(r), int64(1)
	if many, is := in.(*ops.AwaitInput); is {
		size += int64(min(len(many.Body.IDs), ops.MaxIDs) / idsPerLongPoll)
	}
	if !room.tryTake(size) {
		return ops.NewProblem(http.StatusTooManyRequests, "this replica holds all the long polls that it can; repeat the call, or read without wait")
	}
	defer room.release(size)
	ctx, cancel := context.WithCancel(r.Context())
	defer cancel()
	defer context.AfterFunc(s.draining, cancel)()
	err := s.Service.As(visitorOf(r)).Run(ctx, op, in, out)
	if now, ended := s.authorize(w, r, op.Needs); ended != nil { // the token may have ended or changed meanwhile
		return ended
	} else if now != visitorOf(r) {
		return ops.Busy("the token's role has changed; repeat the call")
	} else if err != nil {
		return err
	}
	return writeAnswer(w, r, out)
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
	case *ops.Erased:
		if answer.Erasure != request.ErasureDone {
			status = http.StatusAccepted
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
