// Package admission decides which waiting request may be sent to Sume next.
//
// It is pure: events and a time go in, and grants, holds and alerts come out. It
// reads no clock, Redis or network, so hours of traffic can be tested in moments.
//
// Its words:
//
//   - The fleet is all the workers, or replicas. The dispatcher is the one of them that runs this package.
//   - A caller is a team or a service that enqueues requests. A batch is a named group of its requests.
//   - A kind is one of Sume's routes, such as image. A verdict is the way in which a job has ended.
//   - A line is the waiting requests of one priority, caller, batch, kind and model.
//   - A grant lets the next request of a line be sent.
//   - A request holds a slot from its grant until Sume's verdict on its job. Sume runs only
//     some jobs at once, in its running slots, and queues the rest. pace.go relates the two.
//   - A job sits when Sume keeps it queued although a running slot is free. It is stuck once it
//     has sat for longer than is usual for its model, and overdue once it is far too old in any state.
//   - A budget is the calls that Sume allows in a window of time.
//   - A hold stops the grants within a scope, such as one model, while a fault lasts.
//   - A trial is one request that a hold lets through, to see whether the fault is over.
//   - A cap, or limit, bounds what an account, such as one caller, may spend in a period. choose.go keeps to them.
//   - A gap is a time in which Redis may have lost writes; see gap.go.
//   - An incident is one fault as a person hears of it: one alert and one all-clear.
//
// The dispatcher repeats a round: TakeIn what has changed, Review the caps, Decide which lines get grants, and Choose
// their requests. No result depends on a map's order, so the same events always lead to the same decisions.
package admission

import (
	"slices"
	"time"

	"github.com/sumeq/sumeq/internal/base/timing"
	"github.com/sumeq/sumeq/request"
)

// Settings are the operator's limits. The zero value sets none.
type Settings struct {
	// MaxWritesPerMinute and MaxJobs keep the fleet below Sume's own limits.
	MaxWritesPerMinute int `json:"max_writes_per_minute"`
	MaxJobs            int `json:"max_jobs"`
	// ReserveSlots is how many running slots long jobs must leave to high priority. Nil follows the traffic.
	ReserveSlots *int `json:"reserve_slots"`
	// MaxCentsPerDay and MaxCentsPerMonth are the fleet's caps. AlertCentsPerDay only alerts.
	MaxCentsPerDay   *int64 `json:"max_cents_per_day"`
	MaxCentsPerMonth *int64 `json:"max_cents_per_month"`
	AlertCentsPerDay int64  `json:"alert_cents_per_day"`

	Haste timing.Haste `json:"-"`
}

// Limits lists the fleet's caps, which the dispatcher puts in the fleet's Standing.
func (s Settings) Limits() (limits []Limit) {
	if s.MaxCentsPerDay != nil {
		limits = append(limits, Limit{Period: PerDay, Cents: *s.MaxCentsPerDay})
	}
	if s.MaxCentsPerMonth != nil {
		limits = append(limits, Limit{Period: PerMonth, Cents: *s.MaxCentsPerMonth})
	}
	return limits
}

// State is what a successor needs to carry on. The lines and the slots are not
// part of it, because the records give those.
type State struct {
	Writes Budget `json:"writes"`
	// Estimates paces the questions about prices, and Askers counts each caller's recent questions.
	Estimates Budget  `json:"estimates"`
	Askers    recents `json:"askers"`
	// Reads is the latest word on the read budget, for people. Each replica paces its own reads.
	Reads  Rate             `json:"reads"`
	Plan   Plan             `json:"plan"`
	Models map[string]*Pace `json:"models"`
	// Senders is, for people, each caller's recent sends.
	// Older ones count less, so that each figure is about a minute's.
	Senders recents `json:"senders"`
	// Urgent is the latest jobs of high priority, oldest first.
	Urgent    []UrgentJob `json:"urgent"`
	Holds     []*Hold     `json:"holds"`
	Incidents []*Incident `json:"incidents"`
	// LiftedAt is when a hold was last lifted, by reason.
	LiftedAt map[Reason]time.Time `json:"lifted_at"`
	// NoticedAt is when each error code last caused a notice.
	NoticedAt map[string]time.Time `json:"noticed_at"`
	// SinceLow counts the grants of default priority since the last of low.
	SinceLow int `json:"since_low"`
	// EndedAt is when an incident last ended, by reason.
	EndedAt map[Reason]time.Time `json:"ended_at"`
	// MovedAt is when work last moved, or when there was last none to move.
	MovedAt      time.Time `json:"moved_at"`
	StallAlerted bool      `json:"stall_alerted"`
	// StarvedSince is when work below high priority was last sent, or last did not wait behind that.
	// In a flood, each send moves it on by a minute at most.
	StarvedSince time.Time `json:"starved_since"`

	Warnings []Warning `json:"warnings"`
	// AlertGaps is by code and caller.
	AlertGaps  map[string]AlertGap `json:"alert_gaps"`
	SpendAlert SpendAlert          `json:"spend_alert"`
	Balance    Balance             `json:"balance"`
	// SavedAt is set by the dispatcher at each save.
	SavedAt time.Time `json:"saved_at"`
	Gap     Gap       `json:"gap"`

	// The rest is the dispatcher's latest view, for status reports.
	Paused []request.Priority `json:"paused"`
	Capped []CapHold          `json:"capped"`
	// Pricing has, by caller, the lines that wait for a price.
	Pricing    map[string]SomeLines `json:"pricing"`
	Bottleneck Bottleneck           `json:"limit"`
	Target     int                  `json:"target"`
	// SlotsForHigh is the reserve: the running slots that long jobs leave to high priority.
	SlotsForHigh int `json:"reserved"`
}

// A Bottleneck is what kept a Release from granting more. It is empty if nothing did.
type Bottleneck string

// The bottlenecks.
const (
	FewSlots  Bottleneck = "slots"
	FewWrites Bottleneck = "writes"
)

// Fleet is what the dispatcher sees of the replicas and the queues.
type Fleet struct {
	Replicas []Replica
	// Paused lists the priorities whose queue an operator has paused.
	Paused []request.Priority
	// PausedAccounts is only for telling a pause from a stall. Each Standing says whether its account is paused.
	PausedAccounts AccountSet
	// Queued lists the priorities that have a request with no job, whether in a line or waiting to retry.
	Queued []request.Priority
}

// A Replica is a live worker.
type Replica struct {
	// KeyMark stands for its API key.
	KeyMark string   `json:"key_mark"`
	Kinds   []string `json:"kinds"`
}

// An Admission is one dispatcher's view of the fleet. It is not safe for concurrent use.
type Admission struct {
	State
	Prices    Prices
	aside     asideLines
	reviews   reviews
	estimates estimates
	uploads   uploads
	// confirmations is by caller and model.
	confirmations map[Scope]confirmations
	settings      Settings
	fleet         Fleet
	lines         lines
	// slots is keyed by request id.
	// inOrder has the same slots, oldest first, so that every sum over them is repeatable.
	slots    map[string]*usedSlot
	inOrder  []*usedSlot
	evidence evidence
	// resumedAt is when this dispatcher took over.
	resumedAt time.Time
	// load is the running slots that the held ones were expected to fill, at the last Release.
	load float64
	// highTakesMost means that the other priorities had at most half of those, or that writes were short.
	// highTakesNearlyAll means that they had at most a fifth.
	highTakesMost, highTakesNearlyAll bool
	highSentAt                        time.Time
	// wasted counts each caller's refused sends, less its accepted ones. Those of held lines are failedTrials instead.
	wasted, failedTrials recents
	// startedAt is when a job was last seen to start, by batch and by caller's model.
	startedAt map[Scope]time.Time
	tickedAt  time.Time
	// grants counts the slots that have been taken, to order them.
	grants int64
	// unservedSince is when requests of a kind that no replica knows began to wait.
	unservedSince map[string]time.Time
	alerts        []Alert
	// warnedUntil is when each of the Warnings ends, by code.
	warnedUntil map[string]time.Time
}

// New returns an Admission that carries on from state, with no lines and no slots yet.
func New(state State, settings Settings) *Admission {
	if state.Models == nil {
		state.Models = map[string]*Pace{}
	}
	if state.Senders == nil {
		state.Senders = recents{}
	}
	if state.Askers == nil {
		state.Askers = recents{}
	}
	if state.AlertGaps == nil {
		state.AlertGaps = map[string]AlertGap{}
	}
	if state.LiftedAt == nil {
		state.LiftedAt = map[Reason]time.Time{}
	}
	if state.EndedAt == nil {
		state.EndedAt = map[Reason]time.Time{}
	}
	if state.NoticedAt == nil {
		state.NoticedAt = map[string]time.Time{}
	}
	state.Writes.ceiling, state.Estimates.ceiling, state.Estimates.Trust = settings.MaxWritesPerMinute, estimatesPerMinute, 1
	return &Admission{
		State: state, Prices: Prices{map[string]KnownPrice{}, map[string]bool{}},
		wasted: recents{}, failedTrials: recents{}, startedAt: map[Scope]time.Time{}, warnedUntil: map[string]time.Time{},
		aside: newAsideLines(), estimates: newEstimates(), uploads: newUploads(), confirmations: map[Scope]confirmations{},
		settings: settings, lines: newLines(), slots: map[string]*usedSlot{}, evidence: newEvidence(),
		highTakesMost: true, // until it is measured, so that a new dispatcher does not start the time of starving again
	}
}

// SetFleet replaces what is known of the replicas and the queues.
func (a *Admission) SetFleet(f Fleet) { a.fleet, a.Paused = f, f.Paused }

// Held counts the slots.
func (a *Admission) Held() int { return len(a.slots) }

// Tick does what falls due with time alone. It acts at most twice a second.
func (a *Admission) Tick(now time.Time) {
	if now.Sub(a.tickedAt).Abs() < 500*time.Millisecond {
		return
	}
	if !a.tickedAt.IsZero() {
		a.fadeDelays(now.Sub(a.tickedAt))
		a.Senders.fade(now.Sub(a.tickedAt))
		a.wasted.fade(now.Sub(a.tickedAt))
		a.failedTrials.fade(now.Sub(a.tickedAt))
		a.Askers.fade(now.Sub(a.tickedAt))
	}
	a.tickedAt = now
	a.forgetOldLimits(now)
	a.forgetConfirmations(now)
	a.forgetOldStarts(now)
	a.retryEstimates(now)
	a.uploads.forgetSilent(now)
	a.liftUnneededHolds(now)
	a.advanceIncidents(now)
	a.noticeOverdueJobs(now)
	a.noticeStall(now)
	a.noticeStarving(now)
	a.noticeUnknownKinds(now)
	a.reviewWarnings(now)
}

// TakeAlerts returns the alerts that have come up since it was last called.
func (a *Admission) TakeAlerts() []Alert {
	alerts := a.alerts
	a.alerts = nil
	return alerts
}

// canServe reports whether a live replica knows the kind and has an API key that is not held.
func (a *Admission) canServe(kind string) bool {
	return slices.ContainsFunc(a.fleet.Replicas, func(r Replica) bool {
		return slices.Contains(r.Kinds, kind) && a.KeyHold(r.KeyMark) == nil
	})
}

func anyKnows(replicas []Replica, kind string) bool {
	return slices.ContainsFunc(replicas, func(r Replica) bool { return slices.Contains(r.Kinds, kind) })
}

// anyKeyWorks reports whether one of the replicas has an API key that is not held.
func (s *State) anyKeyWorks(replicas []Replica) bool {
	return slices.ContainsFunc(replicas, func(r Replica) bool { return s.KeyHold(r.KeyMark) == nil })
}
