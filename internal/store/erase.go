package store

import (
	"slices"

	"github.com/sumeq/sumeq/internal/lifecycle"
	"github.com/sumeq/sumeq/internal/store/queue"
	"github.com/sumeq/sumeq/internal/validate"
	"github.com/sumeq/sumeq/request"
)

// maxEarlierCallbacks bounds Entry.EarlierCallbacks. Past it, the oldest is given up.
const maxEarlierCallbacks = 40

// Erase is lifecycle's, for a request that is not erased yet. For any other it returns ErrUnchanged.
func (e *Entry) Erase() error {
	if e.Erased() {
		return ErrUnchanged
	}
	e.Request.Erase()
	if e.Step == lifecycle.None { // a finished task has the links or the error. One that goes on is deleted at its end
		e.ReplaceTask()
	}
	return nil
}

// strip leaves what stays of an erased entry. A field that is not named here is erased, and with it its indexes.
func (e *Entry) strip() {
	*e = Entry{Request: e.Stripped(), Task: e.Task, Arrival: e.Arrival, LastTake: e.LastTake, snapshot: snapshot{fate: e.fate, also: e.also}}
}

// trackCallbacks notes in after the tasks of undelivered callbacks, each of which holds a copy of the record.
// It returns the chores that delete them when the record is erased or expires.
func trackCallbacks(before, after *Entry) (chores []chore) {
	var latest, gone []queue.Task
	if before.CallbackTask != "" && before.Callback != nil && before.Callback.State != request.DeliveryDelivered {
		origin, _ := validate.Origin(before.CallbackURL) // it was checked at enqueue
		latest = []queue.Task{{ID: before.CallbackTask, Queue: queue.Callback(origin)}}
	}
	switch {
	case after.Erased(), after.ID == "" && before.CallbackFailed():
		gone = slices.Concat(before.EarlierCallbacks, latest)
	case after.ID == "": // a callback that is still being tried outlives its record
		gone = before.EarlierCallbacks
	case after.Reopened(&before.Request):
		all := slices.Concat(before.EarlierCallbacks, latest)
		over := max(0, len(all)-maxEarlierCallbacks)
		gone, after.EarlierCallbacks = all[:over], all[over:]
	}
	for _, task := range gone {
		chores = append(chores, chore{Task: task, Drop: true})
	}
	return chores
}
