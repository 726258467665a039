// Package sheet reads a file of requests, as people really save it: JSON Lines, a
// JSON array, CSV or TSV. It checks every row, and touches nothing but the file.
package sheet

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"regexp"
	"time"
	"unicode/utf8"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/sumeq/sumeq/internal/validate"
	"github.com/sumeq/sumeq/request"
)

const (
	maxFileBytes = 1 << 30
	// maxErrors is how many bad rows are named before reading stops.
	maxErrors = 50
)

// Options say how to read a file.
type Options struct {
	Rules validate.Rules
	// Defaults fills the fields that a row leaves empty, and its Input the input fields.
	Defaults request.Request
	// Ignore lists columns to skip.
	Ignore []string
	// Zone is for times that name none. Without it they are refused.
	Zone *time.Location
}

// A Row is a checked request and its place in the file.
type Row struct {
	validate.Checked
	// Number is the row as a spreadsheet counts it, the line of JSON Lines, or the place in a JSON array.
	Number int
	// Alike is shared by rows that have no id of their own and the same kind and input.
	Alike string
}

var startsLikeJSON = regexp.MustCompile(`^\s*(\{\s*["}]|\[\s*[{\]])`)

// Read returns all of a file's rows, or none and an error with a line for each fault.
func Read(file io.Reader, opts Options) ([]Row, error) {
	data, err := io.ReadAll(io.LimitReader(transform.NewReader(file, unicode.BOMOverride(transform.Nop)), maxFileBytes+1))
	if err != nil {
		return nil, err
	}
	if err := checkText(data); err != nil {
		return nil, err
	}
	r := &reader{Options: opts}
	if len(opts.Defaults.Input) > 0 {
		if err := json.Unmarshal(opts.Defaults.Input, &r.defaultInput); err != nil {
			return nil, validate.JSONError("input", err)
		}
	}
	if startsLikeJSON.Match(data) {
		r.readJSON(data)
	} else {
		r.readTable(data)
	}
	r.nameRows()
	if len(r.rows)+len(r.errs) == 0 {
		return nil, errors.New("the file has no requests")
	}
	if r.givenUp() {
		r.errs = append(r.errs[:maxErrors], fmt.Errorf("stopped after %d errors", maxErrors))
	}
	if len(r.errs) > 0 {
		return nil, errors.Join(r.errs...)
	}
	return r.rows, nil
}

func checkText(data []byte) error {
	const remedy = `save it as "CSV UTF-8"`
	if len(data) > maxFileBytes {
		return errors.New("the file is larger than 1 GiB: split it")
	}
	if bytes.HasPrefix(data, []byte("PK\x03\x04")) || bytes.HasPrefix(data, []byte("\xd0\xcf\x11\xe0")) {
		return errors.New("this is a workbook (.xlsx, .xls or .ods), not text: " + remedy)
	}
	n := 0
	for line := range bytes.Lines(data) {
		// U+FFFD stands where the decoder, or an earlier program, lost a character.
		if n++; bytes.ContainsRune(line, utf8.RuneError) || bytes.IndexByte(line, 0) >= 0 {
			return fmt.Errorf("line %d is not UTF-8, or has a damaged character: %s", n, remedy)
		}
	}
	return nil
}

// fields is an input object. Its members are Sume's to define.
type fields map[string]jsontext.Value

type reader struct {
	Options
	defaultInput fields
	rows         []Row
	// unnamed lists the rows that have no id.
	unnamed []int
	errs    []error
}

func (r *reader) givenUp() bool { return len(r.errs) >= maxErrors }

func (r *reader) fail(number int, err error) {
	if e, ok := errors.AsType[*request.InvalidError](err); ok {
		r.errs = append(r.errs, fmt.Errorf("row %d, column %s: %s", number, e.Field, e.Reason))
	} else {
		r.errs = append(r.errs, fmt.Errorf("row %d: %w", number, err))
	}
}

// add fills a row's gaps from the defaults, and checks it.
func (r *reader) add(number int, req request.Request) {
	d := r.Defaults
	req.Kind, req.Priority, req.Batch = cmp.Or(req.Kind, d.Kind), cmp.Or(req.Priority, d.Priority), cmp.Or(req.Batch, d.Batch)
	req.Caller = cmp.Or(req.Caller, d.Caller)
	req.RunAt, req.ExpiresAt = cmp.Or(req.RunAt, d.RunAt), cmp.Or(req.ExpiresAt, d.ExpiresAt)
	req.CallbackURL, req.Labels = cmp.Or(req.CallbackURL, d.CallbackURL), withDefaults(req.Labels, d.Labels)
	var input fields
	if len(r.defaultInput) > 0 && json.Unmarshal(req.Input, &input) == nil && input != nil {
		req.Input, _ = json.Marshal(withDefaults(input, r.defaultInput)) // both parts are valid JSON
	}
	unnamed := req.ID == ""
	req.ID = cmp.Or(req.ID, "-")
	if req.Kind == "" {
		r.fail(number, &request.InvalidError{Field: "kind", Reason: "is required; --kind gives every row one"})
		return
	}
	checked, err := r.Rules.Check(req)
	if err != nil {
		r.fail(number, err)
		return
	}
	if unnamed {
		r.unnamed = append(r.unnamed, len(r.rows))
	}
	r.rows = append(r.rows, Row{Checked: checked, Number: number})
}

func withDefaults[M ~map[string]V, V any](own, defaults M) M {
	if len(own) == 0 {
		return defaults
	}
	for name, value := range defaults {
		if _, set := own[name]; !set {
			own[name] = value
		}
	}
	return own
}
