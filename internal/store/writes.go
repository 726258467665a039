package store

import (
	"strconv"

	"github.com/sumeq/sumeq/internal/db"
	"github.com/sumeq/sumeq/internal/fleet"
	"github.com/sumeq/sumeq/internal/ledger"
	"github.com/sumeq/sumeq/internal/lifecycle"
	"github.com/sumeq/sumeq/request"
)

// recordWrites is what follows from a change to one record.
type recordWrites struct{ db.Writes }

// move takes a member from one place in the sorted sets to another. An empty key is no set.
func (w *recordWrites) move(from, to position) {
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

// diff returns the writes that turn before into after. The zero Entry stands for no record.
// Every index and counter is derived here from those two, so none can drift.
func diff(before, after *Entry) db.Writes {
	w := recordWrites{make(db.Writes, 0, 64)}
	if after.ID == "" {
		w.Add("DEL", RecordKey(before.ID))
		w.receipt(before)
	} else {
		w.record(before, after)
	}
	w.indexes(before, after)
	w.uploads(before, after)
	for _, event := range lifecycle.Events(&before.Request, &after.Request) {
		fleet.Tell(&w.Writes, event)
	}
	w.counters(before, after)
	if after.Endings > before.Endings {
		w.Add("PUBLISH", db.EndedChannel, after.ID)
	}
	return w.Writes
}

func (w *recordWrites) record(before, after *Entry) {
	key := RecordKey(after.ID)
	set := append([]string{"HSET", key, "v", strconv.Itoa(Format), "rev", after.rev}, after.docFields()...)
	if after.newBody != nil && after.hasBody() {
		set = append(set, "body", string(after.newBody))
	}
	// A hash that is made anew has no old pieces, and is as small as it can be.
	keepsBody := before.hasBody() && after.hasBody()
	if before.ID != "" && !keepsBody && (before.hasBody() || before.Step == lifecycle.None || after.Step == lifecycle.None) {
		w.Add("DEL", key)
	}
	w.Add(set...)
}

func (w *recordWrites) indexes(before, after *Entry) {
	was, is := before.positions(), after.positions()
	for i := range is {
		w.move(was[i], is[i])
	}
	if was[linePosition] != is[linePosition] {
		for _, e := range []*Entry{before, after} {
			if e.InLine {
				fleet.LineChanged(&w.Writes, e.WaitingLine())
			}
		}
	}
	w.move(before.likenessPosition(), after.likenessPosition())
	w.aliases(before, after)
	w.needs(before, after)
	w.move(spellingPosition(before.ID), spellingPosition(after.ID))
	if at, watched := after.checkAt(); watched {
		w.Add("ZADD", checksKey, db.Millis(at), after.ID)
	} else if _, was := before.checkAt(); was {
		w.Add("ZREM", checksKey, before.ID)
	}
	if after.WantsCancel() && !before.WantsCancel() {
		w.Add("PUBLISH", db.WakeChannel, "")
	}
}

func (w *recordWrites) counters(before, after *Entry) {
	w.Recount(archivedKey, before.codeIf(request.Archived), after.codeIf(request.Archived))
	w.Recount(failedKey, before.codeIf(request.Failed), after.codeIf(request.Failed))
	w.Recount(excusedKey, before.excusedField(), after.excusedField())
	spent := max(0, after.BilledCents()-before.BilledCents())
	if spent > 0 {
		w.Add("INCRBY", spentKey, strconv.FormatInt(spent, 10))
	}
	e := after
	if after.ID == "" {
		e = before
	}
	change := lifecycle.TallyChange(&before.Request, &after.Request)
	ledger.Count(&w.Writes, e.Line(), change, after.Size-before.Size)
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

// excusedField is empty unless the request has stopped, and needs nobody.
func (e *Entry) excusedField() string {
	if !e.Stopped() || !e.Excused() {
		return ""
	}
	return string(e.State) + ":" + e.codeIf(e.State)
}
