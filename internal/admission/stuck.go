package admission

import "github.com/sumeq/sumeq/request"

// Stuck jobs take no running slot, but they keep their places in Sume's queue, which healthy work needs too.

const (
	// A model with a stuck job leaves healthyRoom times the running slots to other work.
	// That is what it needs to keep all running slots busy with short jobs; see Pace.
	healthyRoom = 1.75
	// firstFew jobs of another batch may enter that room, to show whether they start.
	firstFew = 2
)

// stuckJobs says where the stuck jobs are. It is zero while there are none.
type stuckJobs struct {
	// batches counts the batches that have one, by scope: the batch itself, its caller's model, and anybody's model.
	batches map[Scope]int
	// jobs counts all jobs by batch.
	jobs map[Scope]int
}

func newStuckJobs() stuckJobs { return stuckJobs{map[Scope]int{}, map[Scope]int{}} }

func (s *stuckJobs) add(l Line, n, stuck int) {
	if s.jobs == nil {
		return
	}
	batch, model := l.Scope(OneBatch), l.Scope(OneModel)
	s.jobs[batch] += n
	if stuck > 0 && s.batches[batch] == 0 {
		s.batches[batch]++
		s.batches[model]++
		s.batches[anybodys(model)]++
	}
}

func anybodys(model Scope) Scope { return Scope{Kind: model.Kind, Model: model.Model} }

func (a *Admission) noteStart(l Line) { a.starting[l.Scope(OneBatch)] = true }

// crowdsOut reports whether the line's next job would probably be stuck, and take room that healthy work needs.
// For a whole rota it is true only if that holds for every batch in it.
func (a *Admission) crowdsOut(l Line, u *usage, wholeRota bool) bool {
	stuck, batch, model := u.stuck.batches, l.Scope(OneBatch), l.Scope(OneModel)
	if stuck[anybodys(model)] == 0 || float64(u.counted) < a.room(request.Default)-healthyRoom*a.Plan.running() {
		return false
	}
	crowds := stuck[model] > 1
	if !wholeRota {
		crowds = stuck[batch] > 0 || (u.stuck.jobs[batch] >= firstFew && !a.starting[batch])
	}
	if crowds {
		a.Bottleneck = FewSlots
	}
	return crowds
}
