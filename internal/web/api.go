package web

import (
	"context"
	"net/http"
	"strconv"
	"time"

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
	o := s.Fleet.Store.Enqueue(r.Context(), req)[0]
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
	var e *store.Entry
	if wait > 0 {
		if !s.limits.longPolls.TryAcquire(1) {
			return newProblem(http.StatusTooManyRequests, "this replica holds all the long polls that it can; repeat the call, or read without wait")
		}
		defer s.limits.longPolls.Release(1)
		ctx, cancel := context.WithTimeout(r.Context(), wait)
		defer cancel()
		defer context.AfterFunc(s.draining, cancel)()
		e, _ = s.Fleet.Store.Wait(ctx, r.PathValue("id"))
	}
	if e == nil || !e.State.Ended() { // time is up: answer with the record as it stands now
		if e, err = s.Fleet.Store.Get(r.Context(), r.PathValue("id")); err != nil {
			return err
		}
	}
	return writeJSON(w, http.StatusOK, e.Record)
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
	e, err := s.Fleet.Store.Cancel(r.Context(), r.PathValue("id"))
	if err != nil {
		return err
	}
	return writeJSON(w, http.StatusOK, e.Record)
}

func (s *Server) batch(w http.ResponseWriter, r *http.Request) error {
	b, err := s.Fleet.Store.Batch(r.Context(), r.PathValue("name"))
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
