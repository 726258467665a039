package plan

import (
	"cmp"
	"context"

	"github.com/sumeq/sumeq/internal/ops"
	"github.com/sumeq/sumeq/internal/validate"
	"github.com/sumeq/sumeq/request"
)

// planTakes adds the later takes of rows that have been judged, so that every row's second
// comes before any row's third.
func (c *comparison) planTakes(ctx context.Context, rows []*row) error {
	for n := 2; len(rows) > 0; n++ {
		rows = where(rows, func(r *row) bool { return n <= c.lastTake(r) })
		ids := make([]string, len(rows))
		for i, r := range rows {
			ids[i] = validate.TakeID(c.storedID(r), n)
		}
		if err := c.read(ctx, ids); err != nil {
			return err
		}
		for i, r := range rows {
			take := *r.Row
			take.ID, take.Take, take.Likeness = ids[i], n, ""
			c.judgeTake(&row{Row: &take}, c.storedID(r))
		}
	}
	return nil
}

func (c *comparison) storedID(r *row) string {
	return cmp.Or(cmp.Or(c.records[r.ID], &ops.Known{}).StoredID, r.ID)
}

// lastTake is the highest take of a row to look at. Replace corrects all that it has, or they would buy the old input.
func (c *comparison) lastTake(r *row) int {
	switch k := cmp.Or(c.records[r.ID], &ops.Known{}); {
	case r.repeats != nil, k.Bare(), k.TakeOf != "":
		return 1
	case c.Replace:
		return max(c.Takes, k.LastTake)
	}
	return c.Takes
}

// judgeTake decides what becomes of a take of the request with the id `of`.
func (c *comparison) judgeTake(take *row, of string) {
	k := c.records[take.ID]
	same := k != nil && c.sameWork(take, take.ID, k)
	isOwn := k != nil && !k.Foreign && (same || k.TakeOf == of || k.Expired())
	if take.Take <= c.Takes {
		c.takeIDs = append(c.takeIDs, take.ID)
	} else if !isOwn {
		return
	}
	switch tooLong := validate.CheckID(take.ID); {
	case tooLong != nil:
		c.conflict(&c.Conflicts, take, "its take %d: %w", take.Take, tooLong)
	case k == nil && !c.isNamed(take.ID):
		c.fresh, c.created = append(c.fresh, take.Row), c.created+1
	case !isOwn:
		c.conflict(&c.Conflicts, take, "its take %d would be %q, which is another request's id; give the row another", take.Take, take.ID)
	case same || !c.Replace || k.State == request.Canceled:
		c.addKnown(take.Row, k)
	case k.Bought:
		c.bought++
	default:
		c.addCorrected(take.Row, k)
	}
}
