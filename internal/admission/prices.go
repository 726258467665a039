package admission

import (
	"cmp"
	"maps"
	"slices"
	"time"
)

// Sume speaks of a request's price three times: in an estimate, in the amount that it holds when it accepts the job,
// and in the bill. One caller's like requests share what is learned, until two of them have differed.

const (
	// priceLife is how long a price is believed before Sume is asked again, and noPriceLife how long its lack is.
	priceLife, noPriceLife = time.Hour, 15 * time.Minute
	// maxPrices bounds the prices that are remembered. Past it, the older half is forgotten,
	// starting with those that a new estimate would bring back whole.
	maxPrices = 10_000
)

// A Bill is a job's final cost, where that differs from what was reserved for it.
type Bill struct {
	PriceKey string `json:"price_key"`
	Cents    int64  `json:"cents"`
	// NamedCents is what Sume had said that the job would cost, or else Cents.
	NamedCents int64 `json:"named_cents"`
	// News means that the dispatcher has not heard that amount before, as when a job ends in the answer to its send.
	News bool `json:"news,omitzero"`
}

// A KnownPrice is what is remembered under one price key.
type KnownPrice struct {
	// Cents is the last estimate, or the most that Sume has named since. It is nil if Sume has named none.
	Cents      *int64    `json:"cents"`
	LearnedAt  time.Time `json:"learned_at"`
	AskAgainAt time.Time `json:"ask_again_at"`
	// Named is the amount of the latest job since that estimate.
	Named *int64 `json:"named,omitzero"`
	// VariesUntil is set when two jobs have differed. Until then each request needs its own estimate.
	VariesUntil time.Time `json:"varies_until,omitzero"`
	// Extra is the most by which a recent bill exceeded the amount held. A smaller one replaces it after ExtraUntil.
	Extra      int64     `json:"extra,omitzero"`
	ExtraUntil time.Time `json:"extra_until,omitzero"`
}

// lessons counts what only jobs have shown about a price, and no estimate would.
func (k KnownPrice) lessons() (n int) {
	if k.Extra > 0 {
		n++
	}
	if k.VariesUntil.After(k.LearnedAt) {
		n++
	}
	return n
}

// Prices remembers prices by their key. It is too large to be part of State, so its changes are stored apart.
type Prices struct {
	known   map[string]KnownPrice
	changed map[string]bool
}

// Load takes over the prices that an earlier dispatcher stored.
func (p *Prices) Load(known map[string]KnownPrice) { maps.Copy(p.known, known) }

// keyOf is the key under which an order's estimate is kept.
func (p *Prices) keyOf(o Order, now time.Time) string {
	if now.Before(p.known[o.PriceKey].VariesUntil) {
		return o.OwnKey
	}
	return o.PriceKey
}

// Of returns what an order is expected to cost, or nil if that is not known.
// extra is the part that only a bill would show.
func (p *Prices) Of(o Order, now time.Time) (cents *int64, extra int64) {
	extra = p.known[o.PriceKey].Extra
	if named := p.known[p.keyOf(o, now)].Cents; named != nil {
		return new(*named + extra), extra
	}
	return nil, extra
}

// needsEstimate reports whether Sume must be asked before the order is sent under a cap.
func (p *Prices) needsEstimate(o Order, now time.Time) bool {
	return !now.Before(p.known[p.keyOf(o, now)].AskAgainAt)
}

// trusted is Of, but nil for a price that is too old to go by.
func (p *Prices) trusted(o Order, now time.Time) *int64 {
	k := p.known[o.PriceKey]
	extra := k.Extra
	if now.Before(k.VariesUntil) {
		k = p.known[o.OwnKey]
	}
	if k.Cents == nil || !now.Before(k.AskAgainAt) {
		return nil
	}
	return new(*k.Cents + extra)
}

// TakeChanges returns the prices that have changed since it was last called. A forgotten one is the zero KnownPrice.
func (p *Prices) TakeChanges() (changes map[string]KnownPrice) {
	if len(p.changed) == 0 {
		return nil
	}
	changes = map[string]KnownPrice{}
	for key := range p.changed {
		changes[key] = p.known[key]
	}
	clear(p.changed)
	return changes
}

// estimated takes in an estimate, which alone can lower a price. cents is nil for a model that has none.
func (p *Prices) estimated(key string, cents *int64, now time.Time) {
	k := p.known[key]
	if cents != nil {
		k.Cents, k.Named, k.LearnedAt = cents, nil, now
	}
	k.AskAgainAt = now.Add(priceLife)
	if k.Cents == nil {
		k.AskAgainAt = now.Add(noPriceLife)
	}
	p.keep(key, k)
}

// named takes in the first amount that Sume has named for a job.
func (p *Prices) named(key string, cents int64, now time.Time) {
	k := p.known[key]
	if k.Named != nil && *k.Named == cents {
		return
	} else if k.Named != nil {
		k.VariesUntil = now.Add(priceLife)
	}
	if k.Cents == nil {
		k.AskAgainAt = now.Add(priceLife)
	}
	k.Cents, k.Named, k.LearnedAt = new(max(cents, *cmp.Or(k.Cents, &cents))), &cents, now
	p.keep(key, k)
}

func (p *Prices) billed(b Bill, now time.Time) {
	if b.News {
		p.named(b.PriceKey, b.NamedCents, now)
	}
	k, known := p.known[b.PriceKey]
	if extra := max(0, b.Cents-b.NamedCents); known && extra != k.Extra && (extra > k.Extra || now.After(k.ExtraUntil)) {
		k.Extra, k.ExtraUntil = extra, now.Add(priceLife)
		p.keep(b.PriceKey, k)
	}
}

func (p *Prices) keep(key string, k KnownPrice) {
	if len(p.known) >= maxPrices {
		keys := slices.SortedFunc(maps.Keys(p.known), func(x, y string) int {
			return cmp.Or(p.known[x].lessons()-p.known[y].lessons(), p.known[x].LearnedAt.Compare(p.known[y].LearnedAt), cmp.Compare(x, y))
		})
		for _, old := range keys[:maxPrices/2] {
			delete(p.known, old)
			p.changed[old] = true
		}
	}
	p.known[key], p.changed[key] = k, true
}
