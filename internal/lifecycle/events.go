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
	billed := after.State == request.Completed && after.CostUSDCents != nil && before.CostUSDCents == nil
	if billed && before.PricedAs != "" && (before.HeldCents == 0 || before.Tally().Reserved != *after.CostUSDCents) {
		bill := &admission.Bill{PriceKey: before.PricedAs, Cents: *after.CostUSDCents, NamedCents: *after.CostUSDCents, News: before.HeldCents == 0}
		if after.PriceCents != nil {
			bill.NamedCents = *after.PriceCents - before.ExtraCents
		}
		events = append(events, admission.Event{Bill: bill})
	}
	return events
}
