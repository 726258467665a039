package store

import (
	"sync"
	"time"

	"github.com/sumeq/sumeq/internal/admission"
	"github.com/sumeq/sumeq/internal/fleet"
	"github.com/sumeq/sumeq/internal/store/queue"
)

// burstLength is longer than the time from preparing a write to its arrival in Redis.
const burstLength = 10 * time.Second

// A groupLimit keeps the number of asynq's groups near queue.MaxGroups.
type groupLimit struct {
	sync.Mutex
	// stored is Redis's last count of the lines, and sinceCount has those that this process has admitted since.
	stored     int
	countedAt  time.Time
	sinceCount map[admission.Line]bool
	// burst has the lines admitted since burstFrom. It covers those that Redis had not yet got when it counted.
	burst     map[admission.Line]bool
	burstFrom time.Time
}

// count takes in the number of lines in a reading of the fleet, unless it has already.
func (g *groupLimit) count(o fleet.Overview) {
	g.Lock()
	defer g.Unlock()
	if o.ReadAt.After(g.countedAt) {
		g.stored, g.countedAt, g.sinceCount = int(o.Lines), o.ReadAt, nil
	}
}

// admit reports whether a line's next task may go to the line's own group.
func (g *groupLimit) admit(l admission.Line, now time.Time) bool {
	g.Lock()
	defer g.Unlock()
	if now.Sub(g.burstFrom) > burstLength {
		g.burst, g.burstFrom = map[admission.Line]bool{}, now
	}
	if max(g.stored+len(g.sinceCount), len(g.burst)) >= queue.MaxGroups {
		return false
	}
	if g.sinceCount == nil {
		g.sinceCount = map[admission.Line]bool{}
	}
	g.sinceCount[l], g.burst[l] = true, true
	return true
}
