package admission

import (
	"cmp"
	"slices"
	"time"
)

func (h *Hold) trialDue(now time.Time) bool {
	return h.EndsBy != Resumed && !now.Before(h.TrialAt) && !now.Before(h.HopelessUntil)
}

// takeTrial spends a trial on a line whose holds all allow one now, and returns that line, or nil. The trials take
// turns over the lines: those that have waited longest for one go first, and among them high priority.
func (a *Admission) takeTrial(now time.Time) (best *waitingLine) {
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
	if best != nil {
		a.countTrial(best, now)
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

func (a *Admission) countTrial(line *waitingLine, now time.Time) {
	a.lines.tried[line.Line] = now
	for _, h := range a.Holds {
		if !h.Scope.Covers(line.Line) {
			continue
		}
		if h.CheapTrials {
			h.TrialInterval = min(h.TrialInterval*outageGrowth, maxOutageInterval)
		} else {
			h.TrialInterval = min(h.TrialInterval*intervalGrowth, maxInterval)
		}
		h.TrialAt = now.Add(a.settings.Haste.Of(seconds(h.TrialInterval)))
	}
}
