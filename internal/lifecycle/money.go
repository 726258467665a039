package lifecycle

import (
	"cmp"

	"github.com/sumeq/sumeq/internal/sumeclient"
	"github.com/sumeq/sumeq/request"
)

// MayBeCharged reports whether Sume may yet charge for the request, so that its price must count against
// the caps. That holds from its grant until its bill is final, or until it is known to have no job.
func (r *Request) MayBeCharged() bool {
	switch {
	case r.State == request.Completed:
		return r.Step == ReadBill || r.BillOpen
	case r.State.Ended() && r.State != request.Archived:
		return false
	}
	return r.JobID != "" || r.Granted() || (r.InDoubt() && !r.DoubtChecked)
}

// ChargedCents is what the request counts against the caps once it may be charged no more.
// If Sume never gave a completed job's cost in cents, its price stands in.
func (r *Request) ChargedCents() int64 {
	cents := r.CostUSDCents
	if r.State == request.Completed {
		cents = cmp.Or(cents, r.PriceCents)
	}
	if cents == nil || r.MayBeCharged() {
		return 0
	}
	return *cents
}

// learnPrice takes the price from Sume's account of the request's job, if it gives one.
func (r *Request) learnPrice(job sumeclient.Job) { r.PriceCents = cmp.Or(job.Price(), r.PriceCents) }

// Adopt binds the request to a job that it had lost all trace of, and that was made under its nth key.
func (r *Request) Adopt(jobID string, n int, priceCents *int64) {
	if n != r.Rekeys {
		r.useKey(n)
	}
	r.NotBefore, r.PriceCents = r.Now, cmp.Or(priceCents, r.PriceCents)
	r.Accept(jobID)
}
