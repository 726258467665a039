package admission

import (
	"cmp"
	"maps"
	"slices"
	"time"
)

// A line whose first request has met an obstacle is set aside, and Release no longer sees it. The line comes back when
// the obstacle is gone, or another request stands first.
// This is not saved: the next dispatcher meets the obstacles again.

// An obstacle is what keeps an order from being sent. Its sort says which other field is set.
type obstacle struct {
	sort     obstacleSort
	account  Account
	priceKey string
	model    Scope
}

type obstacleSort int

const (
	account      obstacleSort = iota + 1 // a pause, or a cap that the order does not fit under
	unpricedSend                         // the order has no price, and nor has another send of its caller
	estimate                             // its price is yet to be asked for
	confirmation                         // Sume is yet to confirm the price of its model's earlier sends
)

// An asideLine is a line with its first request.
type asideLine struct {
	Order
	obstacle obstacle
	waiting  int
	// turn orders the lines by when they were set aside.
	turn int64
	// urgency is its Line's, and price the trusted one at the latest review. Keeping them makes a review quicker.
	urgency int
	price   *int64
	// stillSince is, behind an unpriced send, when a review first found it waiting.
	stillSince time.Time
}

// compare puts the most urgent line first, and then the one that has been aside longest.
func (l *asideLine) compare(other *asideLine) int {
	return cmp.Or(l.urgency-other.urgency, cmp.Compare(l.turn, other.turn))
}

type asideLines struct {
	byName map[Line]*asideLine
	behind map[obstacle]map[Line]*asideLine
	// forPrice has, by caller, those that wait to hear a price from Sume.
	forPrice map[string]map[Line]*asideLine
	// unconfirmed has, by caller and model, those that wait for a confirmation.
	unconfirmed map[Scope]map[Line]*asideLine
	// spending has the capped accounts that have had a grant since the last review.
	// Its value is true if more work waits than the cap has money for.
	spending map[Account]bool
	// passed counts the requests that have stepped out of each line since its last send.
	passed map[Line]int
	// offered has the lines to which a review has offered their caller's next unpriced send.
	offered map[Line]bool
}

func newAsideLines() asideLines {
	return asideLines{
		byName: map[Line]*asideLine{}, behind: map[obstacle]map[Line]*asideLine{},
		forPrice: map[string]map[Line]*asideLine{}, unconfirmed: map[Scope]map[Line]*asideLine{},
		spending: map[Account]bool{}, passed: map[Line]int{}, offered: map[Line]bool{},
	}
}

func fileUnder[K comparable](index map[K]map[Line]*asideLine, key K, line *asideLine) {
	if index[key] == nil {
		index[key] = map[Line]*asideLine{}
	}
	index[key][line.Line] = line
}

func takeOut[K comparable](index map[K]map[Line]*asideLine, key K, line *asideLine) {
	if delete(index[key], line.Line); len(index[key]) == 0 {
		delete(index, key)
	}
}

func (a *Admission) setAside(first Order, blocked obstacle) {
	delete(a.aside.offered, first.Line)
	a.lines.set(first.Line, 0)
	a.lines.turns++
	line := &asideLine{Order: first, obstacle: blocked, waiting: 1, turn: a.lines.turns, urgency: first.Line.urgency()}
	a.aside.byName[line.Line] = line
	fileUnder(a.aside.behind, blocked, line)
	if blocked.sort != account {
		fileUnder(a.aside.forPrice, line.Line.Caller, line)
	}
	if blocked.sort == estimate {
		a.estimates.want(line)
	}
	if blocked.sort == confirmation {
		fileUnder(a.aside.unconfirmed, blocked.model, line)
	}
}

func (a *Admission) bringBack(line *asideLine) {
	delete(a.aside.byName, line.Line)
	takeOut(a.aside.behind, line.obstacle, line)
	takeOut(a.aside.forPrice, line.Line.Caller, line)
	takeOut(a.aside.unconfirmed, line.obstacle.model, line)
	a.lines.set(line.Line, line.waiting)
}

// bringBackAll is for an obstacle that is gone.
func (a *Admission) bringBackAll(gone obstacle) {
	a.bringBackInTurn(slices.Collect(maps.Values(a.aside.behind[gone])))
}

func (a *Admission) bringBackInTurn(lines []*asideLine) {
	slices.SortFunc(lines, (*asideLine).compare)
	for _, line := range lines {
		a.bringBack(line)
	}
}

// maxPassed is how many requests in a row step aside for cheaper ones that may not exist. A price is known only at the
// front of a line, so without a bound a cap that is simply used up would move its whole backlog.
const maxPassed = 100

// stepsAside reports whether a line's first request must move to the line of dear ones, so that cheaper ones can pass.
func (a *Admission) stepsAside(l Line, s Standing, price *int64, othersWait bool) bool {
	inTheWay := othersWait && s.leavesTooLittle(price) && a.aside.passed[l] < maxPassed
	return !l.Dear && (s.neverAffords(price) || inTheWay)
}

// SetWaiting says how many requests stand in a line, and gives the id of the first.
func (a *Admission) SetWaiting(l Line, n int, first string) {
	if n == 0 {
		delete(a.aside.passed, l)
		delete(a.aside.offered, l)
	}
	line := a.aside.byName[l]
	if line == nil {
		a.lines.set(l, n)
		return
	}
	line.waiting = n
	if n == 0 || first != line.ID {
		a.bringBack(line)
	}
}

// maxListedLines keeps the state small.
const maxListedLines = 100

// SomeLines tells people which lines wait for one thing.
type SomeLines struct {
	Lines []Line `json:"lines,omitzero"`
	// Many stands in for a list that would be too long.
	Many bool `json:"many,omitzero"`
}

func listLines(lines []*asideLine) (some SomeLines) {
	if len(lines) > maxListedLines {
		return SomeLines{Many: true}
	}
	for _, line := range slices.SortedFunc(slices.Values(lines), (*asideLine).compare) {
		some.Lines = append(some.Lines, line.Line)
	}
	return some
}

func (s SomeLines) has(l Line) bool { return s.Many || slices.Contains(s.Lines, l) }
