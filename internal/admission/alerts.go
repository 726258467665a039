package admission

import (
	"maps"
	"slices"
	"time"

	"github.com/sumeq/sumeq/internal/base/timing"
)

const (
	// quietSpell is how long a fault must stay away before the all-clear.
	// One that comes back sooner is the same incident.
	quietSpell = 35 * time.Second
	// A fault that comes back within longQuietSpell of its all-clear must then stay away for that long.
	longQuietSpell = 10 * time.Minute
	// spreadAfter is how long after its alert a fault that has spread is news again.
	spreadAfter = 5 * time.Minute
)

// The events of an Alert.
const (
	Started = "started"
	Ended   = "ended"
	Noticed = "alert"
)

// An Alert is news for a person, once for the whole fleet.
type Alert struct {
	Event string
	At    time.Time
	// Hold is the widest of an incident's holds.
	// For a notice only its Cause is set, and for a cap's also Reason and Scope.
	Hold Hold
	// Summary is a notice's own text, and ID the request that it is about, if any.
	Summary, ID string
	// Callers is set if the holds are on several callers' work. Hold then names none.
	Callers []string
	// NameSpenders asks the dispatcher, who has the books, to add who has spent most today.
	NameSpenders bool
}

// An Incident is the holds that one fault has caused.
type Incident struct {
	// Widest is the widest of those holds, with the incident's start as its Since.
	Widest Hold `json:"widest"`
	// Scopes are those of its holds, lifted or not.
	Scopes []Scope `json:"scopes"`
	// AlertAt is when its alert goes out. It is zero once that has happened.
	AlertAt time.Time `json:"alert_at,omitzero"`
	// AlertedAt is when its last alert went out, and Spread means that it has widened since.
	AlertedAt time.Time `json:"alerted_at,omitzero"`
	Spread    bool      `json:"spread,omitzero"`
	// QuietAt is when the holds that were lifted count as over. CameBack makes that take longer.
	QuietAt  time.Time `json:"quiet_at,omitzero"`
	CameBack bool      `json:"came_back,omitzero"`
	// TrialInterval is the one with which its latest hold began.
	TrialInterval float64 `json:"gap"`
}

func (in *Incident) includes(h *Hold) bool {
	return in.Widest.Reason == h.Reason && slices.Contains(in.Scopes, h.Scope)
}

// explains reports whether a new hold is likely to have the same fault behind it.
func (in *Incident) explains(h *Hold) bool {
	sameCode := in.Widest.Cause.Code == h.Cause.Code
	switch {
	case in.Widest.Reason != h.Reason:
		return false
	case h.Reason.rule().oneFault:
		return true
	case h.Reason == Rejected: // one caller's one mistake, in any number of batches
		sameModel := in.Widest.Scope.Caller == h.Scope.Caller && in.Widest.Scope.Path() == h.Scope.Path()
		return (sameCode && sameModel) || slices.Contains(in.Scopes, h.Scope)
	}
	return slices.ContainsFunc(in.Scopes, h.Scope.sharesModels) || (sameCode && !in.AlertAt.IsZero())
}

// callers lists the callers whose work the incident has held.
func (in *Incident) callers() (names []string) {
	for _, s := range in.Scopes {
		if s.Caller != "" && !slices.Contains(names, s.Caller) {
			names = append(names, s.Caller)
		}
	}
	return names
}

func (in *Incident) awaitQuiet(haste timing.Haste, now time.Time) {
	in.QuietAt = now.Add(haste.Of(quietSpell))
	if in.CameBack {
		in.QuietAt = now.Add(longQuietSpell)
	}
}

// joinIncident adds a new hold to the incident that explains it, or starts one. A wide hold can join several into one.
func (a *Admission) joinIncident(h *Hold, now time.Time) *Incident {
	i := slices.IndexFunc(a.Incidents, func(in *Incident) bool { return in.explains(h) })
	if i < 0 {
		in := &Incident{Widest: *h, Scopes: []Scope{h.Scope}, CameBack: now.Sub(a.EndedAt[h.Reason]) < longQuietSpell}
		in.AlertAt = now.Add(a.settings.Haste.Of(h.Reason.rule().alertDelay))
		a.Incidents = append(a.Incidents, in)
		return in
	}
	in := a.Incidents[i]
	a.Incidents = slices.DeleteFunc(a.Incidents, func(other *Incident) bool {
		absorbed := other != in && !other.AlertAt.IsZero() && other.explains(h)
		if absorbed {
			in.Scopes = append(in.Scopes, other.Scopes...)
		}
		return absorbed
	})
	newCaller := h.Scope.Caller != "" && !slices.Contains(in.callers(), h.Scope.Caller)
	wider := h.Scope.width() > in.Widest.Scope.width()
	// A wider scope is news if its fault may pass by itself, or it has come to stop all of somebody's work.
	if in.AlertAt.IsZero() && (newCaller || (wider && (h.Reason == Outage || h.Scope.width() >= OneCaller.width()))) {
		in.Spread = true
	}
	if !slices.Contains(in.Scopes, h.Scope) {
		in.Scopes = append(in.Scopes, h.Scope)
	}
	if since := in.Widest.Since; wider {
		in.Widest = *h
		in.Widest.Since = since
	}
	return in
}

func (a *Admission) holdLifted(h *Hold, surely bool, now time.Time) {
	for _, in := range a.Incidents {
		if in.includes(h) && surely {
			in.QuietAt = now
		} else if in.includes(h) {
			in.awaitQuiet(a.settings.Haste, now)
		}
	}
}

func (a *Admission) incidentCovering(reason Reason, l Line) *Incident {
	for _, in := range a.Incidents {
		if in.Widest.Reason == reason && slices.ContainsFunc(in.Scopes, func(s Scope) bool { return s.Covers(l) }) {
			return in
		}
	}
	return nil
}

// troubleGoesOn keeps an outage's incident open while sends still fail in runs, though too short for a hold.
func (a *Admission) troubleGoesOn(l Line, now time.Time) {
	if in := a.incidentCovering(Outage, l); in != nil {
		in.awaitQuiet(a.settings.Haste, now)
	}
}

func (a *Admission) advanceIncidents(now time.Time) {
	var open []*Incident
	for _, in := range a.Incidents {
		a.announce(in, now)
		if !in.AlertAt.IsZero() || now.Before(in.QuietAt) || !a.forgetLifted(in, now) {
			open = append(open, in)
		}
	}
	a.Incidents = open
	maps.DeleteFunc(a.AlertGaps, func(_ string, gap AlertGap) bool { return now.Sub(gap.Until) > lastBatchGap })
	maps.DeleteFunc(a.NoticedAt, func(_ string, at time.Time) bool { return now.Sub(at) > noticeGap })
}

// announce sends an incident's alert when that is due.
func (a *Admission) announce(in *Incident, now time.Time) {
	h := in.Widest
	// A narrow fault that a person already knows of must not hide a wider one.
	urgent := h.Scope.Level == Everything || now.Sub(in.AlertedAt) > spreadAfter
	if in.Spread && urgent && slices.ContainsFunc(a.Holds, in.includes) {
		in.Spread, in.AlertAt = false, now
	}
	if in.AlertAt.IsZero() || now.Before(in.AlertAt) {
		return
	}
	in.AlertAt, in.AlertedAt = time.Time{}, now
	// The first of the failures may have caused a notice a moment ago.
	if h.Reason != Outage || now.Sub(a.NoticedAt[h.Cause.Code+h.Scope.Caller]) > time.Minute {
		a.alerts = append(a.alerts, in.alert(Started, now))
	}
}

func (in *Incident) alert(event string, now time.Time) Alert {
	alert := Alert{Event: event, At: now, Hold: in.Widest}
	if callers := in.callers(); len(callers) > 1 && in.Widest.Scope.Caller != "" {
		alert.Hold.Scope.Caller, alert.Hold.Scope.Batch, alert.Callers = "", "", callers
	}
	return alert
}

// forgetLifted forgets an incident's lifted holds, and reports whether that has ended it. If the
// widest one is over and narrower ones go on, a person hears of both, and later faults are news again.
func (a *Admission) forgetLifted(in *Incident, now time.Time) (ended bool) {
	if a.findHold(in.Widest.Reason, in.Widest.Scope) != nil && len(in.Scopes) == 1 {
		return false
	}
	wideIsOver := a.findHold(in.Widest.Reason, in.Widest.Scope) == nil
	if wideIsOver {
		// The narrower holds inside it were probably the same fault. Drop those that have no request to try.
		a.Holds = slices.DeleteFunc(a.Holds, func(h *Hold) bool {
			return in.includes(h) && in.Widest.Scope.contains(h.Scope) && h.trialDue(now) && !a.waitsBehind(h)
		})
	}
	allClear := in.alert(Ended, now)
	live := slices.DeleteFunc(slices.Clone(a.Holds), func(h *Hold) bool { return !in.includes(h) })
	in.Scopes = in.Scopes[:0]
	for _, h := range live {
		in.Scopes = append(in.Scopes, h.Scope)
	}
	// Holds that lie outside the widest one are a part of the incident in their own right, and keep it open.
	if !wideIsOver || (len(live) > 0 && !in.Widest.Scope.contains(live[0].Scope)) {
		return false
	}
	a.alerts = append(a.alerts, allClear)
	if len(live) > 0 {
		in.Widest = *slices.MaxFunc(live, func(x, y *Hold) int { return x.Scope.width() - y.Scope.width() })
		in.AlertAt, in.Spread = now, false
		return false
	}
	a.EndedAt[in.Widest.Reason] = now
	delete(a.NoticedAt, in.Widest.Cause.Code+in.Widest.Scope.Caller)
	return true
}
