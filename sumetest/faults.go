package sumetest

import (
	"cmp"
	"encoding/json"
	"slices"
	"time"
)

// An Op is a kind of call.
type Op string

// The calls that the simulator serves.
const (
	Submit   Op = "submit"
	Status   Op = "status"
	GetJob   Op = "job"
	Result   Op = "result"
	Cancel   Op = "cancel"
	List     Op = "list"
	Balance  Op = "balance"
	Account  Op = "account"
	Estimate Op = "estimate"
	Download Op = "download"
	// An upload asks for its UploadURL, and then makes a Put to that.
	UploadURL Op = "upload_url"
	Put       Op = "put"
)

// A Fault replaces the answer to one call.
type Fault struct {
	// Accept lets the call take effect first: a submit makes its job, and is charged.
	Accept bool
	// Delay holds the answer back. A Fault with nothing else set is only late.
	Delay time.Duration
	// Linger keeps an accepted submit in progress for that long after its answer,
	// as when a proxy gives up before Sume has finished. See Config.OverlapsBuyTwice.
	Linger time.Duration
	// Drop closes the connection with no answer. Cut closes it in the middle of the body.
	Drop, Cut bool
	// FailJob makes the job of a submit fail when it has run.
	FailJob bool

	Status int
	// Code gives the answer Sume's error envelope. Without it the answer is Body.
	Code, Message string
	Body          string
	// RetryAfter is the retry-after header. BodyHint, Retryable and Details are JSON for the envelope.
	RetryAfter                   string
	BodyHint, Retryable, Details json.RawMessage
	// NameJob puts the accepted job's id in the details.
	NameJob bool
}

// Inject queues faults for the next calls of one kind, in order.
func (s *Server) Inject(op Op, faults ...Fault) {
	s.lock()
	defer s.mu.Unlock()
	s.faults[op] = append(s.faults[op], faults...)
}

// Script has f choose the fault, or nil, for every call that has none queued.
// It runs under the server's lock, so it must not call the server.
func (s *Server) Script(f func(Call) *Fault) {
	s.lock()
	defer s.mu.Unlock()
	s.script = f
}

// faultFor returns the zero Fault for a call that has none.
func (s *Server) faultFor(c Call) Fault {
	if queue := s.faults[c.Op]; len(queue) > 0 {
		s.faults[c.Op] = queue[1:]
		return queue[0]
	}
	if s.script != nil {
		return *cmp.Or(s.script(c), &Fault{})
	}
	return Fault{}
}

// A Call is one HTTP request that the simulator received.
type Call struct {
	Op Op
	At time.Time
	// Model is that of a submit, of an estimate, or of the job that the call is about.
	Model string
	// IdempotencyKey, Kind, Body and Prompt describe a submit, and JobID a call about a job.
	IdempotencyKey, Kind, Body, Prompt, JobID string

	// Keyed means that the call carried the API key.
	Keyed bool
	// The rest describes the answer.
	Status          int
	Code, RequestID string
	// RetryAfter is the retry-after header.
	RetryAfter string
}

// Calls returns the calls of one kind so far, oldest first.
func (s *Server) Calls(op Op) []Call {
	s.lock()
	defer s.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(s.calls), func(c Call) bool { return c.Op != op })
}
