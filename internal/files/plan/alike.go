package plan

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/sumeq/sumeq/internal/files/sheet"
	"github.com/sumeq/sumeq/internal/ops"
	"github.com/sumeq/sumeq/internal/validate"
)

// A twin is a stored request that a row with another id may stand for.
type twin struct {
	id string
	*ops.Known
}

// fits reports whether the twin has the row's caller and batch, as far as can be told. A receipt names no batch.
func (t twin) fits(row *sheet.Row) bool {
	if t.Expired() {
		return row.Caller == "" || t.BelongsTo(row.Caller)
	}
	return !belongsElsewhere(row, t.Known)
}

func (t twin) String() string {
	if t.Expired() {
		return fmt.Sprintf("%q, whose record has expired", t.id)
	}
	return fmt.Sprintf("%q in %s", t.id, whose(t.Known))
}

// compareAbsent deals with rows whose id is new. Such a row may still be an old one: a spreadsheet
// has rewritten its id, a blank id has been filled in, or its URLs have been signed anew.
func (c *comparison) compareAbsent(ctx context.Context, rows []*sheet.Row) error {
	twins := map[*sheet.Row]twin{}
	fromFile := slices.DeleteFunc(slices.Clone(rows), func(row *sheet.Row) bool { return row.Likeness == "" }) // --id is taken as typed
	if !c.Again {
		if err := cmp.Or(c.findAlike(ctx, fromFile, twins), c.findPadded(ctx, fromFile, twins), c.findNumbered(ctx, fromFile, twins)); err != nil {
			return err
		}
	}
	for _, row := range rows {
		switch t, found := twins[row]; {
		case !found && c.Replace && row.Copy > 0:
			c.conflict(row, "--replace cannot tell which request it corrects, since it has no id; cancel the old rows, and enqueue it without --replace")
		case !found:
			c.addFresh(row)
		case c.Replace && !c.ids[validate.FoldID(t.id)]:
			c.renamed = append(c.renamed, fmt.Sprintf("row %d, %q, is taken for the known %q", row.Number, row.ID, t.id))
			row.ID, c.ids[validate.FoldID(t.id)] = t.id, true
			if err := c.compareKnown(row, t.Known); err != nil {
				return err
			}
		default:
			c.conflict(row, "%q is known as %s, with the same input%s. --replace takes it for that request, and --again buys it once more",
				row.ID, t, likelyCause(row))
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
func likenessOf(row *sheet.Row) ops.Likeness {
	if row.Copy > 0 {
		return ops.Likeness{Likeness: row.Likeness}
	}
	return ops.Likeness{Likeness: row.Likeness, Batch: row.Batch}
}

func (c *comparison) inFile(id string) bool {
	_, found := c.ids[validate.FoldID(id)]
	return found
}

// loadTwins returns, by id, those of the ids that have a record or a receipt, but for another team's.
func (c *comparison) loadTwins(ctx context.Context, ids []string) (map[string]twin, error) {
	results, err := c.load(ctx, ids)
	stored := map[string]twin{}
	for i, r := range results {
		if r != nil && !r.IsAnotherTeams() {
			stored[ids[i]] = twin{ids[i], r}
		}
	}
	return stored, err
}

// findAlike adds to twins the requests that rows look like, and that no row of the file names.
func (c *comparison) findAlike(ctx context.Context, rows []*sheet.Row, twins map[*sheet.Row]twin) error {
	byLikeness := map[ops.Likeness][]*sheet.Row{}
	for _, row := range rows {
		byLikeness[likenessOf(row)] = append(byLikeness[likenessOf(row)], row)
	}
	alike, err := c.alike(ctx, slices.Collect(maps.Keys(byLikeness)))
	if err != nil {
		return err
	}
	candidates := map[*sheet.Row]string{}
	for likeness, ids := range alike {
		if missingFromFile := slices.DeleteFunc(ids, c.inFile); len(missingFromFile) > 0 {
			for n, row := range byLikeness[likeness] {
				candidates[row] = missingFromFile[min(n, len(missingFromFile)-1)]
			}
		}
	}
	stored, err := c.loadTwins(ctx, slices.Collect(maps.Values(candidates)))
	for row, id := range candidates {
		if t, found := stored[id]; found && (row.Copy > 0 || t.fits(row)) {
			twins[row] = t
		}
	}
	return err
}

// findPadded adds the requests whose id is a row's number with other leading zeros, and that have the same input.
// These need not have come from a file.
func (c *comparison) findPadded(ctx context.Context, rows []*sheet.Row, twins map[*sheet.Row]twin) error {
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
	stored, err := c.loadTwins(ctx, ids)
	for i, id := range ids {
		if t, found := stored[id]; found {
			checked, err := c.file.Load(owners[i])
			if err != nil {
				return err
			} else if t.SameWork(checked.WithID(id)) {
				twins[owners[i]] = t
			}
		}
	}
	return err
}
