package admission

import (
	"cmp"
	"container/list"
	"iter"
	"time"

	"github.com/sumeq/sumeq/request"
)

// lines holds every line that has a request. Lines that differ only in their batch
// form a rota, so that a pick takes the same time for ten batches or for 50,000.
type lines struct {
	byName map[Line]*waitingLine
	// rotas is keyed by a Line with no batch. Each lists *waitingLine, next in turn first.
	rotas map[Line]*list.List
	// turns counts the arrivals of lines and the grants, to order them.
	turns int64
	// served is the turn of each caller's last grant.
	served map[string]int64
	// tried is when each line last gave a trial.
	// It outlives the line, which is empty while its only request is being tried.
	tried map[Line]time.Time
}

type waitingLine struct {
	Line
	waiting int
	// turn is when the line arrived or was last served.
	turn  int64
	place *list.Element
}

func newLines() lines {
	return lines{byName: map[Line]*waitingLine{}, rotas: map[Line]*list.List{}, served: map[string]int64{}, tried: map[Line]time.Time{}}
}

func (l Line) inBatch(batch string) Line {
	l.Batch = batch
	return l
}

func rotaOf(l Line) Line { return l.inBatch("") }

func (ls *lines) set(l Line, waiting int) {
	line, rota := ls.byName[l], ls.rotas[rotaOf(l)]
	switch {
	case line != nil && waiting > 0:
		line.waiting = waiting
	case line != nil:
		delete(ls.byName, l)
		rota.Remove(line.place)
		if rota.Len() == 0 {
			delete(ls.rotas, rotaOf(l))
		}
	case waiting > 0:
		if rota == nil {
			rota = list.New()
			ls.rotas[rotaOf(l)] = rota
		}
		ls.turns++
		line = &waitingLine{Line: l, waiting: waiting, turn: ls.turns}
		ls.byName[l], line.place = line, rota.PushBack(line)
	}
}

// take removes one request from a line, and sends the line to the back of its rota.
func (ls *lines) take(line *waitingLine) {
	ls.turns++
	line.turn, ls.served[line.Caller] = ls.turns, ls.turns
	ls.rotas[rotaOf(line.Line)].MoveToBack(line.place)
	ls.set(line.Line, line.waiting-1)
}

func inTurn(rota *list.List) iter.Seq[*waitingLine] {
	return func(yield func(*waitingLine) bool) {
		for e := rota.Front(); e != nil && yield(e.Value.(*waitingLine)); {
			e = e.Next()
		}
	}
}

// fairest returns the line of a priority that has the smallest share of the slots: first by its
// caller, then by its batch, and then by itself. It is nil if no line is allowed.
// modelAllowed is asked about a whole rota, and lineAllowed about each line in it.
func (ls *lines) fairest(p request.Priority, u *usage, modelAllowed, lineAllowed func(Line) bool) (best *waitingLine) {
	for name, rota := range ls.rotas {
		if name.Priority != p || !modelAllowed(name) {
			continue
		}
		for line := range inTurn(rota) {
			if !lineAllowed(line.Line) {
				continue
			}
			if best == nil || ls.compare(u, line, best) < 0 {
				best = line
			}
			if u.share[batchOf(line.Line)] == 0 {
				break // no later line of this rota can have less
			}
		}
	}
	return best
}

func (ls *lines) compare(u *usage, a, b *waitingLine) int {
	// Sums of floats differ in their last bits by the order of adding, which must not decide.
	by := func(x, y float64) int { return cmp.Compare(int(x*1e6+0.5), int(y*1e6+0.5)) }
	if a.Caller != b.Caller {
		if order := cmp.Or(by(u.ofCaller(a.Line), u.ofCaller(b.Line)), cmp.Compare(ls.served[a.Caller], ls.served[b.Caller])); order != 0 {
			return order
		}
	}
	return cmp.Or(
		by(u.share[batchOf(a.Line)], u.share[batchOf(b.Line)]), by(u.share[lineOf(a.Line)], u.share[lineOf(b.Line)]), cmp.Compare(a.turn, b.turn))
}
