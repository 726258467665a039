package scenario

import (
	"slices"
	"time"

	"github.com/sumeq/sumeq/internal/admission"
	"github.com/sumeq/sumeq/internal/lifecycle"
	"github.com/sumeq/sumeq/internal/sumeclient"
	"github.com/sumeq/sumeq/request"
	"github.com/sumeq/sumeq/sumetest"
)

const (
	// newsTime is how long news may take to reach the sends: those that are granted already go out all the same.
	newsTime = time.Second
	// doubtTime is how long money may stay reserved for a send that made no job, while the job list can be read.
	doubtTime = time.Minute
)

// A ledger checks the promises about money against what Sume has done. It shares no code with the fleet's own sums.
type ledger struct {
	*play
	// shapes has what Sume has shown the fleet about the price of each caller's like requests.
	shapes map[shapeName]*shape
	// unforeseen is the cents of each job that the fleet could not have known of.
	unforeseen map[*job]int64
	// named and billedAt are when a job's price, and its bill, reached a worker.
	named    map[*job]time.Duration
	billedAt map[*job]time.Duration
	// notBefore is the end of the wait that Sume last asked for, by request.
	notBefore map[string]time.Duration
	// sentAt is when each line last had a send, and lastSent the line of the latest.
	// refused has the callers that have met a fault.
	sentAt   map[admission.Line]time.Duration
	lastSent admission.Line
	refused  map[string]bool
	// lostAt is when Redis last lost data, and listFailedAt when the job list was last seen failing.
	lostAt, listFailedAt time.Duration
}

type shapeName struct{ caller, priceKey string }

type shape struct {
	// shownAt is when a worker first heard an amount that an estimate would not have told, or Never.
	shownAt time.Duration
}

func newLedger(p *play) ledger {
	l := ledger{
		play: p, unforeseen: map[*job]int64{}, named: map[*job]time.Duration{}, billedAt: map[*job]time.Duration{},
		sentAt: map[admission.Line]time.Duration{}, refused: map[string]bool{},
	}
	l.forget()
	l.lostAt = -time.Hour
	return l
}

// forget is for a loss of Redis's data, after which the fleet may know nothing.
func (l *ledger) forget() {
	l.shapes, l.notBefore, l.lostAt = map[shapeName]*shape{}, map[string]time.Duration{}, l.elapsed
}

func (l *ledger) shapeOf(in *input) *shape {
	name := shapeName{in.Caller, in.priceKey}
	if l.shapes[name] == nil {
		l.shapes[name] = &shape{shownAt: Never}
	}
	return l.shapes[name]
}

func (l *ledger) sent(in *input, reply sumeclient.Reply) {
	l.sentAt[in.line()], l.lastSent = l.elapsed, in.line()
	if l.elapsed < l.notBefore[in.Key] {
		l.fail(SentEarly, "%s had to wait until %s", in.ID, l.notBefore[in.Key])
	}
	if f, life, lostAt := reply.Refusal, l.life, l.lostAt; f != nil && f.HeaderWait.OK {
		until := l.elapsed + time.Duration(f.HeaderWait.Value)*time.Second
		l.after(l.story.Sume.SubmitTime+time.Millisecond, func() {
			if l.life == life && l.lostAt == lostAt { // otherwise nobody may have heard of it
				l.notBefore[in.Key] = until
			}
		})
	}
}

func (l *ledger) failed(in *input) { l.refused[in.Caller] = true }

func (l *ledger) heard(j *job, view sumeclient.Job) {
	s := l.shapeOf(j.input)
	final := view.Usage.Final && !j.dead()
	if final {
		l.billedAt[j] = l.elapsed
	}
	if l.named[j] == 0 && (j.held > 0 || final) {
		l.named[j] = l.elapsed
	}
	if j.held > j.usual || (l.named[j] > 0 && !l.story.model(j.input).hasEstimate()) || (final && j.billed > j.held) {
		s.shownAt = min(s.shownAt, l.elapsed)
	}
}

// buying checks a job that Sume is about to make.
func (l *ledger) buying(j *job) {
	for _, other := range l.sume.jobs {
		if other.ID == j.ID && !other.dead() {
			l.fail(PaidTwice, "%s has the jobs %s and %s", j.ID, other.id, j.id)
		}
	}
	if w := l.wishes[j.ID]; w.canceledAt < l.elapsed && !w.cancelExcused {
		l.fail(CanceledAndPaid, "%s was canceled at %s", j.ID, w.canceledAt)
	}
	l.unforeseen[j] = l.excuse(j)
	for _, name := range j.input.line().Accounts() {
		for _, limit := range l.standing(name).Limits {
			if cents := l.committed(limit) + j.billed - l.unforeseen[j]; cents > limit.Cents && !l.justCapped(name) {
				l.fail(CapPassed, "%s brings %s to %d cents (its model's pricing is %q)", j.ID, limit, cents, l.story.model(j.input).Pricing)
			}
		}
	}
}

// excuse is the bound that docs/caps.md states: the cents of a new job by which it may pass a cap.
func (l *ledger) excuse(j *job) int64 {
	s, model := l.shapeOf(j.input), l.story.model(j.input)
	if s.shownAt != Never && s.shownAt+newsTime < l.elapsed {
		return 0
	}
	switch {
	case !l.underCap(j) && l.data.records[j.ID].PriceCents == nil: // with no cap, no price is asked for
		return j.billed
	case !model.hasEstimate():
		if l.unanswered(j, func(other *job) bool {
			return !l.story.model(other.input).hasEstimate() && l.shapeOf(other.input).shownAt == Never
		}) > 0 &&
			s.shownAt == Never {
			return 0
		}
		return j.billed
	case model.Pricing == BilledHigher:
		return j.billed - j.held
	}
	confirmed := 0
	for other, at := range l.named {
		if other.input.Caller == j.input.Caller && other.input.Model == j.input.Model && l.elapsed-at < 30*time.Second {
			confirmed++
		}
	}
	justSent := func(other *job) bool {
		return other.input.Model == j.input.Model && l.elapsed-other.Created <= l.story.Sume.SubmitTime+time.Millisecond &&
			l.data.records[other.ID] != nil && l.data.records[other.ID].Sending()
	}
	if l.unanswered(j, justSent) > confirmed {
		return 0
	}
	return j.billed - j.usual
}

// underCap reports whether a job's send was granted under a cap.
func (l *ledger) underCap(j *job) bool {
	return slices.ContainsFunc(j.input.line().Accounts(), func(name admission.Account) bool {
		return len(l.standing(name).Limits) > 0 && !l.justCapped(name)
	})
}

func (l *ledger) justCapped(name admission.Account) bool {
	return l.now().Sub(l.data.accounts[name].cappedAt) < newsTime
}

// unanswered counts the like jobs of the same caller whose price has not reached a worker.
func (l *ledger) unanswered(j *job, like func(*job) bool) (n int) {
	for _, other := range l.sume.jobs {
		r := l.data.records[other.ID]
		if other.input.Caller == j.input.Caller && l.named[other] == 0 && other.Ended == Never && other.Created > l.lostAt &&
			!other.otherBody && r != nil && r.State != request.Archived && like(other) {
			n++
		}
	}
	return n
}

// committed is what Sume has charged in the present period of a limit, or will, less what is excused.
func (l *ledger) committed(limit admission.Limit) (cents int64) {
	name, first := limit.Account, firstDay(limit.Period, l.now())
	for _, j := range l.sume.jobs {
		if j.dead() || !name.Covers(j.input.line()) || (j.Ended != Never && day(l.start.Add(j.Ended)) < first) {
			continue
		}
		r := l.data.records[j.ID]
		switch known := r != nil && r.JobID == j.id; {
		case j.otherBody && !known: // it stands for a job that was bought before the story began
		case j.Created <= l.lostAt && name != admission.Account{} && (!known || l.now().Sub(r.SubmittedAt) < newsTime):
			// Nobody can tell whose it is, or could when the new job was granted.
		case j.Created <= l.lostAt && !known && l.looksNew && j.Created > l.lostAt-l.story.Sume.ListLag:
		case known && r.State == request.Archived && day(r.EndedAt) < first: // it was given up, and booked then
		case known && r.CostUSDCents != nil && l.elapsed-l.billedAt[j] > newsTime:
			cents += j.billed
		default:
			cents += j.billed - l.unforeseenNow(j)
		}
	}
	return cents
}

// unforeseenNow is the part of an unbilled job's price that the fleet still cannot be held to.
func (l *ledger) unforeseenNow(j *job) int64 {
	if r := l.data.records[j.ID]; l.named[j] > 0 && j.held == j.billed && j.Created > l.lostAt && r.PriceCents != nil && r.JobID == j.id &&
		l.elapsed-j.Created > l.story.Sume.SubmitTime+newsTime && *r.PriceCents >= j.held {
		return 0
	}
	if j.Created <= l.lostAt {
		return max(l.unforeseen[j], j.billed-j.held)
	}
	return l.unforeseen[j]
}

// look finds money that stays reserved although Sume has no job for it.
func (l *ledger) look() {
	if l.down || l.sume.fault(sumetest.List, nil) != nil || l.elapsed-l.lostAt < lookGap {
		l.listFailedAt = l.elapsed
	}
	for r := range l.data.all() {
		stale := l.now().Sub(r.LastSentAt) > doubtTime && l.elapsed-l.listFailedAt > 2*doubtTime
		if stale && r.JobID == "" && !r.Granted() && r.Tally().Reserved > 0 {
			l.fail(ReservedForNoJob, "%s was last sent %s ago", r.ID, l.now().Sub(r.LastSentAt))
		}
	}
}

// close checks a fleet at rest.
func (l *ledger) close() {
	var booked lifecycle.Booking
	for _, b := range l.data.books {
		booked = booked.Plus(b)
	}
	var billed, reserved int64
	for _, j := range l.sume.jobs {
		r := l.data.records[j.ID]
		switch known := r != nil && r.JobID == j.id; {
		case j.dead():
		case known && r.CostUSDCents != nil:
			billed += j.billed
		case known || j.otherBody || l.data.orphans[j.key].JobID == j.id:
		case r != nil && r.State == request.Queued && (j.Created <= l.lostAt || r.Sending() || r.InDoubt()): // its key leads to it
		default:
			l.fail(BooksDiffer, "the job %s of %s is on no record", j.id, j.ID)
		}
	}
	for r := range l.data.all() {
		if (r.JobID != "" && r.Step != lifecycle.None) || r.Granted() || l.now().Sub(r.LastSentAt) < doubtTime && r.JobID == "" {
			reserved += r.Tally().Reserved // the broken part may still have a job, or a trial
		}
	}
	if booked.Cents != billed {
		l.fail(BooksDiffer, "they have %d cents, and the ledger %d", booked.Cents, billed)
	}
	if fleet := l.standing(admission.Account{}); l.progress.atRest && fleet.Reserved != reserved {
		l.fail(ReservedForNoJob, "at rest %d cents are reserved, and the jobs that are followed need %d", fleet.Reserved, reserved)
	}
}
