package web

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/sumeq/sumeq/internal/record"
	"github.com/sumeq/sumeq/request"
)

const (
	maxBulkRequests = 1000
	maxBulkBytes    = 32 << 20
	maxWait         = 10 * time.Minute
	bodyTimeout     = 2 * time.Minute
)

func (s *Server) enqueue(w http.ResponseWriter, r *http.Request) error {
	body, err := readBody(w, r, record.MaxRequestBytes)
	if err != nil {
		return err
	}
	req, err := record.Parse(body)
	if err != nil {
		return err
	}
	o := s.Fleet.Store.Enqueue(r.Context(), req)[0]
	if o.Err != nil {
		return o.Err
	}
	return writeJSON(w, statusOf(o), o.Record)
}

// A bulkResult has the status and the body that the request would have got alone.
type bulkResult struct {
	Status int             `json:"status"`
	Record *request.Record `json:"record,omitzero"`
	Error  *problem        `json:"error,omitzero"`
}

func (s *Server) enqueueBulk(w http.ResponseWriter, r *http.Request) error {
	body, err := readBody(w, r, maxBulkBytes)
	if err != nil {
		return err
	}
	items, err := splitBulk(body)
	if err != nil {
		return err
	}
	results := make([]bulkResult, len(items))
	var parsed []request.Request
	var indexes []int
	for i, item := range items {
		if req, err := record.Parse(item); err != nil {
			results[i] = resultOf(request.Outcome{Err: err})
		} else {
			parsed, indexes = append(parsed, req), append(indexes, i)
		}
	}
	for n, o := range s.Fleet.Store.Enqueue(r.Context(), parsed...) {
		results[indexes[n]] = resultOf(o)
	}
	return writeJSON(w, http.StatusOK, struct {
		Results []bulkResult `json:"results"`
	}{results})
}

// splitBulk reads {"requests": [...]} or the bare array. It is lenient about each
// item, so that one bad request gets its own outcome and does not refuse the rest.
func splitBulk(body []byte) ([]jsontext.Value, error) {
	var bulk struct {
		Requests []jsontext.Value `json:"requests"`
	}
	lenient := json.JoinOptions(jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true), json.RejectUnknownMembers(true))
	var err error
	if jsontext.Value(body).Kind() == '[' {
		err = json.Unmarshal(body, &bulk.Requests, lenient)
	} else {
		err = json.Unmarshal(body, &bulk, lenient)
	}
	if err != nil {
		return nil, record.JSONError("", err)
	}
	if n := len(bulk.Requests); bulk.Requests == nil || n > maxBulkRequests {
		return nil, &request.InvalidError{Field: "requests", Reason: fmt.Sprintf("must be an array of at most %d requests, and has %d", maxBulkRequests, n)}
	}
	return bulk.Requests, nil
}

func resultOf(o request.Outcome) bulkResult {
	if o.Err != nil {
		p := problemFor(o.Err)
		return bulkResult{Status: p.Status, Error: p}
	}
	return bulkResult{Status: statusOf(o), Record: &o.Record}
}

func statusOf(o request.Outcome) int {
	if o.Created {
		return http.StatusCreated
	}
	return http.StatusOK
}

func readBody(w http.ResponseWriter, r *http.Request, limit int64) ([]byte, error) {
	if r.ContentLength > limit {
		return nil, &http.MaxBytesError{Limit: limit}
	}
	// A server-wide ReadTimeout would cut long waits too.
	_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(bodyTimeout))
	return io.ReadAll(http.MaxBytesReader(w, r.Body, limit))
}

func (s *Server) get(w http.ResponseWriter, r *http.Request) error {
	wait, err := waitOf(r)
	if err != nil {
		return err
	}
	var e *record.Entry
	if wait > 0 {
		ctx, cancel := context.WithTimeout(r.Context(), wait)
		defer cancel()
		defer context.AfterFunc(s.Draining, cancel)()
		e, _ = s.Fleet.Store.Wait(ctx, r.PathValue("id"))
	}
	if e == nil || !e.State.Ended() { // time is up: answer with the record as it stands now
		if e, err = s.Fleet.Store.Load(r.Context(), r.PathValue("id")); err != nil {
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
