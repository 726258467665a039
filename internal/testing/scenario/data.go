package scenario

import (
	"cmp"
	"iter"
	"maps"
	"slices"
	"time"

	"github.com/sumeq/sumeq/internal/admission"
	"github.com/sumeq/sumeq/internal/lifecycle"
	"github.com/sumeq/sumeq/internal/lifecycle/loss"
	"github.com/sumeq/sumeq/internal/validate"
	"github.com/sumeq/sumeq/request"
)

// An input is one version of a work's nth request.
type input struct {
	validate.Checked
	priceKey   string
	work       *Work
	n, changes int
}

func newInput(w *Work, n, changes int) *input {
	c := validate.Checked{Request: w.version(n, changes), Model: w.ModelName()}.Keyed()
	return &input{Checked: c, priceKey: validate.PriceKey(c.Kind, c.Input), work: w, n: n, changes: changes}
}

func (in *input) line() admission.Line {
	return admission.Line{Priority: in.Priority, Caller: in.Caller, Batch: in.Batch, Kind: in.Kind, Model: in.Model}
}

// A record is a request as it is stored. It never changes once it is, so backups can share it.
type record struct {
	lifecycle.Request
	input   *input
	arrival int64
	inLine  bool
	// task names the one planned step that may work on it.
	task int
}

// An account is what Redis has about one admission.Account.
type account struct {
	// standing has all but the charges.
	standing admission.Standing
	// charged is by day. A batch's is all under day 0.
	charged map[int64]int64
	// cappedAt is when one of its caps was last set.
	cappedAt time.Time
}

// data is what Redis holds.
type data struct {
	records map[string]*record
	// ids is in order of arrival, so that every walk over the records is repeatable.
	ids      []string
	arrivals int64
	lines    map[admission.Line][]*record
	// changed has the lines whose size the dispatcher must read again.
	changed []admission.Line
	events  []admission.Event
	// cancels and doubts have the ids of the requests whose cancel is yet to be sent, and
	// whose job is yet to be looked for.
	cancels, doubts []string
	queued          map[request.Priority]int
	held            int

	accounts map[admission.Account]account
	paused   admission.AccountSet
	books    map[admission.Line]lifecycle.Booking
	orphans  loss.Orphans
	prices   map[string]admission.KnownPrice
	stops    map[admission.Scope]time.Time
	// state is the dispatcher's, as JSON. It is nil until one has saved it.
	state []byte
}

func newData() *data {
	return &data{
		records: map[string]*record{}, lines: map[admission.Line][]*record{}, queued: map[request.Priority]int{},
		accounts: map[admission.Account]account{}, paused: admission.AccountSet{}, books: map[admission.Line]lifecycle.Booking{},
		orphans: loss.Orphans{}, prices: map[string]admission.KnownPrice{}, stops: map[admission.Scope]time.Time{},
	}
}

// clone is a backup.
func (d *data) clone() *data {
	c := *d
	c.records, c.lines, c.queued = maps.Clone(d.records), maps.Clone(d.lines), maps.Clone(d.queued)
	c.accounts, c.paused, c.books = maps.Clone(d.accounts), maps.Clone(d.paused), maps.Clone(d.books)
	c.orphans, c.prices, c.stops = maps.Clone(d.orphans), maps.Clone(d.prices), maps.Clone(d.stops)
	c.ids, c.changed, c.events = slices.Clone(d.ids), slices.Clone(d.changed), slices.Clone(d.events)
	c.cancels, c.doubts = slices.Clone(d.cancels), slices.Clone(d.doubts)
	for l, line := range c.lines {
		c.lines[l] = slices.Clone(line)
	}
	for name, a := range c.accounts {
		a.charged = maps.Clone(a.charged)
		c.accounts[name] = a
	}
	return &c
}

func (d *data) all() iter.Seq[*record] {
	return func(yield func(*record) bool) {
		for _, id := range d.ids {
			if !yield(d.records[id]) {
				return
			}
		}
	}
}

// put stores a record, and derives the indexes and the sums from it and the one before.
func (d *data) put(before, after *record) {
	if before.ID == "" {
		d.ids = append(d.ids, after.ID)
	}
	if after.State == request.Queued && before.State != request.Queued {
		d.arrivals++
		after.arrival = d.arrivals
	}
	d.records[after.ID] = after
	d.moveInLine(before, after)
	d.cancels = listIf(d.cancels, after.ID, before.WantsCancel(), after.WantsCancel())
	d.doubts = listIf(d.doubts, after.ID, before.IdleInDoubt(), after.IdleInDoubt())
	d.held += holdsSlot(after) - holdsSlot(before)

	change := lifecycle.TallyChange(&before.Request, &after.Request)
	if change == (lifecycle.Tally{BookedAt: change.BookedAt}) {
		return
	}
	d.queued[after.Priority] += int(change.Queued)
	d.books[after.Line()] = d.books[after.Line()].Plus(change.Booking)
	for _, name := range after.Line().Accounts() {
		d.edit(name, func(a *account) {
			a.standing.Reserved += change.Reserved
			a.standing.Unpriced += change.Unpriced
			a.charged[period(name, change.BookedAt)] += change.Charged
		})
	}
}

func holdsSlot(r *record) int {
	if r.Slot() == (admission.Slot{}) {
		return 0
	}
	return 1
}

func listIf(ids []string, id string, was, is bool) []string {
	switch {
	case is && !was:
		return append(ids, id)
	case was && !is:
		return slices.DeleteFunc(ids, func(other string) bool { return other == id })
	}
	return ids
}

func (d *data) moveInLine(before, after *record) {
	byPlace := func(a, b *record) int {
		return cmp.Or(cmp.Compare(a.Place(a.arrival), b.Place(b.arrival)), cmp.Compare(a.ID, b.ID))
	}
	if l := before.WaitingLine(); before.inLine {
		line := d.lines[l]
		i, _ := slices.BinarySearchFunc(line, before, byPlace)
		copy(line[1:], line[:i]) // nearly always it is at the front
		d.lines[l] = line[1:]
		d.touch(l)
	}
	if l := after.WaitingLine(); after.inLine {
		i, _ := slices.BinarySearchFunc(d.lines[l], after, byPlace)
		d.lines[l] = slices.Insert(d.lines[l], i, after)
		d.touch(l)
	}
}

func (d *data) touch(l admission.Line) {
	if !slices.Contains(d.changed, l) {
		d.changed = append(d.changed, l)
	}
}

func period(a admission.Account, at time.Time) int64 {
	if a.ChargedByDay() {
		return day(at)
	}
	return 0
}

// firstDay is that of the present period.
func firstDay(p admission.Period, now time.Time) int64 {
	switch p {
	case admission.PerDay:
		return day(now)
	case admission.PerMonth:
		return day(now) - int64(now.Day()-1)
	default:
		return 0
	}
}

// setLimit replaces the row of the same period and owner.
func (d *data) setLimit(l admission.Limit, now time.Time) {
	d.edit(l.Account, func(a *account) {
		others := slices.DeleteFunc(slices.Clone(a.standing.Limits), func(old admission.Limit) bool { return old.Period == l.Period && old.ByTeam == l.ByTeam })
		a.standing.Limits, a.cappedAt = slices.Clip(append(others, l)), now
	})
}

func (d *data) edit(name admission.Account, change func(*account)) {
	a := d.accounts[name]
	if a.charged == nil {
		a.charged = map[int64]int64{}
	}
	change(&a)
	d.accounts[name] = a
}

func (d *data) standing(name admission.Account, fleetLimits []admission.Limit, now time.Time) admission.Standing {
	a := d.accounts[name]
	a.standing.Paused, a.standing.Limits = d.paused[name], append(a.standing.Limits, fleetLimits...)
	if len(a.standing.Limits) > 0 {
		a.standing.Charged = map[admission.Period]int64{}
	}
	for _, l := range a.standing.Limits {
		a.standing.Charged[l.Period] = 0
		for on, cents := range a.charged {
			if on >= firstDay(l.Period, now) {
				a.standing.Charged[l.Period] += cents
			}
		}
	}
	return a.standing
}

// chargeOrphan counts an orphan against the fleet's cap, or with a sign of -1 takes that back.
func (d *data) chargeOrphan(o loss.Orphan, sign int64) {
	if o.Cents != nil {
		for _, at := range o.ChargedAt() {
			d.edit(admission.Account{}, func(a *account) { a.charged[day(at)] += sign * *o.Cents })
		}
	}
}

func (d *data) keepOrphan(key string, o loss.Orphan) {
	if _, kept := d.orphans[key]; !kept {
		d.orphans[key] = o
		d.chargeOrphan(o, 1)
	}
}

func (d *data) forgetOrphan(key string) {
	d.chargeOrphan(d.orphans[key], -1)
	delete(d.orphans, key)
}

func (d *data) stop(s admission.Stop) {
	if s.Until.After(d.stops[s.Scope]) {
		d.stops[s.Scope] = s.Until
	}
}

// stopped reports whether a stop voids a grant of the line that was made at that time.
func (d *data) stopped(l admission.Line, grantedAt time.Time) bool {
	return len(d.stops) > 0 && slices.ContainsFunc(l.StopScopes(keyMark), func(s admission.Scope) bool { return grantedAt.Before(d.stops[s]) })
}
