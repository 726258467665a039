package web

import (
	"cmp"
	"context"
	"net/http"
	"strconv"
	"time"

	"github.com/sumeq/sumeq/internal/web/query"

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
	return s.change(w, r, s.Fleet.Store.Cancel)
}

func (s *Server) redrive(w http.ResponseWriter, r *http.Request) error {
	return s.change(w, r, s.Fleet.Store.Redrive)
}

// change applies a change to the request that the path names, and answers with its record.
func (s *Server) change(w http.ResponseWriter, r *http.Request, apply func(ctx context.Context, id string) (*store.Entry, error)) error {
	e, err := s.record(r)
	if err == nil {
		e, err = apply(r.Context(), e.ID)
	}
	if err != nil {
		return err
	}
	return writeJSON(w, http.StatusOK, e.Record)
}

func (s *Server) replace(w http.ResponseWriter, r *http.Request, body []byte) error {
	req, err := validate.Parse(body)
	if err != nil {
		return err
	}
	id := r.PathValue("id")
	if validate.FoldID(cmp.Or(req.ID, id)) != validate.FoldID(id) {
		return &request.InvalidError{Field: "id", Reason: "must be left out, or be the path's"}
	}
	req.ID = id
	o := s.Fleet.Store.Replace(r.Context(), callerOf(r), req)[0]
	if o.Err != nil {
		return o.Err
	}
	return writeJSON(w, http.StatusOK, o.Record)
}

func (s *Server) input(w http.ResponseWriter, r *http.Request) error {
	input, err := s.Fleet.Store.InputAs(r.Context(), callerOf(r), r.PathValue("id"))
	if err != nil {
		return err
	}
	return text(w, "application/json", input)
}

func (s *Server) list(w http.ResponseWriter, r *http.Request) error {
	f, paging, err := query.Requests(r.URL.Query())
	if err != nil {
		return err
	}
	var page request.Page
	if confine(r, &f.Caller) {
		if page, err = s.Fleet.Store.Requests(r.Context(), f, paging); err != nil {
			return err
		}
	}
	return writeJSON(w, http.StatusOK, struct {
		Requests   []request.Record `json:"requests"`
		NextCursor *string          `json:"next_cursor"`
	}{page.Requests, nullable(page.NextCursor)})
}

// confine narrows a filter's caller to the token's own. It reports false if the filter names another, and so selects nothing.
func confine(r *http.Request, caller *string) bool {
	own := callerOf(r)
	*caller = cmp.Or(*caller, own)
	return own == "" || *caller == own
}

func nullable(text string) *string {
	if text == "" {
		return nil
	}
	return &text
}

func (s *Server) status(w http.ResponseWriter, r *http.Request) error {
	f, err := s.Fleet.Read(r.Context())
	if err != nil {
		return err
	}
	return writeJSON(w, http.StatusOK, f)
}
