package scenario

import (
	"cmp"
	"slices"
	"time"

	"github.com/sumeq/sumeq/internal/admission"
)

// compareWith checks that the work beside a broken part has started nearly as soon as it did beside a healthy one.
// It compares each caller's work of each priority as a whole, since its batches may take their turns in another order.
func (p *play) compareWith(healthy *play) {
	// The two runs deal the slots differently, which can cost a request one more job's time,
	// and a hold takes some to be found.
	slack := 10*time.Second + 4*p.story.Sume.SubmitTime
	slack += slices.MaxFunc(p.story.Work, func(a, b Work) int { return cmp.Compare(a.JobTime, b.JobTime) }).JobTime * 3 / 2
	if p.story.Settings.MaxCentsPerDay != nil && slices.ContainsFunc(p.story.Work, func(w Work) bool { return !p.story.Models[w.Model].hasEstimate() }) {
		slack += 3 * admission.ListLag // a caller's unpriced sends go one at a time, and one in doubt keeps its turn that long
	}
	for _, w := range p.story.Work {
		like := func(in *input) bool {
			return in.Caller == w.Caller && in.Priority == w.Priority && !p.story.isBroken(in)
		}
		starts, healthyStarts := p.starts(like), healthy.starts(like)
		for n, usual := range healthyStarts {
			if usual != Never && p.lostTime(usual, min(starts[n], p.elapsed)) > slack {
				p.fail(Delayed, "beside %+v, where %s, job %d of the %s work of %s started at %s, and otherwise at %s",
					p.story.Broken.Part, p.story.Broken.How, n+1, w.Priority, w.Caller, starts[n], usual)
			}
		}
	}
}

// lostTime is how much of a stretch the slots did not spend on healthy jobs. The rest of a wait is only the order among
// those, or a turn that a healthy neighbour would have had too.
func (p *play) lostTime(from, to time.Duration) time.Duration {
	var rightful []Job
	for _, j := range p.sume.jobs {
		if !p.story.isBroken(j.input) || p.story.Broken.How == AllFail {
			rightful = append(rightful, j.Job)
		}
	}
	if to <= from {
		return 0
	}
	return to - from - runTime(rightful, from, to)/time.Duration(p.sume.maxRunning)
}

// starts lists the times at which the jobs of some requests started, earliest first.
func (p *play) starts(wanted func(*input) bool) (starts []time.Duration) {
	started := map[string]time.Duration{}
	for _, j := range p.sume.jobs {
		started[j.ID] = j.Started
	}
	for _, id := range p.ids {
		if wanted(p.wishes[id].input) {
			starts = append(starts, cmp.Or(started[id], Never))
		}
	}
	slices.Sort(starts)
	return starts
}
