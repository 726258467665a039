package sheet

import (
	"cmp"
	"fmt"
	"iter"
	"regexp"
	"slices"
	"strings"
)

// headerWithin is how many rows of titles and notes may stand above the header.
const headerWithin = 20

var (
	totalLabel   = regexp.MustCompile(`(?i)^(grand |sub-?)?(totals?|sum|summe|gesamt):?$`)
	likelyPrompt = regexp.MustCompile(`(?i)prompt|descri|caption|name|title|text`)
	// Markdown's rules and fences, and the end-of-file mark of DOS.
	decoration = regexp.MustCompile("^([-:]{3,}|```|\x1a)$")
)

// A tableRow is the tidy cells of a row that is not empty, or why it cannot be used.
type tableRow struct {
	number int
	cells  []string
	err    error
	// fatal means that err ends the reading.
	fatal bool
	// whole has a workbook's cells with what lies behind their text. mergedAcross means that one spans several columns.
	whole        []cell
	mergedAcross bool
}

// A header is the best candidate for a table's header so far.
type header struct {
	tableRow
	separator rune
	// score is 0 while no candidate names a field. The first of the widest rows then stands here, for the message.
	score int
}

// findHeader improves on best with a table's early rows. The header is the one with the most known columns,
// unless HeaderRow names it.
func (r *reader) findHeader(best *header, rows iter.Seq[tableRow], separator rune) {
	seen := 0
	for row := range rows {
		if row.number < r.HeaderRow {
			continue
		} else if r.HeaderRow > 0 && row.number > r.HeaderRow {
			return
		}
		score := r.headerScore(row.cells)
		if wider := seen < 2 && filled(row.cells) > filled(best.cells); score > best.score || (best.score == 0 && wider) {
			*best = header{row, separator, score}
		}
		seen++
		if seen == headerWithin {
			return
		}
	}
}

// headerScore counts a row's known, used and ignored columns. A title may be a column's
// name too, so of two equal rows one that has a prompt among several cells wins.
func (r *reader) headerScore(cells []string) int {
	score := 2 * knownColumns(cells)
	for _, cell := range cells {
		if r.uses(cell) {
			score += 3
		}
	}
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

// noHeader explains a table whose columns have other names than the fields.
func (r *reader) noHeader(h header) error {
	if len(r.templates) > 0 {
		if _, faults := r.layoutOf(h.cells); len(faults) > 0 {
			r.fail(h.number, faults[len(faults)-1])
			return nil
		}
	}
	example := cmp.Or(h.cells...)
	if i := slices.IndexFunc(h.cells, likelyPrompt.MatchString); i >= 0 {
		example = h.cells[i]
	}
	return fmt.Errorf("no column is named after a field, such as id, model or prompt. Row %d has %s. If those are the columns, say what to make of them, "+
		"as with --set 'prompt={%.40s}' --ignore '*'. If the file is a plain list of prompts, add --list", h.number, quoteAll(h.cells), example)
}

// readTable reads the rows of a table whose header has been found.
func (r *reader) readTable(h header, rows iter.Seq[tableRow]) error {
	if r.HeaderRow > 0 && h.number == 0 {
		return fmt.Errorf("--header-row: row %d is empty, or cannot be read", r.HeaderRow)
	} else if h.score == 0 {
		return r.noHeader(h)
	}
	l, faults := r.layoutOf(h.cells)
	for _, fault := range faults {
		r.fail(h.number, fault)
	}
	sections := &headings{headers: h.cells, filled: make([]int, len(h.cells))}
	for row := range rows {
		cells := row.asCells(h.separator)
		switch {
		case r.givenUp() || len(faults) > 0:
			return nil
		case row.fatal:
			return row.err
		case row.number < h.number && r.HeaderRow == 0 && looksLikeRequest(row, h):
			r.fail(row.number, fmt.Errorf("looks like a request, but stands above the header in row %d: move it, "+
				"or skip the rows above with --header-row %[1]d", h.number))
		case row.number == h.number || sameHeader(row.cells, h.cells): // joined files repeat it
		case decoration.MatchString(strings.Join(row.cells, "")):
		case row.number < h.number:
			r.noteTitle(row)
		case row.err != nil:
			r.fail(row.number, row.err)
		case looksLikeHeader(row):
			r.fail(row.number, fmt.Errorf("looks like a header, and differs from row %d: split the file here", h.number))
		case r.skips(row.number, h.cells, cells):
		default:
			accepted := len(r.file.Rows)
			if err := r.checkRow(h, row); err != nil {
				r.fail(row.number, err)
			} else if err := r.addRow(row.number, l, cells); err != nil {
				return err
			}
			if len(r.file.Rows) > accepted && len(r.Require) == 0 {
				sections.note(row)
			}
		}
	}
	r.refuseHeadings(sections)
	return nil
}

func (r *reader) noteTitle(row tableRow) {
	if len(r.file.Notes) < headerWithin {
		note := fmt.Sprintf("row %d (%.40q) stands above the header, and is skipped as a title", row.number, cmp.Or(row.cells...))
		r.file.Notes = append(r.file.Notes, note)
	}
}

func looksLikeHeader(row tableRow) bool {
	isValue := func(text string) bool { return text != "" && knownColumns([]string{text}) == 0 }
	return filled(row.cells) > 1 && !slices.ContainsFunc(row.cells, isValue)
}

// looksLikeRequest tells a request that was sorted above the header from a title. It fills most columns, and is no
// caption such as "Client:,Acme".
func looksLikeRequest(row tableRow, h header) bool {
	n := filled(row.cells)
	isCaption := n == 2 && strings.HasSuffix(cmp.Or(row.cells...), ":")
	return n > 1 && 2*n > filled(h.cells) && !isCaption
}

// checkRow refuses a row that is not shaped like a request.
func (r *reader) checkRow(h header, row tableRow) error {
	if totalLabel.MatchString(cmp.Or(row.cells...)) {
		return fmt.Errorf("starts with %q, so it looks like a total and not a request: delete or reword it", cmp.Or(row.cells...))
	}
	for i, text := range row.cells {
		skipped := i < len(h.cells) && (r.ignored("") || slices.Contains(r.Ignore, "*"))
		if text != "" && !skipped && (i >= len(h.cells) || h.cells[i] == "") {
			return fmt.Errorf("cell %d (%.30q) has no header: name its column, skip it with --ignore '', or put quotes around a cell that holds %q", i+1, text, h.separator)
		}
	}
	return nil
}

func (row tableRow) asCells(separator rune) []cell {
	if row.whole != nil {
		return row.whole
	}
	cells := make([]cell, len(row.cells))
	for i, text := range row.cells {
		cells[i] = cell{text: text, separator: separator}
	}
	return cells
}

func sameHeader(a, b []string) bool {
	return filled(a) == filled(b) && slices.EqualFunc(a[:min(len(a), len(b))], b[:min(len(a), len(b))], strings.EqualFold)
}

func filled(cells []string) (n int) {
	for _, cell := range cells {
		if cell != "" {
			n++
		}
	}
	return n
}
