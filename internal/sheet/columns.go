package sheet

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/sumeq/sumeq/internal/validate"
	"github.com/sumeq/sumeq/request"
)

var requestColumns = []string{"id", "kind", "input", "priority", "caller", "batch", "labels", "run_at", "expires_at", "callback_url"}

// inputColumns are the fields of Sume's image and video routers, with their types.
var inputColumns = func() map[string]converter {
	columns := map[string]converter{"aspect_ratio": asRatio, "image_size": asSize, "generate_audio": asBool}
	for _, group := range []struct {
		convert converter
		names   string
	}{
		{asText, `model prompt mode project_id webhook_url task background quality resolution rendering_speed output_format
			bitrate_mode image_url first_frame_url end_image_url last_frame_url video_url audio_url mask_url mask_image_url`},
		{asNumber, `duration duration_seconds num_images`},
		{asURLs, `image_urls input_urls reference_image_urls reference_video_urls reference_audio_urls`},
		{asJSON, `metadata model_params captions frame_images input_references`},
	} {
		for name := range strings.FieldsSeq(group.names) {
			columns[name] = group.convert
		}
	}
	return columns
}()

var (
	spacedDot = regexp.MustCompile(`\s*\.\s*`)
	camelCase = regexp.MustCompile(`^[a-z].*[A-Z]`)
)

// columnName turns a header into a field of the request, input.NAME or label.NAME. It reports false for any other.
func columnName(header string) (string, bool) {
	written := strings.Join(strings.Fields(spacedDot.ReplaceAllString(header, ".")), "_")
	name := strings.ToLower(written)
	plain := strings.ReplaceAll(name, "-", "_")
	prefix, rest, _ := strings.Cut(name, ".")
	switch {
	case slices.Contains(requestColumns, plain):
		return plain, true
	case inputColumns[plain] != nil:
		return "input." + plain, true
	}
	// Capitals from a heading style are dropped, but those of camelCase are meant.
	if _, field, _ := strings.Cut(written, "."); camelCase.MatchString(field) {
		name = prefix + "." + field
	}
	return name, rest != "" && (prefix == "input" || prefix == "label")
}

func knownColumns(cells []string) (n int) {
	for _, cell := range cells {
		if len(cell) > 100 || strings.ContainsAny(cell, ",;\t|") { // not a name, or split by the wrong separator
			continue
		}
		if _, known := columnName(cell); known {
			n++
		}
	}
	return n
}

// A column has no name when it is ignored or has no header.
type column struct{ name, header string }

func (r *reader) ignored(name string) bool {
	return slices.ContainsFunc(r.Ignore, func(s string) bool { n, _ := columnName(s); return n == name })
}

func (r *reader) columns(header tableRow) []column {
	columns := make([]column, len(header.cells))
	seen := map[string]bool{}
	for i, cell := range header.cells {
		name, known := columnName(cell)
		columns[i].header = cell
		switch {
		case cell == "" || r.ignored(name) || r.givenUp():
		case !known:
			r.fail(header.number, &request.InvalidError{Field: fmt.Sprintf("%.60q", cell), Reason: fmt.Sprintf(
				"is unknown: rename it input.%.60[1]s to send it to Sume or label.%.60[1]s to keep it on the record, or skip it with --ignore %.60[2]q", name, cell)})
		case strings.HasPrefix(name, "input.") && strings.Count(name, ".") > 1:
			r.fail(header.number, &request.InvalidError{Field: cell, Reason: "is nested: name the column after its first part, and put a JSON object in each cell"})
		case seen[name]:
			r.fail(header.number, &request.InvalidError{Field: cell, Reason: "appears twice"})
		default:
			columns[i].name, seen[name] = name, true
		}
	}
	return columns
}

// A draft is a request that is being filled from cells.
type draft struct {
	request.Request
	input fields
}

func (r *reader) addCells(row tableRow, columns []column, separator rune) {
	d := draft{input: fields{}}
	errorsBefore := len(r.errs)
	for i, text := range row.cells {
		switch {
		case text == "" || (i < len(columns) && columns[i].header == "" && r.ignored("")):
		case i >= len(columns) || columns[i].header == "":
			r.fail(row.number, fmt.Errorf("cell %d (%.30q) has no header: name its column, skip it with --ignore '', or put quotes around a cell that holds %q", i+1, text, separator))
			return
		case columns[i].name != "":
			if err := r.set(&d, columns[i].name, cell{text: text, separator: separator}); err != nil {
				r.fail(row.number, &request.InvalidError{Field: columns[i].header, Reason: err.Error()})
			}
		}
	}
	if len(r.errs) > errorsBefore {
		return
	}
	// A sum, a note or a column filled down too far must not become a purchase.
	if len(d.input) == 0 || (!d.input.hasSubject() && !r.defaultInput.hasSubject()) {
		r.fail(row.number, errors.New("has nothing for Sume, such as a prompt: fill it in or delete it"))
		return
	}
	d.Input, _ = json.Marshal(d.input) // each value is valid JSON
	r.add(row.number, d.Request)
}

// hasSubject reports whether an input says what to make, and not only how.
func (f fields) hasSubject() bool {
	for name, value := range f {
		if name == "prompt" || name == "task" || strings.Contains(name, "_url") && name != "webhook_url" ||
			name == "frame_images" || name == "input_references" || (inputColumns[name] == nil && strings.ContainsAny(string(value[:1]), `"[{`)) {
			return true
		}
	}
	return false
}

// keptAsText is how exporters protect an id such as 007 from a spreadsheet.
var keptAsText = regexp.MustCompile(`^="(.+)"$`)

var formulaError = regexp.MustCompile(`^#(DIV/0!|N/A|NAME\?|NULL!|NUM!|REF!|VALUE!|SPILL!|ERROR!)$`)

func (r *reader) set(d *draft, name string, c cell) (err error) {
	switch prefix, field, _ := strings.Cut(name, "."); {
	case formulaError.MatchString(c.text):
		err = fmt.Errorf("holds the spreadsheet error %s: mend its formula", c.text)
	case name == "id":
		d.ID, err = keptAsText.ReplaceAllString(c.text, "$1"), notRounded(c.text)
	case name == "kind":
		if d.Kind = c.text; !slices.Contains(r.Rules.Kinds, c.text) {
			d.Kind = strings.ToLower(c.text)
		}
	case name == "priority":
		d.Priority = request.Priority(strings.ToLower(c.text))
	case name == "caller":
		d.Caller = c.text
	case name == "batch":
		d.Batch = c.text
	case name == "callback_url":
		d.CallbackURL = c.text
	case name == "run_at":
		d.RunAt, err = ParseTime(c.text, r.Zone)
	case name == "expires_at":
		d.ExpiresAt, err = ParseTime(c.text, r.Zone)
	case name == "input":
		err = merge(&d.input, name, c.text)
	case name == "labels":
		err = merge(&d.Labels, name, c.text)
	case prefix == "label":
		d.Labels = withDefaults(map[string]string{field: c.text}, d.Labels)
	case inputColumns[field] != nil:
		d.input[field], err = inputColumns[field](c)
	default:
		d.input[field], err = asWritten(c)
	}
	return err
}

// merge adds a cell's JSON object to a map. A field's own column wins.
func merge[M ~map[string]V, V any](into *M, name, text string) error {
	var more M
	if err := json.Unmarshal([]byte(text), &more); err != nil {
		return validate.JSONError(name, err)
	}
	if len(more) > 0 {
		*into = withDefaults(*into, more)
	}
	return nil
}
