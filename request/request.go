// Package request holds what a producer sends to sumeq and what it reads back.
// It has types only. Package sumeq exports the same types under the same names.
package request

import (
	"encoding/json"
	"time"
)

// A Request asks for one Sume job.
type Request struct {
	// ID is the producer's own name for the work: printable text of up to
	// 200 bytes. One ID buys at most one job.
	ID string `json:"id"`
	// Kind is "image", "video" or a name from the workers' SUMEQ_ROUTES.
	Kind string `json:"kind"`
	// Input is Sume's own request body, a JSON object.
	Input json.RawMessage `json:"input"`
	// Priority is Default when empty, or Low for a caller that may use no other.
	Priority Priority `json:"priority,omitempty"`
	// Caller is the team or service that the work is booked to. It is DefaultCaller when
	// empty. Callers share the slots evenly, and each may have a daily cap.
	Caller string `json:"caller,omitempty"`
	// Batch names a group whose progress and spend can be read together.
	Batch  string            `json:"batch,omitempty"`
	Labels map[string]string `json:"labels,omitempty"`
	// RunAt holds the request back until that time.
	RunAt time.Time `json:"run_at,omitzero"`
	// ExpiresAt forbids buying after that time. A job that exists is still followed.
	ExpiresAt time.Time `json:"expires_at,omitzero"`
	// CallbackURL gets the Record when the request ends or is archived.
	CallbackURL string `json:"callback_url,omitempty"`
}

// DefaultCaller is the caller of a request that names none.
const DefaultCaller = "default"

// Priority orders the requests that wait for Sume.
type Priority string

// High goes first. Low gets one send in five while Default waits too.
const (
	High    Priority = "high"
	Default Priority = "default"
	Low     Priority = "low"
)

// Priorities lists every Priority, most urgent first.
func Priorities() []Priority { return []Priority{High, Default, Low} }

// An Outcome is what became of one request of many.
type Outcome struct {
	// Record is the stored request, when Err is nil.
	Record Record
	// Created is false when the same request had been enqueued before.
	Created bool
	// Err is an *InvalidError, or wraps ErrConflict or ErrUnavailable.
	Err error
}
