package store

import (
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/sumeq/sumeq/internal/base/redact"
	"github.com/sumeq/sumeq/internal/base/usd"
	"github.com/sumeq/sumeq/internal/db"
	"github.com/sumeq/sumeq/internal/lifecycle"
	"github.com/sumeq/sumeq/internal/store/queue"
	"github.com/sumeq/sumeq/request"
)

// An Entry is a request as it is stored: its life cycle, its task, and its place in its line.
type Entry struct {
	lifecycle.Request
	Task
	// InLine means that the request's waits are over and its task lies in its group, so it may be granted.
	InLine bool `json:"in_line"`
	// Arrival orders its line. It is in microseconds, and stays the same through retries.
	Arrival int64 `json:"arrival"`
	// LargePriceKey is the price key of an input that is stored apart.
	LargePriceKey string `json:"price_key"`
	// Likeness is set for a file's row; see likeness.go.
	Likeness string `json:"likeness"`
	// EarlierCallbacks names the tasks of the callbacks that were undelivered when the request was reopened.
	EarlierCallbacks []queue.Task `json:"earlier_callbacks,omitempty"`
	// LastTake is the highest number that another try of the request has been given.
	LastTake int `json:"last_take"`
	// Size is what the record counts against its caller's share of Redis; see size.go.
	Size int64 `json:"size"`
	// Unknown keeps the fields that a later release has added.
	Unknown jsontext.Value `json:",embed"`

	snapshot `json:"-"`
}

// snapshot is what was read beside the entry, and what the writer means to do with its task.
type snapshot struct {
	rev string
	// input is set when it is small enough to be stored with the record. inputBytes is 0 once the input is freed.
	input      []byte
	inputBytes int
	// newBody is a large input that the next write must store.
	newBody []byte
	fate    taskFate
	// also is what the next write must do first, in the same step.
	also db.Writes
}

// Also has the next write of the entry make other writes in the same step.
func (e *Entry) Also(w db.Writes) { e.also = append(e.also, w...) }

// Rev changes with every write.
func (e *Entry) Rev() string { return e.rev }

// NamedCaller is the caller as it is stored: empty for the default one.
func (e *Entry) NamedCaller() string {
	if e.Caller == request.DefaultCaller {
		return ""
	}
	return e.Caller
}

// Summary is the cost and main artifacts in one line, without the URLs' queries.
func (e *Entry) Summary() string {
	parts := []string{"cost unknown"}
	if e.CostUSDCents != nil {
		parts[0] = usd.Format(*e.CostUSDCents)
	}
	for _, a := range e.MainArtifacts() {
		url, _, _ := strings.Cut(a.URL, "?")
		parts = append(parts, url)
	}
	return redact.Text(strings.Join(parts, " "), 1000)
}

// SmallInput is the input, if that is small enough to be read with the record.
func (e *Entry) SmallInput() []byte { return e.input }
