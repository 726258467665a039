package admission

import (
	"maps"
	"time"

	"github.com/sumeq/sumeq/request"
)

// A job that never starts takes no running slot, but it keeps its place in Sume's queue for good, and healthy work
// needs those places too. Once a job is known to be stuck, it already holds its place. So the jobs that may never start
// share a part of the queue: those that are stuck, and those of a batch that has not been seen to start any. Once that
// part is full, such a batch waits until a job of its own starts.
// One that has no job yet may always send one, to find out.

const (
	// unprovenShare is that part. It is nearly twice the running slots, so new work can fill those at once; see Pace.
	unprovenShare = 1.0 / 3
	// When fewBatches of a caller's model start nothing, the fault is taken to be the model's, and no more are tried.
	fewBatches = 2
	// startMemory is how long a batch and its model count as healthy after a job of theirs starts.
	startMemory = 5 * time.Minute
)

// unprovenJobs counts the jobs that may never start.
type unprovenJobs struct {
	total int
	// in has a batch's number of such jobs, and a caller's model's number of batches that have one.
	in map[Scope]int
}

// countUnproven takes in a line's jobs that have not started, of which some are stuck.
func (a *Admission) countUnproven(u *unprovenJobs, l Line, unstarted, stuck int) {
	batch, model, n := l.Scope(OneBatch), l.Scope(OneModel), stuck
	if !a.startedLately(batch) {
		n = unstarted
	}
	// A new batch is no sign against a model that starts its jobs.
	if n > 0 && u.in[batch] == 0 && (stuck > 0 || !a.startedLately(model)) {
		u.in[model]++
	}
	if n > 0 {
		u.total, u.in[batch] = u.total+n, u.in[batch]+n
	}
}

func (a *Admission) startedLately(s Scope) bool { return !a.startedAt[s].IsZero() }

func (a *Admission) noteStart(l Line, now time.Time) {
	a.startedAt[l.Scope(OneBatch)], a.startedAt[l.Scope(OneModel)] = now, now
}

func (a *Admission) forgetOldStarts(now time.Time) {
	maps.DeleteFunc(a.startedAt, func(_ Scope, at time.Time) bool { return now.Sub(at) > startMemory })
}

// crowdsOut reports whether one more job of a batch, or of a caller's model, may take room that healthy work needs.
func (a *Admission) crowdsOut(s Scope, u *usage) bool {
	running := a.Plan.running()
	if float64(u.unproven.total+1) <= max(running, a.room(request.Default)*unprovenShare) {
		return false
	}
	allowed := 1.0
	if s.Level == OneModel {
		allowed = fewBatches
	}
	if a.startedLately(s) { // a few stuck jobs do not stop work that starts
		allowed = max(allowed, running)
	}
	crowds := float64(u.unproven.in[s]) >= allowed
	if crowds {
		a.Bottleneck = FewSlots
	}
	return crowds
}
