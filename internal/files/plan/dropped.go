package plan

import (
	"context"
	"slices"

	"github.com/sumeq/sumeq/internal/files/sheet"
)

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
