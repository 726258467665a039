// Package validate checks a new request, and fixes its canonical input and its
// idempotency key. Every way of enqueueing goes through it. It is pure.
package validate

import (
	"bytes"
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/sumeq/sumeq/internal/base/redact"
	"github.com/sumeq/sumeq/request"
)

// Limits on a request. Media goes by URL, and Sume's largest known field, 100,000
// characters of captions, is a tenth of the input limit.
const (
	MaxInputBytes   = 4 << 20
	MaxRequestBytes = MaxInputBytes + 1<<20
	maxDepth        = 64
	maxNameBytes    = 200
	maxLabels       = 32
	maxURLBytes     = 2048
)

// A Checked request is ready to store. Its Input is canonical.
type Checked struct {
	request.Request
	// Key is the same for two requests exactly when their id, kind and input are.
	Key string
	// Model and Prompt are the input's, cut short and safe to show.
	Model, Prompt string
	// Refs are the uploaded files that the input names.
	Refs []Ref
}

// Check is the one validation that every way of enqueueing goes through.
func (rules Rules) Check(r request.Request) (Checked, error) {
	r.Caller = cmp.Or(r.Caller, rules.Team)
	r.Priority = cmp.Or(r.Priority, rules.usualPriority(r.Caller))
	c := Checked{Request: r}
	err := cmp.Or(
		CheckID(r.ID),
		required("kind", r.Kind), rules.checkKind(r.Kind),
		c.canonicalize(),
		CheckPriority("priority", r.Priority), rules.checkCaller(r), CheckBatch(r.Batch), checkLabels(r.Labels),
		checkTimes(r.RunAt, r.ExpiresAt), rules.checkCallback(r.Caller, r.CallbackURL),
	)
	if err != nil {
		return Checked{}, err
	}
	return c.Keyed(), nil
}

// CheckSendable refuses, as Check would, a request that could not be part of a JSON body. It is much quicker.
func CheckSendable(r request.Request) error {
	if len(r.Input) > MaxInputBytes || !jsontext.Value(r.Input).IsValid() {
		return (&Checked{Request: r}).canonicalize()
	}
	for _, field := range [][2]string{{"kind", r.Kind}, {"priority", string(r.Priority)}, {"caller", r.Caller}, {"callback_url", r.CallbackURL}} {
		if !utf8.ValidString(field[1]) {
			return checkText(field[0], field[1])
		}
	}
	return cmp.Or(checkText("id", r.ID), checkText("batch", r.Batch), checkLabels(r.Labels), checkTimes(r.RunAt, r.ExpiresAt))
}

// canonicalize sorts the input's keys and drops its spacing. Numbers stay as written.
func (c *Checked) canonicalize() error {
	if len(c.Input) == 0 {
		return invalid("input", "is required")
	}
	if len(c.Input) > MaxInputBytes {
		return invalid("input", "is larger than %d MiB; upload media, or pass it by URL", MaxInputBytes>>20)
	}
	if tooDeep(c.Input) {
		return invalid("input", "is nested deeper than %d levels", maxDepth)
	}
	input, err := jsontext.AppendFormat(nil, c.Input, jsontext.ReorderRawObjects(true))
	if err != nil {
		return JSONError("input", err)
	}
	var known struct {
		Model  text `json:"model"`
		Prompt text `json:"prompt"`
		Mode   text `json:"mode"`
	}
	if input[0] != '{' || json.Unmarshal(input, &known) != nil {
		return invalid("input", "must be a JSON object")
	}
	if mode := strings.ToLower(strings.TrimSpace(string(known.Mode))); mode == "sync" || mode == "subscribe" {
		return invalid("input.mode", "%q would block a worker; leave it out, since sumeq waits for the job", mode)
	}
	c.Input, c.Model, c.Prompt = input, redact.Text(string(known.Model), 100), redact.Text(string(known.Prompt), 60)
	c.Refs = RefsIn(input)
	return checkRefs(c.Refs)
}

func tooDeep(input []byte) bool {
	if bytes.Count(input, []byte("{"))+bytes.Count(input, []byte("[")) <= maxDepth {
		return false
	}
	dec := jsontext.NewDecoder(bytes.NewBuffer(input))
	for dec.StackDepth() <= maxDepth {
		if _, err := dec.ReadToken(); err != nil {
			return false
		}
	}
	return true
}

// text is a string field of Sume's. Any other type is Sume's to refuse, and reads as empty.
type text string

func (t *text) UnmarshalJSON(data []byte) error {
	unquoted, err := jsontext.AppendUnquote(nil, data)
	if err == nil {
		*t = text(unquoted)
	}
	return nil
}

func required(field, value string) error {
	if strings.TrimSpace(value) == "" {
		return invalid(field, "is required")
	}
	return nil
}

// checkName is for text that must also stand in a URL's path.
func checkName(field, value string) error {
	if value == "." || value == ".." || value == "/" {
		return invalid(field, "%q cannot be part of a URL's path", value)
	}
	return checkText(field, value)
}

func checkText(field, value string) error {
	switch {
	case len(value) > maxNameBytes:
		return invalid(field, "is longer than %d bytes", maxNameBytes)
	case !utf8.ValidString(value) || strings.ContainsFunc(value, unicode.IsControl):
		return invalid(field, "must be printable UTF-8 text")
	}
	return nil
}

// CouldBeID reports whether a text may be some spelling of a request's id.
func CouldBeID(text string) bool { return len(text) <= 2*maxNameBytes && utf8.ValidString(text) }

// CheckID refuses an id that no request can have.
func CheckID(id string) error { return cmp.Or(required("id", FoldID(id)), checkName("id", id)) }

// CheckBatch refuses a name that no batch can have.
func CheckBatch(name string) error { return checkName("batch", name) }

// CheckPriority refuses an unknown priority in the named field.
func CheckPriority(field string, p request.Priority) error {
	if !slices.Contains(request.Priorities(), p) {
		return invalid(field, "%.40q is not high, default or low", p)
	}
	return nil
}

func checkLabels(labels map[string]string) error {
	if len(labels) > maxLabels {
		return invalid("labels", "has more than %d entries", maxLabels)
	}
	for _, name := range slices.Sorted(maps.Keys(labels)) {
		if name == "" {
			return invalid("labels", "has an empty name")
		}
		if err := cmp.Or(checkText("labels", name), checkText("labels."+name, labels[name])); err != nil {
			return err
		}
	}
	return nil
}

func checkTimes(runAt, expiresAt time.Time) error {
	inRange := func(field string, t time.Time) error {
		if !t.IsZero() && (t.Unix() < 0 || t.Year() > 2200) {
			return invalid(field, "must lie between 1970 and 2200")
		}
		return nil
	}
	if !runAt.IsZero() && !expiresAt.IsZero() && !expiresAt.After(runAt) {
		return invalid("expires_at", "must be later than run_at")
	}
	return cmp.Or(inRange("run_at", runAt), inRange("expires_at", expiresAt))
}

// WithID returns the request under another id, which must be valid.
func (c Checked) WithID(id string) Checked {
	if id == c.ID {
		return c
	}
	c.ID = id
	return c.Keyed()
}

// Keyed returns the request with the Key that goes with its id, kind and input.
func (c Checked) Keyed() Checked {
	c.Key = firstKey(c.ID, c.Kind, c.Input)
	return c
}
