package sheet

import (
	"regexp"
	"slices"
	"strings"

	"github.com/sumeq/sumeq/internal/sumeclient/router"
)

var requestColumns = []string{"id", "kind", "input", "priority", "caller", "batch", "labels", "run_at", "expires_at", "callback_url"}

// converters has the way in which a cell becomes each type of Sume's fields.
var converters = map[router.Type]converter{
	router.Text: asString, router.Ratio: asRatio, router.Flag: asBool,
	router.Number: asNumber, router.Integer: asNumber, router.IntegerOrAuto: asNumberOrAuto,
	router.JSON: asJSON, router.TextOrObject: asObjectOrString,
	router.URL: asString, router.URLOrObject: asObjectOrString, router.URLs: asMediaList, router.MediaObjects: asJSON,
}

// typeOf returns the type of one of Sume's fields, whose name may start with "input.".
func typeOf(field string) router.Type {
	return router.FieldNamed(strings.TrimPrefix(field, "input.")).Type
}

// takesJSON reports whether a field of this type may be an object or a list.
func takesJSON(t router.Type) bool {
	return slices.Contains([]router.Type{
		router.Unknown, router.JSON, router.TextOrObject, router.URLOrObject, router.URLs, router.MediaObjects,
	}, t)
}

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
	case router.FieldNamed(plain).Type != router.Unknown:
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
