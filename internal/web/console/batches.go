package console

import (
	"cmp"
	"errors"
	"mime"
	"net/http"
	"slices"

	"github.com/sumeq/sumeq/internal/admission"
	"github.com/sumeq/sumeq/internal/files/export"
	"github.com/sumeq/sumeq/internal/ops"
	"github.com/sumeq/sumeq/internal/ops/wire"
	"github.com/sumeq/sumeq/internal/store"
	"github.com/sumeq/sumeq/request"
)

const listedBatches, sheetSize = 50, 48

type batchesData struct {
	Batches []request.Batch
	Next    string
}

func (c *console) batches(r *http.Request) (page, error) {
	in := ops.BatchesInput{Paging: request.Paging{Limit: listedBatches}}
	if err := wire.ReadQuery(filled(r), &in); err != nil {
		return page{}, err
	}
	found, err := ops.ListBatches.Call(r.Context(), c.door(r), in)
	data := batchesData{found.Batches, nextPage(r, ops.Cursor(found.NextCursor))}
	return page{template: "batches", Title: "Batches", Section: "batches", Live: true, Data: data}, err
}

type batchData struct {
	request.Batch
	States   []request.State
	Holds    []admission.HoldStatus
	PartCaps []request.Limit
	// Results is a page of its completed requests.
	Results []*store.Entry
	Next    string
}

// Count is the number of its requests in a state.
func (b batchData) Count(state request.State) int64 { return b.Counts[state] }

func (c *console) batch(r *http.Request) (page, error) {
	ctx, name := r.Context(), r.PathValue("name")
	b, err := ops.GetBatch.Call(ctx, c.door(r), ops.Part{Name: name})
	if err != nil {
		return page{}, err
	}
	parts := slices.DeleteFunc(slices.Clone(b.Caps), func(l request.Limit) bool { return l.Caller == "" || l.Batch == "" })
	data := batchData{Batch: b, States: request.States(), PartCaps: parts}
	var results store.Page
	if b.Counts[request.Completed] > 0 {
		completed := store.Filter{Batch: name, States: []request.State{request.Completed}}
		results, err = c.Store.Page(ctx, completed, request.Paging{Limit: sheetSize, Cursor: r.FormValue("cursor")}, false)
	}
	if data.Results = results.Entries; int64(len(data.Results)) != b.Counts[request.Completed] {
		data.Next = nextPage(r, results.Next)
	}
	latest, latestErr := c.Store.Page(ctx, store.Filter{Batch: name}, request.Paging{Limit: 20}, true)
	if i := slices.IndexFunc(latest.Entries, func(e *store.Entry) bool { return e.Waiting != "" }); i >= 0 {
		data.Waiting = cmp.Or(data.Waiting, latest.Entries[i].Waiting)
	}
	saved, savedErr := c.Fleet.Overview(ctx)
	data.Holds = slices.DeleteFunc(saved.State.HoldStatuses(), func(h admission.HoldStatus) bool { return h.Batch != name })
	return page{template: "batch", Title: name, Section: "batches", Live: true, Data: data, media: mediaOf(data.Results...)}, errors.Join(err, latestErr, savedErr)
}

func (c *console) export(w http.ResponseWriter, r *http.Request) {
	ctx, name := r.Context(), r.PathValue("name")
	if _, err := ops.GetBatch.Call(ctx, c.door(r), ops.Part{Name: name}); err != nil {
		c.render(w, c.errorPage(err))
		return
	}
	w.Header().Set("Content-Type", "text/csv; charset=utf-8")
	w.Header().Set("Content-Disposition", mime.FormatMediaType("attachment", map[string]string{"filename": name + ".csv"}))
	x := export.Export{Door: c.door(r), Selection: ops.Selection{Filter: request.Filter{Batch: name}}}
	if err := x.CSV(ctx, w); err != nil {
		c.Log.Warn().Err(err).Str("batch", name).Msg("an export was cut short")
		panic(http.ErrAbortHandler) // so that the browser does not take a part for the whole
	}
}
