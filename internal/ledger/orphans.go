package ledger

import (
	"context"
	"slices"

	"github.com/go-json-experiment/json"

	"github.com/sumeq/sumeq/internal/admission"
	"github.com/sumeq/sumeq/internal/db"
	"github.com/sumeq/sumeq/internal/lifecycle/loss"
)

// OrphansKey holds the Orphans by idempotency key.
const OrphansKey = "sumeq:orphans"

func chargeOrphan(w *db.Writes, o loss.Orphan, sign int64) {
	if fleet := (admission.Account{}); o.Cents != nil {
		for _, at := range o.ChargedAt() {
			w.Increase(accountKey(fleet), chargedField(fleet, at), sign**o.Cents)
		}
	}
}

// KeepOrphan remembers the job under an idempotency key, unless one is remembered already.
func (l *Ledger) KeepOrphan(ctx context.Context, key string, o loss.Orphan) error {
	var w db.Writes
	w.Add("HSET", OrphansKey, key, string(db.JSON(o)))
	chargeOrphan(&w, o, 1)
	_, err := l.db.WriteIf(ctx, OrphansKey, key, "", w)
	return err
}

// ForgetOrphan is for an orphan that a request has taken.
func (l *Ledger) ForgetOrphan(ctx context.Context, key string, o loss.Orphan) error {
	var w db.Writes
	w.Add("HDEL", OrphansKey, key)
	chargeOrphan(&w, o, -1)
	_, err := l.db.WriteIf(ctx, OrphansKey, key, string(db.JSON(o)), w)
	return err
}

// Orphans returns the orphans under those of the idempotency keys that have one.
func (l *Ledger) Orphans(ctx context.Context, keys []string) (loss.Orphans, error) {
	orphans := loss.Orphans{}
	for page := range slices.Chunk(keys, 2*db.PageSize) {
		found, err := l.db.Redis.HMGet(ctx, OrphansKey, page...).Result()
		if err != nil {
			return nil, db.Unavailable(err)
		}
		for i, text := range db.Texts(found) {
			var o loss.Orphan
			if text != "" && json.Unmarshal([]byte(text), &o) == nil {
				orphans[page[i]] = o
			}
		}
	}
	return orphans, nil
}
