package admission

import (
	"cmp"
	"maps"
	"slices"
	"time"
)

const (
	// priceLife is how long a price is believed before Sume is asked again, and noPriceLife how long a failure to get one is.
	priceLife, noPriceLife = time.Hour, 15 * time.Minute
	// maxPrices bounds the prices that are remembered. Past it, the older half is forgotten.
	maxPrices = 10_000
)

// A Price is what Sume has said that the requests with one price key cost: in an estimate, in the amount that it sets aside for a job, or in a bill.
type Price struct {
	Key string `json:"key"`
	// Cents is nil when Sume would not say.
	Cents *int64 `json:"cents"`
	// Estimate means that it may lower the known price. One job's own figures can only raise that.
	Estimate bool `json:"estimate,omitzero"`
}

// A KnownPrice is a price as it is remembered.
type KnownPrice struct {
	Cents      *int64    `json:"cents"`
	LearnedAt  time.Time `json:"learned_at"`
	AskAgainAt time.Time `json:"ask_again_at"`
}

// Prices remembers prices by their key. It is too large to be part of State, so its changes are stored apart.
type Prices struct {
	known   map[string]KnownPrice
	changed map[string]bool
}

// Load takes over the prices that an earlier dispatcher stored.
func (p *Prices) Load(known map[string]KnownPrice) { maps.Copy(p.known, known) }

// Of returns the price for a key in cents, or nil if none is known.
func (p *Prices) Of(key string) *int64 { return p.known[key].Cents }

// NeedsEstimate reports whether Sume should be asked before a request with this key is sent under a cap.
func (p *Prices) NeedsEstimate(key string, now time.Time) bool {
	return !now.Before(p.known[key].AskAgainAt)
}

// TakeChanges returns the prices that have changed since it was last called. A forgotten one is the zero KnownPrice.
func (p *Prices) TakeChanges() map[string]KnownPrice {
	changes := map[string]KnownPrice{}
	for key := range p.changed {
		changes[key] = p.known[key]
	}
	clear(p.changed)
	return changes
}

func (p *Prices) learn(news Price, now time.Time) {
	known := p.known[news.Key]
	switch {
	case news.Cents == nil && known.Cents == nil:
		known.AskAgainAt = now.Add(noPriceLife)
	case news.Cents != nil && (known.Cents == nil || *news.Cents >= *known.Cents || news.Estimate):
		known = KnownPrice{Cents: news.Cents, LearnedAt: now, AskAgainAt: now.Add(priceLife)}
	case news.Estimate: // an old price is better than none, and the jobs' own figures will correct it
		known.AskAgainAt = now.Add(priceLife)
	}
	p.known[news.Key], p.changed[news.Key] = known, true
	if len(p.known) <= maxPrices {
		return
	}
	keys := slices.SortedFunc(maps.Keys(p.known), func(x, y string) int {
		return cmp.Or(p.known[x].LearnedAt.Compare(p.known[y].LearnedAt), cmp.Compare(x, y))
	})
	for _, key := range keys[:maxPrices/2] {
		if key != news.Key {
			delete(p.known, key)
			p.changed[key] = true
		}
	}
}

func (a *Admission) priced(p Price, now time.Time) {
	a.Prices.learn(p, now)
	for _, line := range a.caps.inTurn(obstacle{priceKey: p.Key}) {
		a.bringBack(line)
	}
}
