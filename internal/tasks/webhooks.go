package tasks

import (
	"context"

	"github.com/sumeq/sumeq/internal/admission"
	"github.com/sumeq/sumeq/internal/fleet"
)

// webhookToAskFor is the URL for a new send. It is empty if webhooks are off, or Sume has refused them.
func (w *Worker) webhookToAskFor() string {
	if w.webhookRefused.Load() {
		return ""
	}
	return w.WebhookURL
}

// giveUpWebhooks makes this replica ask for none until it restarts, and tells a person.
func (w *Worker) giveUpWebhooks() {
	if w.webhookRefused.Swap(true) {
		return
	}
	w.report(true, fleet.Report{Event: admission.Event{Notice: &admission.Notice{
		Summary: "Sume refuses to send webhooks to SUMEQ_PUBLIC_URL, so jobs are polled instead",
		Cause: admission.Cause{
			Code:   "webhook_refused",
			Remedy: "Make it a public https address, or unset SUME_WEBHOOK_SECRET. Then restart the workers.",
		},
	}}})
}

// webhookMissed runs beside the handler, whose own result must not wait for it.
func (w *Worker) webhookMissed(ctx context.Context) {
	if !w.missing.TryLock() {
		return
	}
	go func() {
		defer w.missing.Unlock()
		if w.Fleet.WebhooksArrive(ctx) {
			w.Log.Warn().Msg("a webhook from Sume is missing, so polls follow Sume's hint until they arrive again")
		}
		_ = w.Store.WebhookMissed(ctx) // the next poll that finds one missing tries again
	}()
}
