package sumeclient

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/sumeq/sumeq/internal/base/redact"
)

// Codes for calls that got no error envelope from Sume.
const (
	CodeUnreachable = "unreachable"      // no connection was made, so nothing was sent
	CodeNoReply     = "no_reply"         // timed out, dropped or cut
	CodeUnreadable  = "unreadable_reply" // whole, but not Sume's JSON
)

// A Refusal is a call that did not do what was asked, or a job's own error.
// Its text is safe to log.
type Refusal struct {
	Status       int    `json:"-"`
	Code         string `json:"code"`
	Message      string `json:"message"`
	PublicReason string `json:"public_reason"`
	RequestID    string `json:"request_id"`
	// Retryable stays raw, so that junk cannot read as false.
	Retryable json.RawMessage `json:"retryable"`
	// HeaderWait and BodyWait are the two retry hints, in seconds.
	HeaderWait Number  `json:"-"`
	BodyWait   Number  `json:"retry_after_seconds"`
	Details    Details `json:"details"`
}

// Details holds the fields of error.details that sumeq acts on.
type Details struct {
	JobID        string `json:"job_id"`
	Job          Job    `json:"job"`
	Limits       Limits `json:"generation_limits"`
	RequiredUSD  Number `json:"required_usd"`
	AvailableUSD Number `json:"available_usd"`
	LimitUSD     Number `json:"limit_usd"`
	SpendUSD     Number `json:"spend_usd"`
	// ResetsAt is when a key's spend limit starts afresh.
	ResetsAt Timestamp `json:"resets_at"`
	// Errors are the complaints of an invalid_request.
	Errors []struct {
		Path    json.RawMessage `json:"path"`
		Message string          `json:"message"`
	} `json:"errors"`
}

// Final reports whether Sume said retryable: false.
func (f *Refusal) Final() bool { return string(f.Retryable) == "false" }

// JobID is the job that the refusal names, if any.
func (f *Refusal) JobID() string { return cmp.Or(f.Details.JobID, f.Details.Job.ID) }

func (f *Refusal) Error() string {
	return fmt.Sprintf("%s (HTTP %d, request_id %s): %s", f.Code, f.Status, cmp.Or(f.RequestID, "none"), f.Message)
}

// clean folds the reasons into Message and makes all text safe to show.
func (f *Refusal) clean() {
	parts := []string{f.Message}
	if f.PublicReason != "" && f.PublicReason != f.Code {
		parts = append(parts, f.PublicReason)
	}
	for _, e := range f.Details.Errors {
		parts = append(parts, strings.Trim(string(e.Path), `"`)+": "+e.Message)
	}
	f.Message = redact.Message(strings.TrimPrefix(strings.Join(parts, "; "), "; "))
	f.Code, f.RequestID = identifier(f.Code), identifier(f.RequestID)
}

// hide removes a key that a server echoed, whatever its prefix.
func (f *Refusal) hide(key string) {
	if f != nil && len(key) >= 8 {
		f.Message = strings.ReplaceAll(f.Message, key, "[key]")
	}
}

func identifier(s string) string { return redact.Text(s, 100) }
