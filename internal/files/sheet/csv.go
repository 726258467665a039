package sheet

import (
	"bufio"
	"bytes"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"iter"
	"slices"
	"strings"

	"github.com/sumeq/sumeq/internal/validate"
)

// oneColumn is a separator that no text has, so that a lone prompt column may hold commas.
const oneColumn = '\x1f'

// readText reads CSV or TSV, whichever separator gives the best header in the text's start.
func (r *reader) readText(text io.Reader, start []byte, mayBeList bool) error {
	var best header
	for _, separator := range []rune{oneColumn, ',', ';', '\t', '|'} {
		r.findHeader(&best, csvRows(bytes.NewReader(start), separator), separator)
	}
	// A spreadsheet saves a table as .txt with tabs.
	mayBeList = mayBeList && r.HeaderRow == 0 && !bytes.ContainsRune(start, '\t') &&
		!slices.ContainsFunc(r.templates, template.needsColumns)
	if mayBeList && best.score == 0 {
		return r.readList(text)
	}
	err := r.readTable(best, csvRows(text, best.separator))
	if mayBeList && len(r.errs) > 0 {
		r.errs = slices.Insert(r.errs, 0, fmt.Errorf("row %d was taken for a header; if the file has a prompt on each line, add --list", best.number))
	}
	return err
}

// readList reads a prompt from each line. To a template that is the column "prompt".
func (r *reader) readList(text io.Reader) error {
	l, faults := r.layoutOf([]string{"prompt"})
	if len(faults) > 0 {
		return errors.Join(faults...)
	}
	lines, number := bufio.NewScanner(text), 1
	for lines.Buffer(nil, maxRowBytes); lines.Scan() && !r.givenUp(); number++ {
		if prompt := validate.Tidy(lines.Text()); prompt != "" && !decoration.MatchString(prompt) {
			if err := r.addRow(number, l, []cell{{text: prompt}}); err != nil {
				return err
			}
		}
	}
	if errors.Is(lines.Err(), bufio.ErrTooLong) {
		return fmt.Errorf("row %d: %w", number, errLongRow)
	}
	return lines.Err()
}

func csvRows(text io.Reader, separator rune) iter.Seq[tableRow] {
	split := func(text io.Reader, lazy bool) *csv.Reader {
		c := csv.NewReader(text)
		c.Comma, c.FieldsPerRecord, c.TrimLeadingSpace, c.LazyQuotes = separator, -1, separator != '\t', lazy
		return c
	}
	return func(yield func(tableRow) bool) {
		t := &tape{Reader: text}
		c, last := split(t, false), 0
		for breaksInCells := 0; ; {
			cells, err := c.Read()
			raw, row := t.cut(c.InputOffset()), tableRow{cells: cells}
			switch bad, unsplit := errors.AsType[*csv.ParseError](err); {
			case errors.Is(err, io.EOF):
				return
			case err == nil:
				row.number, _ = c.FieldPos(0)
			case errors.Is(err, errLongRow) || t.kept.Len()+len(raw) > maxRowBytes:
				yield(tableRow{err: fmt.Errorf("row %d: %w", last+1, errLongRow), fatal: true})
				return
			case !unsplit:
				yield(tableRow{err: err, fatal: true})
				return
			case errors.Is(err, csv.ErrBareQuote) && bad.Line == bad.StartLine:
				// As in: a 12" record. Only this line is read loosely, so a stray quote cannot swallow the next.
				row.number = bad.StartLine
				row.cells, row.err = split(bytes.NewReader(raw), true).Read()
			default:
				row = tableRow{number: bad.StartLine, err: errors.New(`a quote is not closed, or text follows it: wrap the cell in quotes and double each " inside`)}
			}
			row.number -= breaksInCells
			for i, cell := range row.cells {
				breaksInCells += strings.Count(cell, "\n")
				row.cells[i] = validate.Tidy(cell)
			}
			last = row.number
			if (row.err != nil || filled(row.cells) > 0) && !yield(row) {
				return
			}
		}
	}
}
