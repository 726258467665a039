package plan

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/sumeq/sumeq/internal/sheet"
	"github.com/sumeq/sumeq/internal/store"
	"github.com/sumeq/sumeq/request"
)

// Rows that have no id and the same content are numbered from 1, and the number is part of the id that they are given.
// When the file gains such a row, or one of them is given an id, the numbers shift. This file follows them.

// marks tell rows of the same content apart, from the surest to the least sure.
type marks [4]string

func marksOf(r request.Request) marks {
	owner, labels := fmt.Sprintf("%q %q", r.Batch, cmp.Or(r.Caller, request.DefaultCaller)), fmt.Sprintf("%q", r.Labels)
	rest := fmt.Sprint(r.Priority, r.RunAt.UTC(), r.ExpiresAt.UTC(), r.CallbackURL)
	return marks{owner + labels + rest, owner + labels, owner, labels}
}

func marksOfRecord(e *store.Entry) marks {
	return marksOf(request.Request{
		Batch: e.Batch, Caller: e.Caller, Labels: e.Labels, Priority: e.Priority, RunAt: e.RunAt, ExpiresAt: e.ExpiresAt, CallbackURL: e.CallbackURL,
	})
}

// keepNumbers gives each number that has a record to the row that the record was made from. So the new numbers go to the new rows.
func (c *comparison) keepNumbers(ctx context.Context) error {
	var twoOrMore []*sheet.Row
	for _, rows := range c.numbered {
		if len(rows) > 1 {
			twoOrMore = append(twoOrMore, rows...)
		}
	}
	recorded := map[string]map[int]marks{}
	for page := range slices.Chunk(twoOrMore, rowsPerRead) {
		results, err := c.load(ctx, idsOf(page))
		if err != nil {
			return err
		}
		for i, row := range page {
			if results[i].Err != nil {
				continue
			} else if recorded[row.Content] == nil {
				recorded[row.Content] = map[int]marks{}
			}
			recorded[row.Content][row.Copy] = marksOfRecord(results[i].Entry)
		}
	}
	for content, records := range recorded {
		renumber(c.numbered[content], records)
	}
	return nil
}

// renumber deals the numbers of some rows out again. records has the marks of those numbers that have a record.
func renumber(rows []*sheet.Row, records map[int]marks) {
	left, own := slices.Clone(rows), map[*sheet.Row]marks{}
	for _, row := range rows {
		own[row] = marksOf(row.Request)
	}
	taken := map[int]bool{}
	// deal gives rows the free numbers that have their mark. A row keeps its own number if it can.
	deal := func(ofRow func(*sheet.Row) string, ofNumber func(int) string) {
		left = slices.DeleteFunc(left, func(row *sheet.Row) bool {
			keeps := !taken[row.Copy] && ofNumber(row.Copy) == ofRow(row)
			taken[row.Copy] = taken[row.Copy] || keeps
			return keeps
		})
		free := map[string][]int{}
		for n := 1; n <= len(rows); n++ {
			if !taken[n] {
				free[ofNumber(n)] = append(free[ofNumber(n)], n)
			}
		}
		var unmatched []*sheet.Row
		for _, row := range left {
			numbers := free[ofRow(row)]
			if len(numbers) == 0 {
				unmatched = append(unmatched, row)
				continue
			}
			row.Copy, row.ID = numbers[0], sheet.RowID(row.Content, numbers[0])
			free[ofRow(row)], taken[row.Copy] = numbers[1:], true
		}
		left = unmatched
	}
	for level := range len(marks{}) {
		deal(func(row *sheet.Row) string { return own[row][level] }, func(n int) string { return records[n][level] })
	}
	deal(func(*sheet.Row) string { return "" }, func(int) string { return "" })
}

// findNumbered adds to twins the requests whose number the file no longer has, because their blank id has been filled in.
func (c *comparison) findNumbered(ctx context.Context, rows []*sheet.Row, twins map[*sheet.Row]twin) error {
	named := slices.DeleteFunc(slices.Clone(rows), func(row *sheet.Row) bool { return row.Copy > 0 || twins[row].id != "" })
	if err := c.loadDropped(ctx, named); err != nil {
		return err
	}
	for _, row := range named {
		if dropped := c.dropped[row.Content]; dropped != nil {
			if t, found := dropped.take(row, c.inFile); found {
				twins[row] = t
			}
		}
	}
	return nil
}

// droppedNumbers are the stored requests of one content whose numbers are higher than the file's.
type droppedNumbers struct {
	twins []twin
	// passed counts, for each batch and caller that a row has named, the twins that are of no more use to such rows.
	passed map[[2]string]int
}

// take returns the next twin that fits the row. No twin is returned twice.
func (d *droppedNumbers) take(row *sheet.Row, inFile func(id string) bool) (_ twin, found bool) {
	owner := [2]string{row.Batch, row.Caller}
	for ; d.passed[owner] < len(d.twins); d.passed[owner]++ {
		if t := d.twins[d.passed[owner]]; t.id != "" && t.fits(row) && !inFile(t.id) {
			d.twins[d.passed[owner]] = twin{}
			return t, true
		}
	}
	return twin{}, false
}

// loadDropped fills c.dropped for the rows' contents. It reads one number of each, and then twice as many each time that the last one was stored.
func (c *comparison) loadDropped(ctx context.Context, rows []*sheet.Row) error {
	next := map[string]int{}
	for _, row := range rows {
		if c.dropped[row.Content] == nil {
			next[row.Content] = len(c.numbered[row.Content]) + 1
		}
	}
	for width := 1; len(next) > 0; width *= 2 {
		var ids, contents []string
		for content, first := range next {
			for n := range width {
				ids, contents = append(ids, sheet.RowID(content, first+n)), append(contents, content)
			}
			next[content] += width
		}
		stored, err := c.loadTwins(ctx, ids)
		if err != nil {
			return err
		}
		for i, content := range contents {
			t, found := stored[ids[i]]
			if !found {
				delete(next, content)
				continue
			} else if c.dropped[content] == nil {
				c.dropped[content] = &droppedNumbers{passed: map[[2]string]int{}}
			}
			c.dropped[content].twins = append(c.dropped[content].twins, t)
		}
	}
	return nil
}
