package sheet

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/sumeq/sumeq/internal/sumeclient/router"
	"github.com/sumeq/sumeq/internal/validate"
	"github.com/sumeq/sumeq/request"
)

// A template fills a field from a row's cells, as in: prompt=Studio photo of {Product name}.
type template struct {
	// field is a name from columnName.
	field string
	parts []part
}

// A part is literal text, or else a column whose cell goes in its place.
type part struct {
	literal, column string
	// escape keeps the cell's text from changing the JSON or the URL around it.
	escape func(cell) (string, error)
}

// placeholder matches {name}, and {{name}}, which stands for that text with single braces.
// JSON's own braces have quotes inside.
var placeholder = regexp.MustCompile(`\{(\{[^{}"]+\})\}|\{([^{}"]+)\}`)

func parseTemplates(flags []string) (templates []template, err error) {
	for _, flag := range flags {
		name, text, found := strings.Cut(flag, "=")
		field, known := columnName(strings.TrimSpace(name))
		switch {
		case !found || strings.TrimSpace(text) == "":
			err = errors.New("write it as FIELD=TEMPLATE, such as 'prompt=A photo of {Name}'")
		case !known || isNested(field):
			err = fmt.Errorf("%.60q is no field; use input.NAME for any other field of Sume's, or label.NAME for a label", name)
		case slices.ContainsFunc(templates, func(t template) bool { return t.field == field }):
			err = errors.New("that field is set twice")
		}
		t := parseTemplate(field, text)
		if err = cmp.Or(err, t.checkBraces()); err != nil {
			return nil, fmt.Errorf("--set %.80q: %w", flag, err)
		}
		templates = append(templates, t)
	}
	return templates, nil
}

func parseTemplate(field, text string) template {
	t, literal, from := template{field: field}, "", 0
	for _, m := range placeholder.FindAllStringSubmatchIndex(text, -1) {
		literal, from = literal+text[from:m[0]], m[1]
		if m[2] >= 0 {
			literal += text[m[2]:m[3]]
			continue
		}
		if literal != "" {
			t.parts, literal = append(t.parts, part{literal: literal}), ""
		}
		t.parts = append(t.parts, part{column: validate.Tidy(text[m[4]:m[5]]), escape: t.escapeHere()})
	}
	literal += text[from:]
	if literal != "" {
		t.parts = append(t.parts, part{literal: literal})
	}
	return t
}

func (t template) uses(header string) bool {
	return slices.ContainsFunc(t.parts, func(p part) bool { return reaches(p.column, header) })
}

// needsColumns reports whether the template names a column that a plain list lacks.
func (t template) needsColumns() bool {
	return slices.ContainsFunc(t.parts, func(p part) bool { return p.column != "" && !strings.EqualFold(p.column, "prompt") })
}

// unclosed matches a brace and a word that no brace follows, as in "a photo of {Name".
var unclosed = regexp.MustCompile(`\{[^{}"]+$`)

func (t template) checkBraces() error {
	if slices.ContainsFunc(t.parts, func(p part) bool { return unclosed.MatchString(p.literal) }) {
		return errors.New("a { is not closed")
	}
	return nil
}

func (t template) isJSON() bool {
	mayBe := t.field == "input" || t.field == "labels" || (strings.HasPrefix(t.field, "input.") && takesJSON(typeOf(t.field)))
	return mayBe && len(t.parts) > 0 && strings.IndexAny(strings.TrimSpace(t.parts[0].literal), "{[") == 0
}

var urlSoFar = regexp.MustCompile(`(^|[\s"])https?://[^\s"]*$`)

// escapeHere returns the escape for a cell that follows the parts so far.
func (t template) escapeHere() func(cell) (string, error) {
	var before strings.Builder
	for _, p := range t.parts {
		before.WriteString(p.literal)
	}
	quotes := strings.Count(strings.NewReplacer(`\\`, "", `\"`, "").Replace(before.String()), `"`)
	isURL := t.isJSON() || strings.HasSuffix(t.field, "_url") || typeOf(t.field).IsMedia()
	switch address := urlSoFar.FindString(before.String()); {
	case isURL && strings.Contains(address, "?"):
		return func(c cell) (string, error) { return url.QueryEscape(c.text), nil }
	case isURL && address != "":
		return func(c cell) (string, error) { return strings.ReplaceAll(url.PathEscape(c.text), "%2F", "/"), nil }
	case t.isJSON() && quotes%2 == 1:
		return func(c cell) (string, error) {
			quoted, err := jsontext.AppendQuote(nil, c.text)
			return string(quoted[1 : len(quoted)-1]), err
		}
	case t.isJSON():
		return func(c cell) (string, error) {
			number, err := asNumber(c)
			return string(number), err
		}
	}
	return func(c cell) (string, error) { return c.text, nil }
}

// fill returns the template's cell for one row. cellOf gives the row's cell in a column.
func (t template) fill(cellOf func(column string) cell) (cell, error) {
	var text strings.Builder
	for _, p := range t.parts {
		text.WriteString(p.literal)
		if p.column == "" {
			continue
		}
		c, flag := cellOf(p.column), "--set "+strings.TrimPrefix(t.field, "input.")
		refuse := func(reason string, args ...any) (cell, error) {
			return cell{}, &request.InvalidError{Field: fmt.Sprintf("%.60q", p.column), Reason: fmt.Sprintf(reason, args...)}
		}
		if c.text == "" {
			return refuse("is empty, and %s needs it: fill it in, or skip such rows with %s", flag, requireFlag(p.column))
		}
		if typeOf(t.field).IsMedia() && startsEntry(text.String()) {
			c = c.asLinked()
		}
		err := c.damage()
		if err == nil && len(t.parts) == 1 { // the column is only renamed
			return c, nil
		} else if err == nil && t.field == "id" {
			c.text, err = idText(c)
		}
		if err == nil {
			c.text, err = p.escape(c)
		}
		if err != nil {
			return refuse("%v (%s needs it)", err, flag)
		}
		text.WriteString(c.text)
	}
	c := cell{text: validate.Tidy(text.String())}
	if t.isJSON() {
		c.text = text.String()
	} else if typeOf(t.field) == router.Unknown && len(t.parts) > 1 {
		c.typed, _ = jsontext.AppendQuote(nil, c.text) // it is text, whatever it has come to look like
	}
	return c, nil
}

// startsEntry reports whether what follows a text begins a new URL or path.
func startsEntry(before string) bool {
	return before == "" || strings.ContainsAny(before[len(before)-1:], ` ,;|"`)
}
