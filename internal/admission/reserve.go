package admission

import (
	"slices"
	"time"

	"github.com/sumeq/sumeq/internal/base/when"
	"github.com/sumeq/sumeq/request"
)

// Sume runs jobs in order of arrival, so a high request can start at once only if a running
// slot is free. Short jobs free one soon enough. Long jobs must leave some: the reserve.

const (
	// urgentMemory is how long, and urgentJobs for how many jobs, high traffic is remembered.
	urgentMemory = 5 * time.Minute
	urgentJobs   = 40
	// The reserve is enough when promptShare of that traffic would have started within promptStart.
	promptShare = 0.9
	promptStart = 2 * time.Second
	// idleShare of the running slots, or half a slot, may stand idle for the reserve's sake.
	idleShare = 0.03
)

// An UrgentJob is a job of high priority: when it was granted, and for how many seconds it ran or is expected to.
type UrgentJob struct {
	ID  string    `json:"id"`
	At  time.Time `json:"at"`
	Ran float64   `json:"ran"`
}

func (a *Admission) noteUrgent(id string, slot Slot, ran float64) {
	if slot.Line.Priority != request.High {
		return
	}
	a.forgetUrgent(id)
	a.Urgent = append(a.Urgent, UrgentJob{id, slot.Since, ran})
	slices.SortFunc(a.Urgent, func(x, y UrgentJob) int { return x.At.Compare(y.At) })
	a.Urgent = a.Urgent[max(0, len(a.Urgent)-urgentJobs):]
}

func (a *Admission) forgetUrgent(id string) {
	a.Urgent = slices.DeleteFunc(a.Urgent, func(j UrgentJob) bool { return j.ID == id })
}

// slotsForHigh is the reserve: the fewest running slots on which the recent high traffic would have started promptly.
func (a *Admission) slotsForHigh(now time.Time) int {
	a.Urgent = slices.DeleteFunc(a.Urgent, func(j UrgentJob) bool { return now.Sub(j.At) > urgentMemory+seconds(j.Ran) })
	running := a.Plan.running()
	if fixed := a.settings.ReserveSlots; fixed != nil {
		return min(*fixed, int(running)-1)
	}
	if len(a.Urgent) == 0 {
		return 0
	}
	var ran float64
	for _, j := range a.Urgent {
		ran += j.Ran
	}
	used := ran / max(now.Sub(a.Urgent[0].At), 10*time.Second).Seconds()
	most := int(min(used+max(0.5, idleShare*running), running/2))
	for slots := 1; slots < most; slots++ {
		if startsPromptly(a.Urgent, slots) {
			return slots
		}
	}
	return most
}

// startsPromptly replays jobs on that many slots of their own.
func startsPromptly(jobs []UrgentJob, slots int) bool {
	freeAt, prompt := make([]time.Time, slots), 0
	for _, j := range jobs {
		slices.SortFunc(freeAt, time.Time.Compare)
		start := when.Later(j.At, freeAt[0])
		freeAt[0] = start.Add(seconds(j.Ran))
		if start.Sub(j.At) <= promptStart {
			prompt++
		}
	}
	return float64(prompt) >= promptShare*float64(len(jobs))
}
