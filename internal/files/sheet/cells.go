package sheet

import (
	"cmp"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/text/width"

	"github.com/sumeq/sumeq/internal/base/when"
)

// A cell is one value of a row. It is absent if its text is empty.
type cell struct {
	// text is tidy. For JSON other than a string it is that JSON.
	text string
	// separator is its table's.
	separator rune
	// typed is the value as JSON, when the file or a template has said what type it has.
	typed jsontext.Value

	// The rest is what a workbook holds behind the text: the exact number or time, or a link's target.
	number, time, link string
	// recalculate is set if the cell has a formula, and fails if the text is not its result. It can be slow.
	recalculate func() error
}

var (
	formulaError = regexp.MustCompile(`^#(DIV/0!|N/A|NAME\?|NULL!|NUM!|REF!|VALUE!|SPILL!|ERROR!)$`)
	// cutShort is how a spreadsheet writes twelve digits or more.
	cutShort = regexp.MustCompile(`^-?\d([.,]\d+)?[eE]\+(1[1-9]|[2-9]\d)$`)
)

// damage says what a spreadsheet has done to a cell, if that makes it useless for any field.
func (c cell) damage() error {
	if c.typed == nil && cutShort.MatchString(c.text) {
		return notRounded(c.text)
	}
	return c.checkFormula()
}

func (c cell) checkFormula() error {
	if formulaError.MatchString(c.text) {
		return fmt.Errorf("holds the spreadsheet error %s: mend its formula", c.text)
	} else if c.recalculate != nil {
		return c.recalculate()
	}
	return nil
}

// A converter gives one value for all the ways in which a spreadsheet writes it, since ids come from the values.
type converter func(cell) (jsontext.Value, error)

func asString(c cell) (jsontext.Value, error) { return jsontext.AppendQuote(nil, c.text) }

func asBool(c cell) (jsontext.Value, error) {
	switch strings.ToLower(c.text) {
	case "true", "yes", "y", "1", "wahr", "vrai", "verdadero":
		return jsontext.Value("true"), nil
	case "false", "no", "n", "0", "falsch", "faux", "falso":
		return jsontext.Value("false"), nil
	}
	return nil, fmt.Errorf("%.40q is neither true nor false", c.text)
}

var (
	decimal  = regexp.MustCompile(`^(?:\+|(-))?(\d*)(?:([.,])(\d+))?$`)
	exponent = regexp.MustCompile(`^-?\d([.,]\d+)?[eE][+-]\d\d?$`)
	// A spreadsheet turns the digits past the fifteenth into zeros.
	zeroed  = regexp.MustCompile(`^-?[1-9]\d{14}0{3,}$`)
	grouped = regexp.MustCompile(`^-?[1-9]\d{0,2}([., ']\d{3})+([.,]\d+)?$`)
)

func asNumber(c cell) (jsontext.Value, error) {
	if c.number != "" {
		c = cell{text: c.number}
	}
	c.text = width.Fold.String(c.text) // East Asian keyboards type ４
	if exponent.MatchString(c.text) {
		n, _ := strconv.ParseFloat(strings.Replace(c.text, ",", ".", 1), 64)
		return strconv.AppendFloat(nil, n, 'f', -1, 64), notRounded(c.text)
	}
	m := decimal.FindStringSubmatch(c.text)
	// Only in a file with no semicolons is 1.234 sure to be a decimal.
	if grouped.MatchString(c.text) && (m == nil || m[3] == "," || c.separator == ';') {
		return nil, fmt.Errorf("%.40q is ambiguous: write thousands with no separator, and add a 0 to a decimal with three places", c.text)
	}
	if m == nil || m[2]+m[4] == "" {
		return nil, fmt.Errorf("%.40q is not a number: write it as 4 or 4.5, with no unit", c.text)
	}
	sign, whole, fraction := m[1], strings.TrimLeft(m[2], "0"), strings.TrimRight(m[4], "0")
	return jsontext.Value(sign + strings.TrimSuffix(cmp.Or(whole, "0")+"."+fraction, ".")), notRounded(c.text)
}

func asNumberOrAuto(c cell) (jsontext.Value, error) {
	if strings.EqualFold(c.text, "auto") {
		return jsontext.Value(`"auto"`), nil
	}
	return asNumber(c)
}

func notRounded(text string) error {
	if cutShort.MatchString(text) || zeroed.MatchString(text) {
		return fmt.Errorf("a spreadsheet has rounded this to %q: format the column as text and enter it again", text)
	}
	return nil
}

func asJSON(c cell) (jsontext.Value, error) {
	if v := jsontext.Value(c.text); v.IsValid() {
		return v, nil
	}
	return nil, fmt.Errorf(`%.40q is not JSON such as {"name":"value"}`, c.text)
}

func asObjectOrString(c cell) (jsontext.Value, error) {
	if c.text[0] == '{' {
		return asJSON(c)
	}
	return asString(c)
}

var clockTime = regexp.MustCompile(`^0?(\d+):0?(\d+)(?::00)?(?i: ?([AP])M)?$`)

// asRatio undoes what a spreadsheet does to 16:9, which it takes for nine minutes past four.
func asRatio(c cell) (jsontext.Value, error) {
	if m := clockTime.FindStringSubmatch(c.text); (m != nil && m[3] != "") || decimal.MatchString(c.text) {
		return nil, fmt.Errorf("a spreadsheet has turned this into the time or number %q: format the column as text and enter it again", c.text)
	} else if m != nil {
		c.text = m[1] + ":" + m[2]
	}
	return asString(c)
}

// asTime takes a workbook's own time, unless its format adds a zone.
func asTime(c cell, zone *time.Location) (time.Time, error) {
	if t, err := when.Time(c.text, nil); err == nil {
		return t, nil
	}
	return when.Time(cmp.Or(c.time, c.text), zone)
}

var (
	leadingZero = regexp.MustCompile(`^(0\d|\+)`)
	// code matches a number that its format has made a name, as in 007 or SKU-7.
	code = regexp.MustCompile(`^0\d|\pL`)
)

// asWritten types a field that sumeq does not know by its looks. Quotes keep it text.
func asWritten(c cell) (jsontext.Value, error) {
	switch n := width.Fold.String(c.text); {
	case strings.EqualFold(c.text, "true") || strings.EqualFold(c.text, "false"):
		return asBool(c)
	case c.number != "" && !code.MatchString(n):
		return asNumber(c)
	case exponent.MatchString(n), grouped.MatchString(n), decimal.MatchString(n) && n != "-" && !leadingZero.MatchString(n):
		return asNumber(c)
	case strings.ContainsAny(c.text[:1], `{["`) && jsontext.Value(c.text).IsValid():
		return asJSON(c)
	}
	return asString(c)
}
