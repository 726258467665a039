package plan

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/sumeq/sumeq/internal/files/sheet"
	"github.com/sumeq/sumeq/internal/ops"
	"github.com/sumeq/sumeq/request"
)

// Rows that have no id and the same content are numbered from 1, and the number is part of the id that they are given.
// When the file gains such a row, it may sort before the others. This file gives the known rows their numbers back.

// marks tell rows of the same content apart, from the surest to the least sure.
type marks [4]string

func marksOf(r request.Request) marks {
	owner, labels := fmt.Sprintf("%q %q", r.Batch, cmp.Or(r.Caller, request.DefaultCaller)), fmt.Sprintf("%q", r.Labels)
	rest := fmt.Sprint(r.Priority, r.RunAt.UTC(), r.ExpiresAt.UTC(), r.CallbackURL)
	return marks{owner + labels + rest, owner + labels, owner, labels}
}

func marksOfRecord(e *ops.Known) marks {
	return marksOf(request.Request{
		Batch: e.Batch, Caller: e.Caller, Labels: e.Labels, Priority: e.Priority, RunAt: e.RunAt, ExpiresAt: e.ExpiresAt, CallbackURL: e.CallbackURL,
	})
}

// A numberedRecord is a stored request that was made from a row with no id.
type numberedRecord struct {
	number int
	marks  marks
	// again means that it was bought with --again, and so is stored under the row's OwnID.
	again bool
}

// keepNumbers gives each number that has a record to the row that the record was made from. So the new numbers go to the new rows.
func (c *comparison) keepNumbers(ctx context.Context) error {
	var ids []string
	likenesses, contentOf := map[ops.Likeness]bool{}, map[string]string{}
	for content, rows := range c.numbered {
		if len(rows) == 1 {
			continue
		}
		ids = append(ids, idsOf(rows)...)
		for _, row := range rows {
			likenesses[likenessOf(row)], contentOf[content], contentOf[row.OwnContent()] = true, content, content
		}
	}
	alike, err := c.alike(ctx, slices.Collect(maps.Keys(likenesses))) // these include the rows that were bought again
	if err != nil {
		return err
	}
	for _, more := range alike {
		ids = append(ids, slices.DeleteFunc(more, c.inFile)...)
	}
	records := map[string][]numberedRecord{}
	for page := range slices.Chunk(ids, rowsPerRead) {
		results, err := c.load(ctx, page)
		if err != nil {
			return err
		}
		for i, r := range results {
			name, number := sheet.SplitRowID(page[i])
			if content := contentOf[name]; r != nil && !r.Expired() && !r.Foreign && number > 0 && number <= len(c.numbered[content]) {
				records[content] = append(records[content], numberedRecord{number, marksOfRecord(r), name != content})
			}
		}
	}
	for content := range records {
		renumber(c.numbered[content], records[content])
	}
	return nil
}

// renumber deals out the numbers of the rows of one content again, by ever less sure marks.
func renumber(rows []*sheet.Row, records []numberedRecord) {
	slices.SortFunc(records, func(a, b numberedRecord) int { return a.number - b.number })
	rowMarks := map[*sheet.Row]marks{}
	for _, row := range rows {
		rowMarks[row] = marksOf(row.Request)
	}
	d := dealer{waiting: slices.Clone(rows), taken: map[int]bool{}}
	for level := range len(marks{}) {
		// Two records can have one number. The one that was bought again goes second, since findAlike can still find it.
		for _, again := range []bool{false, true} {
			byMark := map[string][]int{}
			for _, r := range records {
				if r.again == again {
					byMark[r.marks[level]] = append(byMark[r.marks[level]], r.number)
				}
			}
			d.deal(byMark, func(row *sheet.Row) string { return rowMarks[row][level] })
		}
	}
	var all []int
	for n := range rows {
		all = append(all, n+1)
	}
	d.deal(map[string][]int{"": all}, func(*sheet.Row) string { return "" })
}

// A dealer gives each row one number, and each number to one row.
type dealer struct {
	waiting []*sheet.Row
	taken   map[int]bool
}

// deal gives waiting rows the numbers that are listed, in order, under their mark. A row keeps its present number if it can.
func (d *dealer) deal(byMark map[string][]int, markOf func(*sheet.Row) string) {
	d.waiting = slices.DeleteFunc(d.waiting, func(row *sheet.Row) bool {
		_, listed := slices.BinarySearch(byMark[markOf(row)], row.Copy)
		return listed && d.give(row, row.Copy)
	})
	var unmatched []*sheet.Row
	for _, row := range d.waiting {
		mark, given := markOf(row), false
		for ; !given && len(byMark[mark]) > 0; byMark[mark] = byMark[mark][1:] {
			given = d.give(row, byMark[mark][0])
		}
		if !given {
			unmatched = append(unmatched, row)
		}
	}
	d.waiting = unmatched
}

// give reports false if the number is taken.
func (d *dealer) give(row *sheet.Row, number int) bool {
	if d.taken[number] {
		return false
	}
	row.Copy, row.ID, d.taken[number] = number, sheet.RowID(row.Content, number), true
	return true
}
