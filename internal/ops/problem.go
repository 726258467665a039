package ops

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/sumeq/sumeq/internal/base/redact"
	"github.com/sumeq/sumeq/internal/ledger"
	"github.com/sumeq/sumeq/internal/lifecycle"
	"github.com/sumeq/sumeq/internal/store"
	"github.com/sumeq/sumeq/request"
)

// A Problem is an error as it travels: an RFC 9457 document. It matches the same errors as the one that it came from.
type Problem struct {
	Type   string `json:"type"`
	Title  string `json:"title"`
	Status int    `json:"status"`
	Detail string `json:"detail"`
	Code   string `json:"code,omitzero" doc:"The kind of error, for programs. One that is about HTTP itself has none"`
	Field  string `json:"field,omitzero" doc:"The part of the request that was refused"`

	// RetryAfter is how long a client should wait, if that is longer than usual.
	RetryAfter time.Duration `json:"-"`
	cause      error
}

// ErrSumeAway means that Sume could not be asked.
var ErrSumeAway = errors.New("cannot reach Sume")

// ErrBusy means that a worker has not begun the call. It is a request.ErrUnavailable.
var ErrBusy = fmt.Errorf("%w for now", request.ErrUnavailable)

// kinds has the errors that a Problem keeps, each before any wider one that it also matches.
var kinds = []struct {
	err    error
	code   string
	status int
}{
	{request.ErrInvalid, "invalid", http.StatusBadRequest},
	{request.ErrDenied, "denied", http.StatusForbidden},
	{request.ErrNotFound, "not_found", http.StatusNotFound},
	{request.ErrConflict, "conflict", http.StatusConflict},
	{lifecycle.ErrUnsettled, "unsettled", http.StatusConflict},
	{request.ErrState, "state", http.StatusConflict},
	{ErrSumeAway, "sume_away", http.StatusFailedDependency},
	{ledger.ErrOverShare, "over_share", http.StatusTooManyRequests},
	{ErrBusy, "busy", http.StatusServiceUnavailable},
	{request.ErrUnavailable, "unavailable", http.StatusServiceUnavailable},
	{store.ErrNewer, "newer", http.StatusServiceUnavailable},
}

// NewProblem returns a problem that has no code.
func NewProblem(status int, detail string) *Problem {
	return &Problem{Type: "about:blank", Title: http.StatusText(status), Status: status, Detail: detail}
}

// Busy returns the problem of a worker that has not begun a call.
func Busy(detail string) *Problem {
	p := ProblemOf(ErrBusy)
	p.Detail, p.cause = detail, nil
	return p
}

// ProblemOf describes an error, and is nil for none. It holds no secret.
func ProblemOf(err error) *Problem {
	if p, is := errors.AsType[*Problem](err); is || err == nil {
		return p
	}
	status, code := http.StatusInternalServerError, ""
	for _, kind := range slices.Backward(kinds) {
		if errors.Is(err, kind.err) {
			status, code = kind.status, kind.code
		}
	}
	p := NewProblem(status, redact.Message(err.Error()))
	p.Code, p.cause = code, err
	if e, invalid := errors.AsType[*request.InvalidError](err); invalid {
		p.Field = e.Field
	} else if code == "conflict" {
		p.Field = "id"
	}
	return p
}

func (p *Problem) Error() string { return p.Detail }

// Unwrap returns the error that the problem came from, or after a journey over HTTP one of the same kind.
func (p *Problem) Unwrap() error {
	if p.cause != nil {
		return p.cause
	} else if p.Code == "invalid" {
		_, reason, _ := strings.Cut(p.Detail, p.Field+": ")
		return &request.InvalidError{Field: p.Field, Reason: reason}
	}
	for _, kind := range kinds {
		if kind.code == p.Code {
			return kind.err
		}
	}
	return nil
}

// Err returns the problem as an error, which is nil for none.
func (p *Problem) Err() error {
	if p == nil {
		return nil
	}
	return cmp.Or[error](p.cause, p)
}

// keptReasons is how many of a list's or a change's problems are named.
const keptReasons = 10

// Reasons names the first few things that an operation had to leave.
type Reasons []string

func (r *Reasons) add(err error) {
	if len(*r) < keptReasons {
		*r = append(*r, redact.Message(err.Error()))
	}
}

// Err returns the reasons as one error, which is nil for none.
func (r Reasons) Err() error {
	if len(r) == 0 {
		return nil
	}
	return errors.New(strings.Join(r[:min(len(r), keptReasons)], "\n"))
}

func invalid(field, format string, args ...any) error {
	return &request.InvalidError{Field: field, Reason: fmt.Sprintf(format, args...)}
}
