package console

import (
	"cmp"
	"errors"
	"mime"
	"net/http"
	"slices"

	"github.com/sumeq/sumeq/internal/admission"
	"github.com/sumeq/sumeq/internal/files/export"
	"github.com/sumeq/sumeq/internal/store"
	"github.com/sumeq/sumeq/internal/web/query"
	"github.com/sumeq/sumeq/request"
)

const listedBatches, sheetSize = 50, 48

type batchesData struct {
	Batches []request.Batch
	Next    string
}

func (c *console) batches(r *http.Request) (page, error) {
	f, paging, err := query.Batches(filled(r))
	if err != nil {
		return page{}, err
	}
	paging.Limit = cmp.Or(paging.Limit, listedBatches)
	found, err := c.store.Batches(r.Context(), f, paging)
	return page{template: "batches", Title: "Batches", Section: "batches", Live: true, Data: batchesData{found.Batches, nextPage(r, found.NextCursor)}}, err
}

type batchData struct {
	request.Batch
	States   []request.State
	Holds    []admission.HoldStatus
	PartCaps []admission.Limit
	// Waiting says why its latest waiting request is not being sent.
	Waiting string
	// Results is a page of its completed requests.
	Results []*store.Entry
	Next    string
}

// Count is the number of its requests in a state.
func (b batchData) Count(state request.State) int64 { return b.Counts[state] }

func (c *console) batch(r *http.Request) (page, error) {
	ctx, name := r.Context(), r.PathValue("name")
	b, err := c.store.Batch(ctx, name, "")
	if err != nil {
		return page{}, err
	}
	caps, partsErr := c.store.BatchCaps(ctx, name)
	parts := slices.DeleteFunc(caps, func(l admission.Limit) bool { return l.Account.Caller == "" })
	data := batchData{Batch: b, States: request.States(), PartCaps: parts}
	var next string
	if b.Counts[request.Completed] > 0 {
		completed := store.Filter{Batch: name, States: []request.State{request.Completed}}
		data.Results, next, err = c.store.Page(ctx, completed, request.Paging{Limit: sheetSize, Cursor: r.FormValue("cursor")}, false)
	}
	if shownAll := int64(len(data.Results)) == b.Counts[request.Completed]; !shownAll {
		data.Next = nextPage(r, next)
	}
	latest, _, latestErr := c.store.Page(ctx, store.Filter{Batch: name}, request.Paging{Limit: 20}, true)
	if i := slices.IndexFunc(latest, func(e *store.Entry) bool { return e.Waiting != "" }); i >= 0 {
		data.Waiting = latest[i].Waiting
	}
	saved, savedErr := c.store.Overview(ctx)
	data.Holds = slices.DeleteFunc(saved.State.HoldStatuses(), func(h admission.HoldStatus) bool { return h.Batch != name })
	return page{template: "batch", Title: name, Section: "batches", Live: true, Data: data, media: mediaOf(data.Results...)}, errors.Join(err, partsErr, latestErr, savedErr)
}

func (c *console) export(w http.ResponseWriter, r *http.Request) {
	ctx, name := r.Context(), r.PathValue("name")
	if _, err := c.store.Batch(ctx, name, ""); err != nil {
		c.render(w, c.errorPage(err))
		return
	}
	w.Header().Set("Content-Type", "text/csv; charset=utf-8")
	w.Header().Set("Content-Disposition", mime.FormatMediaType("attachment", map[string]string{"filename": name + ".csv"}))
	x := export.Export{Store: c.store, Each: func(visit func(*store.Entry) error) error {
		return c.store.Each(ctx, nil, store.Filter{Batch: name}, visit)
	}}
	if err := x.CSV(ctx, w); err != nil {
		c.Log.Warn().Err(err).Str("batch", name).Msg("an export was cut short")
		panic(http.ErrAbortHandler) // so that the browser does not take a part for the whole
	}
}
