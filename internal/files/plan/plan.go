// Package plan compares a file's rows with what is stored, decides what to do with
// each, and does it. Its aim is that running a file again never buys anything by accident.
//
// A row is the request that has its id or, if it has none, the one that has its input and labels. A row that has
// no request is new, unless a request with its input is left over. Then it may be either, so it is refused.
//
// match.go has that rule, search.go reads what it needs, and compare.go turns its result into a plan.
// takes.go adds takes.
package plan

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/sumeq/sumeq/internal/base/repeat"
	"github.com/sumeq/sumeq/internal/files/sheet"
	"github.com/sumeq/sumeq/internal/lifecycle"
	"github.com/sumeq/sumeq/internal/ops"
)

const (
	maxConflictsNamed = 50
	maxRowsNoted      = 10
	// settleTime is how long to wait for the workers to find out whether a row that is to be replaced has a job.
	settleTime = time.Minute
)

// Options are the person's choices.
type Options struct {
	// Limit is how many of the first rows to take.
	Limit int
	// Takes is how many tries of each row there are to be.
	Takes int
	// Replace corrects the known rows that have bought nothing. Again buys the rows that only look like known ones.
	Replace, Again bool
}

// A Plan is what is to be done with a file.
type Plan struct {
	Options
	// Conflicts names the first few rows that stand in the way. Nothing may be applied unless it is empty.
	Conflicts []error

	door ops.Door
	file *sheet.File
	// fresh rows are new. Freed ones match a canceled or expired request whose input was deleted, and
	// storing them restores it. Corrected ones give their request a new input.
	fresh, freed, corrected []*sheet.Row
	// unsettled rows could not be replaced yet, since a send may have made their job.
	unsettled []*sheet.Row
	takeIDs   []string
	// renamed describes the rows that were taken for known requests with other ids.
	renamed []string
	// Notes names these rows, and says what each list is.
	repeated, stopped, forgotten, erased, differing, uncanceled []*sheet.Row

	created, known, conflicting, replaced, bought int
}

// Summary counts the rows in a line.
func (p *Plan) Summary() string {
	text := fmt.Sprintf("%d new, %d already known, %d conflicting", p.created, p.known, p.conflicting)
	if p.Replace {
		text += fmt.Sprintf(", %d replaced, %d left as bought", p.replaced, p.bought)
	}
	if len(p.repeated) > 0 {
		text += fmt.Sprintf(", %d repeated", len(p.repeated))
	}
	return text
}

// Notes says what may surprise a person about the rows that are not new.
func (p *Plan) Notes() (notes []string) {
	note := func(rows []*sheet.Row, text string) {
		if len(rows) > 0 {
			notes = append(notes, fmt.Sprintf("%d %s (row %s)", len(rows), text, numbersOf(rows)))
		}
	}
	note(p.repeated, "repeated row(s) have the id and input of an earlier row, and are one request with it")
	note(p.stopped, "known row(s) ended with no result and are not sent again; see sumeqctl redrive")
	note(p.forgotten, "known row(s) ended so long ago that their records have expired; to buy them again, give them new ids")
	note(p.erased, "known row(s) were erased; to buy them again, give them new ids")
	note(p.differing, "known row(s) keep the caller, batch, priority and labels that they were first given")
	note(p.uncanceled, "known row(s) had been canceled, and wait again with their new input")
	if len(p.renamed) > 0 {
		notes = append(notes, fmt.Sprintf("%d known row(s) keep the id and labels that they were first given", len(p.renamed)))
	}
	return append(notes, p.renamed[:min(len(p.renamed), maxConflictsNamed)]...)
}

func numbersOf(rows []*sheet.Row) string {
	var numbers []string
	for _, r := range rows[:min(len(rows), maxRowsNoted)] {
		numbers = append(numbers, strconv.Itoa(r.Number))
	}
	if len(rows) > maxRowsNoted {
		numbers = append(numbers, "...")
	}
	return strings.Join(numbers, ", ")
}

// ToBuy lists the rows that would be sent.
func (p *Plan) ToBuy() []*sheet.Row { return slices.Concat(p.fresh, p.corrected) }

// IDs lists the rows' ids in order, and then those of their takes.
func (p *Plan) IDs() []string {
	ids := make([]string, p.Limit)
	for i := range ids {
		ids[i] = p.file.Rows[i].ID
	}
	return append(ids, p.takeIDs...)
}

// Apply stores the rows, and tells progress how many more are done. The counts then say what really happened.
func (p *Plan) Apply(ctx context.Context, progress func(int)) error {
	p.created, p.replaced, p.known = 0, 0, p.known-len(p.freed)
	err := p.write(ctx, p.corrected, true, &p.replaced, progress)
	if err == nil {
		err = p.write(ctx, slices.Concat(p.fresh, p.freed), false, &p.created, progress)
	}
	for deadline := time.Now().Add(settleTime); err == nil && len(p.unsettled) > 0; {
		if time.Now().After(deadline) || !repeat.Sleep(ctx, 500*time.Millisecond) {
			return cmp.Or(ctx.Err(), fmt.Errorf("%d row(s), such as %q, still have their old input, because an earlier send "+
				"may have made a job; keep the batch paused",
				len(p.unsettled), p.unsettled[0].ID))
		}
		rows := p.unsettled
		p.unsettled = nil
		err = p.write(ctx, rows, true, &p.replaced, func(int) {})
	}
	return err
}

// write enqueues or replaces rows, and counts in changed those that it has.
func (p *Plan) write(ctx context.Context, rows []*sheet.Row, replace bool, changed *int, progress func(int)) error {
	for len(rows) > 0 {
		var page ops.Rows
		for size := 0; len(page.Likenesses) < min(len(rows), ops.MaxRows) && !ops.IsFull(size); {
			row := rows[len(page.Likenesses)]
			if row.Take != rows[0].Take {
				break
			}
			r, err := p.file.Request(row)
			if err != nil {
				return err
			}
			page.Requests.Requests = append(page.Requests.Requests, r)
			page.Likenesses = append(page.Likenesses, likenessToKeep(row))
			size += ops.SizeOf(r)
		}
		stored, err := ops.StoreRows.Call(ctx, p.door, ops.RowsInput{Replace: replace, Take: rows[0].Take, Body: page})
		if err != nil {
			return cmp.Or(ctx.Err(), err)
		}
		for i, result := range stored.Results {
			switch o := result.Outcome(); {
			case ops.IsBought(o.Err): // it has been sent since the plan was made
				p.bought++
			case errors.Is(o.Err, lifecycle.ErrUnsettled):
				p.unsettled = append(p.unsettled, rows[i])
			case o.Err != nil:
				err = cmp.Or(err, fmt.Errorf("row %d: %w", rows[i].Number, cmp.Or(ctx.Err(), o.Err))) // later rows may be stored
			case o.Created:
				*changed++
			default: // its input is restored, or another producer was quicker
				p.known++
			}
		}
		if err != nil {
			return err
		}
		progress(len(stored.Results))
		rows = rows[len(stored.Results):]
	}
	return nil
}

// likenessToKeep is empty for the first id that a likeness gives.
// That one is always tried, so Redis needs no index entry for it.
func likenessToKeep(row *sheet.Row) string {
	if row.ID == sheet.RowID(row.Likeness, 1) {
		return ""
	}
	return row.Likeness
}
