package request

import (
	"encoding/json"
	"time"
)

// A Record is all that is known of one request.
type Record struct {
	ID       string            `json:"id"`
	Kind     string            `json:"kind"`
	Model    string            `json:"model"`
	State    State             `json:"state"`
	Priority Priority          `json:"priority"`
	Caller   string            `json:"caller"`
	Batch    string            `json:"batch"`
	Labels   map[string]string `json:"labels"`
	// Take and TakeOf are set for another try of a request: its number, from 2, and that request's ID.
	Take   int    `json:"take,omitzero"`
	TakeOf string `json:"take_of,omitzero"`
	// IdempotencyKey goes to Sume with every send.
	IdempotencyKey string `json:"idempotency_key"`
	// JobID is empty until Sume is known to have a job.
	JobID string `json:"job_id"`
	// Attempts counts the sends since the enqueue or the last redrive.
	Attempts  int        `json:"attempts"`
	Artifacts []Artifact `json:"artifacts"`
	// CostUSDCents is the captured amount. It is nil until Sume calls it
	// final, which can be a moment after the job completes.
	CostUSDCents *int64 `json:"cost_usd_cents"`
	// Result is what Sume's result held beside artifacts. It is kept only when
	// the job ended oddly, which Error then explains.
	Result json.RawMessage `json:"result,omitzero"`
	// Waiting says why a queued request is not being sent. It starts with one of these
	// words and a colon: turn, run_at, sume_wait, lookup, hold, cap, paused, no_worker.
	Waiting string `json:"waiting,omitzero"`
	// Error says why the request stopped, what it is retrying, or what is odd
	// about a job that completed.
	Error *Failure `json:"error"`
	// Dismissed means that a person has seen this failure or flaw, so it needs nobody any more.
	Dismissed bool         `json:"dismissed,omitzero"`
	Cancel    CancelStatus `json:"cancel,omitempty"`
	Callback  *Delivery    `json:"callback,omitzero"`
	// Save is the progress of copying the artifacts to SUMEQ_SAVE_URL. It is nil if none is due, or once all are
	// copied. After an erasure it is the progress of deleting the copies.
	Save *Delivery `json:"save,omitzero"`
	// Erasure is empty unless the request was erased.
	Erasure ErasureStatus `json:"erasure,omitempty" enum:"requested,done"`

	CreatedAt   time.Time `json:"created_at"`
	RunAt       time.Time `json:"run_at,omitzero"`
	ExpiresAt   time.Time `json:"expires_at,omitzero"`
	SubmittedAt time.Time `json:"submitted_at,omitzero"`
	// UpdatedAt is when State last changed.
	UpdatedAt time.Time `json:"updated_at"`
	EndedAt   time.Time `json:"ended_at,omitzero"`
}

// State is where a request stands.
type State string

// The states of a request.
const (
	Queued    State = "queued"    // no job is known yet
	Submitted State = "submitted" // Sume has the job
	Completed State = "completed" // the artifacts are ready
	Failed    State = "failed"    // Sume gave up and refunded
	Canceled  State = "canceled"  // at Sume, or before any job existed
	Expired   State = "expired"   // ExpiresAt passed with nothing bought
	Archived  State = "archived"  // stopped for a person
)

// States lists every State.
func States() []State {
	return []State{Queued, Submitted, Completed, Failed, Canceled, Expired, Archived}
}

// Ended reports whether the state stays as it is until a person acts.
func (s State) Ended() bool { return s != Queued && s != Submitted }

// CancelStatus says how far a cancel has come. It is empty when none was asked for.
type CancelStatus string

// The stages of a cancel.
const (
	CancelRequested CancelStatus = "requested"
	CancelDone      CancelStatus = "done"
	// CancelTooLate means that Sume had started the job, which runs on and is charged.
	CancelTooLate CancelStatus = "too_late"
)

// ErasureStatus says how far an erasure has come.
type ErasureStatus string

// The stages of an erasure. In both, the record has lost its input, labels, links and error text.
const (
	// ErasureRequested means that a job may still run, or that the saved copies are not deleted yet.
	ErasureRequested ErasureStatus = "requested"
	ErasureDone      ErasureStatus = "done"
)

// A Failure is a refusal by Sume, a job's own error, or a reason of sumeq's.
type Failure struct {
	// Action is "retry", "poll", "fix" or "alert".
	Action string `json:"action"`
	// Status is the HTTP status, or 0 when there was none.
	Status  int    `json:"status"`
	Code    string `json:"code"`
	Message string `json:"message"`
	// RequestID names the HTTP request to Sume's support.
	RequestID string `json:"request_id"`
	// OutcomeUnknown is true when a send went unanswered, so a job may exist.
	OutcomeUnknown bool `json:"outcome_unknown"`
}

// A Delivery is the progress of a request's latest callback, or of the copy of its artifacts.
type Delivery struct {
	State string `json:"state"`
	Error string `json:"error,omitempty"`
}

// The states of a Delivery.
const (
	DeliveryPending   = "pending"
	DeliveryDelivered = "delivered"
	DeliveryFailed    = "failed"
)
