package admission

import (
	"math"
	"slices"
	"time"
)

// A Feed is what has changed since the dispatcher last saved its state.
type Feed struct {
	Events []Event
	// More means that there are later events, so nothing may be granted yet.
	More bool
	// Lines describes the lines that have changed.
	Lines []LineState
	// Cancels are the ids of the requests whose cancel is due.
	Cancels []string
}

// A LineState is how many requests stand in a line, and the id of the first.
type LineState struct {
	Line  Line
	Size  int
	First string
}

// Resume returns the Admission of a new dispatcher, from what the last one left.
func Resume(state State, settings Settings, slots []SlotChange, prices map[string]KnownPrice, now time.Time) *Admission {
	a := New(state, settings)
	a.resumedAt = now
	a.Prices.Load(prices)
	for _, slot := range slices.SortedFunc(slices.Values(slots), SlotChange.compare) {
		a.learnPrice(Slot{}, *slot.Slot, now) // its event may be still to come, and would then show no change
		a.changeSlot(slot, now)
	}
	return a
}

// TakeIn begins a round.
func (a *Admission) TakeIn(fleet Fleet, feed Feed, now time.Time) {
	a.SetFleet(fleet)
	for _, event := range feed.Events {
		a.Apply(event, now)
	}
	for _, line := range feed.Lines {
		a.SetWaiting(line.Line, line.Size, line.First)
	}
	a.bringBackConfirmed(now)
	a.Tick(now)
}

// A Decision is what a round lets happen. The dispatcher must save the state before it acts on it.
type Decision struct {
	// Cancels are the ids of the requests whose cancel may be sent.
	Cancels []string
	Grants  []Grant
	// Uploads are the ids of the turns that have come.
	Uploads []string
}

// Decide spends the write budget: first on cancels, which need no slot, and then on sends and uploads.
func (a *Admission) Decide(feed Feed, now time.Time) (d Decision) {
	for _, id := range feed.Cancels {
		if !a.Writes.NextAt(now, true).After(now) {
			a.Writes.Spend(now)
			d.Cancels = append(d.Cancels, id)
		}
	}
	if feed.More {
		return d
	}
	if a.uploadIsDue() {
		d.Uploads = a.grantUploads(1, now)
	}
	d.Grants = a.Release(now)
	a.uploads.sendsSince += len(d.Grants)
	d.Uploads = append(d.Uploads, a.grantUploads(math.MaxInt, now)...)
	return d
}
