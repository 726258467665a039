package tasks

import (
	"context"

	"github.com/sumeq/sumeq/internal/admission"
	"github.com/sumeq/sumeq/internal/fleet"
	"github.com/sumeq/sumeq/internal/lifecycle"
	"github.com/sumeq/sumeq/internal/store"
)

// copiesAtOnce bounds a replica's copies, and with that their memory.
const copiesAtOnce = 8

// save copies a completed request's artifacts to the operator's store.
func (w *Worker) save(ctx context.Context, e *store.Entry) lifecycle.Outcome {
	began := w.Store.Now()
	result, _ := w.Copier.Copy(ctx, e.Record, true)
	if ctx.Err() != nil { // this replica is stopping, which is nobody's fault
		return lifecycle.Outcome{}
	}
	w.Tracer.Copied(&e.Request, result.Fault, began, w.Store.Now())
	if result.Fault != "" {
		about(w.copyLog.Warn(), e).Str("error", result.Error).Msg("cannot copy an artifact")
	}
	preview := e.Request // the stored change may run more than once, so the alert comes from a copy
	preview.Now = w.Store.Now()
	if notice := preview.Copied(result); notice != nil {
		w.report(false, fleet.Report{Event: admission.Event{Notice: notice}})
	}
	return lifecycle.Outcome{Change: func(e *lifecycle.Request) { e.Copied(result) }}
}

// deleteCopies deletes an erased request's artifacts from the operator's store.
func (w *Worker) deleteCopies(ctx context.Context, e *store.Entry) lifecycle.Outcome {
	err := w.Copier.Delete(ctx, e.Copies)
	if ctx.Err() != nil {
		return lifecycle.Outcome{}
	}
	if err != nil {
		about(w.copyLog.Warn(), e).Err(err).Msg("cannot delete a copy")
		w.report(false, fleet.Report{Event: admission.Event{Notice: &admission.Notice{
			Summary: "the copies of erased requests are not being deleted: " + err.Error(), ID: e.ID, Ongoing: true,
			Cause: admission.Cause{Code: "erasure_waiting", Remedy: "Check that the workers may delete in SUMEQ_SAVE_URL."},
		}}})
	}
	return lifecycle.Outcome{Change: func(e *lifecycle.Request) { e.CopiesDeleted(err) }}
}
