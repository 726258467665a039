package plan

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/sumeq/sumeq/internal/files/sheet"
	"github.com/sumeq/sumeq/internal/ops"
	"github.com/sumeq/sumeq/internal/validate"
	"github.com/sumeq/sumeq/request"
)

// rowsPerRead are compared at once.
const rowsPerRead = ops.MaxKnown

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
func Make(ctx context.Context, door ops.Door, file *sheet.File, opts Options) (*Plan, error) {
	c := comparison{
		Plan:     &Plan{Options: opts, door: door, file: file},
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

// load returns what stands under each id, or nil.
func (c *comparison) load(ctx context.Context, ids []string) (known []*ops.Known, _ error) {
	for page := range slices.Chunk(ids, rowsPerRead) {
		found, err := ops.KnownRows.Call(ctx, c.door, ops.KnownInput{Body: ops.IDs{IDs: page}})
		if err != nil {
			return nil, err
		}
		for _, id := range page {
			known = append(known, found.Known[id])
		}
	}
	return known, nil
}

// alike returns the ids of the stored rows that have each likeness.
func (c *comparison) alike(ctx context.Context, wanted []ops.Likeness) (map[ops.Likeness][]string, error) {
	ids := map[ops.Likeness][]string{}
	for page := range slices.Chunk(wanted, rowsPerRead) {
		found, err := ops.AlikeRows.Call(ctx, c.door, ops.AlikeInput{Body: ops.Likenesses{Likenesses: page}})
		if err != nil {
			return nil, err
		}
		for _, rows := range found.Alike {
			ids[rows.Likeness] = rows.IDs
		}
	}
	return ids, nil
}

func (c *comparison) comparePage(ctx context.Context, rows []*sheet.Row) error {
	known, err := c.load(ctx, idsOf(rows))
	if err != nil {
		return err
	}
	var absent, foreign []*sheet.Row
	var others []*ops.Known
	for i, row := range rows {
		id := validate.FoldID(row.ID)
		switch k, repeated := known[i], c.ids[id]; {
		case repeated:
			c.known++
		case k == nil:
			absent = append(absent, row)
		case row.Copy > 0 && !(twin{Known: k}).fits(row):
			foreign, others = append(foreign, row), append(others, k)
		default:
			err = cmp.Or(err, c.compareKnown(row, k))
		}
		c.ids[id] = true
	}
	return cmp.Or(err, c.compareForeign(ctx, foreign, others), c.compareAbsent(ctx, absent))
}

// belongsElsewhere reports whether a row names another batch or caller than a record has.
func belongsElsewhere(row *sheet.Row, k *ops.Known) bool {
	return k.Foreign || cmp.Or(row.Batch, k.Batch) != k.Batch || cmp.Or(row.Caller, k.Caller) != k.Caller
}

// compareKnown deals with a row whose id has a record or a receipt.
func (c *comparison) compareKnown(row *sheet.Row, k *ops.Known) error {
	checked, err := c.file.Load(row)
	switch {
	case err != nil:
		return err
	case k.Foreign || (row.Caller != "" && !k.BelongsTo(row.Caller)):
		c.conflict(row, "%q is another caller's; give the row another id", row.ID)
	case k.Expired() && k.SameWork(checked):
		c.known, c.forgotten = c.known+1, c.forgotten+1
	case k.SameWork(checked):
		c.noteKnown(row, k)
	case !c.Replace:
		c.conflict(row, "%q is %w; --replace corrects it if it has bought nothing, and a new id buys it anew", row.ID, request.ErrConflict)
	case !k.Expired() && belongsElsewhere(row, k):
		c.conflict(row, "%q belongs to %s, and --replace cannot move it", row.ID, whose(k))
	case !k.Expired() && k.Caller != cmp.Or(row.Caller, request.DefaultCaller):
		c.conflict(row, "%q belongs to %s; --replace changes it only with --caller %s", row.ID, whose(k), k.Caller)
	case k.Bought:
		c.bought++
	default:
		c.addCorrected(row, k)
	}
	return nil
}

func (c *comparison) addCorrected(row *sheet.Row, k *ops.Known) {
	c.corrected, c.replaced = append(c.corrected, row), c.replaced+1
	if !row.NamesPriority {
		row.Priority = k.Priority
	}
	if k.State == request.Canceled {
		c.uncanceled++
	}
}

func (c *comparison) noteKnown(row *sheet.Row, k *ops.Known) {
	c.known++
	switch {
	case k.InputFreed:
		c.freed = append(c.freed, row)
	case k.State.Ended() && k.State != request.Completed:
		c.stopped++
	case k.Batch != row.Batch || k.Priority != row.Priority || k.Caller != cmp.Or(row.Caller, request.DefaultCaller):
		c.differing++
	}
}

func (c *comparison) addFresh(row *sheet.Row) { c.fresh, c.created = append(c.fresh, row), c.created+1 }

func whose(k *ops.Known) string {
	text := fmt.Sprintf("the batch %q", k.Batch)
	if k.Foreign || k.Expired() {
		return "another caller's work"
	} else if k.Batch == "" {
		text = "no batch"
	}
	if k.Caller != request.DefaultCaller {
		text += fmt.Sprintf(" of the caller %q", k.Caller)
	}
	return text
}

// compareForeign deals with rows that have no id, and the same content as a request in another batch or of another
// caller. That may be the same file under a new name, so a person must decide. But a team's token knows nothing of
// another team's work, and its rows go on under ids of their own.
func (c *comparison) compareForeign(ctx context.Context, rows []*sheet.Row, others []*ops.Known) error {
	ownIDs := make([]string, len(rows))
	for i, row := range rows {
		ownIDs[i] = row.OwnID()
	}
	own, err := c.load(ctx, ownIDs)
	var unseen []*sheet.Row
	for i, k := range own {
		switch row := rows[i]; {
		case k != nil: // it was bought again before
			row.ID = ownIDs[i]
			err = cmp.Or(err, c.compareKnown(row, k))
		case c.Again:
			row.ID = ownIDs[i]
			c.addFresh(row)
		case others[i].IsAnotherTeams():
			row.ID = ownIDs[i]
			unseen = append(unseen, row)
		default:
			c.conflict(row, "it has no id, and the same input as %q in %s; --again buys it once more for this batch", row.ID, whose(others[i]))
		}
	}
	return cmp.Or(err, c.compareAbsent(ctx, unseen))
}
