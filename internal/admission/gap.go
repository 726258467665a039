package admission

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/sumeq/sumeq/internal/base/usd"
)

// Redis can lose its latest writes in a failover, hours of them when it is restored from a backup, or everything. The
// records then show requests as unsent that already have a job. A dispatcher cannot tell from the data alone, so each
// new one has Sume's job list searched for jobs that were made after its predecessor's last save.

const (
	// ListLag is how long a new job may be missing from Sume's list. Sume publishes no figure.
	ListLag = 12 * time.Second
	// longSilence is the age of the data from which it may be a backup. From oldBackup on it probably is one,
	// if Redis has restarted and no worker was stopped.
	longSilence, oldBackup = time.Minute, 10 * time.Minute
	// With no sign of a loss, sends wait for the search for briefPatience, and it is given up after briefTries.
	briefPatience = 2 * time.Second
	briefTries    = time.Minute
	// searchPatience is how long sends may wait for a search that fails before a person is told.
	searchPatience = 30 * time.Second
)

// A Silence is what a new dispatcher finds.
type Silence struct {
	// AliveAt is the last sign of life in the data, or zero if there is no data.
	AliveAt time.Time
	// RedisSince is when Redis started, or zero if it does not say.
	RedisSince time.Time
	// Resigned means that the last dispatcher in the data was stopped in good order.
	Resigned bool
	// Unused means that no dispatcher has saved in this Redis, and no record has a job.
	// Wiped adds that this replica has seen one save.
	Unused, Wiped bool
}

// A Gap is a time in which Redis may have lost writes, and which has not been cleared yet. The zero Gap is none.
type Gap struct {
	// From is the last sign of life in the data, and Until when a dispatcher started again.
	From  time.Time `json:"from"`
	Until time.Time `json:"until"`
	Stage GapStage  `json:"stage"`
	// SearchAt is when the list will show the last job that a loss can have hidden.
	// It is zero while there is no sign of one.
	SearchAt time.Time `json:"search_at,omitzero"`
	// WholeList means that Redis knows no job, so the jobs before From are lost too.
	WholeList bool `json:"whole_list,omitzero"`
	// Emptied says how Redis is known to have lost everything, until a person has been told.
	// That waits for the search, which shows what the lost jobs cost.
	Emptied string `json:"emptied,omitzero"`
	// OldBackup means that a person is needed even if no job is lost, since cancels leave no trace at Sume.
	OldBackup bool `json:"old_backup,omitzero"`
	// FailureAlerted means that a person has been told that the search fails.
	FailureAlerted bool `json:"stuck"`
}

// A GapStage says what is to be done about a Gap.
type GapStage string

// The stages.
const (
	BriefGap   GapStage = "brief"   // adopt the lost jobs, and go on
	LongGap    GapStage = "long"    // hold if there are lost jobs
	HeldGap    GapStage = "held"    // wait for a person
	ResumedGap GapStage = "resumed" // send nothing until the lost jobs are adopted
)

// NeedsSearch reports whether the job list is to be searched now.
func (g Gap) NeedsSearch(now time.Time) bool {
	return g.Stage != "" && g.Stage != HeldGap && !now.Before(g.SearchAt)
}

// Routine reports whether nothing but a change of dispatcher is known to have happened.
func (g Gap) Routine() bool { return g.Stage == BriefGap && g.SearchAt.IsZero() && !g.WholeList }

func (g Gap) stopsSends(now time.Time) bool {
	return g.Stage != "" && (!g.Routine() || now.Sub(g.Until) < briefPatience)
}

// A GapSearch is the result of searching the job list for a Gap.
type GapSearch struct {
	// Stage is the one that the search was made for, and Began when it began.
	Stage GapStage  `json:"stage"`
	Began time.Time `json:"began"`
	// Unsent counts the jobs since Gap.From whose record had no trace of their send, and
	// Unrecorded those with no record.
	Unsent     int `json:"unsent"`
	Unrecorded int `json:"unrecorded"`
	// Earlier counts the lost jobs from before that.
	Earlier int `json:"earlier,omitzero"`
	// UnrecordedCents is what the jobs with no record cost.
	UnrecordedCents int64 `json:"unrecorded_cents,omitzero"`
	// MayBeReplaced means that a job with no record is younger than a request that waits. It may be that request's own,
	// bought with an input that has replaced the one in the record.
	MayBeReplaced bool `json:"may_be_replaced,omitzero"`
	// Failure is why the list could not be read. Hopeless means that it never can be with this key.
	Failure  *Cause `json:"failure,omitzero"`
	Hopeless bool   `json:"hopeless,omitzero"`
}

// NeedsPerson is the verdict on a loss. If it is false, the lost jobs are to be adopted at once.
// Otherwise the data stays as it is, so that `sumeqctl reconcile` can show a person what was lost.
func (g Gap) NeedsPerson(s GapSearch) bool {
	return g.Stage != ResumedGap && (g.OldBackup || s.MayBeReplaced || (g.Stage == LongGap && s.Unsent+s.Unrecorded > 0))
}

// NoteSilence opens a Gap for a new dispatcher.
func (a *Admission) NoteSilence(s Silence, now time.Time) {
	g, aliveAt, lag := &a.Gap, cmp.Or(s.AliveAt, now), a.settings.Haste.Of(ListLag)
	if g.Stage == "" {
		*g = Gap{From: aliveAt, Stage: BriefGap, WholeList: s.Unused}
	}
	g.Until = now
	if g.Stage == BriefGap && now.Sub(aliveAt) > longSilence {
		g.Stage = LongGap
		a.moved(now) // a fleet that was down has not stalled
		a.StarvedSince = now
	}
	if restarted := !s.Unused && s.RedisSince.After(aliveAt); restarted {
		g.SearchAt = s.RedisSince.Add(lag)
		g.OldBackup = g.OldBackup || (!s.Resigned && now.Sub(aliveAt) > oldBackup)
	}
	if s.Wiped {
		g.SearchAt, g.Emptied = now.Add(lag), "Redis has turned up empty under running workers"
	}
}

func (a *Admission) noticeEmptyRedis(s GapSearch, now time.Time) {
	summary := a.Gap.Emptied + ": its requests, callers, caps and books are gone"
	if s.UnrecordedCents > 0 {
		summary += ". Sume has jobs with no record. " + CapRisk(s.UnrecordedCents)
	}
	a.Gap.Emptied = ""
	a.notice(Notice{
		Summary: summary,
		Cause: Cause{
			Code: "redis_empty",
			Remedy: "Restore a backup, or set the callers and caps again and repeat the enqueues. " +
				"The workers adopt the jobs in Sume's list, so a request with the same id and input is not bought again.",
		},
	}, now)
}

func (s GapSearch) String() string {
	text := fmt.Sprintf("Sume has %d job(s) whose records show no send, and %d with no record", s.Unsent, s.Unrecorded)
	if s.UnrecordedCents > 0 {
		text += ". " + CapRisk(s.UnrecordedCents)
	}
	return text
}

// CapRisk says what jobs with no record, which cost that much, mean for the caps.
func CapRisk(cents int64) string {
	return fmt.Sprintf("Until those are enqueued again, a caller's or a batch's cap can be passed by up to %s", usd.Format(cents))
}

func (a *Admission) gapSearched(s GapSearch, now time.Time) {
	g, lost := &a.Gap, s.Unsent+s.Unrecorded
	trustedAt := g.Until.Add(a.settings.Haste.Of(ListLag))
	if g.Emptied != "" && (s.Failure != nil || g.NeedsPerson(s) || !s.Began.Before(g.SearchAt)) {
		a.noticeEmptyRedis(s, now)
	}
	switch {
	case s.Stage != g.Stage || g.Stage == HeldGap:
	case g.NeedsPerson(s) && (s.Failure == nil || s.Hopeless):
		a.holdRestored(s, now)
	case s.Failure != nil:
		a.gapSearchFailed(s, now)
	case s.Began.Before(g.SearchAt): // the list may not have shown the latest jobs yet
	case g.WholeList && g.SearchAt.IsZero() && lost+s.Earlier > 0: // this Redis is not the first, so search again once the list has caught up
		g.SearchAt = trustedAt
		g.Emptied = fmt.Sprintf("Redis knows none of the %d job(s) that sumeq has at Sume", lost+s.Earlier)
	case lost == 0 || g.Stage == ResumedGap || g.WholeList:
		*g = Gap{}
	default:
		*g = Gap{}
		a.notice(Notice{
			Summary: fmt.Sprintf("Redis has lost its latest writes: %s. The jobs have been adopted, so none is bought again", s),
			Cause:   Cause{Code: "writes_lost", Remedy: "Repeat the enqueues and cancels of the last minute."},
		}, now)
	}
}

func (a *Admission) holdRestored(s GapSearch, now time.Time) {
	found := "workers were running in it"
	if s.Unsent+s.Unrecorded > 0 {
		found = s.String()
	}
	remedy := fmt.Sprintf("Redis's data ends at %s, but %s. Repeat the enqueues, replacements and cancels since then, "+
		"in any order, and resume (`sumeqctl resume`).", a.Gap.From.UTC().Format(time.RFC3339), found)
	if s.MayBeReplaced {
		remedy += " A request whose replacement is not repeated first is bought a second time."
	}
	a.Gap.Stage, a.Gap.FailureAlerted = HeldGap, false
	a.open(Hold{Reason: Restored, EndsBy: Resumed, Cause: Cause{Code: "old_backup", Remedy: remedy}}, now, now)
}

var listUnreadable = Cause{
	Code:   "list_unreadable",
	Remedy: "Nothing is sent until it can be read. If Redis was not restored, `sumeqctl resume` skips the check.",
}

func (a *Admission) gapSearchFailed(s GapSearch, now time.Time) {
	waited, cause := now.Sub(a.Gap.Until), *s.Failure
	problem := fmt.Sprintf("Sume's job list cannot be read (%s, request_id %q), so it is not known whether Redis is an old backup", cause.Code, cause.RequestID)
	cause.Code = listUnreadable.Code
	switch keyHeld := slices.ContainsFunc(a.Holds, func(h *Hold) bool { return h.Reason == Key }); {
	case a.Gap.Routine():
		if s.Hopeless || waited > briefTries {
			a.Gap = Gap{}
		}
	case s.Hopeless:
		a.Gap, cause.Remedy = Gap{}, "Sends go on. Use a key that may list jobs."
		a.notice(Notice{Summary: problem, Cause: cause}, now)
	case waited > searchPatience && !a.Gap.FailureAlerted && !keyHeld:
		a.Gap.FailureAlerted, cause.Remedy = true, listUnreadable.Remedy
		a.notice(Notice{Summary: problem, Cause: cause}, now)
	}
}

// resumed lifts the holds that wait for a person.
func (a *Admission) resumed(now time.Time) {
	a.resumeGap(now)
	for _, h := range slices.Clone(a.Holds) {
		if h.Reason.WaitsForPerson() {
			a.lift(h, true, now)
		}
	}
}

// resumedOne lifts one of them, and the narrower ones that it stands for.
func (a *Admission) resumedOne(id string, now time.Time) {
	i := slices.IndexFunc(a.Holds, func(h *Hold) bool { return h.Status().ID == id })
	if i < 0 {
		return
	}
	named := a.Holds[i]
	if named.Reason == Restored {
		a.resumeGap(now)
	}
	for _, h := range slices.Clone(a.Holds) {
		if h.Reason == named.Reason && named.Scope.contains(h.Scope) {
			a.lift(h, true, now)
		}
	}
}

func (a *Admission) resumeGap(now time.Time) {
	switch {
	case a.Gap.FailureAlerted:
		a.Gap = Gap{}
	case a.Gap.Stage == LongGap || a.Gap.Stage == HeldGap:
		a.Gap.Stage, a.Gap.Until = ResumedGap, now
	}
}
