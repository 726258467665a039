package admission

import (
	"slices"
	"time"

	"github.com/sumeq/sumeq/internal/base/when"
	"github.com/sumeq/sumeq/internal/retrypolicy"
	"github.com/sumeq/sumeq/request"
)

const (
	// sitPatience is how long a job may stay queued beside free slots before it counts as sitting.
	sitPatience = 3 * time.Second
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
	// PriceKey is the one that it was granted under. Until Sume accepts it, ExpectedCents is the amount that
	// Sume should hold for it, and afterwards HeldCents the amount that it does. They are 0 while unknown.
	PriceKey      string `json:"price_key,omitzero"`
	ExpectedCents int64  `json:"expected_cents,omitzero"`
	HeldCents     int64  `json:"held_cents,omitzero"`
}

// A usedSlot is a Slot with what this dispatcher has noticed about it.
type usedSlot struct {
	Slot
	// order is its place among the grants.
	order int64
	// heldAtGrant and loadAtGrant describe the fleet just after the grant.
	heldAtGrant int
	loadAtGrant float64
	// sitting means that the job was still queued while Sume had free slots.
	sitting bool
	// failsAlone means that its polls went on failing while other calls succeeded, so they show no outage.
	failsAlone bool
	// judged means that its verdict has come, and reported that a person was told that it is overdue.
	judged, reported bool
}

func (a *Admission) changeSlot(c SlotChange, now time.Time) {
	if c.Slot == nil {
		if i := slices.Index(a.inOrder, a.slots[c.ID]); i >= 0 {
			a.inOrder = slices.Delete(a.inOrder, i, i+1)
		}
		delete(a.slots, c.ID)
		return
	}
	slot := a.slots[c.ID]
	if slot == nil {
		a.grants++
		slot = &usedSlot{order: a.grants, heldAtGrant: len(a.slots) + 1, loadAtGrant: a.load}
		a.slots[c.ID], a.inOrder = slot, append(a.inOrder, slot)
	}
	if c.Slot.Accepted && !slot.Accepted { // no slot is kept for sends that Sume refuses
		a.noteUrgent(c.ID, *c.Slot, a.pace(c.Slot.Line).Run)
	}
	if justStarted := c.Slot.Started && !slot.Started; justStarted && c.Slot.QueuedAt.IsZero() &&
		(now.Sub(c.Slot.Since) < time.Second || a.pace(c.Slot.Line).long()) {
		a.guessFromStart()
	}
	if c.Slot.Started {
		a.noteStart(c.Slot.Line, now)
	}
	slot.Slot, slot.failsAlone = *c.Slot, slot.failsAlone && c.Slot.Unreadable
	if slot.Started || slot.QueuedAt.IsZero() {
		return
	}
	seenByAnswer := a.Plan.SittingSeenAt.Sub(slot.Since) >= time.Second
	freeSince := a.Plan.FreeSince
	seenByPolls := !freeSince.IsZero() && slot.QueuedAt.Sub(when.Later(slot.Since, freeSince)) >= sitPatience
	slot.sitting = slot.sitting || seenByAnswer || seenByPolls
}

func (a *Admission) unreadableSlots() (n int) {
	for _, slot := range a.inOrder {
		if slot.Unreadable {
			n++
		}
	}
	return n
}

// stuck reports whether the job has sat for longer than its model usually does, and so should not be expected to run.
func (s *usedSlot) stuck(p *Pace) bool {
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
	// share is the sum of the weights in each group of lines, stuck jobs included.
	share map[group]float64
	// stuckShare is their part of it, by model.
	stuckShare map[group]float64
	// wasted is each caller's wasted sends, and mostWasted how many of them count.
	wasted     recents
	mostWasted float64
	unproven   unprovenJobs
}

// A group is the lines of one priority that agree on one thing.
type group struct {
	agreeOn string
	line    Line
}

func priorityOf(p request.Priority) group { return group{"priority", Line{Priority: p}} }
func callerOf(l Line) group               { return group{"caller", Line{Priority: l.Priority, Caller: l.Caller}} }
func modelOf(l Line) group {
	return group{"model", Line{Priority: l.Priority, Caller: l.Caller, Kind: l.Kind, Model: l.Model}}
}
func batchOf(l Line) group {
	return group{"batch", Line{Priority: l.Priority, Caller: l.Caller, Batch: l.Batch}}
}
func lineOf(l Line) group { return group{"everything", l} }

// ofCaller is a caller's share of the slots. A refused send frees its slot at once, so a caller with nothing but
// those would always have the smallest share, and take every write. So each wasted send counts as a job for a while.
// Trials do not: they keep to a schedule, and would starve the caller's healthy work for as long as its hold lasts.
func (u *usage) ofCaller(l Line) float64 {
	return u.share[callerOf(l)] + min(u.wasted[l.Caller], u.mostWasted)
}

func (a *Admission) countWaste(answer Answer) {
	switch r, l := answer.Refusal, answer.Line; {
	case r == nil && a.wasted[l.Caller] > 0:
		a.wasted[l.Caller] = max(0, a.wasted[l.Caller]-1)
	case r == nil || r.Effect == retrypolicy.Throttle || r.Effect == retrypolicy.Full:
	case a.isHeldAtAll(l):
		a.failedTrials[l.Caller]++
	default:
		a.wasted[l.Caller]++
	}
}

// A lineCount is some slots of one line. The stuck ones are among the unstarted.
type lineCount struct {
	line                  Line
	all, unstarted, stuck int
}

func (a *Admission) addUsage(u *usage, c lineCount) {
	l, p, n, stuck := c.line, a.pace(c.line), c.all, c.stuck
	u.all, u.counted, u.load = u.all+n, u.counted+n, u.load+float64(n-stuck)*p.weight()
	for _, key := range [...]group{priorityOf(l.Priority), callerOf(l), modelOf(l), batchOf(l), lineOf(l)} {
		u.share[key] += float64(n) * p.weight()
	}
	if stuck > 0 {
		u.stuckShare[modelOf(l)] += float64(stuck) * p.weight()
	}
	a.countUnproven(&u.unproven, l, c.unstarted, stuck)
	if p.long() && l.Priority != request.High {
		u.long += n - stuck
	}
}

// measure sums up the slots, and notes whether Sume has running slots to spare.
func (a *Admission) measure(now time.Time) *usage {
	u := &usage{
		share: map[group]float64{}, stuckShare: map[group]float64{}, unproven: unprovenJobs{in: map[Scope]int{}},
		wasted: a.wasted, mostWasted: 2 * a.Plan.running(),
	}
	started := a.Plan.Others
	a.countRunningJobs(now)
	var counts []*lineCount
	byLine := map[Line]*lineCount{}
	for _, slot := range a.inOrder {
		if slot.Unreadable {
			u.all++
			continue
		}
		count := byLine[slot.Line]
		if count == nil {
			count = &lineCount{line: slot.Line}
			byLine[slot.Line], counts = count, append(counts, count)
		}
		count.all++
		if !slot.Started {
			count.unstarted++
		}
		if slot.sitting && slot.stuck(a.pace(slot.Line)) {
			count.stuck++
		}
		if !slot.Accepted {
			u.sending++
		} else if slot.Started {
			started++
		}
	}
	for _, count := range counts {
		a.addUsage(u, *count)
	}
	if a.Plan.Running == 0 || started >= 0.95*a.Plan.running() {
		a.Plan.FreeSince = time.Time{}
	} else if a.Plan.FreeSince.IsZero() {
		a.Plan.FreeSince = now
	}
	return u
}
