package sheet

import (
	"bytes"
	"fmt"
	"iter"
	"slices"
	"strings"

	"github.com/xuri/excelize/v2"

	"github.com/sumeq/sumeq/internal/validate"
)

// Two sorts of cell show a value and are stored empty: the lower ones of a merged range, and a formula that no
// spreadsheet has calculated. Looking for them loads the whole sheet, so that is done only if it may have any.

func mentions(book *excelize.File, markup string) (found bool) {
	for name, part := range book.Pkg.Range {
		content, _ := part.([]byte)
		found = found || (strings.Contains(fmt.Sprint(name), "worksheets/") && bytes.Contains(content, []byte(markup)))
	}
	return found
}

// A mergedRange is one column of a merged range. Columns count from 0, and rows from 1.
type mergedRange struct {
	column, firstRow, lastRow int
	text                      string
}

func mergesOf(book *excelize.File, sheet string) (merges []mergedRange, _ error) {
	if !mentions(book, "mergeCell ") {
		return nil, nil
	}
	ranges, err := book.GetMergeCells(sheet)
	for _, m := range ranges {
		column, first, _ := excelize.CellNameToCoordinates(m.GetStartAxis()) // excelize has read them once
		_, last, _ := excelize.CellNameToCoordinates(m.GetEndAxis())
		merges = append(merges, mergedRange{column - 1, first, last, validate.Tidy(m.GetCellValue())})
	}
	slices.SortFunc(merges, func(a, b mergedRange) int { return a.firstRow - b.firstRow })
	return merges, err
}

// asDisplayed is sheetRows, with those cells filled in or refused within the first columns.
func asDisplayed(book *excelize.File, sheet string, columns int) (iter.Seq[tableRow], error) {
	merges, err := mergesOf(book, sheet)
	hasFormulas := mentions(book, "</f>")
	return func(yield func(tableRow) bool) {
		var begun []mergedRange
		for row := range storedRows(book, sheet) {
			blank := filled(row.cells) == 0
			row.cells = append(row.cells, make([]string, max(0, columns-len(row.cells)))...)
			for ; len(merges) > 0 && merges[0].firstRow < row.number; merges = merges[1:] {
				begun = append(begun, merges[0])
			}
			begun = slices.DeleteFunc(begun, func(m mergedRange) bool { return m.lastRow < row.number || m.column < 0 || m.column >= columns })
			for _, m := range begun {
				row.cells[m.column] = m.text
			}
			for column := 0; hasFormulas && column < columns && row.err == nil; column++ {
				if row.cells[column] == "" {
					row.err = checkCalculated(book, sheet, column, row.number)
				}
			}
			if (!blank || row.err != nil) && !yield(row) {
				return
			}
		}
	}, err
}

func checkCalculated(book *excelize.File, sheet string, column, row int) error {
	name, _ := excelize.CoordinatesToCellName(column+1, row) // the sheet has this row
	if formula, _ := book.GetCellFormula(sheet, name); formula == "" {
		return nil
	}
	if value, err := book.CalcCellValue(sheet, name); err != nil || value == "" { // a formula may well give nothing
		return nil //nolint:nilerr // excelize does not know every function
	}
	return fmt.Errorf("the formula in %s has never been calculated: open the workbook in a spreadsheet, and save it", name)
}
