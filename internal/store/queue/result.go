package queue

import (
	"errors"
	"time"

	"github.com/hibiken/asynq"

	"github.com/sumeq/sumeq/internal/base/redact"
)

// These are the errors with which a handler tells asynq what to do with its task.
// Their text is made valid UTF-8, since asynq could otherwise neither retry nor archive it.

// Again tells asynq to run the task after a wait. A task that has a group goes back to it first.
type Again struct {
	Wait   time.Duration
	Reason string
	// Failure counts in the dashboard. Waiting for a job does not.
	Failure bool
}

func (a Again) Error() string { return redact.Text(a.Reason, 1000) }

// Archive tells asynq to archive the task, and why.
type Archive string

func (a Archive) Error() string { return redact.Text(string(a), 1000) }

// Unwrap gives the error that asynq looks for.
func (Archive) Unwrap() error { return asynq.SkipRetry }

// IsFailure is asynq's IsFailure.
func IsFailure(err error) bool {
	a, ok := errors.AsType[Again](err)
	return !ok || a.Failure
}
