package plan

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/sumeq/sumeq/internal/files/sheet"
	"github.com/sumeq/sumeq/internal/lifecycle"
	"github.com/sumeq/sumeq/internal/store"
	"github.com/sumeq/sumeq/internal/validate"
	"github.com/sumeq/sumeq/request"
)

// rowsPerRead are compared at once.
const rowsPerRead = 5000

// A comparison is a plan in the making.
type comparison struct {
	*Plan
	// ids has the folded ids of all the file's rows, and says whether a row has been dealt with under each.
	ids map[string]bool
	// numbered has the rows that have no id of their own, and dropped the stored ones that the file has lost. Both are by content.
	numbered map[string][]*sheet.Row
	dropped  map[string]*droppedNumbers
}

// Make compares a file with the records. It may change the ids of rows, to those that they are known under.
func Make(ctx context.Context, records *store.Store, file *sheet.File, opts Options) (*Plan, error) {
	c := comparison{
		Plan:     &Plan{Options: opts, store: records, file: file},
		ids:      make(map[string]bool, len(file.Rows)),
		numbered: map[string][]*sheet.Row{}, dropped: map[string]*droppedNumbers{},
	}
	for _, row := range file.Rows {
		c.ids[validate.FoldID(row.ID)] = false
		if row.Copy > 0 {
			c.numbered[row.Content] = append(c.numbered[row.Content], row)
		}
	}
	if err := c.keepNumbers(ctx); err != nil {
		return nil, cmp.Or(ctx.Err(), err)
	}
	for page := range slices.Chunk(file.Rows[:opts.Limit], rowsPerRead) {
		if err := cmp.Or(ctx.Err(), c.comparePage(ctx, page)); err != nil {
			return nil, cmp.Or(ctx.Err(), err)
		}
	}
	return c.Plan, nil
}

func (c *comparison) conflict(row *sheet.Row, format string, args ...any) {
	c.conflicting++
	if c.conflicting <= maxConflictsNamed {
		c.Conflicts = append(c.Conflicts, fmt.Errorf("row %d, column id: "+format, append([]any{row.Number}, args...)...))
	}
}

func idsOf(rows []*sheet.Row) []string {
	ids := make([]string, len(rows))
	for i, row := range rows {
		ids[i] = row.ID
	}
	return ids
}

// load reads a record or a receipt for each id that has one.
func (c *comparison) load(ctx context.Context, ids []string) ([]store.Result, error) {
	results := c.store.LoadLikelyNew(ctx, ids)
	for _, r := range results {
		if r.Err != nil && !errors.Is(r.Err, request.ErrNotFound) {
			return nil, r.Err
		}
	}
	return results, nil
}

func isAbsent(r store.Result) bool {
	_, expired := errors.AsType[store.Receipt](r.Err)
	return r.Err != nil && !expired
}

func (c *comparison) comparePage(ctx context.Context, rows []*sheet.Row) error {
	results, err := c.load(ctx, idsOf(rows))
	if err != nil {
		return err
	}
	var absent, foreign []*sheet.Row
	var others []*store.Entry
	for i, row := range rows {
		id := validate.FoldID(row.ID)
		switch r, repeated := results[i], c.ids[id]; {
		case repeated:
			c.known++
		case isAbsent(r):
			absent = append(absent, row)
		case r.Err == nil && row.Copy > 0 && belongsElsewhere(row, r.Entry):
			foreign, others = append(foreign, row), append(others, r.Entry)
		default:
			err = cmp.Or(err, c.compareKnown(row, r))
		}
		c.ids[id] = true
	}
	return cmp.Or(err, c.compareForeign(ctx, foreign, others), c.compareAbsent(ctx, absent))
}

// belongsElsewhere reports whether a row names another batch or caller than a record has.
func belongsElsewhere(row *sheet.Row, e *store.Entry) bool {
	return cmp.Or(row.Batch, e.Batch) != e.Batch || cmp.Or(row.Caller, e.Caller) != e.Caller
}

// sameWork reports whether a record or a receipt is of this request.
func sameWork(r store.Result, checked validate.Checked) bool {
	if receipt, expired := errors.AsType[store.Receipt](r.Err); expired {
		return receipt.SameWork(checked)
	}
	return r.Entry.SameWork(checked)
}

// compareKnown deals with a row whose id has a record or a receipt.
func (c *comparison) compareKnown(row *sheet.Row, r store.Result) error {
	checked, err := c.file.Load(row)
	switch e, expired := r.Entry, r.Err != nil; {
	case err != nil:
		return err
	case expired && sameWork(r, checked):
		c.known, c.forgotten = c.known+1, c.forgotten+1
	case sameWork(r, checked):
		c.noteKnown(row, e)
	case !c.Replace:
		c.conflict(row, "%q is %w; --replace corrects it if it has bought nothing, and a new id buys it anew", row.ID, request.ErrConflict)
	case !expired && belongsElsewhere(row, e):
		c.conflict(row, "%q belongs to %s, and --replace cannot move it", row.ID, whose(e))
	case expired || isBought(e.CheckUnbought()):
		c.bought++
	default:
		c.addCorrected(row, e)
	}
	return nil
}

// isBought reports whether a request cannot be replaced, now or later.
func isBought(err error) bool {
	return errors.Is(err, request.ErrState) && !errors.Is(err, lifecycle.ErrUnsettled)
}

func (c *comparison) addCorrected(row *sheet.Row, e *store.Entry) {
	c.corrected, c.replaced = append(c.corrected, row), c.replaced+1
	if !row.NamesPriority {
		row.Priority = e.Priority
	}
	if e.State == request.Canceled {
		c.uncanceled++
	}
}

func (c *comparison) noteKnown(row *sheet.Row, e *store.Entry) {
	c.known++
	switch {
	case e.InputFreed():
		c.freed = append(c.freed, row)
	case e.State.Ended() && e.State != request.Completed:
		c.stopped++
	case e.Batch != row.Batch || e.Priority != row.Priority || e.Caller != cmp.Or(row.Caller, request.DefaultCaller):
		c.differing++
	}
}

func (c *comparison) addFresh(row *sheet.Row) { c.fresh, c.created = append(c.fresh, row), c.created+1 }

func whose(e *store.Entry) string {
	text := fmt.Sprintf("the batch %q", e.Batch)
	if e.Batch == "" {
		text = "no batch"
	}
	if e.Caller != request.DefaultCaller {
		text += fmt.Sprintf(" of the caller %q", e.Caller)
	}
	return text
}

// compareForeign deals with rows that have no id, and the same content as others' requests in another batch.
// That may be another team's file, or the same file under a new name.
func (c *comparison) compareForeign(ctx context.Context, rows []*sheet.Row, others []*store.Entry) error {
	ownIDs := make([]string, len(rows))
	for i, row := range rows {
		ownIDs[i] = row.OwnID()
	}
	own, err := c.load(ctx, ownIDs)
	for i, r := range own {
		switch row := rows[i]; {
		case !isAbsent(r): // it was bought again before
			row.ID = ownIDs[i]
			err = cmp.Or(err, c.compareKnown(row, r))
		case c.Again:
			row.ID = ownIDs[i]
			c.addFresh(row)
		default:
			c.conflict(row, "it has no id, and the same input as %q in %s; --again buys it once more for this batch", others[i].ID, whose(others[i]))
		}
	}
	return err
}
