package admission

import (
	"cmp"
	"slices"
	"time"
)

func (h *Hold) trialDue(now time.Time) bool {
	return h.EndsBy != Resumed && !now.Before(h.TrialAt) && !now.Before(h.HopelessUntil)
}

// nextTrial returns a line whose holds all allow a trial now, or nil. The trials take
// turns over the lines: those that have waited longest for one go first, and among them high priority.
func (a *Admission) nextTrial(now time.Time) (best *waitingLine) {
	if !slices.ContainsFunc(a.Holds, func(h *Hold) bool { return h.Scope.Level != OneKey && h.trialDue(now) }) {
		return nil
	}
	consider := func(line *waitingLine) {
		if line != nil && a.allowsTrial(line.Line, now) && (best == nil || a.lines.compareForTrial(line, best) < 0) {
			best = line
		}
	}
	for name, rota := range a.lines.rotas {
		seen := 0
		for line := range inTurn(rota) {
			consider(line)
			if seen == trialChoices {
				break
			}
			seen++
		}
		for _, h := range a.Holds { // a held batch may stand anywhere in its rota
			if h.Scope.Level == OneBatch && h.trialDue(now) {
				consider(a.lines.byName[name.inBatch(h.Scope.Batch)])
			}
		}
	}
	return best
}

func (a *Admission) allowsTrial(l Line, now time.Time) (allowed bool) {
	for _, h := range a.Holds {
		if h.Scope.Covers(l) {
			if !h.trialDue(now) {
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

// countTrial is for a trial that is really sent. One that a cap has stopped says nothing of the hold's fault.
func (a *Admission) countTrial(l Line, now time.Time) {
	for _, h := range a.Holds {
		if !h.Scope.Covers(l) {
			continue
		}
		a.lines.tried[l] = now
		if h.CheapTrials {
			h.TrialInterval = min(h.TrialInterval*outageGrowth, maxOutageInterval)
		} else {
			h.TrialInterval = min(h.TrialInterval*intervalGrowth, maxInterval)
		}
		h.TrialAt = now.Add(a.settings.Haste.Of(seconds(h.TrialInterval)))
	}
}
