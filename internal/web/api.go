package web

import (
	"context"
	"errors"
	"net/http"
	"strconv"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/sumeq/sumeq/internal/store"
	"github.com/sumeq/sumeq/internal/validate"
	"github.com/sumeq/sumeq/request"
)

const maxWait = 10 * time.Minute

func (s *Server) enqueue(w http.ResponseWriter, r *http.Request, body []byte) error {
	req, err := validate.Parse(body)
	if err != nil {
		return err
	}
	o := s.Fleet.Store.EnqueueAs(r.Context(), callerOf(r), req)[0]
	if o.Err != nil {
		return o.Err
	}
	return writeJSON(w, statusOf(o), o.Record)
}

func statusOf(o request.Outcome) int {
	if o.Created {
		return http.StatusCreated
	}
	return http.StatusOK
}

func (s *Server) get(w http.ResponseWriter, r *http.Request) error {
	wait, err := waitOf(r)
	if err != nil {
		return err
	}
	e, err := s.record(r)
	if err == nil && wait > 0 && !e.State.Ended() {
		e, err = s.await(w, r, wait)
	}
	if err != nil {
		return err
	}
	return writeJSON(w, http.StatusOK, e.Record)
}

// record reads the request that the path names. To a caller, another's is like one that never was.
func (s *Server) record(r *http.Request) (*store.Entry, error) {
	return s.Fleet.Store.GetAs(r.Context(), callerOf(r), r.PathValue("id"))
}

// await returns the record once its request has ended, or as it stands when the wait is over.
func (s *Server) await(w http.ResponseWriter, r *http.Request, wait time.Duration) (*store.Entry, error) {
	if !s.limits.longPolls.TryAcquire(1) {
		return nil, newProblem(http.StatusTooManyRequests, "this replica holds all the long polls that it can; repeat the call, or read without wait")
	}
	defer s.limits.longPolls.Release(1)
	ctx, cancel := context.WithTimeout(r.Context(), wait)
	defer cancel()
	defer context.AfterFunc(s.draining, cancel)()
	e, _ := s.Fleet.Store.Wait(ctx, r.PathValue("id"))
	if _, err := s.authorize(w, r, readRequests); err != nil { // the token may have ended meanwhile
		return nil, err
	}
	if e != nil && e.State.Ended() {
		return e, nil
	}
	return s.record(r)
}

func waitOf(r *http.Request) (time.Duration, error) {
	text := r.URL.Query().Get("wait")
	if text == "" {
		return 0, nil
	}
	if _, err := strconv.Atoi(text); err == nil {
		text += "s"
	}
	wait, err := time.ParseDuration(text)
	if err != nil || wait < 0 || wait > maxWait {
		return 0, &request.InvalidError{Field: "wait", Reason: "must be a duration such as 30s, and at most 10m"}
	}
	return wait, nil
}

func (s *Server) cancel(w http.ResponseWriter, r *http.Request) error {
	e, err := s.record(r)
	if err == nil {
		e, err = s.Fleet.Store.Cancel(r.Context(), e.ID)
	}
	if err != nil {
		return err
	}
	return writeJSON(w, http.StatusOK, e.Record)
}

func (s *Server) batch(w http.ResponseWriter, r *http.Request) error {
	b, err := s.Fleet.Store.Batch(r.Context(), r.PathValue("name"), callerOf(r))
	if err != nil {
		return err
	}
	return writeJSON(w, http.StatusOK, b)
}

func (s *Server) capBatch(w http.ResponseWriter, r *http.Request, body []byte) error {
	var fields struct {
		Cents jsontext.Value `json:"usd_cents"`
	}
	var cents *int64
	if json.Unmarshal(body, &fields, json.RejectUnknownMembers(true)) != nil || json.Unmarshal(fields.Cents, &cents) != nil {
		return &request.InvalidError{Field: "usd_cents", Reason: `must be the body's only field, with whole cents as in {"usd_cents": 2500}, or null for no cap`}
	}
	name := r.PathValue("name")
	if err := s.Fleet.Store.CapBatch(r.Context(), name, callerOf(r), cents); err != nil {
		return err
	}
	b, err := s.Fleet.Store.Batch(r.Context(), name, callerOf(r))
	if errors.Is(err, request.ErrNotFound) { // its cap was all that it had
		b, err = request.Batch{Name: name}, nil
	}
	if err != nil {
		return err
	}
	return writeJSON(w, http.StatusOK, b)
}

func (s *Server) status(w http.ResponseWriter, r *http.Request) error {
	f, err := s.Fleet.Read(r.Context())
	if err != nil {
		return err
	}
	return writeJSON(w, http.StatusOK, f)
}
