package plan

import (
	"cmp"
	"context"
	"fmt"
	"maps"

	"github.com/sumeq/sumeq/internal/files/sheet"
	"github.com/sumeq/sumeq/internal/ops"
	"github.com/sumeq/sumeq/internal/validate"
	"github.com/sumeq/sumeq/request"
)

// A comparison is a plan in the making.
type comparison struct {
	*Plan
	// byID has the rows by the folded ids that they were read with. The first row that gives itself an id has it.
	byID map[string]*row
	// records has what stands under the ids that have been read.
	records map[string]*ops.Known
	// alike has the ids of the requests that the search has found, with their likenesses.
	alike map[string]string
	// shifted has the conflicts of rows that seem to have each other's ids.
	shifted []error
	// fileErr is the first failure to read an input back from the file.
	fileErr error
}

// Make compares a file with the records. It may change the ids of rows, to those that they are known under.
func Make(ctx context.Context, door ops.Door, file *sheet.File, opts Options) (*Plan, error) {
	c := comparison{
		Plan: &Plan{Options: opts, door: door, file: file},
		byID: map[string]*row{}, records: map[string]*ops.Known{}, alike: map[string]string{},
	}
	rows, wanted := make([]*row, len(file.Rows)), map[string]bool{}
	for i, r := range file.Rows {
		rows[i], wanted[r.Likeness] = &row{Row: r}, wanted[r.Likeness] || i < opts.Limit
		if !c.isNamed(r.ID) {
			c.byID[validate.FoldID(r.ID)] = rows[i]
		} else if r.HasID() {
			rows[i].repeats = c.byID[validate.FoldID(r.ID)]
		}
	}
	// The rows past the limit are matched too, or their requests would seem left over.
	if err := c.match(ctx, where(rows, func(r *row) bool { return wanted[r.Likeness] && r.repeats == nil })); err != nil {
		return nil, cmp.Or(ctx.Err(), err)
	}
	for _, r := range rows[:opts.Limit] {
		c.judge(r)
	}
	if len(c.shifted) > 0 { // the other conflicts may follow from these, and their remedy would then do harm
		c.Conflicts = c.shifted
	}
	if len(c.Conflicts) == 0 {
		if err := c.planTakes(ctx, rows[:opts.Limit]); err != nil {
			return nil, cmp.Or(ctx.Err(), err)
		}
	}
	return c.Plan, c.fileErr
}

// isNamed reports whether a row gives itself this id.
func (c *comparison) isNamed(id string) bool {
	r := c.byID[validate.FoldID(id)]
	return r != nil && r.HasID()
}

// match reads the rows' ids, and searches for the rows that are not plainly what stands there.
func (c *comparison) match(ctx context.Context, rows []*row) error {
	ids := make([]string, len(rows))
	for i, r := range rows {
		ids[i] = r.ID
	}
	if err := c.read(ctx, ids); err != nil {
		return err
	}
	for _, r := range rows {
		if k := c.records[r.ID]; k != nil && c.sameWork(r, r.ID, k) {
			r.unchanged = r.HasID() || (!c.isNamed(r.ID) && !k.Bare() && extras(r.Row) == extras(&storedAs(r.ID, k).Row))
		}
	}
	// A request from flags has no likeness, and its id is taken as typed. With Again, so is a row's.
	return c.search(ctx, where(rows, func(r *row) bool { return !r.unchanged && r.Likeness != "" && (!c.Again || !r.HasID()) }))
}

// sameWork reports whether the request under an id has a row's kind and input.
func (c *comparison) sameWork(r *row, id string, k *ops.Known) bool {
	checked, err := c.file.Load(r.Row)
	c.fileErr = cmp.Or(c.fileErr, err)
	return k.SameWork(checked.WithID(id))
}

// judge decides what becomes of a row.
func (c *comparison) judge(r *row) {
	switch own := c.records[r.ID]; {
	case r.repeats != nil:
		r.ID, c.repeated = r.repeats.ID, append(c.repeated, r.Row)
	case r.match != nil && r.match.ID != r.ID && (own == nil || !own.Foreign):
		c.judgeLeftover(r, r.match)
	case own != nil:
		c.judgeKnown(r, own)
	case r.rival != nil && !c.Again:
		c.conflict(&c.Conflicts, r, "it has no id, and either it or row %d is the known %q, whose labels are gone; "+
			"give the new row an id", r.rival.Number, r.rival.ID)
	case c.Replace && !r.HasID():
		c.conflict(&c.Conflicts, r, "--replace cannot tell which request it corrects, since it has no id; "+
			"cancel the old rows, and enqueue it without --replace")
	default:
		c.fresh, c.created = append(c.fresh, r.Row), c.created+1
	}
}

// judgeLeftover deals with a row that may be a request which no row has, or a new one. Only a person can say which.
func (c *comparison) judgeLeftover(r *row, s *stored) {
	switch {
	case c.records[r.ID] != nil || c.isNamed(s.ID):
		c.conflict(&c.shifted, r, "%q has the input that is known as %q, so the ids seem to have shifted, as row numbers do. "+
			"Give each old row the id that it had, and each new row an unused one. If the ids are right, add --again", r.ID, s.ID)
	case !r.HasID() && !fits(r, s.known):
		c.conflict(&c.Conflicts, r, "it has no id, and the same input as %q in %s; --again buys it once more for this batch",
			s.ID, whose(s.known))
	case !c.Replace:
		c.conflict(&c.Conflicts, r, "%s. --replace takes it for that request, and --again buys it once more", resemblance(r, s))
	default:
		c.renamed = append(c.renamed, fmt.Sprintf("row %d, %q, is taken for the known %q", r.Number, r.ID, s.ID))
		r.ID = s.ID
		c.judgeKnown(r, s.known)
	}
}

// resemblance says that a row is like a request, and what probably sets it apart.
func resemblance(r *row, s *stored) string {
	text := fmt.Sprintf("%q is known as %q in %s, with the same input", r.ID, s.ID, whose(s.known))
	switch {
	case !r.HasID() && s.Content == r.Content:
		return fmt.Sprintf("it has no id, and may be the known %q, which has the same input but the labels %q", s.ID, s.Labels)
	case r.Likeness != r.Content:
		return text + " but for the signatures on its URLs"
	case r.HasID():
		return text + "; a spreadsheet rewrites ids such as 007 unless the column is text"
	}
	return text
}

// judgeKnown deals with a row whose id has a record or a receipt.
func (c *comparison) judgeKnown(r *row, k *ops.Known) {
	switch {
	case k.Foreign || (r.Caller != "" && !k.BelongsTo(r.Caller)):
		c.conflict(&c.Conflicts, r, "%q is another caller's; give the row another id", r.ID)
	case r.unchanged || c.sameWork(r, r.ID, k):
		c.addKnown(r.Row, k)
	case !c.Replace && k.Bare():
		c.conflict(&c.Conflicts, r, "%q is %w; a new id buys it anew", r.ID, request.ErrConflict)
	case !c.Replace:
		c.conflict(&c.Conflicts, r, "%q is %w; --replace corrects it if it has bought nothing, and a new id buys it anew",
			r.ID, request.ErrConflict)
	case !fits(r, k):
		c.conflict(&c.Conflicts, r, "%q belongs to %s, and --replace cannot move it", r.ID, whose(k))
	case !k.Expired() && k.Caller != cmp.Or(r.Caller, request.DefaultCaller):
		c.conflict(&c.Conflicts, r, "%q belongs to %s; --replace changes it only with --caller %s", r.ID, whose(k), k.Caller)
	case k.Bought:
		c.bought++
	default:
		c.addCorrected(r.Row, k)
	}
}

func (c *comparison) addKnown(r *sheet.Row, k *ops.Known) {
	c.known++
	switch {
	case k.Expired():
		c.forgotten = append(c.forgotten, r)
	case k.Erased:
		c.erased = append(c.erased, r)
	case k.InputFreed:
		c.freed = append(c.freed, r)
	case k.State.Ended() && k.State != request.Completed:
		c.stopped = append(c.stopped, r)
	case k.Batch != r.Batch || k.Priority != r.Priority || k.Caller != cmp.Or(r.Caller, request.DefaultCaller) ||
		!maps.Equal(k.Labels, r.Labels):
		c.differing = append(c.differing, r)
	}
}

func (c *comparison) addCorrected(r *sheet.Row, k *ops.Known) {
	c.corrected, c.replaced = append(c.corrected, r), c.replaced+1
	if !r.NamesPriority {
		r.Priority = k.Priority
	}
	if k.State == request.Canceled {
		c.uncanceled = append(c.uncanceled, r)
	}
}

// conflict counts a conflict, and adds it to a list unless that is long already.
func (c *comparison) conflict(list *[]error, r *row, format string, args ...any) {
	if c.conflicting++; len(*list) < maxConflictsNamed {
		*list = append(*list, fmt.Errorf("row %d, column id: "+format, append([]any{r.Number}, args...)...))
	}
}

func whose(k *ops.Known) string {
	text := fmt.Sprintf("the batch %q", k.Batch)
	switch {
	case k.Foreign:
		return "another caller's work"
	case k.Expired():
		return "a record that has expired"
	case k.Batch == "":
		text = "no batch"
	}
	if k.Caller != request.DefaultCaller {
		text += fmt.Sprintf(" of the caller %q", k.Caller)
	}
	return text
}
