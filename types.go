package sumeq

import "github.com/sumeq/sumeq/request"

// A Request asks for one Sume job. ID, Kind and Input are required; [request.Request] describes each field.
//
//	ID, Kind         string
//	Input            json.RawMessage // Sume's own body
//	Priority         Priority
//	Caller, Batch    string
//	Labels           map[string]string
//	RunAt, ExpiresAt time.Time
//	CallbackURL      string
type Request = request.Request

// A Record is all that is known of one request; [request.Record] has every field. Most callers read:
//
//	ID, JobID    string
//	State        State
//	Artifacts    []Artifact
//	CostUSDCents *int64   // nil until Sume calls it final
//	Error        *Failure // nil unless something went wrong
type Record = request.Record

// An Outcome is what became of one request of many: its Record, whether it was Created now, or its Err.
type Outcome = request.Outcome

// An Artifact is a file that a job made: its Type, its URL, and Sume's Raw object.
type Artifact = request.Artifact

// A Failure has the Action, Status, Code, Message and RequestID of a refusal, and says if the OutcomeUnknown.
type Failure = request.Failure

// A Batch has the Counts by state, the SpendUSDCents and the ETASeconds of the requests that share a batch name.
type Batch = request.Batch

// Needs lists what a person is needed for. Each has a Reason, a Count and a Text.
type Needs = request.Needs

// A Filter selects requests by their States, Code, Caller, Batch, Kind, Model, Priority and
// Labels, and by Since and Until.
type Filter = request.Filter

// A BatchFilter selects batches by their Caller and State.
type BatchFilter = request.BatchFilter

// Paging has the Limit of a page, and the Cursor that the last page gave.
type Paging = request.Paging

// A RequestPage has Requests, and a NextCursor that is empty on the last page.
type RequestPage = request.Page

// A BatchPage has Batches, and a NextCursor that is empty on the last page.
type BatchPage = request.BatchPage

// An InvalidError has the Field that a request was refused for, and the Reason.
type InvalidError = request.InvalidError

// State is where a request stands. Its method Ended is false for Queued and Submitted.
type State = request.State

// Priority orders the requests that wait for Sume.
type Priority = request.Priority

// The states of a request.
const (
	Queued    = request.Queued    // no job is known yet
	Submitted = request.Submitted // Sume has the job
	Completed = request.Completed // the artifacts are ready
	Failed    = request.Failed    // Sume gave up and refunded
	Canceled  = request.Canceled  // at Sume, or before any job existed
	Expired   = request.Expired   // ExpiresAt passed with nothing bought
	Archived  = request.Archived  // stopped for a person
)

// The priorities.
const (
	High    = request.High
	Default = request.Default
	Low     = request.Low
)

// The values of Batch.State.
const (
	BatchPaused      = request.BatchPaused
	BatchCapped      = request.BatchCapped
	BatchHeld        = request.BatchHeld
	BatchRunning     = request.BatchRunning
	BatchNeedsPerson = request.BatchNeedsPerson // only a person can lift its hold; or nothing runs, and some requests stopped
	BatchDone        = request.BatchDone
)

// The values of Record.Cancel.
const (
	CancelRequested = request.CancelRequested
	CancelDone      = request.CancelDone
	CancelTooLate   = request.CancelTooLate // the job runs on and is charged
)

// The values of Record.Erasure.
const (
	ErasureRequested = request.ErasureRequested // its job may still run, or its saved copies are not deleted yet
	ErasureDone      = request.ErasureDone
)

// Errors to test for with errors.Is.
var (
	ErrInvalid     = request.ErrInvalid     // any *InvalidError
	ErrConflict    = request.ErrConflict    // the ID has another kind or input
	ErrState       = request.ErrState       // not possible in the request's present state
	ErrNotFound    = request.ErrNotFound    // unknown, or expired
	ErrDenied      = request.ErrDenied      // the token is unknown, or lacks the right
	ErrUnavailable = request.ErrUnavailable // Redis or the worker is away, or Redis is nearly full; repeat the call
)
