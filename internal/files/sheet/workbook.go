package sheet

import (
	"errors"
	"fmt"
	"io"
	"iter"
	"slices"
	"strings"

	"github.com/xuri/excelize/v2"

	"github.com/sumeq/sumeq/internal/validate"
)

// A workbook is held in memory. 100,000 rows of a product sheet unpack to about 60 MiB.
const maxUnpackedBytes = 256 << 20

// readWorkbook reads one sheet of an .xlsx file.
func (r *reader) readWorkbook(file io.Reader) error {
	book, err := excelize.OpenReader(io.LimitReader(file, maxUnpackedBytes), excelize.Options{UnzipSizeLimit: maxUnpackedBytes, UnzipXMLSizeLimit: maxUnpackedBytes})
	if err != nil {
		return fmt.Errorf("the file is no .xlsx workbook of up to %d MiB unpacked; save it as .xlsx, or as CSV if it is larger: %w", maxUnpackedBytes>>20, err)
	}
	defer book.Close()
	name, err := r.pickSheet(book)
	if err != nil {
		return err
	}
	var best header
	r.findHeader(&best, filledRows(book, name), ',')
	columns := len(best.cells)
	best.cells = append(best.cells, make([]string, unheadedColumns)...)
	sheet, err := openWorksheet(book, name)
	if err != nil {
		return err
	}
	return r.readTable(best, sheet.rows(columns))
}

// unheadedColumns to the right of the header can be skipped. In a workbook a cell there is no stray separator.
const unheadedColumns = 100

// pickSheet returns the sheet that was asked for, or the only one that is visible and not empty.
func (r *reader) pickSheet(book *excelize.File) (string, error) {
	all := book.GetSheetList()
	if i := slices.IndexFunc(all, func(name string) bool { return strings.EqualFold(name, r.Sheet) }); i >= 0 {
		return all[i], nil
	} else if r.Sheet != "" {
		return "", fmt.Errorf("--sheet: the workbook has no sheet %q, only %s", r.Sheet, quoteAll(all))
	}
	used := slices.DeleteFunc(all, func(name string) bool {
		visible, _ := book.GetSheetVisible(name)
		for range filledRows(book, name) {
			return !visible
		}
		return true
	})
	switch len(used) {
	case 0:
		return "", errors.New("the file has no sheet with anything on it; if it is an .ods file, save it as .xlsx")
	case 1:
		return used[0], nil
	}
	return "", fmt.Errorf("the workbook has the sheets %s: name one with --sheet", quoteAll(used))
}

// filledRows is shownRows without those that show nothing.
func filledRows(book *excelize.File, name string) iter.Seq[tableRow] {
	return func(yield func(tableRow) bool) {
		for row := range shownRows(book, name) {
			if (filled(row.cells) > 0 || row.err != nil) && !yield(row) {
				return
			}
		}
	}
}

// shownRows reads the rows that have a value or a formula, as they are displayed.
func shownRows(book *excelize.File, name string) iter.Seq[tableRow] {
	return func(yield func(tableRow) bool) {
		rows, err := book.Rows(name)
		if err != nil {
			yield(tableRow{err: err, fatal: true})
			return
		}
		defer rows.Close()
		for number := 1; rows.Next(); number++ {
			row := tableRow{number: number}
			hidden := rows.GetRowOpts().Hidden
			row.cells, row.err = rows.Columns()
			for i, cell := range row.cells {
				row.cells[i] = validate.Tidy(strings.ReplaceAll(cell, "\r\n", "\n"))
			}
			if hidden && row.err == nil && filled(row.cells) > 0 {
				row.err = errors.New("is hidden or filtered out, so it is unclear whether to buy it: show it, or delete it")
			}
			if (len(row.cells) > 0 || row.err != nil) && !yield(row) {
				return
			}
		}
		if err := rows.Error(); err != nil {
			yield(tableRow{err: err, fatal: true})
		}
	}
}
