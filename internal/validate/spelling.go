package validate

import (
	"strings"

	"golang.org/x/text/unicode/norm"
)

var (
	noBreakSpaces   = strings.NewReplacer("\u00a0", " ", "\u202f", " ")
	zeroWidthSpaces = strings.NewReplacer("\u200b", "", "\ufeff", "", "\u2060", "")
)

// Tidy gives one spelling to text that looks the same: composed accents, plain
// spaces, and nothing invisible at its ends. The ids of a file's rows depend on
// it, so a change would buy those rows again.
func Tidy(text string) string {
	return strings.TrimSpace(strings.Trim(noBreakSpaces.Replace(norm.NFC.String(text)), " \t\u200b\ufeff"))
}

// FoldID returns the form in which ids are compared: tidy, and with no zero-width
// space anywhere. Ids with the same folded form name one request.
func FoldID(id string) string {
	if !strings.ContainsFunc(id, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return id // as nearly all are
	}
	return Tidy(zeroWidthSpaces.Replace(id))
}
