package console

import (
	"html/template"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/language"
	textmessage "golang.org/x/text/message"

	"github.com/sumeq/sumeq/internal/base/redact"
	"github.com/sumeq/sumeq/internal/base/usd"
	"github.com/sumeq/sumeq/internal/validate"
	"github.com/sumeq/sumeq/internal/web/link"
)

// functions are those that the templates may call.
var functions = template.FuncMap{
	"to": link.To, "requestLink": link.Request, "batchLink": link.Batch,
	"usd": money, "amounts": amounts, "number": number, "count": count, "span": span, "isWebAddress": isWebAddress,
	"phrases": phrases, "tiles": tiles,
	"start":   func(text string) string { return redact.Text(text, 200) },
	"origin":  func(address string) string { origin, _ := validate.Origin(address); return origin },
	"ordinal": func(index int) int { return index + 1 },
	"lower":   strings.ToLower,
	"add":     func(a, b int64) int64 { return a + b },
	"whole":   func(n float64) int64 { return int64(math.Round(n)) },
	"cents":   func(dollars float64) int64 { return int64(math.Round(dollars * 100)) },
	"seconds": func(n int64) string { return span(time.Duration(n) * time.Second) },
	"since":   func(t time.Time) string { return span(time.Since(t)) },
	"stamp":   func(t time.Time) string { return t.UTC().Format("2 Jan 2006, 15:04:05 UTC") },
	"words":   strings.NewReplacer("needs_person", "needs a person", "_", " ").Replace,
	// reason drops the word that starts a record's waiting.
	"reason": func(waiting string) string { _, text, _ := strings.Cut(waiting, ": "); return amounts(sentence(text)) },
}

var english = textmessage.NewPrinter(language.English)

func number(n int64) string { return english.Sprintf("%d", n) }

// money writes cents as $1,234.50.
func money(cents int64) string { return amounts(usd.Format(cents)) }

var largeAmount = regexp.MustCompile(`\$\d{4,12}\.\d\d\b`)

// amounts gives thousands separators to the dollars in one of sumeq's sentences.
// Elsewhere they have none, as commands take them.
func amounts(text string) string {
	return largeAmount.ReplaceAllStringFunc(text, func(amount string) string {
		dollars, cents, _ := strings.Cut(amount[1:], ".")
		n, _ := strconv.ParseInt(dollars, 10, 64) // the pattern has checked it
		return "$" + number(n) + "." + cents
	})
}

// count puts a number before a noun, as in "1 request" and "2 requests".
func count(n int64, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return number(n) + " " + noun + "s"
}

// span gives a duration in its largest unit that still tells enough.
func span(d time.Duration) string {
	switch {
	case d < time.Second:
		return "under 1 s"
	case d < 2*time.Minute:
		return strconv.Itoa(int(d.Seconds())) + " s"
	case d < 2*time.Hour:
		return strconv.Itoa(int(d.Minutes())) + " min"
	case d < 48*time.Hour:
		return strconv.Itoa(int(d.Hours())) + " h"
	}
	return strconv.Itoa(int(d.Hours()/24)) + " days"
}

// sentence gives text a capital and a full stop.
func sentence(text string) string {
	first, size := utf8.DecodeRuneInString(text)
	if size == 0 {
		return ""
	}
	return string(unicode.ToUpper(first)) + strings.TrimSuffix(text[size:], ".") + "."
}

func isWebAddress(address string) bool {
	_, err := validate.Origin(address)
	return err == nil
}
