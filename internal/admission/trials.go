package admission

import (
	"cmp"
	"slices"
	"time"
)

// A hold lets one request through now and then, to see whether its fault is over.

const (
	// trialChoices is how many lines of each rota are considered for a trial.
	trialChoices = 16
	// maxTried bounds the models that a wide hold tries at once.
	maxTried = 20
)

// A schedule is the seconds between trials: first, then growth times as many, up to longest.
type schedule struct{ first, growth, longest float64 }

var (
	// A failed trial that is retried costs nothing. The longest gap is odd, so that it does not fall in step with a
	// fault that comes and goes.
	cheapTrials = schedule{2, 2, 13}
	// Any other failed trial archives its request, so these soon become rare.
	costlyTrials = schedule{4, 3, 600}
)

func (h *Hold) schedule() schedule {
	if h.CheapTrials {
		return cheapTrials
	}
	return costlyTrials
}

func (s schedule) after(gap float64) float64 { return min(gap*s.growth, s.longest) }

func (h *Hold) trialDue(now time.Time) bool {
	return h.EndsBy != Resumed && !now.Before(h.TrialAt) && !now.Before(h.HopelessUntil)
}

// isUntried reports whether the hold covers the line only because other models of its caller have failed.
// It gets a trial at once.
func (h *Hold) isUntried(l Line, now time.Time) bool {
	return h.triesModels() && !now.Before(h.HopelessUntil) && !slices.Contains(h.Tried, l.modelName())
}

func (h *Hold) triesModels() bool {
	return (h.Scope.Level == OneKind || h.Scope.Level == OneCaller) && len(h.Tried) < maxTried
}

// nextTrial returns a line whose holds all allow a trial now, or nil. It considers the callers that mayTry.
// The trials take turns over the lines: those that have waited longest for one go first, and among them high priority.
func (a *Admission) nextTrial(mayTry func(caller string) bool, now time.Time) (best *waitingLine) {
	if !slices.ContainsFunc(a.Holds, func(h *Hold) bool { return h.Scope.Level != OneKey && (h.trialDue(now) || h.triesModels()) }) {
		return nil
	}
	consider := func(line *waitingLine) {
		if line != nil && a.allowsTrial(line.Line, now) && (best == nil || a.lines.compareForTrial(line, best) < 0) {
			best = line
		}
	}
	for name, rota := range a.lines.rotas {
		if !mayTry(name.Caller) {
			continue
		}
		seen := 0
		for line := range inTurn(rota) {
			consider(line)
			if seen == trialChoices {
				break
			}
			seen++
		}
		for _, h := range a.Holds { // a held batch may stand anywhere in its rota
			if h.Scope.Level == OneBatch && h.Scope.Caller == name.Caller && h.trialDue(now) {
				consider(a.lines.byName[name.inBatch(h.Scope.Batch)])
			}
		}
	}
	return best
}

func (a *Admission) allowsTrial(l Line, now time.Time) (allowed bool) {
	for _, h := range a.Holds {
		if h.Scope.Covers(l) {
			if !h.trialDue(now) && !h.isUntried(l, now) {
				return false
			}
			allowed = true
		}
	}
	return allowed && a.sendable(l)
}

func (ls *lines) compareForTrial(a, b *waitingLine) int {
	return cmp.Or(ls.tried[a.Line].Compare(ls.tried[b.Line]), cmp.Compare(a.urgency(), b.urgency()), cmp.Compare(a.turn, b.turn))
}

// countTrial is for a request that is really sent. A trial that a cap has stopped says nothing of the hold's fault.
func (a *Admission) countTrial(l Line, now time.Time) {
	for _, h := range a.Holds {
		if !h.Scope.Covers(l) {
			continue
		}
		a.lines.tried[l] = now
		if h.isUntried(l, now) {
			h.Tried = append(h.Tried, l.modelName())
			continue
		}
		h.TrialInterval = h.schedule().after(h.TrialInterval)
		h.TrialAt = now.Add(a.settings.Haste.Of(seconds(h.TrialInterval)))
	}
}

// repeatTrials is for a trial that a bad input has made useless: the next comes now, and the interval stops growing.
func (a *Admission) repeatTrials(refused Answer, now time.Time) {
	for _, h := range a.Holds {
		if h.Reason != Rejected && h.Scope.Covers(refused.Line) && refused.SentAt.After(h.Since) {
			h.TrialAt, h.TrialInterval = now, max(cheapTrials.first, h.TrialInterval/costlyTrials.growth)
		}
	}
}
