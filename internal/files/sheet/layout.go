package sheet

import (
	"fmt"
	"slices"
	"strings"

	"github.com/sumeq/sumeq/internal/sumeclient/router"
	"github.com/sumeq/sumeq/request"
)

// A layout says what becomes of each cell under one header, or of each key of one JSON object.
type layout struct {
	headers []string
	// fields has the field that each cell fills, or the empty string for none.
	fields []string
	// sources has the place of each name in the templates.
	sources map[string]source
	// usedUp lists the members of a row's input that are no fields of Sume's, and from which a template makes one.
	usedUp []string
}

func isNested(field string) bool {
	return strings.HasPrefix(field, "input.") && strings.Count(field, ".") > 1
}

func (r *reader) ignored(name string) bool {
	return slices.ContainsFunc(r.Ignore, func(s string) bool { n, _ := columnName(s); return n == name })
}

// uses reports whether a template or --require names the column.
func (r *reader) uses(header string) bool {
	return slices.ContainsFunc(r.Require, func(name string) bool { return reaches(name, header) }) ||
		slices.ContainsFunc(r.templates, func(t template) bool { return t.uses(header) })
}

func (r *reader) promptUses(header string) bool {
	return slices.ContainsFunc(r.templates, func(t template) bool { return t.field == "input.prompt" && t.uses(header) })
}

// isEssential reports whether a column is read even when "*" skips the other fields.
// Without its ids a file could not be corrected.
func (r *reader) isEssential(field string) bool {
	return field == "id" || (field == "input.prompt" && r.defaultInput["prompt"] == nil)
}

// onlyTemplates reports whether "*" skips even the columns that are named after a field. It does once the templates
// or the flags say what to make: a product sheet's Model or Format is then unlikely to be meant for Sume.
func (r *reader) onlyTemplates() bool {
	return slices.Contains(r.Ignore, "*") && (r.defaultInput.hasSubject() || slices.ContainsFunc(r.templates, func(t template) bool {
		name, isInput := strings.CutPrefix(t.field, "input.")
		return t.field == "input" || (isInput && isSubject(name))
	}))
}

// isEnvelope reports whether this is the method or url column of an OpenAI batch file. Those are skipped when a
// template gives the whole input.
func (r *reader) isEnvelope(header string) bool {
	return (header == "method" || header == "url") && slices.ContainsFunc(r.templates, func(t template) bool { return t.field == "input" })
}

// layoutOf returns the layout for a header, and its faults.
func (r *reader) layoutOf(headers []string) (l layout, faults []error) {
	l = layout{headers: headers, fields: make([]string, len(headers)), sources: map[string]source{}}
	refuse := func(header, reason string, args ...any) {
		faults = append(faults, &request.InvalidError{Field: fmt.Sprintf("%.60q", header), Reason: fmt.Sprintf(reason, args...)})
	}
	seen, onlyTemplates := map[string]bool{}, r.onlyTemplates()
	for i, header := range headers {
		name, known := columnName(header)
		switch hasTemplate := slices.ContainsFunc(r.templates, func(t template) bool { return t.field == name }); {
		case header == "" || r.ignored(name) || (known && hasTemplate) || len(faults) >= maxErrors:
		case known && onlyTemplates && !r.isEssential(name):
			if !r.uses(header) && !slices.Contains(r.file.Skipped, header) && len(r.file.Skipped) < maxErrors {
				r.file.Skipped = append(r.file.Skipped, header)
			}
		case !known && (r.uses(header) || slices.Contains(r.Ignore, "*") || r.isEnvelope(header)):
		case !known:
			refuse(header, "is unknown: use it in a template such as --set 'prompt=A photo of {%.60s}', keep it on the record with "+
				"--set 'label.%.60s={%.60[1]s}', or skip it with --ignore %.60[1]q. Sume's other fields are named input.NAME", header, name)
		case strings.HasPrefix(name, "input.") && r.promptUses(header):
			refuse(header, "is both a part of the prompt and a field of Sume's: add --ignore %.60q to keep it to the prompt, or --set '%s={%.60[1]s}' to send it too",
				header, strings.TrimPrefix(name, "input."))
		case isNested(name):
			refuse(header, "is nested: name the column after its first part, and put a JSON object in each cell")
		case seen[name]:
			refuse(header, "appears twice")
		default:
			l.fields[i], seen[name] = name, true
		}
	}
	find := func(name, flag string) source {
		from, found := l.sources[name]
		if !found {
			var err error
			if from, err = sourceOf(name, headers); err != nil {
				refuse(name, "%v, but %s needs it; the columns are %s", err, flag, quoteAll(headers))
			}
			l.sources[name] = from
		}
		return from
	}
	for _, name := range r.Require {
		find(name, "--require")
	}
	for _, t := range r.templates {
		field, isInput := strings.CutPrefix(t.field, "input.")
		for _, p := range t.parts {
			if p.column == "" {
				continue
			}
			from := find(p.column, "--set "+field)
			inInput := len(from.path) > 0 && l.fields[from.place] == "input"
			if isInput && inInput && from.path[0] != field && typeOf(from.path[0]) == router.Unknown {
				l.usedUp = append(l.usedUp, from.path[0])
			}
		}
	}
	return l, faults
}

func quoteAll(names []string) string {
	const most = 20
	var quoted []string
	for _, name := range names {
		if name != "" {
			quoted = append(quoted, fmt.Sprintf("%.40q", name))
		}
	}
	if len(quoted) > most {
		quoted = append(quoted[:most], "…")
	}
	return strings.Join(quoted, ", ")
}
