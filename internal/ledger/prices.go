package ledger

import (
	"context"

	"github.com/go-json-experiment/json"

	"github.com/sumeq/sumeq/internal/admission"
	"github.com/sumeq/sumeq/internal/db"
)

// pricesKey holds the dispatcher's admission.KnownPrice for each price key.
const pricesKey = "sumeq:prices"

// Prices reads the prices that dispatchers have learned.
func (l *Ledger) Prices(ctx context.Context) (map[string]admission.KnownPrice, error) {
	stored, err := l.db.Redis.HGetAll(ctx, pricesKey).Result()
	prices := map[string]admission.KnownPrice{}
	for key, text := range stored {
		var p admission.KnownPrice
		if json.Unmarshal([]byte(text), &p) == nil {
			prices[key] = p
		}
	}
	return prices, db.Unavailable(err)
}

// KeepPrices adds the writes that store changed prices, and delete forgotten ones.
func KeepPrices(w *db.Writes, changes map[string]admission.KnownPrice) {
	for key, price := range changes {
		if price.AskAgainAt.IsZero() {
			w.Add("HDEL", pricesKey, key)
		} else {
			w.Add("HSET", pricesKey, key, string(db.JSON(price)))
		}
	}
}

// PricesOf returns the known price under each key, or nil.
func (l *Ledger) PricesOf(ctx context.Context, keys []string) ([]*int64, error) {
	stored, err := db.ReadSpread(ctx, l.db, keys, func(key string) (string, string) { return pricesKey, key })
	prices := make([]*int64, len(keys))
	for i, text := range stored {
		var known admission.KnownPrice
		_ = json.Unmarshal([]byte(text), &known) // there may be none
		prices[i] = known.Cents
	}
	return prices, err
}
