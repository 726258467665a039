package lifecycle

import (
	"cmp"
	"time"

	"github.com/sumeq/sumeq/internal/admission"
)

// GrantLife is how long a grant may wait to be claimed. The write that it stands for was counted when it was made.
const GrantLife = 4 * time.Second

// aheadOfAll, in microseconds, puts a request that may have a job at the front of its line. Its money is
// reserved already, so it must not wait behind one that does not fit under a cap.
const aheadOfAll = 4e15

// MayBeInLine reports whether the request waits for nothing but a grant.
func (r *Request) MayBeInLine() bool {
	return r.Step == Send && !r.Granted() && !r.DueAt().After(r.Now)
}

// WaitingLine is the line that the request stands in. That is its Line, unless it was found too dear for a cap.
func (r *Request) WaitingLine() admission.Line {
	l := r.Line()
	l.Dear = r.DearCents > 0
	return l
}

// Place orders the requests of a line, lowest first. arrival is when the request joined it, in microseconds.
func (r *Request) Place(arrival int64) int64 {
	switch {
	case r.DearCents > 0: // so that the first is the first to fit when the cap is raised
		return r.DearCents
	case r.MayBeCharged():
		return arrival - aheadOfAll
	}
	return arrival
}

// Order describes a request at the front of its line. priceKey is that of its input.
func (r *Request) Order(priceKey string) admission.Order {
	t := r.Tally()
	return admission.Order{
		ID: r.ID, Line: r.WaitingLine(), Attempts: r.Attempts, Reserved: t.Reserved, Unpriced: t.Unpriced,
		PriceKey: r.CallersPriceKey(priceKey), OwnKey: cmp.Or(r.FirstKey, r.IdempotencyKey),
	}
}

// Grant allows one send, and reserves its price.
func (r *Request) Grant(p admission.Pick) {
	if p.PriceCents != nil || !r.MayBeCharged() {
		r.PriceCents = p.PriceCents
	}
	r.Pricing = Pricing{PricedAs: p.PriceKey, ExtraCents: p.ExtraCents}
	r.GrantedAt, r.FreeGrant, r.SlotSince = r.Now, p.Free, r.Now
}

// StandAside moves a request that cannot fit unless a cap is raised to a line of its own.
func (r *Request) StandAside(p admission.Pick) { r.DearCents = *p.PriceCents }

// GrantCancel lets the cancel of the request's job be sent. It reports false if none is wanted any more.
func (r *Request) GrantCancel() bool {
	if !r.WantsCancel() {
		return false
	}
	r.Step = Cancel
	return true
}
