package request

import "errors"

// Errors to test for with errors.Is.
var (
	// ErrInvalid matches every *InvalidError.
	ErrInvalid = errors.New("invalid request")
	// ErrConflict means that the ID is taken by another kind or input, or for a caller's token by another caller.
	ErrConflict = errors.New("already used with another kind or input, or by another caller")
	// ErrState means that the request is in no state for what was asked, as when one that has a job is to be replaced.
	ErrState = errors.New("not possible")
	// ErrNotFound means that nothing has that name, or that it has expired.
	ErrNotFound = errors.New("not found")
	// ErrDenied means that the token is unknown, or lacks the right. Nothing was changed.
	ErrDenied = errors.New("not allowed")
	// ErrUnavailable means that Redis or the worker is away, that Redis is nearly full, or that the caller has used its
	// share. Repeat the same call later: that is always safe.
	ErrUnavailable = errors.New("store unavailable")
)

// An InvalidError names the field that a request was refused for. Nothing was stored.
type InvalidError struct {
	// Field is a path such as "id" or "input.mode".
	Field  string
	Reason string
}

func (e *InvalidError) Error() string { return e.Field + ": " + e.Reason }

// Unwrap returns ErrInvalid.
func (e *InvalidError) Unwrap() error { return ErrInvalid }
