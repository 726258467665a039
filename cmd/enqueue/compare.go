package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/sumeq/sumeq/internal/cli"
	"github.com/sumeq/sumeq/internal/sheet"
	"github.com/sumeq/sumeq/internal/store"
	"github.com/sumeq/sumeq/internal/validate"
	"github.com/sumeq/sumeq/request"
)

const maxConflictsNamed = 50

type summary struct {
	created, known, conflicting int
	// restored is how many of the known rows bring back an input that their record had freed.
	restored int
}

func (s summary) String() string {
	return fmt.Sprintf("%d new, %d already known, %d conflicting", s.created, s.known, s.conflicting)
}

// compare returns the rows that Redis does not have yet, or an error that names those that it has in another form.
func (c *command) compare(ctx context.Context, rows []sheet.Row) (fresh []*sheet.Row, sum summary, err error) {
	seen := make(map[string]bool, len(rows))
	storedLabels := map[*sheet.Row]map[string]string{}
	var freed []*sheet.Row
	var conflicts []error
	var stopped, differing, forgotten int
	for page := range slices.Chunk(rows, rowsPerStep) {
		twins, err := c.paddedTwins(ctx, page)
		if err != nil {
			return nil, sum, err
		}
		for i, r := range c.store.LoadLikelyNew(ctx, ids(page)) {
			row := &page[i]
			var conflict error
			receipt, expired := errors.AsType[store.Receipt](r.Err)
			switch absent := errors.Is(r.Err, request.ErrNotFound); {
			case r.Err != nil && !absent:
				return nil, sum, r.Err
			case expired && receipt.SameWork(row.Checked):
				sum.known, forgotten = sum.known+1, forgotten+1
			case expired || (!absent && !r.Entry.SameWork(row.Checked)):
				conflict = fmt.Errorf("%q is %w; give it a new id to buy it", row.ID, request.ErrConflict)
			case absent && twins[row.ID] != "":
				conflict = fmt.Errorf("%q is known as %q, with the same input; a spreadsheet drops leading zeros unless the column is text", row.ID, twins[row.ID])
			case absent && !seen[validate.FoldID(row.ID)]:
				fresh, seen[validate.FoldID(row.ID)] = append(fresh, row), true
				sum.created++
			case absent:
				sum.known++
			default:
				sum.known++
				if e := r.Entry; e.InputFreed() {
					freed = append(freed, row)
				} else if e.State.Ended() && e.State != request.Completed {
					stopped++
				} else if e.Batch != row.Batch || e.Priority != row.Priority || e.Caller != cmp.Or(row.Caller, request.DefaultCaller) {
					differing++
				}
				if row.Alike != "" {
					storedLabels[row] = r.Entry.Labels
				}
			}
			if conflict == nil {
				continue
			}
			if sum.conflicting++; sum.conflicting <= maxConflictsNamed {
				conflicts = append(conflicts, fmt.Errorf("row %d, column id: %w", row.Number, conflict))
			}
		}
	}
	if len(conflicts) > 0 {
		return nil, sum, cli.WithCode(cli.ExitUsage, fmt.Errorf("%s: nothing was enqueued\n%w", sum, errors.Join(conflicts...)))
	}
	if stopped > 0 {
		fmt.Fprintf(c.std.Err, "%d known row(s) ended with no result and are not sent again; see sumeqctl redrive\n", stopped)
	}
	if forgotten > 0 {
		fmt.Fprintf(c.std.Err, "%d known row(s) ended so long ago that their records have expired; to buy them again, give them new ids\n", forgotten)
	}
	if differing > 0 {
		fmt.Fprintf(c.std.Err, "%d known row(s) keep the caller, batch and priority that they were first given\n", differing)
	}
	keepLabels(storedLabels, fresh)
	sum.restored = len(freed)
	return append(fresh, freed...), sum, nil
}

// keepLabels serves rows that differ only in their labels. They are numbered, and
// one that was added later may sort into a number that is taken. It then changes
// places with the row that the record was made from, so that its labels are stored.
func keepLabels(stored map[*sheet.Row]map[string]string, fresh []*sheet.Row) {
	groups := map[string][]*sheet.Row{}
	for row := range stored {
		groups[row.Alike] = append(groups[row.Alike], row)
	}
	for _, row := range fresh {
		if groups[row.Alike] != nil {
			groups[row.Alike] = append(groups[row.Alike], row)
		}
	}
	for _, group := range groups {
		for _, row := range group {
			want, known := stored[row]
			if !known || maps.Equal(row.Labels, want) {
				continue
			}
			i := slices.IndexFunc(group, func(other *sheet.Row) bool {
				has, known := stored[other]
				return maps.Equal(other.Labels, want) && (!known || !maps.Equal(has, want))
			})
			if i >= 0 {
				row.Checked, group[i].Checked = group[i].WithID(row.ID), row.WithID(group[i].ID)
			}
		}
	}
}

// paddedTwins finds the rows whose id is a number that was enqueued with other leading zeros and the same input.
func (c *command) paddedTwins(ctx context.Context, rows []sheet.Row) (map[string]string, error) {
	const widest = 14 // a barcode
	var spellings []string
	var owners []*sheet.Row
	for i, row := range rows {
		if strings.Trim(row.ID, "0123456789") != "" {
			continue
		}
		for id := cmp.Or(strings.TrimLeft(row.ID, "0"), "0"); len(id) <= widest; id = "0" + id {
			if id != row.ID {
				spellings, owners = append(spellings, id), append(owners, &rows[i])
			}
		}
	}
	if found, err := c.store.AnyExists(ctx, spellings); !found {
		return nil, err
	}
	twins := map[string]string{}
	for i, r := range c.store.LoadMany(ctx, spellings) {
		if errors.Is(r.Err, request.ErrUnavailable) {
			return nil, r.Err
		} else if r.Err == nil && r.Entry.SameWork(owners[i].Checked) {
			twins[owners[i].ID] = spellings[i]
		}
	}
	return twins, nil
}
