package lifecycle

import (
	"cmp"

	"github.com/sumeq/sumeq/internal/admission"
	"github.com/sumeq/sumeq/request"
)

// Events returns what the dispatcher must hear of a write. The zero Request stands for no record.
func Events(before, after *Request) (events []admission.Event) {
	if slot := after.Slot(); slot != before.Slot() {
		change := &admission.SlotChange{ID: cmp.Or(after.ID, before.ID)}
		if slot != (admission.Slot{}) {
			change.Slot = new(slot)
		}
		events = append(events, admission.Event{Slot: change})
	}
	if before.Granted() && !after.Granted() && after.LastSentAt.Equal(before.LastSentAt) && after.Step != Poll {
		events = append(events, admission.Event{UnusedGrant: before.GrantedAt})
	}
	was, is := before.knownPrice(), after.knownPrice()
	if before.PricedAs != "" && after.JobID != "" && is != nil && (was == nil || *was != *is) {
		events = append(events, admission.Event{Price: &admission.Price{Key: before.PricedAs, Cents: is}})
	}
	return events
}

func (r *Request) knownPrice() *int64 {
	if r.State == request.Completed {
		return cmp.Or(r.CostUSDCents, r.PriceCents)
	}
	return r.PriceCents
}
