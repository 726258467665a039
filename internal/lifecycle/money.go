package lifecycle

import (
	"cmp"

	"github.com/sumeq/sumeq/internal/sumeclient"
	"github.com/sumeq/sumeq/request"
)

// Pricing is the notes on a request's price. They last until it can be charged no more.
type Pricing struct {
	// PricedAs is the price key that it was granted under.
	PricedAs string `json:"priced_as"`
	// HeldCents is the amount that Sume holds for its job, or 0.
	// ExtraCents more are reserved, as like jobs' bills were higher.
	HeldCents  int64 `json:"held_cents"`
	ExtraCents int64 `json:"extra_cents"`
	// DearCents is its price, if that was found not to fit unless a cap is raised.
	DearCents int64 `json:"dear_cents"`
	// WrittenOff means that its job is no longer followed, so its price counts as charged on that day.
	WrittenOff bool `json:"written_off"`
}

// CallersPriceKey keeps each caller's prices apart, so that one's odd request changes nothing for another.
func (r *Request) CallersPriceKey(priceKey string) string {
	if r.Caller == request.DefaultCaller {
		return priceKey
	}
	return priceKey + r.Caller
}

// MayBeCharged reports whether Sume may yet charge for the request, so that its price must count against
// the caps. That holds from its grant until its bill is final, or until it is known to have no job.
func (r *Request) MayBeCharged() bool {
	switch {
	case r.State == request.Completed:
		return r.Step == ReadBill || r.BillOpen
	case r.WrittenOff, r.State.Ended() && r.State != request.Archived:
		return false
	}
	return r.JobID != "" || r.Granted() || (r.InDoubt() && !r.DoubtChecked)
}

// ChargedCents is what the request counts against the caps once it may be charged no more.
// If Sume never gave the job's cost in cents, its price stands in.
func (r *Request) ChargedCents() int64 {
	cents := r.CostUSDCents
	if r.State == request.Completed || r.WrittenOff {
		cents = cmp.Or(cents, r.PriceCents)
	}
	if cents == nil || r.MayBeCharged() {
		return 0
	}
	return *cents
}

// learnPrice takes the price from Sume's account of the request's job, if it gives one.
func (r *Request) learnPrice(job sumeclient.Job) {
	if held := job.Price(); held != nil {
		r.HeldCents, r.PriceCents = *held, new(*held+r.ExtraCents)
	}
}

// Adopt binds the request to a job that it had lost all trace of, and that was made under its nth key.
// priceKey is that of its input.
func (r *Request) Adopt(jobID string, n int, priceCents *int64, priceKey string) {
	if n != r.Rekeys {
		r.useKey(n)
	}
	r.NotBefore, r.PriceCents = r.Now, cmp.Or(priceCents, r.PriceCents)
	r.PricedAs = r.CallersPriceKey(priceKey)
	r.Accept(jobID)
}
