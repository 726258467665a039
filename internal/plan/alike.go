package plan

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/sumeq/sumeq/internal/sheet"
	"github.com/sumeq/sumeq/internal/store"
	"github.com/sumeq/sumeq/internal/validate"
	"github.com/sumeq/sumeq/request"
)

// compareAbsent deals with rows whose id is new. Such a row may still be an old one: a spreadsheet
// has rewritten its id, a blank id has been filled in, or its URLs have been signed anew.
func (c *comparison) compareAbsent(ctx context.Context, rows []*sheet.Row) error {
	twins := map[*sheet.Row]*store.Entry{}
	if !c.Again {
		if err := cmp.Or(c.findAlike(ctx, rows, twins), c.findPadded(ctx, rows, twins)); err != nil {
			return err
		}
	}
	for _, row := range rows {
		switch twin := twins[row]; {
		case twin == nil && c.Replace && row.Copy > 0:
			c.conflict(row, "--replace cannot tell which request it corrects, since it has no id; cancel the old rows, and enqueue it without --replace")
		case twin == nil:
			c.addFresh(row)
		case c.Replace && !c.ids[validate.FoldID(twin.ID)]:
			c.renamed = append(c.renamed, fmt.Sprintf("row %d, %q, is taken for the known %q", row.Number, row.ID, twin.ID))
			row.ID, c.ids[validate.FoldID(twin.ID)] = twin.ID, true
			if err := c.compareKnown(row, store.Result{Entry: twin}); err != nil {
				return err
			}
		default:
			c.conflict(row, "%q is known as %q in %s, with the same input%s. --replace takes it for that request, and --again buys it once more",
				row.ID, twin.ID, whose(twin), likelyCause(row))
		}
	}
	return nil
}

func likelyCause(row *sheet.Row) string {
	if row.Likeness != row.Content {
		return " but for the signatures on its URLs"
	} else if row.Copy == 0 {
		return "; a spreadsheet rewrites ids such as 007 unless the column is text"
	}
	return ""
}

// likenessOf says where to look for a row's twin. One that has an id of its own may repeat another batch's work on purpose.
func likenessOf(row *sheet.Row) store.Likeness {
	if row.Copy > 0 {
		return store.Likeness{Likeness: row.Likeness}
	}
	return store.Likeness{Likeness: row.Likeness, Batch: row.Batch}
}

func (c *comparison) inFile(id string) bool {
	_, found := c.ids[validate.FoldID(id)]
	return found
}

// findAlike adds to twins the requests that rows look like, and that no row of the file names.
func (c *comparison) findAlike(ctx context.Context, rows []*sheet.Row, twins map[*sheet.Row]*store.Entry) error {
	byLikeness := map[store.Likeness][]*sheet.Row{}
	for _, row := range rows {
		if row.Likeness != "" {
			byLikeness[likenessOf(row)] = append(byLikeness[likenessOf(row)], row)
		}
	}
	stored, err := c.store.Alike(ctx, slices.Collect(maps.Keys(byLikeness)))
	var ids []string
	var owners []*sheet.Row
	for likeness, group := range byLikeness {
		unnamed := slices.DeleteFunc(stored[likeness], c.inFile)
		for n, row := range group {
			id := sheet.RowID(row.Content, 1) // a row that had no id was named after its content
			if len(unnamed) > 0 {
				id = unnamed[min(n, len(unnamed)-1)]
			}
			if !c.inFile(id) {
				ids, owners = append(ids, id), append(owners, row)
			}
		}
	}
	return cmp.Or(err, c.findTwins(ctx, ids, owners, func(row *sheet.Row, e *store.Entry) {
		if row.Copy > 0 || !belongsElsewhere(row, e) {
			twins[row] = e
		}
	}))
}

// findPadded adds the requests whose id is a row's number with other leading zeros, and that have the same input.
// These need not have come from a file.
func (c *comparison) findPadded(ctx context.Context, rows []*sheet.Row, twins map[*sheet.Row]*store.Entry) error {
	const widest = 14 // a barcode
	var ids []string
	var owners []*sheet.Row
	for _, row := range rows {
		if strings.Trim(row.ID, "0123456789") != "" {
			continue
		}
		for id := cmp.Or(strings.TrimLeft(row.ID, "0"), "0"); len(id) <= widest; id = "0" + id {
			if id != row.ID {
				ids, owners = append(ids, id), append(owners, row)
			}
		}
	}
	var loadErr error
	err := c.findTwins(ctx, ids, owners, func(row *sheet.Row, e *store.Entry) {
		checked, err := c.file.Load(row)
		if loadErr = cmp.Or(loadErr, err); e.SameWork(checked) {
			twins[row] = e
		}
	})
	return cmp.Or(err, loadErr)
}

// findTwins calls found for each of the ids that has a record, with the row that asked for it.
func (c *comparison) findTwins(ctx context.Context, ids []string, owners []*sheet.Row, found func(*sheet.Row, *store.Entry)) error {
	if some, err := c.store.AnyExists(ctx, ids); !some {
		return err
	}
	for i, r := range c.store.LoadMany(ctx, ids) {
		if errors.Is(r.Err, request.ErrUnavailable) {
			return r.Err
		} else if r.Err == nil {
			found(owners[i], r.Entry)
		}
	}
	return nil
}

// keepLabels serves rows that differ only in their labels. They are numbered, and one that was added later may
// sort into a number that is taken. So the new numbers go to those rows whose labels no record has yet.
func keepLabels(stored map[*sheet.Row]string, fresh []*sheet.Row) {
	type labeled struct{ content, labels string }
	recorded, known := map[labeled]int{}, map[string][]*sheet.Row{}
	for row, labels := range stored {
		recorded[labeled{row.Content, labels}]++
		known[row.Content] = append(known[row.Content], row)
	}
	newcomers := map[string][]*sheet.Row{}
	for _, row := range fresh {
		if row.Copy > 0 && known[row.Content] != nil {
			newcomers[row.Content] = append(newcomers[row.Content], row)
		}
	}
	for content, rows := range newcomers {
		slices.SortFunc(known[content], func(a, b *sheet.Row) int { return a.Copy - b.Copy })
		var unrecorded []map[string]string
		for _, row := range slices.Concat(known[content], rows) {
			key := labeled{content, sheet.LabelText(row.Labels)}
			if recorded[key]--; recorded[key] < 0 {
				unrecorded = append(unrecorded, row.Labels)
			}
		}
		for i, row := range rows { // where old rows were given new labels too, the last ones are taken for the new rows
			row.Labels = unrecorded[len(unrecorded)-len(rows)+i]
		}
	}
}
