package sheet

import (
	"bytes"
	"cmp"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"iter"
	"regexp"
	"slices"
	"strings"

	"github.com/sumeq/sumeq/internal/validate"
)

// oneColumn is a separator that no text has, so that a lone prompt column may hold commas.
const oneColumn = '\x1f'

// headerWithin is how many rows of titles and notes may stand above the header.
const headerWithin = 20

var (
	totalLabel = regexp.MustCompile(`(?i)^(grand |sub-?)?(totals?|sum|summe|gesamt):?$`)
	// Markdown's rules and fences, and the end-of-file mark of DOS.
	decoration = regexp.MustCompile("^([-:]{3,}|```|\x1a)$")
)

// A tableRow is the trimmed cells of a row that is not empty, or why it cannot be split.
type tableRow struct {
	number int
	cells  []string
	err    error
}

// readTable reads CSV or TSV. Its header is the early row in which some separator gives the most known columns.
func (r *reader) readTable(data []byte) {
	if bytes.IndexByte(data, '\r') >= 0 {
		data = bytes.ReplaceAll(bytes.ReplaceAll(data, []byte("\r\n"), []byte("\n")), []byte("\r"), []byte("\n"))
	}
	var header tableRow
	var separator rune
	best := 0
	for _, sep := range []rune{oneColumn, ',', ';', '\t', '|'} {
		seen := 0
		for row := range rows(data, sep) {
			if score := r.headerScore(row.cells); score > best {
				header, separator, best = row, sep, score
			}
			if seen++; seen == headerWithin {
				break
			}
		}
	}
	if best == 0 {
		if len(bytes.TrimSpace(data)) > 0 {
			r.errs = append(r.errs, errors.New("no header was found: a row near the top must name the columns, such as id,kind,model,prompt"))
		}
		return
	}
	columns := r.columns(header)
	if len(r.errs) > 0 {
		return
	}
	for row := range rows(data, separator) {
		switch {
		case r.givenUp():
			return
		case row.number < header.number && len(columns) > 2 && filled(row.cells) >= filled(header.cells):
			r.fail(row.number, fmt.Errorf("looks like a request, but stands above the header in row %d", header.number))
		case row.number <= header.number || sameHeader(row.cells, header.cells): // joined files repeat it
		case row.err != nil:
			r.fail(row.number, row.err)
		case decoration.MatchString(strings.Join(row.cells, "")):
		case filled(row.cells) > 1 && knownColumns(row.cells) == filled(row.cells):
			r.fail(row.number, fmt.Errorf("looks like a header, and differs from the one in row %d: split the file here", header.number))
		case totalLabel.MatchString(cmp.Or(row.cells...)):
			r.fail(row.number, fmt.Errorf("starts with %q, so it looks like a total and not a request: delete or reword it", cmp.Or(row.cells...)))
		default:
			r.addCells(row, columns, separator)
		}
	}
}

// headerScore counts a row's known and ignored columns. A title may be a column's
// name too, so of two equal rows one that has a prompt among several cells wins.
func (r *reader) headerScore(cells []string) int {
	score := 2 * knownColumns(cells)
	if score == 0 {
		return 0
	}
	for _, cell := range cells {
		if name, known := columnName(cell); (name == "input.prompt" && filled(cells) > 1) || (!known && cell != "" && r.ignored(name)) {
			score++
		}
	}
	return score
}

func sameHeader(a, b []string) bool {
	return filled(a) == filled(b) && slices.EqualFunc(a[:min(len(a), len(b))], b[:min(len(a), len(b))], strings.EqualFold)
}

func rows(data []byte, separator rune) iter.Seq[tableRow] {
	split := func(text []byte, lazy bool) *csv.Reader {
		c := csv.NewReader(bytes.NewReader(text))
		c.Comma, c.FieldsPerRecord, c.TrimLeadingSpace, c.LazyQuotes = separator, -1, separator != '\t', lazy
		return c
	}
	return func(yield func(tableRow) bool) {
		c := split(data, false)
		for breaksInCells := 0; ; {
			from := c.InputOffset()
			cells, err := c.Read()
			if errors.Is(err, io.EOF) {
				return
			}
			row := tableRow{cells: cells}
			if bad, ok := errors.AsType[*csv.ParseError](err); !ok {
				row.number, _ = c.FieldPos(0)
			} else if row.number = bad.StartLine; errors.Is(err, csv.ErrBareQuote) && bad.Line == bad.StartLine {
				// As in: a 12" record. Only this line is read loosely, so a stray quote cannot swallow the next.
				row.cells, row.err = split(data[from:c.InputOffset()], true).Read()
			} else {
				row.cells, row.err = nil, errors.New(`a quote is not closed, or text follows it: wrap the cell in quotes and double each " inside`)
			}
			row.number -= breaksInCells
			for i, cell := range row.cells {
				breaksInCells += strings.Count(cell, "\n")
				row.cells[i] = validate.Tidy(cell)
			}
			if (row.err != nil || filled(row.cells) > 0) && !yield(row) {
				return
			}
		}
	}
}

func filled(cells []string) (n int) {
	for _, cell := range cells {
		if cell != "" {
			n++
		}
	}
	return n
}
