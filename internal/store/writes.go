package store

import (
	"slices"
	"strconv"
	"time"

	"github.com/sumeq/sumeq/internal/admission"
	"github.com/sumeq/sumeq/internal/lifecycle"
	"github.com/sumeq/sumeq/request"
)

// Writes is a list of Redis commands that a script runs in one step.
type Writes []any

// Add appends a command.
func (w *Writes) Add(command ...string) {
	*w = append(slices.Grow(*w, 1+len(command)), len(command))
	for _, arg := range command {
		*w = append(*w, arg)
	}
}

// move takes a member from one place in the sorted sets to another. An empty key is no set.
func (w *Writes) move(from, to position) {
	if from == to {
		return
	}
	if from.key != "" && (from.key != to.key || from.member != to.member) {
		w.Add("ZREM", from.key, from.member)
	}
	if to.key != "" {
		w.Add("ZADD", to.key, strconv.FormatInt(to.score, 10), to.member)
	}
}

// recount moves one from a field of a hash to another. An empty field is none.
func (w *Writes) recount(key, from, to string) {
	if from == to {
		return
	}
	if from != "" {
		w.Add("HINCRBY", key, from, "-1")
	}
	if to != "" {
		w.Add("HINCRBY", key, to, "1")
	}
}

func (w *Writes) tell(e admission.Event) { w.Add("TELL", eventsKey, string(mustJSON(e))) }

// diff returns the writes that turn before into after. The zero Entry stands for no record.
// Every index and counter is derived here from those two, so none can drift.
func diff(before, after *Entry) Writes {
	w := make(Writes, 0, 64)
	if after.ID == "" {
		w.Add("DEL", recordKey(before.ID))
		w.receipt(before)
	} else {
		w.record(before, after)
	}
	w.indexes(before, after)
	w.events(before, after)
	w.counters(before, after)
	w.countSize(before, after)
	if after.Endings > before.Endings {
		w.Add("PUBLISH", endedChannel, after.ID)
	}
	return w
}

func (w *Writes) record(before, after *Entry) {
	key := recordKey(after.ID)
	set := append([]string{"HSET", key, "v", strconv.Itoa(Format), "rev", after.rev}, after.docFields()...)
	if after.newBody != nil && after.hasBody() {
		set = append(set, "body", string(after.newBody))
	}
	// A hash that is made anew has no old pieces, and is as small as it can be.
	keepsBody := before.hasBody() && after.hasBody()
	if before.ID != "" && !keepsBody && (before.format1 || before.hasBody() || before.Step == lifecycle.None || after.Step == lifecycle.None) {
		w.Add("DEL", key)
	}
	if before.format1 {
		w.leaveFormat1(before)
	}
	w.Add(set...)
}

func (w *Writes) indexes(before, after *Entry) {
	was, is := before.positions(), after.positions()
	for i := range is {
		w.move(was[i], is[i])
	}
	if was[linePosition] != is[linePosition] {
		for _, e := range []*Entry{before, after} {
			if e.InLine {
				w.Add("SADD", changedLinesKey, lineName(e.WaitingLine()))
			}
		}
	}
	w.move(before.likenessPosition(), after.likenessPosition())
	w.aliases(before, after)
	if !before.format1 {
		w.move(spellingPosition(before.ID), spellingPosition(after.ID))
	} else {
		w.move(position{}, spellingPosition(after.ID))
	}
	if at, watched := after.checkAt(); watched {
		w.Add("ZADD", checksKey, millis(at), after.ID)
	} else if _, was := before.checkAt(); was {
		w.Add("ZREM", checksKey, before.ID)
	}
	if after.WantsCancel() && !before.WantsCancel() {
		w.Add("PUBLISH", wakeChannel, "")
	}
}

// events tells the dispatcher what has changed, and keeps the slots for its successor.
func (w *Writes) events(before, after *Entry) {
	was := &before.Request
	if before.format1 { // that format kept its slots elsewhere
		was = &lifecycle.Request{}
	}
	for _, event := range lifecycle.Events(was, &after.Request) {
		if c := event.Slot; c != nil && c.Slot == nil {
			w.Add("HDEL", slotsKey, c.ID)
		} else if c != nil {
			w.Add("HSET", slotsKey, c.ID, string(mustJSON(c.Slot)))
		}
		w.tell(event)
	}
}

// increase adds to a field of a hash.
func (w *Writes) increase(key, field string, by int64) {
	if by != 0 {
		w.Add("HINCRBY", key, field, strconv.FormatInt(by, 10))
	}
}

func (w *Writes) counters(before, after *Entry) {
	w.recount(archivedKey, before.codeIf(request.Archived), after.codeIf(request.Archived))
	if before.format1 { // that format did not count them
		w.recount(failedKey, "", after.codeIf(request.Failed))
	} else {
		w.recount(failedKey, before.codeIf(request.Failed), after.codeIf(request.Failed))
	}
	spent := max(0, after.BilledCents()-before.BilledCents())
	if spent > 0 {
		w.Add("INCRBY", spentKey, strconv.FormatInt(spent, 10))
	}
	e := after
	if after.ID == "" {
		e = before
	}
	change := tallyChange(before, after)
	w.accounts(e, change)
	w.book(e.Line(), change.BookedAt, change.Booking)
	if e.Batch != "" {
		w.batch(e.Line(), before, after, lifecycle.Booking{Cents: spent, Pending: change.Pending})
	}
}

// codeIf returns the error's code if the request is in that state.
func (e *Entry) codeIf(state request.State) string {
	if e.State != state || e.Error == nil {
		return ""
	}
	return e.Error.Code
}

func millis(t time.Time) string { return strconv.FormatInt(t.UnixMilli(), 10) }
