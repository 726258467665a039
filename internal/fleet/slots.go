package fleet

import (
	"context"

	"github.com/go-json-experiment/json"

	"github.com/sumeq/sumeq/internal/admission"
	"github.com/sumeq/sumeq/internal/db"
)

// slotsKey holds the slots, by request id.
const slotsKey = "sumeq:held"

// Tell adds the writes that pass an event to the dispatcher, and keep the slots for its successor.
func Tell(w *db.Writes, event admission.Event) {
	if c := event.Slot; c != nil && c.Slot == nil {
		w.Add("HDEL", slotsKey, c.ID)
	} else if c != nil {
		w.Add("HSET", slotsKey, c.ID, string(db.JSON(c.Slot)))
	}
	w.Tell(event)
}

// Slots reads every slot, by request id.
func (f *Fleet) Slots(ctx context.Context) ([]admission.SlotChange, error) {
	texts, err := f.db.Redis.HGetAll(ctx, slotsKey).Result()
	var slots []admission.SlotChange
	for id, text := range texts {
		change := admission.SlotChange{ID: id}
		if json.Unmarshal([]byte(text), &change.Slot) == nil {
			slots = append(slots, change)
		}
	}
	return slots, db.Unavailable(err)
}
