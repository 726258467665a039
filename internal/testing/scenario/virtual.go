package scenario

import (
	"time"

	"github.com/sumeq/sumeq/internal/admission"
	"github.com/sumeq/sumeq/request"
)

// Virtual plays a Scenario on a virtual clock. Set its first fields, then call Run once.
type Virtual struct {
	Settings admission.Settings
	// KillLeaderEvery replaces the dispatcher that often, by one that has only what the last had saved.
	KillLeaderEvery time.Duration
	Spells          []Spell

	// Run fills these in.
	Result
	Admission *admission.Admission
	Requests  []request.Record
	Alerts    []admission.Alert
	// MostHeld is the most slots that the fleet ever held.
	MostHeld int
}

// Run plays a scenario to its end.
func (v *Virtual) Run(s Scenario) Result {
	f := newFleet(Story{Scenario: s, Start: epoch, Settings: v.Settings, Spells: v.Spells}, nil)
	for i, w := range s.Work {
		for n := range w.Count {
			f.after(w.EnqueuedAt(n), func() { f.enqueue(newInput(&s.Work[i], n, 0)) })
		}
	}
	if s.LaterRunning > 0 {
		f.after(s.Length/2, func() { f.sume.maxRunning = s.LaterRunning; f.sume.fill() })
	}
	for at := v.KillLeaderEvery; at > 0 && at < s.Length; at += v.KillLeaderEvery {
		f.after(at, f.killLeader)
	}
	f.runUntil(s.Length)

	v.Result = Result{Scenario: s, Refusals: f.sume.refusals, PastLimit: f.sume.pastLimit}
	for _, j := range f.sume.jobs {
		v.Jobs = append(v.Jobs, j.Job)
	}
	for r := range f.data.all() {
		v.Requests = append(v.Requests, r.Record)
	}
	v.Admission, v.Alerts, v.MostHeld = f.admission, f.alerts, f.mostHeld
	return v.Result
}
