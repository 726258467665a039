package console

import (
	"errors"
	"net/http"
	"slices"

	"github.com/sumeq/sumeq/internal/admission"
	"github.com/sumeq/sumeq/internal/ops"
	"github.com/sumeq/sumeq/request"
)

const listedBatches = 50

type batchesData struct {
	Batches []request.Batch
	Pager   pager
}

func (c *console) batches(r *http.Request) (page, error) {
	in := ops.BatchesInput{Paging: request.Paging{Limit: listedBatches}}
	if err := readQuery(r, &in); err != nil {
		return page{}, err
	}
	found, err := ops.ListBatches.Call(r.Context(), c.door(r), in)
	data := batchesData{found.Batches, pagerOf(r, ops.Cursor(found.NextCursor))}
	return page{template: "batches", Title: "Batches", Section: "batches", Live: true, Data: data}, err
}

type batchData struct {
	request.Batch
	States   []request.State
	Holds    []admission.HoldStatus
	PartCaps []request.Limit
	// MayResume means that it has a pause which the visitor may end.
	MayResume bool
	reviewData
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
	pauses, err := c.door(r).Resumable(ctx, admission.Account{Batch: name})
	if data.MayResume = len(pauses) > 0; err != nil {
		return page{}, err
	}
	var media []string
	if c.may(r, ops.ReadRequests) {
		data.reviewData, media, err = c.review(r)
	}
	saved, savedErr := c.Fleet.Overview(ctx)
	if c.may(r, ops.ReadFleet) {
		data.Holds = slices.DeleteFunc(saved.State.HoldStatuses(), func(h admission.HoldStatus) bool { return h.Batch != name })
	}
	return page{template: "batch", Title: name, Section: "batches", Live: true, Data: data, media: media}, errors.Join(err, savedErr)
}
