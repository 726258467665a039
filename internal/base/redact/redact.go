// Package redact makes outside text safe for logs, alerts, terminals and asynq.
package redact

import (
	"regexp"
	"strings"
	"unicode"
)

var (
	query    = regexp.MustCompile(`(?i)([a-z][a-z0-9+.-]*:\\?/\\?/[^\s?#"<>]*)[?#][^\s"<>]*`)
	userinfo = regexp.MustCompile(`(://)[^\s/"<>]*@`)
	apiKey   = regexp.MustCompile(`(sume_live|sumeq_caller)_[\w-]+`)
)

// Text returns at most limit characters of s, as one line of valid UTF-8 with
// no API key or caller's token, and with no query or password in any URL. asynq can neither retry
// nor archive a task whose error is invalid UTF-8.
func Text(s string, limit int) string {
	if strings.Contains(s, ":/") || strings.Contains(s, `:\/`) {
		s = userinfo.ReplaceAllString(query.ReplaceAllString(s, "$1"), "$1")
	}
	s = apiKey.ReplaceAllString(s, "[key]")
	var out strings.Builder
	for _, r := range s { // an invalid byte arrives as U+FFFD
		limit--
		if limit < 0 {
			return out.String() + "…"
		}
		if unicode.IsControl(r) {
			r = ' '
		}
		out.WriteRune(r)
	}
	return out.String()
}

// Message is Text with the limit for an error message.
func Message(s string) string { return Text(s, 500) }

// Cells guards the cells of a CSV row that a spreadsheet would run as a formula.
func Cells(row []string) []string {
	for i, cell := range row {
		if start := strings.TrimSpace(cell); start != "" && strings.ContainsAny(start[:1], "=+-@") {
			row[i] = "'" + cell
		}
	}
	return row
}
