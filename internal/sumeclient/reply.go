package sumeclient

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
)

// A Reply is what one call came to.
type Reply struct {
	// Status is the HTTP status, or 0 when none arrived.
	Status int
	// Refusal is nil when the call did what was asked.
	Refusal *Refusal
	Job     Job
	// PollAfter is Sume's poll hint, in seconds.
	PollAfter Number
	Rate      Rate
	Limits    Limits
	// KeyMark stands for the API key that the call was made with.
	KeyMark string
	// Jobs and NextCursor are a page of the job list.
	Jobs       []Job
	NextCursor string
	// Place is the answer to PlaceFor.
	Place Place

	requestID  string
	retryAfter Number
	bodyBytes  int
	account    accountData
	estimate   estimateData
}

// Rate is the request budget that a call drew on.
type Rate struct {
	Limit     Number `json:"limit,omitzero"`
	Remaining Number `json:"remaining,omitzero"`
	// Reset is in seconds from now.
	Reset Number `json:"reset,omitzero"`
}

// Limits is the workspace's job capacity and its use, by all applications.
type Limits struct {
	MaxRunning Number `json:"concurrency_limit,omitzero"`
	MaxQueued  Number `json:"queued_jobs_limit,omitzero"`
	Running    Number `json:"active_generation_jobs,omitzero"`
	Queued     Number `json:"queued_generation_jobs,omitzero"`
}

// data is the union of the success bodies of every route.
type data struct {
	accountData
	Job          Job     `json:"job"`
	JobID        string  `json:"job_id"`
	RequestID    string  `json:"request_id"`
	SumeStatus   string  `json:"sume_status"`
	Status       string  `json:"status"`
	Terminal     bool    `json:"terminal"`
	Result       *Result `json:"result"`
	NextPoll     Number  `json:"next_poll_after_seconds"`
	PollInterval Number  `json:"recommended_poll_interval_seconds"`
	Limits       Limits  `json:"generation_limits"`
	Jobs         []Job   `json:"jobs"`
	NextCursor   string  `json:"next_cursor"`
	Hold         struct {
		USD Number `json:"usd"`
	} `json:"usage"`
	estimateData
	Place
}

func parseHeader(status int, h http.Header) Reply {
	return Reply{
		Status: status,
		Rate: Rate{
			Limit:     parseNumber(h.Get("Ratelimit-Limit")),
			Remaining: parseNumber(h.Get("Ratelimit-Remaining")),
			Reset:     parseNumber(h.Get("Ratelimit-Reset")),
		},
		PollAfter:  parseNumber(h.Get("X-Sume-Poll-After")),
		requestID:  h.Get("X-Sume-Request-Id"),
		retryAfter: parseNumber(h.Get("Retry-After")),
	}
}

func parseReply(status int, h http.Header, body []byte) Reply {
	r := parseHeader(status, h)
	r.bodyBytes = len(body)
	var envelope struct {
		Data  *data    `json:"data"`
		Error *Refusal `json:"error"`
	}
	// A field of an unexpected type is skipped, and the rest is still read.
	err := json.Unmarshal(body, &envelope)
	if _, skipped := errors.AsType[*json.UnmarshalTypeError](err); err != nil && !skipped {
		return r.unreadable()
	}
	switch success := status/100 == 2; {
	case success && envelope.Data != nil:
		return r.with(envelope.Data)
	case !success && envelope.Error != nil && envelope.Error.Code != "":
		r.Limits = envelope.Error.Details.Limits
		return r.refused(envelope.Error)
	case !success && envelope.Error != nil:
		r = r.unreadable()
		r.Refusal.BodyWait = envelope.Error.BodyWait
		return r
	}
	return r.unreadable()
}

func (r Reply) with(d *data) Reply {
	r.Job, r.Limits, r.Jobs, r.NextCursor, r.Place = d.Job, d.Limits, d.Jobs, d.NextCursor, d.Place
	r.PollAfter = FirstNumber(d.NextPoll, r.PollAfter, d.PollInterval)
	r.Job.ID = cmp.Or(d.Job.ID, d.JobID)
	// In a success body request_id is the job's id.
	if r.Job.ID == "" && strings.HasPrefix(d.RequestID, "job_") {
		r.Job.ID = d.RequestID
	}
	r.Job.Status = cmp.Or(d.SumeStatus, d.Job.Status, strings.ToLower(d.Status))
	r.Job.Result = cmp.Or(d.Job.Result, d.Result)
	if r.Job.Error != nil {
		r.Job.Error.RequestID = cmp.Or(r.Job.Error.RequestID, r.requestID)
		r.Job.Error.clean()
	}
	r.Job.Terminal, r.Job.HoldUSD, r.account, r.estimate = d.Terminal, d.Hold.USD, d.accountData, d.estimateData
	return r
}

// RequestID names the HTTP request to Sume's support.
func (r Reply) RequestID() string { return identifier(r.requestID) }

func (r Reply) namesJob() bool  { return r.Job.ID != "" }
func (r Reply) hasStatus() bool { return r.Job.Status != "" }

// require refuses a success that lacks what the caller came for.
func (r Reply) require(whole func(Reply) bool) Reply {
	if r.Refusal == nil && !whole(r) {
		return r.unreadable()
	}
	return r
}

func (r Reply) unreadable() Reply {
	return r.failed(CodeUnreadable, fmt.Sprintf("HTTP %d with %d bytes that are not Sume's JSON", r.Status, r.bodyBytes))
}

func (r Reply) failed(code, message string) Reply {
	return r.refused(&Refusal{Code: code, Message: message})
}

func (r Reply) refused(f *Refusal) Reply {
	f.Status, f.HeaderWait = r.Status, r.retryAfter
	f.RequestID = cmp.Or(f.RequestID, r.requestID)
	if job := f.Details.Job.Error; job != nil && (f.Retryable == nil || string(f.Retryable) == "null") {
		f.Retryable = job.Retryable // the failed job inside the error decides
	}
	f.clean()
	r.Refusal = f
	return r
}
