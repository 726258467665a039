package console

import (
	"cmp"
	"net/http"

	"github.com/sumeq/sumeq/internal/ops"
	"github.com/sumeq/sumeq/internal/ops/status"
	"github.com/sumeq/sumeq/internal/store"
	"github.com/sumeq/sumeq/internal/web/link"
	"github.com/sumeq/sumeq/request"
)

// home is the widest view that the visitor has the rights for.
func (c *console) home(r *http.Request) (page, error) {
	switch fleet, requests := c.may(r, ops.ReadFleet), c.may(r, ops.ReadRequests); {
	case fleet && requests:
		return c.overview(r)
	case requests:
		return c.team(r)
	case fleet:
		f, err := ops.Status.Call(r.Context(), c.door(r), ops.Nothing{})
		return page{template: "status", Title: "Overview", Section: "overview", Live: true, Data: headlineOf(f)}, err
	}
	return page{redirect: link.To("spend")}, nil
}

// teamsRows bounds each list on a team's overview.
const teamsRows = 10

type teamData struct {
	status.Caller
	// Me says what needs a person, and why work waits.
	Me ops.Identity
	// Caps has its daily and monthly caps, by period.
	Caps    map[string]*request.Limit
	Batches []request.Batch
	// Troubled is the latest of its requests that need a person.
	Troubled store.Page
}

func (c *console) team(r *http.Request) (page, error) {
	ctx, door, few := r.Context(), c.door(r), request.Paging{Limit: teamsRows}
	me, meErr := ops.Me.Call(ctx, door, ops.Nothing{})
	own, ownErr := ops.ListCallers.Call(ctx, door, ops.Nothing{})
	latest, latestErr := ops.ListBatches.Call(ctx, door, ops.BatchesInput{Paging: few})
	troubled, err := door.Browse(ctx, ops.Browsing{Filter: request.Filter{NeedsPerson: true}, Paging: few})
	data := teamData{Me: me, Caps: map[string]*request.Limit{}, Batches: latest.Batches, Troubled: troubled}
	for _, caller := range own.Callers { // a team gets only itself
		data.Caller = caller
	}
	for _, l := range me.Caps {
		data.Caps[l.Period] = &l
	}
	err = cmp.Or(meErr, ownErr, latestErr, err)
	return page{template: "team", Title: "Overview", Section: "overview", Live: true, Data: data}, err
}
