package lifecycle

import (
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

// Place orders the requests of a line, lowest first. arrival is when the request joined it, in microseconds.
func (r *Request) Place(arrival int64) int64 {
	if r.MayBeCharged() {
		return arrival - aheadOfAll
	}
	return arrival
}

// Order describes a request at the front of its line. priceKey is that of its input.
func (r *Request) Order(priceKey string) admission.Order {
	return admission.Order{ID: r.ID, Line: r.Line(), Attempts: r.Attempts, PriceKey: priceKey, AlreadyCounted: r.MayBeCharged()}
}

// Grant allows one send, and reserves its price.
func (r *Request) Grant(p admission.Pick) {
	if !r.MayBeCharged() {
		r.PriceCents = p.PriceCents
	}
	r.GrantedAt, r.FreeGrant, r.SlotSince, r.PricedAs = r.Now, p.Free, r.Now, p.PriceKey
}

// GrantCancel lets the cancel of the request's job be sent. It reports false if none is wanted any more.
func (r *Request) GrantCancel() bool {
	if !r.WantsCancel() {
		return false
	}
	r.Step = Cancel
	return true
}
