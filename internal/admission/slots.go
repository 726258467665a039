package admission

import (
	"fmt"
	"time"

	"github.com/sumeq/sumeq/request"
)

const (
	// sitPatience is how long a job may stay queued beside free slots before it counts as sitting.
	sitPatience = 3 * time.Second
	// A job is overdue after overdueFactor times its model's usual time, and no sooner than leastOverdue.
	overdueFactor = 10
	leastOverdue  = 2 * time.Minute
	// unknownOverdue applies to a model that has had no verdict yet.
	unknownOverdue = 30 * time.Minute
)

// A Slot is a request that has, or may be getting, an unfinished job.
type Slot struct {
	Line  Line      `json:"line"`
	Since time.Time `json:"since"`
	// Accepted means that Sume has named the job, and Started that it was seen running.
	Accepted bool `json:"accepted,omitzero"`
	Started  bool `json:"started,omitzero"`
	// QueuedAt is when a poll last found the job still in Sume's queue.
	QueuedAt time.Time `json:"queued_at,omitzero"`
	// Unreadable means that the job's polls have been failing. It may have ended, so only Sume's own count can tell.
	Unreadable bool `json:"unreadable,omitzero"`
}

// A heldSlot is a Slot with what this dispatcher has noticed about it.
type heldSlot struct {
	Slot
	// heldAtGrant and loadAtGrant describe the fleet just after the grant.
	heldAtGrant int
	loadAtGrant float64
	// sitting means that the job was still queued while Sume had free slots.
	sitting bool
	judged  bool
}

func (a *Admission) changeSlot(c SlotChange, now time.Time) {
	if c.Slot == nil {
		delete(a.slots, c.ID)
		return
	}
	slot := a.slots[c.ID]
	if slot == nil {
		slot = &heldSlot{heldAtGrant: len(a.slots) + 1, loadAtGrant: a.load}
		a.slots[c.ID] = slot
		a.noteUrgent(c.ID, *c.Slot, a.pace(c.Slot.Line).Run)
	}
	if justStarted := c.Slot.Started && !slot.Started; justStarted && c.Slot.QueuedAt.IsZero() &&
		(now.Sub(c.Slot.Since) < time.Second || a.pace(c.Slot.Line).long()) {
		a.guessFromStart()
	}
	slot.Slot = *c.Slot
	if slot.Started || slot.QueuedAt.IsZero() {
		return
	}
	seenByAnswer := a.Plan.SittingSeenAt.Sub(slot.Since) >= time.Second
	seenByPolls := !a.freeSince.IsZero() && slot.QueuedAt.Sub(later(slot.Since, a.freeSince)) >= sitPatience
	slot.sitting = slot.sitting || seenByAnswer || seenByPolls
}

func (a *Admission) unreadableSlots() (n int) {
	for _, slot := range a.slots {
		if slot.Unreadable {
			n++
		}
	}
	return n
}

// stuck reports whether the job has sat for longer than its model usually does, and so should not be expected to run.
func (s *heldSlot) stuck(p *Pace) bool {
	return s.sitting && !s.Started && s.QueuedAt.Sub(s.Since) > seconds(p.Delay)+sitPatience
}

// A usage sums up the slots. Release keeps it up to date as it grants.
type usage struct {
	// all counts every slot, and counted leaves out the unreadable ones.
	all, counted int
	// sending counts the grants that Sume has not answered yet.
	sending int
	// long counts the long jobs below high priority.
	long int
	// load is the sum of the weights: how many running slots the held ones are expected to fill.
	load float64
	// share is the sum of the weights of each caller, batch and line, by priority.
	share map[Line]float64
	// stuck has the models that have a stuck job.
	stuck map[string]bool
}

// callerOf and batchOf are the keys of a line's caller and batch in a usage's shares.
func callerOf(l Line) Line { return Line{Priority: l.Priority, Caller: l.Caller} }
func batchOf(l Line) Line {
	return Line{Priority: l.Priority, Caller: l.Caller, Batch: l.Batch, Model: "any"}
}

func (u *usage) add(l Line, p *Pace, stuck bool) {
	u.all++
	u.counted++
	for _, key := range [...]Line{callerOf(l), batchOf(l), l} {
		u.share[key] += p.weight()
	}
	if stuck {
		u.stuck[l.modelName()] = true
		return
	}
	u.load += p.weight()
	if p.long() && l.Priority != request.High {
		u.long++
	}
}

// measure sums up the slots, and notes whether Sume has running slots to spare.
func (a *Admission) measure(now time.Time) *usage {
	u := &usage{share: map[Line]float64{}, stuck: map[string]bool{}}
	started := a.Plan.Others
	a.countRunningJobs(now)
	for _, slot := range a.slots {
		if slot.Unreadable {
			u.all++
			continue
		}
		p := a.pace(slot.Line)
		u.add(slot.Line, p, slot.stuck(p))
		if !slot.Accepted {
			u.sending++
		} else if slot.Started {
			started++
		}
	}
	if a.Plan.Running == 0 || started >= 0.95*a.Plan.running() {
		a.freeSince = time.Time{}
	} else if a.freeSince.IsZero() {
		a.freeSince = now
	}
	return u
}

func (a *Admission) noticeOverdueJobs(now time.Time) {
	var oldest string
	for id, slot := range a.slots {
		patience := unknownOverdue
		if p := a.pace(slot.Line); p.Jobs > 0 {
			patience = max(leastOverdue, seconds(overdueFactor*(p.Run+p.Delay)))
		}
		// A job that waits its turn in Sume's queue is late through no fault of its own.
		suspect := slot.Started || slot.Unreadable || slot.sitting
		if suspect && now.Sub(later(slot.Since, slot.lastTurnWait())) > patience && (oldest == "" || slot.Since.Before(a.slots[oldest].Since)) {
			oldest = id
		}
	}
	if oldest == "" || a.incidentCovering(Outage, a.slots[oldest].Line) != nil {
		return
	}
	slot := a.slots[oldest]
	a.notice(Notice{
		Summary: fmt.Sprintf("the job of request %q has not ended after %s, far longer than is usual for %s",
			oldest, now.Sub(slot.Since).Round(time.Second), slot.Line.modelName()),
		Cause: Cause{Code: "job_overdue", Remedy: "Ask Sume about the job. `sumeqctl list --state submitted` shows all such, and `sumeqctl unfollow ID` stops polling one."},
	}, now)
}

// lastTurnWait is when the job was last seen waiting behind other jobs.
func (s *heldSlot) lastTurnWait() time.Time {
	if s.sitting {
		return time.Time{}
	}
	return s.QueuedAt
}
