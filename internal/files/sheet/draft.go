package sheet

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/sumeq/sumeq/internal/sumeclient/router"
	"github.com/sumeq/sumeq/internal/validate"
	"github.com/sumeq/sumeq/request"
)

// A draft is a request that is being filled from cells.
type draft struct {
	request.Request
	input fields
	// wholeInput means that JSON gave the input as one object, which is then taken as meant.
	wholeInput bool
}

// addRow turns a row's cells into a request. Only an error that ends the reading is returned.
func (r *reader) addRow(number int, l layout, cells []cell) error {
	d, errorsBefore := draft{input: fields{}}, len(r.errs)
	fill := func(header, field string, c cell) {
		if err := r.set(&d, field, c); err != nil {
			r.fail(number, inColumn(header, err))
		}
	}
	for i, c := range cells[:min(len(cells), len(l.fields))] {
		if l.fields[i] != "" && c.text != "" {
			fill(l.headers[i], l.fields[i], c)
		}
	}
	for _, t := range r.templates {
		c, err := t.fill(func(column string) cell { return l.sources[column].in(cells).unguarded() })
		if err != nil {
			r.fail(number, err)
		} else if c.text != "" {
			fill(t.field, t.field, c)
		}
	}
	if len(r.errs) > errorsBefore {
		return nil
	}
	if router.Serves(cmp.Or(d.Kind, r.Defaults.Kind)) {
		for _, name := range l.usedUp {
			delete(d.input, name)
		}
	}
	row, err := r.finish(number, d)
	if err != nil {
		r.fail(number, err)
		return nil
	}
	if d.ID == "" {
		r.unnamed = append(r.unnamed, len(r.file.Rows))
	}
	return r.file.add(row)
}

func inColumn(header string, err error) error {
	if errors.Is(err, request.ErrInvalid) { // it names a field within the cell
		return err
	}
	return &request.InvalidError{Field: header, Reason: err.Error()}
}

// finish fills a draft's gaps from the defaults, and checks it.
func (r *reader) finish(number int, d draft) (Row, error) {
	// A sum, a note or a column filled down too far must not become a purchase.
	if !d.wholeInput && (len(d.input) == 0 || (!d.input.hasSubject() && !r.defaultInput.hasSubject())) {
		return Row{}, errors.New("has nothing for Sume, such as a prompt: fill it in, or skip such rows with --require COLUMN")
	}
	req, defaults := d.Request, r.Defaults
	req.ID, req.Kind, req.Priority = cmp.Or(req.ID, "-"), cmp.Or(req.Kind, defaults.Kind), cmp.Or(req.Priority, defaults.Priority)
	req.Caller, req.Batch = cmp.Or(req.Caller, defaults.Caller), cmp.Or(req.Batch, defaults.Batch)
	req.RunAt, req.ExpiresAt = cmp.Or(req.RunAt, defaults.RunAt), cmp.Or(req.ExpiresAt, defaults.ExpiresAt)
	req.CallbackURL, req.Labels = cmp.Or(req.CallbackURL, defaults.CallbackURL), withDefaults(req.Labels, defaults.Labels)
	maps.Copy(d.input, withDefaults(d.input, r.defaultInput))
	if req.Kind == "" {
		return Row{}, &request.InvalidError{Field: "kind", Reason: "is required; --kind gives every row one"}
	}
	if err := r.resolveMedia(req.Kind, d.input); err != nil {
		return Row{}, err
	}
	req.Input, _ = json.Marshal(d.input) // each value is valid JSON
	checked, err := r.Rules.Check(req)
	if err == nil && router.Serves(req.Kind) {
		err = d.input.checkForRouter()
		r.noteMisfits(number, req.Kind, d.input)
	}
	row := Row{Request: checked.Request, Number: number, NamesPriority: req.Priority != ""}
	row.Content, row.Likeness = validate.ContentNames(req.Kind, d.input)
	return row, err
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

func isSubject(name string) bool {
	return typeOf(name).IsMedia() || slices.Contains([]string{"prompt", "task", "draft_job_id"}, name)
}

// hasSubject reports whether an input says what to make, and not only how.
func (f fields) hasSubject() bool {
	for name, value := range f {
		if isSubject(name) || (typeOf(name) == router.Unknown && strings.ContainsAny(string(value[:1]), `"[{`)) {
			return true
		}
	}
	return false
}

// checkForRouter refuses what Sume's image and video routers are sure to refuse.
func (f fields) checkForRouter() error {
	if model := f["model"]; model.Kind() != '"' || len(model) == len(`""`) {
		return &request.InvalidError{Field: "model", Reason: "is required; --model gives every row one"}
	}
	for name, value := range f {
		if typ := typeOf(name); (typ == router.Integer || typ == router.IntegerOrAuto) && value.Kind() == '0' {
			if n, _ := strconv.ParseFloat(string(value), 64); n != math.Trunc(n) {
				return &request.InvalidError{Field: name, Reason: fmt.Sprintf("%s is not a whole number, and Sume takes no other", value)}
			}
		}
	}
	return nil
}

// noteMisfits notes the first row in which each field of the other router stands.
func (r *reader) noteMisfits(number int, kind string, input fields) {
	for name := range input {
		if field := router.FieldNamed(name); field.Only != "" && field.Only != kind && r.misfits[name] == nil {
			r.misfits[name] = fmt.Errorf("row %d, column %s: is for --kind %s, and Sume refuses it under --kind %s%s",
				number, name, field.Only, kind, misfitRemedies[name])
		}
	}
}

// misfitRemedies names the field in which the other router takes the same thing.
var misfitRemedies = map[string]string{
	"image_url":            ": use image_urls",
	"reference_image_urls": ": use image_urls",
	"image_urls":           ": use image_url or reference_image_urls",
}

var formulaGuard = regexp.MustCompile(`^'\s*[=+@-]`)

// unguarded takes off the apostrophe with which an export keeps a spreadsheet from running a cell.
func (c cell) unguarded() cell {
	if c.typed == nil && formulaGuard.MatchString(c.text) {
		c.text = c.text[1:]
	}
	return c
}

// keptAsText is how exporters protect an id such as 007 from a spreadsheet.
var keptAsText = regexp.MustCompile(`^="(.+)"$`)

func idText(c cell) (string, error) {
	if c.typed != nil { // no spreadsheet has touched it
		return c.exact(), nil
	}
	return keptAsText.ReplaceAllString(c.text, "$1"), notRounded(c.text)
}

// exact is a JSON string as it was written, since an id's bytes decide its key. For any other cell it is the text.
func (c cell) exact() string {
	if text, err := jsontext.AppendUnquote(nil, c.typed); err == nil {
		return string(text)
	}
	return c.text
}

func (r *reader) set(d *draft, name string, c cell) (err error) {
	prefix, field, _ := strings.Cut(name, ".")
	typ := router.FieldNamed(field).Type
	if prefix == "input" && typ.IsMedia() {
		c = c.asLinked()
	}
	if err := c.damage(); err != nil {
		return err
	}
	switch isStructure := c.typed.Kind() == '{' || c.typed.Kind() == '['; {
	case name == "input":
		err, d.wholeInput = merge(&d.input, name, c.text), isStructure
	case name == "labels":
		err = merge(&d.Labels, name, c.text)
	case isStructure && (prefix != "input" || !takesJSON(typ)):
		err = errors.New("must be text, a number, true or false")
	case name == "id":
		d.ID, err = idText(c)
	case name == "kind":
		d.Kind = c.text
		if !slices.Contains(r.Rules.Kinds, c.text) {
			d.Kind = strings.ToLower(c.text)
		}
	case name == "priority":
		d.Priority = request.Priority(strings.ToLower(c.text))
	case name == "caller":
		d.Caller = c.text
	case name == "batch":
		d.Batch = c.exact()
	case name == "callback_url":
		d.CallbackURL = c.text
	case name == "run_at":
		d.RunAt, err = asTime(c, r.Zone)
	case name == "expires_at":
		d.ExpiresAt, err = asTime(c, r.Zone)
	case prefix == "label":
		d.Labels = withDefaults(map[string]string{field: c.text}, d.Labels)
	case typ != router.Unknown:
		d.input[field], err = converters[typ](c)
	case c.typed != nil:
		d.input[field] = c.typed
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
