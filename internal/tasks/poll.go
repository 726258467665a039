package tasks

import (
	"context"

	"github.com/sumeq/sumeq/internal/admission"
	"github.com/sumeq/sumeq/internal/fleet"
	"github.com/sumeq/sumeq/internal/lifecycle"
	"github.com/sumeq/sumeq/internal/retrypolicy"
	"github.com/sumeq/sumeq/internal/store"
	"github.com/sumeq/sumeq/internal/sumeclient"
)

func (w *Worker) readJob(ctx context.Context, e *store.Entry) sumeclient.Reply {
	return w.read(ctx, "job", e, func() sumeclient.Reply { return w.Sume.Job(ctx, e.JobID) })
}

// poll asks whether the job has ended.
func (w *Worker) poll(ctx context.Context, e *store.Entry) lifecycle.Outcome {
	var reply sumeclient.Reply
	if e.PollWholeJob || e.WebhookNew { // after a webhook the job has probably ended, and this one read has its result too
		reply = w.readJob(ctx, e)
	} else {
		reply = w.read(ctx, "status", e, func() sumeclient.Reply { return w.Sume.Status(ctx, e.JobID) })
	}
	if reply.Refusal == nil && reply.Job.Ended() {
		return w.jobEnded(ctx, e, reply)
	}
	rarely := e.AwaitsWebhook(w.WebhookURL) && w.Fleet.WebhooksArrive(ctx)
	return lifecycle.Outcome{Change: func(e *lifecycle.Request) {
		e.Polled(reply)
		if rarely {
			e.PollRarely()
		}
	}}
}

func (w *Worker) readResult(ctx context.Context, e *store.Entry) lifecycle.Outcome {
	return w.jobEnded(ctx, e, sumeclient.Reply{})
}

// jobEnded reads what the reply that gave the verdict left out, and reports the verdict.
func (w *Worker) jobEnded(ctx context.Context, e *store.Entry, reply sumeclient.Reply) lifecycle.Outcome {
	if reply.Job.Usage == nil || (reply.Job.Result == nil && reply.Job.Error == nil) {
		reply = w.readJob(ctx, e)
	}
	job := reply.Job
	job.Terminal = true // an earlier reply said so
	read := reply.Refusal == nil && job.Ended()
	if read && !job.Dead() && job.Result == nil {
		reply = w.read(ctx, "result", e, func() sumeclient.Reply { return w.Sume.Result(ctx, e.JobID) })
		job.Result = reply.Job.Result
		// A passing fault or a dead key says nothing about the result.
		d := retrypolicy.Decide(reply.Refusal)
		read = d.Action != retrypolicy.Retry && d.Fleet != retrypolicy.HoldKey
	}
	if e.Step == lifecycle.Poll && read && e.AwaitsWebhook(w.WebhookURL) && lifecycle.WebhookOverdue(job, w.Store.Now()) {
		w.webhookMissed(ctx)
	}
	if e.Step != lifecycle.ReadResult {
		w.report(false, fleet.Report{Event: admission.Event{Verdict: e.VerdictOn(job, reply)}})
	}
	return lifecycle.Outcome{Change: func(e *lifecycle.Request) {
		e.JobEnded(job, reply, read)
		if w.Copier != nil {
			e.WantSaved(w.Copier.Keys(e.Record)...)
		}
	}}
}

func (w *Worker) readBill(ctx context.Context, e *store.Entry) lifecycle.Outcome {
	reply := w.readJob(ctx, e)
	return lifecycle.Outcome{Change: func(e *lifecycle.Request) { e.BillRead(reply) }}
}

// cancel asks Sume to drop the job. The dispatcher has counted the write.
func (w *Worker) cancel(ctx context.Context, e *store.Entry) lifecycle.Outcome {
	sentAt := w.Store.Now()
	if until, err := w.Fleet.StoppedUntil(ctx, admission.Scope{}); err != nil || sentAt.Before(until) {
		return lifecycle.Outcome{Change: (*lifecycle.Request).PostponeCancel}
	}
	reply := w.Sume.Cancel(ctx, e.JobID)
	if ctx.Err() == nil {
		w.observe("cancel", e, reply.Refusal, retrypolicy.Poll)
		w.reportAnswer(w.answer(admission.Cancel, e, sentAt, reply, e.WaitAfter(reply)))
	}
	if reply.Refusal == nil && reply.Job.Ended() {
		return w.jobEnded(ctx, e, reply)
	}
	return lifecycle.Outcome{Change: func(e *lifecycle.Request) { e.CancelAnswered(reply) }}
}
