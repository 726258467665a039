package admission

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/sumeq/sumeq/internal/base/when"
	"github.com/sumeq/sumeq/request"
)

const (
	// noticeGap is the least time between two notices with one code.
	noticeGap = time.Hour
	// stallPatience is how long requests may wait with nothing moving before a person is told.
	stallPatience = 5 * time.Minute
	// A job is overdue after overdueFactor times its model's usual time, and no sooner than leastOverdue.
	overdueFactor = 10
	leastOverdue  = 2 * time.Minute
	// unknownOverdue applies to a model that has had no verdict yet.
	unknownOverdue = 30 * time.Minute
)

var (
	jobOverdue = Cause{
		Code: "job_overdue",
		Remedy: "Ask Sume about the job. `sumeqctl list --state submitted` shows all such, " +
			"and `sumeqctl unfollow ID` stops polling one.",
	}
	unknownKind = Cause{Code: "unknown_kind", Remedy: "Add the kind to SUMEQ_ROUTES on a worker, or cancel the requests."}
)

// A Notice tells a person about something that holds no work.
type Notice struct {
	// Summary is empty for a request that was archived.
	Summary string `json:"summary,omitzero"`
	Cause   Cause  `json:"cause"`
	// ID and Line are those of the request that it is about, if any.
	ID   string `json:"id,omitzero"`
	Line Line   `json:"line,omitzero"`
	// About tells apart notices with one code that are each news.
	About string `json:"about,omitzero"`
	// Ongoing means that it is reported for as long as its fault lasts, so it is news again
	// only after a quiet noticeGap.
	Ongoing bool `json:"ongoing,omitzero"`
}

func (a *Admission) notice(n Notice, now time.Time) {
	topic := n.Cause.Code + n.About
	at, noticed := a.NoticedAt[topic]
	if n.Ongoing {
		a.NoticedAt[topic] = now
		a.warn(n.Cause, now.Add(reportedFor))
	}
	// Trouble with one request is no news while a person knows of the outage that it met.
	if (noticed && now.Sub(at) < noticeGap) || (n.Line != Line{} && a.incidentCovering(Outage, n.Line) != nil) {
		return
	}
	a.NoticedAt[topic] = now
	a.alerts = append(a.alerts, Alert{Event: Noticed, At: now, Hold: Hold{Cause: n.Cause}, Summary: n.Summary, ID: n.ID})
}

// noticeOverdueJobs names the oldest of the jobs that have become overdue.
func (a *Admission) noticeOverdueJobs(now time.Time) {
	var oldest string
	for id, slot := range a.slots {
		if !slot.overdue(a.pace(slot.Line), now) {
			continue
		}
		if a.warn(jobOverdue, now); slot.reported {
			continue
		}
		slot.reported = true
		if oldest == "" || slot.order < a.slots[oldest].order {
			oldest = id
		}
	}
	if slot := a.slots[oldest]; slot != nil {
		a.notice(Notice{
			Summary: fmt.Sprintf("the job of request %q has not ended after %s, far longer than is usual for %s",
				oldest, now.Sub(slot.Since).Round(time.Second), slot.Line.modelName()),
			Cause: jobOverdue,
			ID:    oldest, Line: slot.Line, About: slot.Line.Caller,
		}, now)
	}
}

func (s *usedSlot) overdue(p *Pace, now time.Time) bool {
	patience := unknownOverdue
	if p.Jobs > 0 {
		patience = max(leastOverdue, seconds(overdueFactor*(p.run()+p.Delay)))
	}
	if s.sitting && !s.Started {
		return now.Sub(s.Since) > min(patience, max(stallPatience, seconds(overdueFactor*p.Delay)))
	}
	// The time that a job spends waiting behind running ones is not its own.
	return (s.Started || s.Unreadable) && now.Sub(when.Later(s.Since, s.QueuedAt)) > patience
}

// noticeUnknownKinds tells of requests that no replica can send, even while other work moves.
func (a *Admission) noticeUnknownKinds(now time.Time) {
	unserved := map[string]time.Time{}
	for l := range a.lines.rotas {
		if !anyKnows(a.fleet.Replicas, l.Kind) && !slices.Contains(a.fleet.Paused, l.Priority) {
			unserved[l.Kind] = cmp.Or(a.unservedSince[l.Kind], now)
		}
	}
	for _, kind := range slices.Sorted(maps.Keys(unserved)) {
		if len(a.fleet.Replicas) > 0 {
			a.warn(unknownKind, now)
		}
		if now.Sub(unserved[kind]) > stallPatience && !a.StallAlerted {
			unserved[kind] = now.Add(24 * time.Hour) // once a day is enough
			a.notice(Notice{
				Summary: fmt.Sprintf("requests of the kind %q are waiting, and no running worker has that kind", kind),
				Cause:   unknownKind,
			}, now)
		}
	}
	a.unservedSince = unserved
}

func (a *Admission) moved(now time.Time) { a.MovedAt, a.StallAlerted = now, false }

func (s *usedSlot) runsWell(p *Pace, now time.Time) bool {
	return s.Started && !s.Unreadable && !s.overdue(p, now)
}

// noticeStarving alerts when high priority has taken most of the plan for long, and nothing below it has been sent.
func (a *Admission) noticeStarving(now time.Time) {
	starves := false
	for l := range a.lines.rotas {
		starves = starves || (l.Priority != request.High && a.sendable(l) && a.holdOn(l, a.fleet.Replicas) == nil)
	}
	if !starves || a.Bottleneck == "" || !a.highTakesMost || a.StarvedSince.IsZero() {
		a.StarvedSince = now
	} else if a.highSentAt.Sub(a.StarvedSince) > stallPatience {
		a.notice(Notice{
			Summary: fmt.Sprintf("requests of high priority have taken nearly every turn for %s, so the others wait",
				stallPatience),
			Cause: Cause{
				Code:   "starved",
				Remedy: "`sumeqctl status` shows the backlogs. Pause the work that is not urgent, or lower its caller's --max-priority.",
			},
			Ongoing: true,
		}, now)
	}
}

// noticeStall alerts once when requests wait, and no job runs or ends.
// A pause or a hold, which has had its own alert, explains that.
func (a *Admission) noticeStall(now time.Time) {
	waits := slices.ContainsFunc(a.fleet.Queued, func(p request.Priority) bool { return !slices.Contains(a.fleet.Paused, p) })
	if !waits || a.MovedAt.IsZero() || slices.ContainsFunc(a.inOrder, func(s *usedSlot) bool { return s.runsWell(a.pace(s.Line), now) }) {
		a.moved(now)
	}
	if a.StallAlerted || now.Sub(a.MovedAt) < stallPatience/2 {
		return
	}
	line, unheld := a.firstUnheldLine()
	if a.Gap.FailureAlerted || (len(a.Holds)+len(a.Capped)+len(a.estimates.failed)+len(a.fleet.PausedAccounts) > 0 && !unheld) {
		a.moved(now) // so that work has time to start when the explanation ends
	}
	if now.Sub(a.MovedAt) < stallPatience {
		return
	}
	a.StallAlerted = true
	a.alerts = append(a.alerts, Alert{
		Event: Noticed, At: now, Hold: Hold{Cause: Cause{Code: "stalled", Remedy: "Run `sumeqctl status`."}},
		Summary: fmt.Sprintf("requests are waiting, and nothing has moved for %s: %s",
			stallPatience, a.WhyWaiting(line, a.fleet.Replicas, a.fleet.PausedAccounts, now)),
	})
}

// firstUnheldLine returns the longest unserved of the lines that no pause or hold covers.
func (a *Admission) firstUnheldLine() (first Line, found bool) {
	var turn int64
	for l, line := range a.lines.byName {
		paused := slices.Contains(a.fleet.Paused, l.Priority) || slices.ContainsFunc(l.Accounts(), a.fleet.PausedAccounts.Has)
		if !paused && a.holdOn(l, a.fleet.Replicas) == nil && (!found || line.turn < turn) {
			first, turn, found = l, line.turn, true
		}
	}
	return first, found
}
