package lifecycle

import (
	"fmt"
	"time"

	"github.com/sumeq/sumeq/request"
)

// A Tally is what one request adds to its accounts and to the books, or what one write adds to them.
type Tally struct {
	// Queued counts the requests that wait, and Unpriced those that may be charged and have no price.
	Queued, Unpriced int64
	// Reserved and Charged are cents. Charged and Booking belong to the day on which the request ended.
	Reserved, Charged int64
	Booking
	// BookedAt is set in a change, and is on that day.
	BookedAt time.Time
}

// Tally returns the request's share of the sums. The zero Request, which stands for no record, has none.
func (r *Request) Tally() (t Tally) {
	if r.State == request.Queued {
		t.Queued = 1
	}
	if r.MayBeCharged() && r.PriceCents != nil {
		t.Reserved = *r.PriceCents
	} else if r.MayBeCharged() && (r.State != request.Archived || r.PricedAs != "") { // older archived records were never counted, and have no PricedAs
		t.Unpriced = 1
	}
	t.Charged, t.Booking = r.ChargedCents(), r.Booking()
	return t
}

// TallyChange is what a write adds to the sums. What has been charged stays so when a record is redriven or deleted.
func TallyChange(before, after *Request) Tally {
	was, is, bookedAt := before.Tally(), after.Tally(), after.EndedAt
	if before.WrittenOff && !after.WrittenOff && after.ID != "" { // its job is followed again, and its own bill will be booked
		bookedAt = before.EndedAt
	} else if sameEnding := after.ID != "" && after.State.Ended() && after.Endings == before.Endings; !sameEnding {
		was.Charged, was.Booking = 0, Booking{}
	}
	return Tally{
		Queued: is.Queued - was.Queued, Reserved: is.Reserved - was.Reserved, Unpriced: is.Unpriced - was.Unpriced,
		Charged: is.Charged - was.Charged, Booking: is.Minus(was.Booking), BookedAt: bookedAt,
	}
}

// BilledCents is the final bill, or 0 while there is none.
func (r *Request) BilledCents() int64 {
	if r.CostUSDCents == nil {
		return 0
	}
	return *r.CostUSDCents
}

// A Booking sums up bills.
type Booking struct {
	// Jobs and Cents count the final bills, and Pending the completed or unfollowed jobs that have none.
	Jobs, Cents, Pending int64
}

// Plus returns the sum of two bookings.
func (b Booking) Plus(other Booking) Booking {
	return Booking{b.Jobs + other.Jobs, b.Cents + other.Cents, b.Pending + other.Pending}
}

// Minus returns their difference.
func (b Booking) Minus(other Booking) Booking {
	return b.Plus(Booking{-other.Jobs, -other.Cents, -other.Pending})
}

// Notes says what a reader of the total should know.
func (b Booking) Notes() (notes []string) {
	if b.Pending > 0 {
		notes = append(notes, fmt.Sprintf("%d job(s) have no final cost yet: their bills are pending, and left out.", b.Pending))
	}
	if b.Cents > 0 {
		notes = append(notes, "Sume rounds each job up to the cent, so the balance may have fallen by up to a cent a job less.")
	}
	return notes
}

// Booking is what the request adds to the books.
func (r *Request) Booking() Booking {
	switch completed := r.State == request.Completed; {
	case r.BilledCents() > 0 || (completed && r.CostUSDCents != nil):
		return Booking{Jobs: 1, Cents: r.BilledCents()}
	case completed || r.WrittenOff:
		return Booking{Pending: 1}
	}
	return Booking{}
}
