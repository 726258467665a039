package console

import (
	"cmp"
	"net/http"

	"github.com/sumeq/sumeq/internal/ops"
	"github.com/sumeq/sumeq/internal/ops/status"
	"github.com/sumeq/sumeq/internal/web/link"
	"github.com/sumeq/sumeq/request"
)

// home is the widest view that the visitor has a right to: the fleet's, a team's, or only the money.
func (c *console) home(r *http.Request) (page, error) {
	switch {
	case c.may(r, ops.ReadFleet):
		return c.overview(r)
	case c.may(r, ops.ReadRequests):
		return c.team(r)
	}
	return page{redirect: link.To("spend")}, nil
}

const teamsBatches = 10

type teamData struct {
	status.Caller
	// Caps has its daily and monthly caps, by period.
	Caps    map[string]*request.Limit
	Batches []request.Batch
}

func (c *console) team(r *http.Request) (page, error) {
	ctx, door := r.Context(), c.door(r)
	me, meErr := ops.Me.Call(ctx, door, ops.Nothing{})
	own, ownErr := ops.ListCallers.Call(ctx, door, ops.Nothing{})
	latest, err := ops.ListBatches.Call(ctx, door, ops.BatchesInput{Paging: request.Paging{Limit: teamsBatches}})
	data := teamData{Caps: map[string]*request.Limit{}, Batches: latest.Batches}
	for _, caller := range own.Callers { // a team gets only itself
		data.Caller = caller
	}
	for _, l := range me.Caps {
		data.Caps[l.Period] = &l
	}
	return page{template: "team", Title: "Overview", Section: "overview", Live: true, Data: data}, cmp.Or(meErr, ownErr, err)
}
