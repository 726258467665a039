package plan

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/sumeq/sumeq/internal/files/sheet"
	"github.com/sumeq/sumeq/internal/ops"
	"github.com/sumeq/sumeq/internal/validate"
)

// search finds the requests that have the likenesses of some rows, and pairs them.
func (c *comparison) search(ctx context.Context, rows []*row) error {
	indexed, err := c.readIndex(ctx, rows)
	if err != nil {
		return err
	}
	unnamed := where(rows, func(r *row) bool { return !r.HasID() })
	slices.SortStableFunc(unnamed, func(a, b *row) int { return a.Copy - b.Copy })
	var requests []*stored
	for todo := rows; len(todo) > 0; { // each request that turns up may change a row's match, or have the id that it was given
		if todo, err = c.try(ctx, todo, indexed); err != nil {
			return err
		}
		requests = c.unclaimed(unnamed)
		findOwn(unnamed, requests)
		c.number(unnamed)
	}
	if !c.Again {
		hasNone := func(r *row) bool { return c.records[r.ID] == nil || c.records[r.ID].Likeness != r.Likeness }
		findLeftovers(where(rows, hasNone), requests)
	}
	return nil
}

// unclaimed returns the requests that were found, but for another team's, and those that a row has by its id.
func (c *comparison) unclaimed(unnamed []*row) (requests []*stored) {
	contentOf := map[string]string{}
	for _, r := range unnamed {
		contentOf[r.Content], contentOf[r.OwnContent()] = r.Content, r.Content
	}
	for id, likeness := range c.alike {
		s, holder := storedAs(id, c.records[id]), c.byID[validate.FoldID(id)]
		name, number := sheet.SplitRowID(id)
		s.Likeness, s.Copy = likeness, number
		if !c.isNamed(id) {
			s.Content = contentOf[name]
		}
		claimed := holder != nil && (holder.unchanged || (holder.HasID() && holder.Likeness == likeness))
		if !claimed && !s.known.IsAnotherTeams() {
			requests = append(requests, s)
		}
	}
	slices.SortFunc(requests, func(a, b *stored) int { return cmp.Or(a.Copy-b.Copy, cmp.Compare(a.ID, b.ID)) })
	return requests
}

// number gives each row the id of its match, or else the lowest number that is free for it.
func (c *comparison) number(unnamed []*row) {
	held, last := map[string]bool{}, map[string]int{}
	for _, r := range unnamed {
		if r.ID = ""; r.match != nil {
			r.ID, held[sheet.RowID(r.Content, r.match.Copy)] = r.match.ID, true
		}
	}
	for _, r := range unnamed {
		for r.ID == "" {
			last[r.Content]++
			id := sheet.RowID(r.Content, last[r.Content])
			if holder := c.byID[id]; held[id] || (holder != nil && holder.unchanged) {
				continue
			} else if k := c.records[id]; k != nil && !fits(r, k) {
				id = sheet.RowID(r.OwnContent(), last[r.Content])
			}
			if c.records[id] == nil && !c.isNamed(id) {
				r.ID = id
			}
		}
	}
}

// try reads the ids that the rows' requests may have, and returns the rows for whose likeness it has found more.
func (c *comparison) try(ctx context.Context, rows []*row, indexed map[string][]string) ([]*row, error) {
	grown, numbered := map[string]bool{}, map[string]int{}
	for page := range slices.Chunk(rows, ops.MaxKnown) {
		var ids []string
		var owners []*row
		for _, r := range page {
			for _, id := range append(c.unindexedIDs(r, numbered), indexed[r.Likeness]...) {
				ids, owners = append(ids, id), append(owners, r)
			}
			delete(indexed, r.Likeness)
		}
		if err := c.read(ctx, ids); err != nil {
			return nil, err
		}
		for i, id := range ids {
			k, r := c.records[id], owners[i]
			if k == nil || c.alike[id] != "" {
				continue
			} else if _, number := sheet.SplitRowID(id); number > 0 || k.Likeness == r.Likeness || c.sameWork(r, id, k) {
				c.alike[id], grown[r.Likeness] = cmp.Or(k.Likeness, r.Likeness), true
			}
		}
	}
	return where(rows, func(r *row) bool { return grown[r.Likeness] }), nil
}

// unindexedIDs works out the ids at which to look for what the index lacks, such as receipts: a row's id with other
// leading zeros, and the ids that its content gives. numbered counts those that have been returned, by content.
func (c *comparison) unindexedIDs(r *row, numbered map[string]int) (ids []string) {
	const widest = 14 // a barcode
	if c.records[r.ID] == nil && strings.Trim(r.ID, "0123456789") == "" {
		for id := cmp.Or(strings.TrimLeft(r.ID, "0"), "0"); len(id) <= widest; id = "0" + id {
			ids = append(ids, id)
		}
	}
	last := max(r.Copy, 1)
	for c.records[sheet.RowID(r.Content, last)] != nil {
		last *= 2
	}
	for ; numbered[r.Content] < last; numbered[r.Content]++ {
		ids = append(ids, sheet.RowID(r.Content, numbered[r.Content]+1))
	}
	if !r.HasID() {
		ids = append(ids, r.ID) // the one that it has been given, which must be free
	}
	return slices.Compact(ids)
}

// readIndex returns the ids that the index has for each likeness. A row that has an id is compared only with its batch.
func (c *comparison) readIndex(ctx context.Context, rows []*row) (map[string][]string, error) {
	ids := map[string][]string{}
	for page := range slices.Chunk(rows, ops.MaxKnown) {
		wanted := make([]ops.Likeness, len(page))
		for i, r := range page {
			if wanted[i].Likeness = r.Likeness; r.HasID() {
				wanted[i].Batch = r.Batch
			}
		}
		found, err := ops.AlikeRows.Call(ctx, c.door, ops.AlikeInput{Body: ops.Likenesses{Likenesses: wanted}})
		if err != nil {
			return nil, err
		}
		for _, alike := range found.Alike {
			ids[alike.Likeness.Likeness] = append(ids[alike.Likeness.Likeness], alike.IDs...)
		}
	}
	return ids, nil
}

// read adds to c.records those of the ids that are taken.
func (c *comparison) read(ctx context.Context, ids []string) error {
	for page := range slices.Chunk(where(ids, func(id string) bool { return c.records[id] == nil }), ops.MaxKnown) {
		found, err := ops.KnownRows.Call(ctx, c.door, ops.KnownInput{Body: ops.IDs{IDs: page}})
		if err != nil {
			return err
		}
		maps.Copy(c.records, found.Known)
	}
	return nil
}
