package sheet

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode"
)

// Not every row of a product sheet is a product. Some are headings, and some continue the row above.
// Options.Require tells them apart. Without it they are refused.

// skips reports whether a row is left out, because a required column is empty in it, or may be.
func (r *reader) skips(number int, headers []string, cells []cell) bool {
	for _, column := range r.Require {
		from, err := sourceOf(column, headers)
		c := from.in(cells)
		if errors.Is(err, errNoColumn) || c.text == "" { // a JSON object leaves out what it has not
			r.incomplete = append(r.incomplete, number)
			return true
		}
		if err := c.checkFormula(); err != nil {
			r.fail(number, inColumn(fmt.Sprintf("%.60q", column), err))
			return true
		}
	}
	return false
}

// skippedNote says how many rows skips has counted, and names the first.
func (r *reader) skippedNote() string {
	const most = 10
	numbers := strings.Trim(fmt.Sprint(r.incomplete[:min(len(r.incomplete), most)]), "[]")
	if len(r.incomplete) > most {
		numbers += " …"
	}
	return fmt.Sprintf("--require skips %d row(s) with nothing in %s: row %s", len(r.incomplete), quoteAll(r.Require), numbers)
}

var plainWord = regexp.MustCompile(`^\w[\w.-]*$`)

// requireFlag writes the flag for a column as a shell takes it.
func requireFlag(column string) string {
	if column = fmt.Sprintf("%.60s", column); !plainWord.MatchString(column) {
		column = "'" + strings.ReplaceAll(column, "'", `'\''`) + "'"
	}
	return "--require " + column
}

// headings finds the rows of a table that may be the headings of its sections.
type headings struct {
	headers []string
	// lone counts the rows with one cell, and fuller the others. filled counts each column's cells.
	lone, fuller int
	filled       []int
	suspects     []suspect
}

type suspect struct {
	number, column int
	text           string
	merged         bool
}

// note looks at a row. A cell that stands alone is suspect if it is merged across columns or in capitals, or if the
// table has three columns or more. A lone prompt is an ordinary request, though.
func (h *headings) note(row tableRow) {
	cells := row.cells[:min(len(row.cells), len(h.headers))]
	for i, text := range cells {
		if text != "" {
			h.filled[i]++
		}
	}
	if filled(cells) != 1 {
		h.fuller++
		return
	}
	h.lone++
	i := slices.IndexFunc(cells, func(text string) bool { return text != "" })
	_, isField := columnName(h.headers[i])
	if columns := filled(h.headers); columns > 1 && (row.mergedAcross || inCapitals(cells[i]) || (columns > 2 && !isField)) {
		h.suspects = append(h.suspects, suspect{row.number, i, fmt.Sprintf("%.40q", cells[i]), row.mergedAcross})
	}
}

func inCapitals(text string) bool {
	return strings.ContainsFunc(text, unicode.IsUpper) && !strings.ContainsFunc(text, unicode.IsLower) &&
		!strings.ContainsFunc(text, unicode.IsDigit)
}

// refuseHeadings refuses the suspects, unless most rows have one cell.
func (r *reader) refuseHeadings(h *headings) {
	for _, s := range h.suspects {
		if r.givenUp() || (h.lone > h.fuller && !s.merged) {
			continue
		}
		fullest := -1
		for i, header := range h.headers {
			if header != "" && i != s.column && (fullest < 0 || h.filled[i] > h.filled[fullest]) {
				fullest = i
			}
		}
		r.fail(s.number, fmt.Errorf("has only %s, so it looks like a heading: skip such rows with %s, or buy them with %s",
			s.text, requireFlag(h.headers[fullest]), requireFlag(cmp.Or(h.headers[s.column], "COLUMN"))))
	}
}
