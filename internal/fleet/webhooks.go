package fleet

import (
	"context"
	"time"

	"github.com/sumeq/sumeq/internal/db"
	"github.com/sumeq/sumeq/internal/lifecycle"
)

// webhooksKey is a hash of the times in lifecycle.Webhooks, in Unix milliseconds.
const webhooksKey, cameField, missedField = "sumeq:webhooks", "came", "missed"

func decodeWebhooks(fields map[string]string) lifecycle.Webhooks {
	return lifecycle.Webhooks{CameAt: time.UnixMilli(db.Integer(fields[cameField])), MissedAt: time.UnixMilli(db.Integer(fields[missedField]))}
}

func (f *Fleet) noteWebhook(ctx context.Context, field string) error {
	var w db.Writes
	w.Add("HSET", webhooksKey, field, db.Millis(f.db.Now()))
	return f.db.Write(ctx, w)
}

// WebhooksArrive reports whether Sume's webhooks could be relied on a moment ago.
func (f *Fleet) WebhooksArrive(ctx context.Context) bool {
	return f.Recent(ctx).Webhooks.Arrive(f.db.Now())
}

// WebhookCame notes that one of Sume's webhooks has come.
func (f *Fleet) WebhookCame(ctx context.Context) error { return f.noteWebhook(ctx, cameField) }

// WebhookMissed stops the fleet from relying on webhooks.
func (f *Fleet) WebhookMissed(ctx context.Context) error { return f.noteWebhook(ctx, missedField) }
