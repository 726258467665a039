package sheet

import (
	"cmp"
	"fmt"
	"iter"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/xuri/excelize/v2"

	"github.com/sumeq/sumeq/internal/validate"
)

// rows is shownRows, with what lies behind the cells of the first columns, and with merged cells filled in downwards.
func (s *worksheet) rows(columns int) iter.Seq[tableRow] {
	type begunRange struct {
		mergedRange
		value cell
	}
	return func(yield func(tableRow) bool) {
		var begun []begunRange
		merges := slices.DeleteFunc(s.merges, func(m mergedRange) bool { return m.first.column < 1 || m.first.column > columns })
		for row := range shownRows(s.book, s.name) {
			row.cells = append(row.cells, make([]string, max(0, columns-len(row.cells)))...)
			row.whole = make([]cell, columns)
			for i := range columns {
				row.whole[i] = s.cellAt(position{i + 1, row.number}, row.cells[i])
				row.cells[i] = row.whole[i].text
			}
			blank := filled(row.cells) == 0
			for ; len(merges) > 0 && merges[0].first.row <= row.number; merges = merges[1:] {
				m := begunRange{mergedRange: merges[0]}
				if m.first.row == row.number {
					m.value = row.whole[m.first.column-1]
					row.mergedAcross = row.mergedAcross || (m.last.column > m.first.column && m.value.text != "")
				}
				begun = append(begun, m)
			}
			begun = slices.DeleteFunc(begun, func(m begunRange) bool { return m.last.row < row.number })
			for _, m := range begun {
				row.whole[m.first.column-1], row.cells[m.first.column-1] = m.value, m.value.text
			}
			if (!blank || row.err != nil) && !yield(row) {
				return
			}
		}
	}
}

var linkFormula = regexp.MustCompile(`(?i)^=?HYPERLINK\(\s*"([^"]+)"\s*[,;)]`)

// cellAt returns the cell that shows a text.
func (s *worksheet) cellAt(at position, text string) cell {
	c, stored := cell{text: text, link: s.links[at]}, s.stored[at]
	switch value, err := strconv.ParseFloat(stored.Value, 64); {
	case stored.Type == "d": // a date as ISO 8601 writes it
		c.time = stored.Value
	case !stored.isNumber() || err != nil:
	case cutShort.MatchString(text) && math.Abs(value) < 1e15: // a barcode. A longer number has lost its last digits.
		c.text = plainNumber(value)
	case showsNumber(text, value):
		c.number = plainNumber(value)
	default:
		if t, err := excelize.ExcelDateToTime(value, s.date1904); err == nil {
			c.time = t.Round(time.Second).Format(time.DateTime)
		}
	}
	if stored.Formula != nil {
		if m := linkFormula.FindStringSubmatch(*stored.Formula); m != nil {
			c.link = m[1]
		}
		c.recalculate = func() error { return s.checkCalculated(at, stored, text) }
		if text == "" && c.recalculate() != nil { // so that it does not count as empty
			c.text = "=" + *stored.Formula
		}
	}
	return c
}

// plainNumber writes the fifteen digits that a spreadsheet keeps, with no exponent.
func plainNumber(value float64) string {
	value, _ = strconv.ParseFloat(strconv.FormatFloat(value, 'g', 15, 64), 64)
	return strconv.FormatFloat(value, 'f', -1, 64)
}

var oneNumber = regexp.MustCompile(`^\D*?((?:\d[\d,]*)?\.?\d+(E[+-]\d+)?)?\D*$`)

// showsNumber reports whether a text is a value that has been rounded, or given a unit. A date is not.
func showsNumber(text string, value float64) bool {
	m := oneNumber.FindStringSubmatch(text)
	if m == nil {
		return false
	}
	shown, _ := strconv.ParseFloat(strings.ReplaceAll(m[1], ",", ""), 64) // accountants show 0 as a dash
	if strings.Contains(text, "%") {
		shown /= 100
	}
	return m[2] != "" || math.Abs(shown-math.Abs(value)) <= 0.5
}

var pictureFormula = regexp.MustCompile(`(?i)\bIMAGE\(`)

// checkCalculated refuses a formula whose stored value is not its result. A program that cannot calculate stores
// nothing, 0, or an old value.
// sumeq does not put its own result in that place, since a spreadsheet's might differ, and so buy the row again.
func (s *worksheet) checkCalculated(at position, stored storedCell, shown string) error {
	name, _ := excelize.CoordinatesToCellName(at.column, at.row) // the sheet has this cell
	if pictureFormula.MatchString(*stored.Formula) {
		return fmt.Errorf("the formula in %s shows a picture: put the picture's URL in the cell", name)
	}
	mayBeStandIn := stored.Value == "" || stored.Value == "0"
	if !mayBeStandIn && !s.asksToCalculate {
		return nil
	}
	result, err := s.book.CalcCellValue(s.name, name, excelize.Options{RawCellValue: true})
	var calculated bool
	if err != nil { // excelize does not know every function. A spreadsheet gives an empty result the type str.
		calculated = !mayBeStandIn || (!s.asksToCalculate && (stored.Value == "0" || stored.Type == "str"))
	} else {
		calculated = sameValue(result, stored.Value) || validate.Tidy(result) == shown || (result == "" && !s.asksToCalculate)
	}
	if calculated {
		return nil
	}
	return fmt.Errorf("the formula in %s has never been calculated: recalculate the workbook in a spreadsheet, and save it", name)
}

func sameValue(a, b string) bool {
	x, errA := strconv.ParseFloat(a, 64)
	y, errB := strconv.ParseFloat(b, 64)
	return a == b || (cmp.Or(errA, errB) == nil && math.Abs(x-y) <= 1e-12*math.Abs(x))
}
