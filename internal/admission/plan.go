package admission

import (
	"cmp"
	"time"

	"github.com/sumeq/sumeq/internal/base/when"
	"github.com/sumeq/sumeq/internal/retrypolicy"
)

const (
	// smallestTotal is how many jobs Sume's smallest plan accepts.
	smallestTotal = 12
	// firstGuess is the running slots that are assumed at first.
	// At an image's weight of 5/8 that is ten jobs, below smallestTotal.
	firstGuess = 6.0
	// limitsLife is how long limits that no answer has confirmed are believed.
	limitsLife = time.Hour
)

// Counts is a reply's generation_limits: the workspace's plan, and its use by all applications.
// It is zero when the reply had none.
type Counts struct {
	MaxRunning int `json:"max_running"`
	MaxQueued  int `json:"max_queued"`
	// Running and Queued are valid only if Counted is true.
	Running int  `json:"running"`
	Queued  int  `json:"queued"`
	Counted bool `json:"counted"`
}

// A Plan is what the fleet has learned of how many jobs Sume takes.
type Plan struct {
	// Running is how many jobs Sume runs at once, and Total how many it accepts. Both are 0 until it says.
	Running int `json:"running"`
	Total   int `json:"total"`
	// Others is how many of Sume's jobs are not the fleet's.
	Others float64 `json:"others"`
	// Guess stands in for Running while Sume does not say. LeastWait, the shortest
	// time in seconds that a job has spent in Sume's queue, helps to steer it.
	Guess     float64  `json:"guess"`
	LeastWait *float64 `json:"least_wait"`
	// SubmitTime is the seconds that Sume takes to accept a job, as a running average.
	SubmitTime float64 `json:"submit_time"`
	// FullUntil is the end of the wait after a full queue. A verdict ends it early.
	FullUntil time.Time `json:"full_until"`
	// FreeSince is when Sume began to have free running slots, as far as polls show. It is zero while it has none.
	FreeSince time.Time `json:"free_since,omitzero"`
	// SittingSeenAt is when an answer last found queued jobs beside free running slots.
	SittingSeenAt time.Time `json:"sitting_seen_at"`
	AnsweredAt    time.Time `json:"answered_at"`
}

func (p *Plan) running() float64 { return cmp.Or(float64(p.Running), p.Guess, firstGuess) }

// total is how many jobs Sume accepts. Every published plan takes six times what it runs, so four times is safe.
func (p *Plan) total() float64 { return cmp.Or(float64(p.Total), max(smallestTotal, 4*p.Guess)) }

func (a *Admission) learnPlan(answer Answer, now time.Time) {
	p, c := &a.Plan, answer.Counts
	p.AnsweredAt = now
	if took := min(now.Sub(answer.SentAt).Seconds(), longestOverhead); answer.Refusal == nil {
		p.SubmitTime = cmp.Or(p.SubmitTime, took)
		p.SubmitTime += (took - p.SubmitTime) / 20
	}
	if c.MaxRunning > 0 {
		p.Running, p.Total = c.MaxRunning, c.MaxRunning+c.MaxQueued
	}
	if c.Counted && !answer.SentAt.Before(a.resumedAt) { // how many jobs the fleet had before that is not known
		a.learnOthers(answer)
	}
	// The job that was just submitted is always queued for a moment, so it does not count as sitting.
	if c.Counted && c.Running >= c.MaxRunning {
		a.Plan.FreeSince = time.Time{}
	} else if c.Counted && c.Queued > 1 {
		p.SittingSeenAt = when.Later(p.SittingSeenAt, answer.SentAt)
	}
	if r := answer.Refusal; r != nil && r.Effect == retrypolicy.Full {
		// The present load was too much, so the guess falls a little below it.
		p.FullUntil, p.Guess = r.Until, max(1, min(p.running(), a.load-2))
	}
}

// learnOthers compares Sume's count of jobs with ours. Our jobs that have ended
// unnoticed hide others' jobs from one answer, so the highest count fades slowly.
func (a *Admission) learnOthers(answer Answer) {
	ours := len(a.slots) - a.unreadableSlots()
	if slot := a.slots[answer.ID]; slot != nil {
		ours = max(ours, slot.heldAtGrant)
	}
	if answer.Refusal != nil {
		ours-- // a refused send has a slot of ours and none of Sume's
	}
	all := float64(answer.Counts.Running + answer.Counts.Queued)
	seen, p := max(0, all-float64(ours)), &a.Plan
	p.Others = min(max(seen, p.Others+(seen-p.Others)/20), max(0, all-1))
}

// guessFromStart raises the guess when a job started with no wait, so that it grows even before any job has ended.
// It stays within twice the load, since an idle fleet learns nothing about the plan.
func (a *Admission) guessFromStart() {
	if p := &a.Plan; p.Running == 0 {
		p.Guess = max(p.running(), min(p.running()+1, 2*a.load))
	}
}

// guessFromWait steers the guess by how long a job stood in Sume's queue. By Little's law,
// the slots that the fleet held would have been just right had the job waited for queueTime.
func (a *Admission) guessFromWait(slot *usedSlot, pace *Pace, waited float64) {
	p := &a.Plan
	if p.LeastWait == nil || waited < *p.LeastWait {
		p.LeastWait = &waited
	}
	queued := waited - *p.LeastWait
	right := slot.loadAtGrant * (pace.Run + pace.Overhead + pace.queueTime()) / (pace.Run + pace.Overhead + queued)
	// A fleet that was not using its slots has learned nothing from a short wait.
	if p.Running == 0 && slot.loadAtGrant > 0 && (right > p.running() || queued > pace.queueTime()) {
		p.Guess = max(1, p.running()+(right-p.running())/5) // a fifth of the way, since one job is a noisy sample
	}
}

func (a *Admission) forgetOldLimits(now time.Time) {
	if !a.Plan.AnsweredAt.IsZero() && now.Sub(a.Plan.AnsweredAt) > limitsLife && len(a.slots) == 0 {
		a.Plan, a.Writes = Plan{}, Budget{ceiling: a.settings.MaxWritesPerMinute}
	}
}
