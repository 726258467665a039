package admission

import (
	"maps"
	"math"
	"slices"
	"time"

	"github.com/sumeq/sumeq/internal/base/when"
)

// The fleet learns that a job has ended only at its next poll, so by then Sume's slot
// has been free for a while. To keep every slot busy, a few jobs must already wait in
// Sume's queue. But that queue is first come, first served, so a long one delays urgent
// work. A Pace says how many slots to hold so that each job waits there only briefly.
//
// For example, an image runs for 5 s and takes 1 s to be noticed and replaced. On 40 running slots, 8 of them end in
// that second on average, give or take 3 (the root of 8). So 8 held slots stand for ended jobs, and a queue of a few
// times 3 evens out chance. With a queue of 8, an image waits 1 s, and runs for 5/7 of the time that it holds its
// slot, which is its weight: 56 held slots keep the 40 busy. A webhook cuts the 1 s to a tenth, and then 44 do.

const (
	// maxQueueTime bounds the seconds that a job should wait in Sume's queue.
	maxQueueTime = 2.0
	// The queue covers calmCover times the usual swing of chance, or urgentCover times while there is high traffic.
	calmCover, urgentCover = 3.0, 1.75
	// longJob is the seconds from which a job is too long for high priority to wait for.
	longJob = 20.0
	// delayHalfLife makes a learned Delay fade, so that the queue shrinks once Sume is prompt again.
	delayHalfLife = 10 * time.Minute
	// waitMemory is how long the shortest recent wait in Sume's queue is remembered, as a bound on Delay.
	waitMemory = 20 * time.Second
	// shortestRun and longestOverhead, in seconds, keep a few odd jobs from swinging the averages.
	shortestRun, longestOverhead = 0.1, 15
	// maxModels bounds the paces that are remembered.
	maxModels = 200
)

// A Pace is how one model's jobs spend their time, in seconds, as running averages.
type Pace struct {
	// Run is the time in one of Sume's running slots.
	Run float64 `json:"run"`
	// Delay is how long Sume lets a job sit in its queue even while slots are free.
	Delay float64 `json:"delay"`
	// Overhead is the time for which a slot is held while Sume does not have the job: before
	// it arrives, and after it ends.
	Overhead float64 `json:"overhead"`
	// Jobs counts the verdicts behind these figures, and SeenAt is the last one's time.
	Jobs   int       `json:"jobs"`
	SeenAt time.Time `json:"seen_at"`

	// recentWait is the shortest recent wait in Sume's queue, of the job that ended at recentWaitAt.
	recentWait   float64
	recentWaitAt time.Time
	// unfinished is added to Run for the jobs that are still running; see countRunningJobs.
	unfinished float64
	// leastHeld is the shortest time for which a slot can be held, however short its job.
	leastHeld float64
	// running is the plan's running slots, or 0 if Sume has not named them. cover is calmCover or urgentCover.
	running, cover float64
}

// assumedPace serves until a model's first verdict, when its kind is all that there is to go by.
func assumedPace(l Line) *Pace {
	if l.Kind == "image" {
		return &Pace{Run: 5, Overhead: 1}
	}
	return &Pace{Run: 60, Overhead: 1}
}

func (s *State) pace(l Line) *Pace {
	p := s.Models[l.modelName()]
	if p == nil {
		p = assumedPace(l)
	}
	const margin = 1.2 // a slot is held for its submit, and then until its first poll
	p.leastHeld, p.running, p.cover = s.Plan.SubmitTime*margin, float64(s.Plan.Running), calmCover
	if len(s.Urgent) > 0 {
		p.cover = urgentCover
	}
	return p
}

// countRunningJobs corrects the paces of new models. The first jobs to end are the shortest, and
// taken alone they would fill Sume's queue with long ones. So the time of those still running
// counts too, up to the kind's assumed pace. The correction fades as more jobs end.
func (a *Admission) countRunningJobs(now time.Time) {
	for _, p := range a.Models {
		p.unfinished = 0
	}
	for _, slot := range a.inOrder {
		if p := a.Models[slot.Line.modelName()]; p != nil && slot.Started {
			ranFor := now.Sub(when.Later(slot.Since, slot.QueuedAt)).Seconds()
			p.unfinished = max(0, min(p.unfinished+ranFor/float64(p.Jobs), assumedPace(slot.Line).Run-p.Run))
		}
	}
}

func (p *Pace) run() float64 { return p.Run + p.unfinished }

// queueTime is the seconds that a job should wait in Sume's queue. While the plan is only guessed it is
// the longest, since the guess is steered by how far the waits fall short of it.
func (p *Pace) queueTime() float64 {
	longest := min(maxQueueTime, p.run()/2)
	if p.running == 0 {
		return longest
	}
	endsPerSecond := p.running / p.run()
	swing := math.Sqrt(endsPerSecond * (p.Overhead + p.Delay))
	return min(longest, p.cover*swing/endsPerSecond)
}

// weight is the share of its held time for which a job is expected to run.
func (p *Pace) weight() float64 {
	return p.run() / max(p.leastHeld, p.run()+p.Delay+p.Overhead+p.queueTime())
}

func (p *Pace) long() bool { return p.run() >= longJob }

func (a *Admission) learnPace(slot *usedSlot, v Verdict, now time.Time) {
	if !v.Completed {
		return // a job that fails or is canceled may end at any moment
	}
	p := new(*a.pace(slot.Line))
	held := now.Sub(slot.Since).Seconds()
	if !v.Timed {
		v.Waited = min(p.queueTime(), held/2)
		v.Ran = held - v.Waited - min(p.Overhead, held/4)
	}
	p.Jobs, p.SeenAt = p.Jobs+1, now
	// Each average is over about that many of the latest jobs.
	average := func(old *float64, sample float64, over int) { *old += (sample - *old) / float64(min(p.Jobs, over)) }
	average(&p.Run, max(v.Ran, shortestRun), 50)
	average(&p.Overhead, min(max(0, held-v.Waited-v.Ran), longestOverhead), 30)
	// Only a job that sat can raise Delay. It may have waited behind running jobs as well, so the shortest recent wait
	// counts. Delay follows quickly, as it changes with Sume's load, so one sample is capped.
	if v.Waited <= p.recentWait || now.Sub(p.recentWaitAt) > waitMemory {
		p.recentWait, p.recentWaitAt = v.Waited, now
	}
	if slot.sitting || v.Waited < p.Delay {
		average(&p.Delay, min(p.recentWait, 2*p.Delay+15), 4)
	}
	a.remember(slot.Line.modelName(), p)
	if v.Timed {
		a.guessFromWait(slot, p, v.Waited)
	}
	a.noteUrgent(v.ID, slot.Slot, v.Ran)
}

func (a *Admission) remember(model string, p *Pace) {
	a.Models[model] = p
	if len(a.Models) > maxModels {
		names := slices.Sorted(maps.Keys(a.Models))
		delete(a.Models, slices.MinFunc(names, func(x, y string) int { return a.Models[x].SeenAt.Compare(a.Models[y].SeenAt) }))
	}
}

func (a *Admission) fadeDelays(elapsed time.Duration) {
	for _, p := range a.Models {
		p.Delay *= math.Pow(0.5, max(0, elapsed.Seconds())/delayHalfLife.Seconds())
	}
}
