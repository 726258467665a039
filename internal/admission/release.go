package admission

import (
	"math"
	"slices"
	"time"

	"github.com/sumeq/sumeq/request"
)

const (
	// maxSending bounds the grants that each replica may have unanswered.
	maxSending = 256
	// While both wait, low goes first only after defaultPerLow grants to default, and only while
	// default's share of the slots is at least defaultPerLow times low's.
	defaultPerLow = 4
	// highModelShare, times the running slots, bounds a caller's high jobs of one model, in case they turn out to sit.
	highModelShare = 2
	// spareLoad lets the load pass the running slots by a part of one job.
	// On a plan of two slots, rounding down would leave one idle.
	spareLoad = 0.4
	// highsShare of the jobs that Sume accepts is left to high priority.
	highsShare = 0.1
	// A caller with fewWasted sends or more has its trials wait for a write that no other work wants.
	fewWasted = 10
)

// A Grant lets the next request of a line be sent.
type Grant struct {
	Line Line
	// LeastTried asks for the request that has been sent least often, in place of the oldest.
	// While sends fail, that tells a bad request from an outage, and a refusal that Sume remembers from a new one.
	LeastTried bool
	// Free means that an outage is on, so a failure must use up none of the request's tries.
	Free bool
}

// Release grants all that may be sent now. Each grant must come back as an event:
// a SlotChange, or an UnusedGrant. Call it again only once those have been applied.
func (a *Admission) Release(now time.Time) (grants []Grant) {
	u := a.measure(now)
	a.SlotsForHigh, a.Bottleneck = a.slotsForHigh(now), ""
	a.highTakesNearlyAll = u.share[priorityOf(request.High)] > 0.8*u.load // on a small plan, one grant would hide that
	for !a.Gap.stopsSends(now) && u.sending < maxSending*len(a.fleet.Replicas) && len(a.lines.byName) > 0 && a.mayGrant(u, now) {
		line := a.next(u, len(grants) == 0, now)
		if line == nil {
			break
		}
		incident := a.incidentCovering(Outage, line.Line)
		isTrial := a.isHeldAtAll(line.Line)
		failing := incident != nil || isTrial || a.evidence.failing(line.Line)
		grants = append(grants, Grant{Line: line.Line, Free: incident != nil, LeastTried: failing})
		a.addUsage(u, lineCount{line: line.Line, all: 1, unstarted: 1})
		u.sending++
		a.lines.take(line)
		a.Writes.Spend(now)
	}
	a.load, a.Target = u.load, a.target(u)
	a.highTakesMost = u.share[priorityOf(request.High)] >= u.load/2 || a.Bottleneck == FewWrites
	return grants
}

// NextAt is when time alone may allow another grant, upload or estimate. It is zero if only an event can, or a Tick.
func (a *Admission) NextAt(now time.Time) time.Time {
	question := a.nextQuestionAt(now)
	if a.Bottleneck != FewWrites && len(a.uploads.callers) == 0 {
		return question
	}
	write := a.Writes.NextAt(now, true)
	if !write.After(now) {
		write = a.Writes.NextAt(now, false)
	}
	if !question.IsZero() && question.Before(write) {
		return question
	}
	return write
}

// mayGrant checks the limits that bind even high priority and trials.
// Like the other checks, it notes in Bottleneck what it ran into.
func (a *Admission) mayGrant(u *usage, now time.Time) bool {
	switch {
	case now.Before(a.Plan.FullUntil) || !a.hasRoom(u, request.High):
		a.Bottleneck = FewSlots
	case a.Writes.NextAt(now, true).After(now):
		a.Bottleneck = FewWrites
	default:
		return true
	}
	return false
}

// next picks the line of the next grant. A round has one trial at most.
func (a *Admission) next(u *usage, mayTry bool, now time.Time) (line *waitingLine) {
	if mayTry {
		line = a.nextTrial(func(caller string) bool { return a.wasted[caller]+a.failedTrials[caller] < fewWasted }, now)
	}
	if line == nil {
		line = a.nextInTurn(u, now)
	}
	if line == nil && mayTry && len(a.wasted)+len(a.failedTrials) > 0 && !a.Writes.NextAt(now, false).After(now) {
		line = a.nextTrial(func(string) bool { return true }, now)
	}
	return line
}

// nextInTurn picks the next line by priority, and within a priority by fair shares.
func (a *Admission) nextInTurn(u *usage, now time.Time) *waitingLine {
	fairest := func(p request.Priority) *waitingLine {
		return a.lines.fairest(p, u, func(l Line) bool {
			return a.sendable(l) && !a.isHeld(l, true) && a.modelFits(l, u) && !a.crowdsOut(l.Scope(OneModel), u)
		}, func(l Line) bool { return !a.isHeld(l, false) && !a.crowdsOut(l.Scope(OneBatch), u) })
	}
	if line := fairest(request.High); line != nil {
		return line
	}
	first, second := request.Default, request.Low
	if a.SinceLow >= defaultPerLow && defaultPerLow*u.share[priorityOf(request.Low)] <= u.share[priorityOf(request.Default)] {
		first, second = second, first
	}
	line := fairest(first)
	if line == nil {
		line = fairest(second)
	}
	// When the fairest line does not fit, nothing goes. A lighter one in its place could starve it.
	switch {
	case line == nil:
	case !a.hasRoom(u, line.Priority) || !a.keepsQueueShort(u, a.pace(line.Line)):
		a.Bottleneck = FewSlots
	case a.Writes.NextAt(now, false).After(now):
		a.Bottleneck = FewWrites
	default:
		a.SinceLow++
		if line.Priority == request.Low {
			a.SinceLow = 0
		}
		return line
	}
	return nil
}

func (a *Admission) isHeldAtAll(l Line) bool { return a.isHeld(l, true) || a.isHeld(l, false) }

func (a *Admission) sendable(l Line) bool {
	return !slices.Contains(a.fleet.Paused, l.Priority) && a.canServe(l.Kind)
}

// room is how many slots a priority may fill before Sume would refuse a job.
func (a *Admission) room(p request.Priority) float64 {
	total, others := a.Plan.total(), math.Round(a.Plan.Others)
	switch {
	case p != request.High:
		return max(1, total-others-max(1, total*highsShare))
	case others > 0: // their number is never exact, so leave 2%
		return max(1, total-others-total/50)
	}
	return total
}

// ceiling is how many slots a priority may fill under the operator's limit.
func (s Settings) ceiling(p request.Priority) int {
	switch {
	case s.MaxJobs == 0:
		return math.MaxInt
	case p == request.High:
		return s.MaxJobs
	}
	return s.MaxJobs - int(float64(s.MaxJobs)*highsShare)
}

func (a *Admission) hasRoom(u *usage, p request.Priority) bool {
	return float64(u.counted+1) <= a.room(p) && u.all < a.settings.ceiling(p)
}

// keepsQueueShort reports whether one more job is needed to keep Sume's running slots busy; see Pace.
// However long another application makes the queue, the fleet may hold as many jobs as can run.
func (a *Admission) keepsQueueShort(u *usage, p *Pace) bool {
	running := a.Plan.running()
	return float64(u.counted+1) <= running || u.load+(a.Plan.Others+1)*p.weight() <= running+spareLoad
}

// modelFits keeps long jobs out of the reserve, and one model's high jobs from filling Sume's queue.
func (a *Admission) modelFits(l Line, u *usage) bool {
	running := a.Plan.running()
	inReserve := a.SlotsForHigh > 0 && l.Priority != request.High && a.pace(l).long() &&
		float64(u.long+1) > max(1, running-math.Round(a.Plan.Others)-float64(a.SlotsForHigh))
	// However many of the model's jobs are stuck, its other batches may fill the running slots.
	share := u.share[modelOf(l)] - max(0, u.stuckShare[modelOf(l)]-running)
	tooMany := l.Priority == request.High && share >= highModelShare*running
	if inReserve || tooMany {
		a.Bottleneck = FewSlots
	}
	return !inReserve && !tooMany
}

// target is about how many slots the fleet holds under a backlog of the present mix of work.
func (a *Admission) target(u *usage) int {
	weight := a.pace(Line{Kind: "image"}).weight()
	if u.load > 0 {
		weight = u.load / float64(u.counted)
	}
	running := a.Plan.running()
	return int(min(a.room(request.Default), max(running, (running+spareLoad)/weight-a.Plan.Others)))
}

// maxSenders keeps the state small. Further callers' sends are not told apart.
const maxSenders = 50

// countSend is for a grant that has gone to a request.
func (a *Admission) countSend(l Line, now time.Time) {
	if _, known := a.Senders[l.Caller]; known || len(a.Senders) < maxSenders {
		a.Senders[l.Caller]++
	}
	switch {
	case l.Priority == request.High:
		a.highSentAt = now
	case a.highTakesNearlyAll && now.Sub(a.StarvedSince) > time.Minute: // a rare send ends no starving
		a.StarvedSince = a.StarvedSince.Add(time.Minute)
	default:
		a.StarvedSince = now
	}
	a.countTrial(l, now)
}
