package web

import (
	"errors"
	"fmt"
	"net/http"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/sumeq/sumeq/internal/base/redact"
	"github.com/sumeq/sumeq/internal/store"
	"github.com/sumeq/sumeq/request"
)

// A problem is an RFC 9457 error document.
type problem struct {
	Type   string `json:"type"`
	Title  string `json:"title"`
	Status int    `json:"status"`
	Detail string `json:"detail"`
	// Field is the part of the request that was refused.
	Field string `json:"field,omitzero"`
}

func (p *problem) Error() string { return p.Detail }

func newProblem(status int, detail string) *problem {
	return &problem{Type: "about:blank", Title: http.StatusText(status), Status: status, Detail: detail}
}

func problemFor(err error) *problem {
	if p, ok := errors.AsType[*problem](err); ok {
		return p
	}
	if e, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return newProblem(http.StatusRequestEntityTooLarge, fmt.Sprintf("the body is larger than %d MiB; pass media by URL", e.Limit>>20))
	}
	status, field := http.StatusInternalServerError, ""
	switch e, invalid := errors.AsType[*request.InvalidError](err); {
	case invalid:
		status, field = http.StatusBadRequest, e.Field
	case errors.Is(err, request.ErrConflict):
		status, field = http.StatusConflict, "id"
	case errors.Is(err, request.ErrState):
		status = http.StatusConflict
	case errors.Is(err, request.ErrNotFound):
		status = http.StatusNotFound
	case errors.Is(err, store.ErrNotOwner):
		status = http.StatusForbidden
	case errors.Is(err, store.ErrOverShare):
		status = http.StatusTooManyRequests
	case errors.Is(err, request.ErrUnavailable), errors.Is(err, store.ErrNewer):
		status = http.StatusServiceUnavailable
	}
	p := newProblem(status, redact.Message(err.Error()))
	p.Field = field
	return p
}

func writeProblem(w http.ResponseWriter, p *problem) {
	switch p.Status {
	case http.StatusTooManyRequests, http.StatusServiceUnavailable:
		w.Header().Set("Retry-After", "1")
	case http.StatusUnauthorized, http.StatusForbidden, http.StatusRequestTimeout, http.StatusRequestEntityTooLarge:
		hangUp(w) // these leave the body unread
	}
	_ = writeAs(w, "application/problem+json", p.Status, p)
}

// lenientJSON passes on what a caller or Sume wrote, even where it is not strict JSON.
var lenientJSON = json.JoinOptions(jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true))

func writeJSON[T any](w http.ResponseWriter, status int, v T) error {
	return writeAs(w, "application/json", status, v)
}

func writeAs[T any](w http.ResponseWriter, contentType string, status int, v T) error {
	body, err := json.Marshal(v, lenientJSON)
	if err != nil {
		return err
	}
	w.Header().Set("Content-Type", contentType)
	w.WriteHeader(status)
	_, _ = w.Write(append(body, '\n')) // the caller has gone
	return nil
}
