package scenario

import (
	"slices"
	"strings"
	"time"

	"github.com/sumeq/sumeq/internal/admission"
	"github.com/sumeq/sumeq/internal/lifecycle"
	"github.com/sumeq/sumeq/request"
)

const (
	// longestHold is how long a hold may outlast its fault, and longestSilence how long work may wait with no alert.
	longestHold    = 11 * time.Minute
	longestSilence = 7 * time.Minute
	// longestJob is how long it may take to tell a job that never ends from a slow one.
	longestJob = 35 * time.Minute
	// falseLooks is at how many looks in a row a reason must be false to count. One may be a moment out of date.
	falseLooks = 3
)

// progress checks that work moves, and that what is said about its waits is true.
type progress struct {
	*play
	// deadline is when all that can end must have.
	deadline time.Duration
	// falseFor counts, by request, the looks in a row at which its reason for waiting was false.
	falseFor map[string]int
	// stillSince is since when each line has waited with no send and nothing to explain that.
	stillSince           map[admission.Line]time.Duration
	alertsSeen, termSeen int
	// atRest means that the story has ended with all its work done or explained.
	atRest bool
}

func newProgress(p *play) progress {
	var inTurn time.Duration // what the jobs take one after another, which some must while no price is known
	for _, w := range p.story.Work {
		inTurn += time.Duration(w.Count) * (w.JobTime*3/2 + 10*time.Second)
	}
	return progress{
		play: p, deadline: p.story.Calm + longestHold + inTurn,
		falseFor: map[string]int{}, stillSince: map[admission.Line]time.Duration{},
	}
}

// look checks the fleet as it is now, and reports whether the story is over.
func (p *progress) look() (over bool) {
	p.checkAlerts()
	if p.term != p.termSeen { // a new dispatcher needs a moment to find out why each line waits
		p.termSeen = p.term
		clear(p.falseFor)
	}
	if !p.leads {
		clear(p.falseFor)
		clear(p.stillSince)
		return false
	}
	var open *record
	still := map[admission.Line]time.Duration{}
	for r := range p.data.all() {
		if r.Step == lifecycle.None {
			continue
		}
		if r.Waits() {
			p.checkReason(r)
			p.checkSilence(r, still)
		}
		if (open == nil || p.story.isBroken(open.input)) && !p.explained(r) {
			open = r
		}
	}
	p.stillSince = still
	switch {
	case open == nil:
		lookupDue := slices.ContainsFunc(p.data.doubts, func(id string) bool {
			return p.data.records[id].State == request.Archived
		})
		p.atRest = p.elapsed > p.story.Calm && p.admission.Gap == admission.Gap{} && !lookupDue
		return p.atRest || p.elapsed > p.deadline
	case p.elapsed > p.deadline+longestJob || (p.elapsed > p.deadline && !p.story.isBroken(open.input) && p.story.Broken == nil):
		p.fail(Stuck, "%s is %s at the step %s: %s", open.ID, open.State, open.Step, p.reason(open))
		return true
	}
	return false
}

// explained reports whether a request cannot go on, and an alert has said what a person must do.
func (p *progress) explained(r *record) bool {
	if r.Waits() && !r.MayBeCharged() && p.capped(r) {
		return p.alerted(r, func(a admission.Alert) bool { return a.Hold.Reason == admission.Cap }) && p.sume.running == 0
	}
	if p.story.Broken == nil || p.story.Broken.How == ManyPrices {
		return false
	}
	// Jobs that never start keep their place at Sume for good, and only an alert can help what has no room beside them.
	touched := p.story.isBroken(r.input) || (p.story.Broken.How == NeverStart && r.Waits() && p.sume.running == 0 && p.elapsed-p.sume.lastStart > 5*time.Minute)
	return touched && p.elapsed > p.story.Calm+2*doubtTime &&
		p.alerted(r, func(a admission.Alert) bool { return a.Hold.Reason != admission.Cap })
}

func (p *progress) alerted(r *record, about func(admission.Alert) bool) bool {
	return slices.ContainsFunc(p.alerts, func(a admission.Alert) bool {
		othersCap := a.Hold.Reason == admission.Cap && a.Hold.Scope.Caller != "" && a.Hold.Scope.Caller != r.Caller
		return a.Event != admission.Ended && !othersCap && about(a)
	})
}

// capped reports whether a request may rightly wait at a cap: it does not fit, or one in its
// line does not that some day could.
func (p *progress) capped(r *record) bool {
	for _, name := range r.Line().Accounts() {
		s := p.standing(name)
		for _, l := range s.Limits {
			tooDear := func(other *record) bool { return p.story.dearest(other.input)*(1+s.Unpriced) > s.Left(l) }
			most := l.Cents
			if l.Period == admission.ForLife && !r.WaitingLine().Dear {
				most -= s.Charged[l.Period] // that money never comes back
			}
			inTheWay := func(other *record) bool {
				return tooDear(other) && p.story.price(other.input, 0).usual <= most
			}
			if tooDear(r) || slices.ContainsFunc(p.data.lines[r.WaitingLine()], inTheWay) {
				return true
			}
		}
	}
	return false
}

func (p *progress) paused(r *record) bool {
	return slices.ContainsFunc(r.Line().Accounts(), p.data.paused.Has)
}

func (p *progress) reason(r *record) string {
	read := r.Request
	read.Now = p.now()
	return read.WhyWaiting(p.admission.WhyWaiting(r.WaitingLine(), replicas, p.data.paused, p.now()))
}

func (p *progress) checkReason(r *record) {
	reason := p.reason(r)
	if p.tellsOfOthers(reason, r) {
		p.fail(Indiscreet, "%s of %s says %q", r.ID, r.Caller, reason)
	}
	if p.isTrue(reason, r) {
		delete(p.falseFor, r.ID)
		return
	}
	if p.falseFor[r.ID]++; p.falseFor[r.ID] < falseLooks {
		return
	}
	p.after(newsTime, func() { // the looks may have fallen in step with such moments
		if r := p.data.records[r.ID]; p.leads && r != nil && r.Waits() && !p.isTrue(p.reason(r), r) {
			p.fail(FalseReason, "%s says %q", r.ID, p.reason(r))
		}
	})
}

// tellsOfOthers reports whether a reason names another caller, or the amount of a cap that callers share.
func (p *progress) tellsOfOthers(reason string, r *record) bool {
	names := func(caller string) bool {
		return strings.Contains(reason, `caller "`+caller+`"`) || strings.Contains(reason, " by "+caller+" ")
	}
	return (strings.Contains(reason, "cap of $") && !names(r.Caller)) ||
		slices.ContainsFunc(p.story.Work, func(w Work) bool { return w.Caller != r.Caller && names(w.Caller) })
}

func (p *progress) isTrue(reason string, r *record) bool {
	word, rest, _ := strings.Cut(reason, ": ")
	switch {
	case p.paused(r) || word == "paused":
		return p.paused(r) && word == "paused"
	case word == "cap":
		return p.capped(r)
	case word == "hold": // only the key, the balance and a restore can hold a caller that has met no fault
		return p.ledger.refused[r.Caller] || p.story.Broke != Span{} || strings.Contains(rest, "(key)") || strings.Contains(rest, "(restored)")
	case strings.Contains(rest, "needs its price"):
		return slices.ContainsFunc(r.Line().Accounts(), func(a admission.Account) bool { return len(p.standing(a).Limits) > 0 })
	case word != "turn":
		return true
	case strings.Contains(rest, "every job slot"):
		return p.data.held > 0
	case strings.Contains(rest, "rate limit"):
		return p.sume.writes.any(p.elapsed - time.Minute)
	}
	return p.ledger.sentAt[r.Line()] > p.elapsed-lookGap // its line moves
}

// checkSilence finds a line that has stood for long, with no pause and no alert.
func (p *progress) checkSilence(r *record, still map[admission.Line]time.Duration) {
	l := r.Line()
	since, stood := p.stillSince[l]
	// Work that waits its turn behind jobs of its own priority or a lower one needs nobody, however long those take.
	overtaken := l.Priority != request.High && p.highHasTheTurns()
	if !stood || p.ledger.sentAt[l] > since || p.paused(r) || ((p.sume.running > 0 || p.elapsed-p.sume.lastStart < lookGap) && !overtaken) {
		since = p.elapsed
	}
	still[l] = since
	if p.elapsed-since > longestSilence && !p.alerted(r, func(admission.Alert) bool { return true }) {
		p.fail(Silent, "%s has waited since %s: %s", r.ID, since, p.reason(r))
	}
}

// highHasTheTurns reports whether high priority had the latest send, and has at least half of the unfinished jobs.
func (p *progress) highHasTheTurns() bool {
	if last := p.ledger.lastSent; last.Priority != request.High || p.ledger.sentAt[last] <= p.elapsed-time.Minute {
		return false
	}
	lead := 0
	for _, j := range p.sume.jobs {
		if j.Ended == Never && j.input.Priority == request.High {
			lead++
		} else if j.Ended == Never {
			lead--
		}
	}
	return lead >= 0
}

// checkAlerts finds the new alerts that need nobody.
func (p *progress) checkAlerts() {
	for _, alert := range p.alerts[p.alertsSeen:] {
		switch code := alert.Hold.Cause.Code; {
		case code == "stalled" && len(p.story.Spells) == 0 && p.story.Broken == nil && p.ledger.lostAt < 0 &&
			p.sume.running == p.sume.maxRunning && p.followsARunningJob():
			p.fail(FalseAlarm, "all slots run healthy jobs: %s", alert.Summary)
		case code == "cap_reached" && len(p.story.Acts) == p.story.count(SetCap) && !p.anyWaited(alert):
			p.fail(FalseAlarm, "nothing waits: %s", alert.Summary)
		}
	}
	p.alertsSeen = len(p.alerts)
}

// followsARunningJob reports whether the fleet can know that a job runs well.
// It does not look at one that a person has unfollowed.
func (p *progress) followsARunningJob() bool {
	return slices.ContainsFunc(p.sume.jobs, func(j *job) bool {
		r := p.data.records[j.ID]
		return j.Started != Never && j.Ended == Never && (r == nil || !r.WrittenOff)
	})
}

func (s *Story) count(deed Deed) (n int) {
	for _, act := range s.Acts {
		if act.What == deed {
			n++
		}
	}
	return n
}

// anyWaited reports whether a request under the alert's cap was still to be sent when the alert went out.
func (p *progress) anyWaited(alert admission.Alert) bool {
	account := admission.Account{Caller: alert.Hold.Scope.Caller, Batch: alert.Hold.Scope.Batch}
	for r := range p.data.all() {
		if account.Covers(r.Line()) && (r.State == request.Queued || r.SubmittedAt.After(alert.At) || r.JobID == "") {
			return true
		}
	}
	return false
}
