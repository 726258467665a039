package admission

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/sumeq/sumeq/request"
)

const (
	// outageAlertDelay gives the evidence time to show how wide an outage is.
	outageAlertDelay = 6 * time.Second
	// quietSpell is how long a fault must stay away before the all-clear. One that comes back sooner is the same incident.
	quietSpell = 20 * time.Second
	// spreadAfter is the age from which an outage that spreads to everything is news.
	spreadAfter = 2 * time.Minute
	// noticeGap is the least time between two notices with one code.
	noticeGap = time.Hour
	// stallPatience is how long requests may wait with nothing moving before a person is told.
	stallPatience = 5 * time.Minute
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
	// Hold is the widest of an incident's holds. For a notice only its Cause is set.
	Hold Hold
	// Summary is a notice's own text.
	Summary string
}

// A Notice tells a person about something that holds no work.
type Notice struct {
	// Summary is empty for a request that was archived.
	Summary string `json:"summary,omitzero"`
	Cause   Cause  `json:"cause"`
	// Line is that of the request that it is about, if any.
	Line Line `json:"line,omitzero"`
}

// An Incident is the holds that one fault has caused.
type Incident struct {
	// Widest is the widest of those holds, with the incident's start as its Since.
	Widest Hold `json:"widest"`
	// Scopes are those of all its holds, lifted or not.
	Scopes []Scope `json:"scopes"`
	// AlertAt is when its alert goes out. It is zero once that has happened.
	AlertAt time.Time `json:"alert_at,omitzero"`
	// EndsAt is when it ends, unless a hold is in force then.
	EndsAt time.Time `json:"ends_at,omitzero"`
	// Gap is the first gap between trials of its latest hold.
	Gap float64 `json:"gap"`
}

func (in *Incident) includes(h *Hold) bool {
	return in.Widest.Reason == h.Reason && slices.Contains(in.Scopes, h.Scope)
}

// explains reports whether a new hold is likely to have the same fault behind it.
func (in *Incident) explains(h *Hold) bool {
	overlaps := func(s Scope) bool { return s.contains(h.Scope) || h.Scope.contains(s) }
	return in.Widest.Reason == h.Reason && (h.Reason == Funds || !in.AlertAt.IsZero() || slices.ContainsFunc(in.Scopes, overlaps))
}

// joinIncident adds a new hold to the incident that explains it, or starts one.
func (a *Admission) joinIncident(h *Hold, now time.Time) *Incident {
	i := slices.IndexFunc(a.Incidents, func(in *Incident) bool { return in.explains(h) })
	if i < 0 {
		in := &Incident{Widest: *h, Scopes: []Scope{h.Scope}, AlertAt: now}
		if h.Reason == Outage {
			in.AlertAt = now.Add(outageAlertDelay)
		}
		a.Incidents = append(a.Incidents, in)
		return in
	}
	in := a.Incidents[i]
	if !slices.Contains(in.Scopes, h.Scope) {
		in.Scopes = append(in.Scopes, h.Scope)
	}
	if since := in.Widest.Since; h.Scope.width() > in.Widest.Scope.width() {
		in.Widest = *h
		in.Widest.Since = since
		// A narrow fault that a person already knows of must not hide a full stop.
		if h.Scope.Level == Everything && in.AlertAt.IsZero() && (h.Reason != Outage || now.Sub(since) > spreadAfter) {
			in.AlertAt = now
		}
	}
	return in
}

func (a *Admission) holdLifted(h *Hold, surely bool, now time.Time) {
	for _, in := range a.Incidents {
		if in.includes(h) && surely {
			in.EndsAt = now
		} else if in.includes(h) {
			in.EndsAt = now.Add(quietSpell)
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
		in.EndsAt = now.Add(quietSpell)
	}
}

func (a *Admission) advanceIncidents(now time.Time) {
	a.Incidents = slices.DeleteFunc(a.Incidents, func(in *Incident) bool {
		code := in.Widest.Cause.Code
		if !in.AlertAt.IsZero() && !now.Before(in.AlertAt) {
			in.AlertAt = time.Time{}
			// The first of the failures may have caused a notice a moment ago.
			if in.Widest.Reason != Outage || now.Sub(a.NoticedAt[code]) > time.Minute {
				a.alerts = append(a.alerts, Alert{Event: Started, At: now, Hold: in.Widest})
			}
		}
		if !in.AlertAt.IsZero() || now.Before(in.EndsAt) || slices.ContainsFunc(a.Holds, in.includes) {
			return false
		}
		a.alerts = append(a.alerts, Alert{Event: Ended, At: now, Hold: in.Widest})
		delete(a.NoticedAt, code)
		return true
	})
	maps.DeleteFunc(a.NoticedAt, func(_ string, at time.Time) bool { return now.Sub(at) > noticeGap })
}

func (a *Admission) notice(n Notice, now time.Time) {
	_, recent := a.NoticedAt[n.Cause.Code]
	// An archived request is no news while a person knows of the outage that it met.
	if recent || (n.Line != Line{} && a.incidentCovering(Outage, n.Line) != nil) {
		return
	}
	a.NoticedAt[n.Cause.Code] = now
	a.alerts = append(a.alerts, Alert{Event: Noticed, At: now, Hold: Hold{Cause: n.Cause}, Summary: n.Summary})
}

func (a *Admission) moved(now time.Time) { a.MovedAt, a.StallAlerted = now, false }

// noticeStall alerts once when requests wait and nothing moves, unless a pause or a hold, which has had its own alert, explains that.
func (a *Admission) noticeStall(now time.Time) {
	waits := slices.ContainsFunc(a.fleet.Queued, func(p request.Priority) bool { return !slices.Contains(a.fleet.Paused, p) })
	if !waits || a.MovedAt.IsZero() {
		a.moved(now)
	}
	if a.StallAlerted || now.Sub(a.MovedAt) < stallPatience {
		return
	}
	line, unheld := a.firstUnheldLine()
	if len(a.Holds) > 0 && !unheld {
		return
	}
	a.StallAlerted = true
	a.alerts = append(a.alerts, Alert{
		Event: Noticed, At: now, Hold: Hold{Cause: Cause{Code: "stalled", Remedy: "Run `sumeqctl status`."}},
		Summary: fmt.Sprintf("requests are waiting, and nothing has moved for %s: %s", stallPatience, a.WhyWaiting(line, a.fleet.Replicas, now)),
	})
}

// firstUnheldLine returns the longest unserved of the lines that no pause or hold covers.
func (a *Admission) firstUnheldLine() (first Line, found bool) {
	var turn int64
	for l, line := range a.lines.byName {
		if !slices.Contains(a.fleet.Paused, l.Priority) && a.holdOn(l, a.fleet.Replicas) == nil && (!found || line.turn < turn) {
			first, turn, found = l, line.turn, true
		}
	}
	return first, found
}
