package admission

import (
	"fmt"
	"slices"
	"time"
)

// Redis can lose its latest writes in a failover, and hours of them when it is restored from a backup. The records
// then show requests as unsent that already have a job. A dispatcher cannot tell from the data alone, so each new
// one has Sume's job list searched for jobs that were made after its predecessor's last save.

const (
	// longSilence is the age of the data from which it may be an old backup.
	longSilence = time.Minute
	// After a shorter silence, sends wait for the search for briefPatience, and it is given up after briefTries.
	briefPatience = 2 * time.Second
	briefTries    = time.Minute
	// searchPatience is how long sends may wait for a search that fails before a person is told.
	searchPatience = 30 * time.Second
)

// A Gap is a time in which Redis may have lost writes, and which has not been cleared yet. The zero Gap is none.
type Gap struct {
	// From is the last sign of life in the data, and Until when a dispatcher started again.
	From  time.Time `json:"from"`
	Until time.Time `json:"until"`
	Stage GapStage  `json:"stage"`
	// FailureAlerted means that a person has been told that the search fails.
	FailureAlerted bool `json:"stuck"`
}

// A GapStage says what is to be done about a Gap.
type GapStage string

// The stages.
const (
	BriefGap   GapStage = "brief"   // adopt the lost jobs, and go on
	LongGap    GapStage = "long"    // send nothing, and hold if there are lost jobs
	HeldGap    GapStage = "held"    // wait for a person
	ResumedGap GapStage = "resumed" // send nothing until the lost jobs are adopted
)

// NeedsSearch reports whether the job list is yet to be searched.
func (g Gap) NeedsSearch() bool { return g.Stage != "" && g.Stage != HeldGap }

func (g Gap) stopsSends(now time.Time) bool {
	return g.Stage != "" && (g.Stage != BriefGap || now.Sub(g.Until) < briefPatience)
}

// A GapSearch is the result of searching the job list for a Gap.
type GapSearch struct {
	// Stage is the one that the search was made for.
	Stage GapStage `json:"stage"`
	// Unsent counts the jobs whose record had no trace of their send, and Unrecorded those with no record.
	Unsent     int `json:"unsent"`
	Unrecorded int `json:"unrecorded"`
	// Failure is why the list could not be read. Hopeless means that it never can be with this key.
	Failure  *Cause `json:"failure,omitzero"`
	Hopeless bool   `json:"hopeless,omitzero"`
}

// AdoptsAtOnce reports whether the lost jobs are to be adopted now. An old backup stays
// as it is, so that `sumeqctl reconcile` can show a person what was lost.
func (s GapSearch) AdoptsAtOnce() bool { return s.Stage != LongGap || s.Unsent+s.Unrecorded == 0 }

// NoteEmptyRedis tells a person that a Redis which had data has none.
func (a *Admission) NoteEmptyRedis(now time.Time) {
	a.notice(Notice{
		Summary: "Redis has turned up empty under running workers: its requests, callers, caps and books are gone",
		Cause: Cause{
			Code:   "redis_empty",
			Remedy: "Restore a backup. Without one, run `sumeqctl reconcile --adopt` before requests are enqueued again, so that none is bought twice.",
		},
	}, now)
}

// NoteSilence opens a Gap for a new dispatcher. aliveAt is the last sign of life in the data, or zero if there is no data.
func (a *Admission) NoteSilence(aliveAt, now time.Time) {
	long := now.Sub(aliveAt) > longSilence
	if firstDispatcher := a.SavedAt.IsZero(); aliveAt.IsZero() || (firstDispatcher && !long) {
		return
	}
	if a.Gap.Stage == "" {
		a.Gap = Gap{From: aliveAt, Stage: BriefGap}
	}
	a.Gap.Until = now
	if a.Gap.Stage == BriefGap && long {
		a.Gap.Stage = LongGap
	}
}

func (a *Admission) gapSearched(s GapSearch, now time.Time) {
	lost := fmt.Sprintf("Sume has %d job(s) whose records show no send, and %d with no record", s.Unsent, s.Unrecorded)
	switch {
	case s.Stage != a.Gap.Stage:
	case s.Failure != nil:
		a.gapSearchFailed(s, now)
	case s.Unsent+s.Unrecorded == 0 || s.Stage == ResumedGap:
		a.Gap = Gap{}
	case s.Stage == LongGap:
		a.Gap.Stage, a.Gap.FailureAlerted = HeldGap, false
		a.open(Hold{Reason: Restored, EndsBy: Resumed, Cause: Cause{
			Code: "old_backup",
			Remedy: fmt.Sprintf("Redis's data ends at %s, but %s, so cancels may be lost too. "+
				"Run `sumeqctl reconcile --adopt`, repeat the cancels since then, and run `sumeqctl resume`.", a.Gap.From.UTC().Format(time.RFC3339), lost),
		}}, now, now)
	default:
		a.Gap = Gap{}
		a.notice(Notice{
			Summary: "Redis has lost its latest writes: " + lost + ". They have been adopted, so none is bought again",
			Cause:   Cause{Code: "writes_lost", Remedy: "Repeat the enqueues and cancels of the last minute."},
		}, now)
	}
}

func (a *Admission) gapSearchFailed(s GapSearch, now time.Time) {
	waited, cause := now.Sub(a.Gap.Until), *s.Failure
	problem := fmt.Sprintf("Sume's job list cannot be read (%s, request_id %q), so it is not known whether Redis is an old backup", cause.Code, cause.RequestID)
	cause.Code = "list_unreadable"
	switch keyHeld := slices.ContainsFunc(a.Holds, func(h *Hold) bool { return h.Reason == Key }); {
	case s.Stage == BriefGap:
		if s.Hopeless || waited > briefTries {
			a.Gap = Gap{}
		}
	case s.Hopeless:
		a.Gap, cause.Remedy = Gap{}, "Sends go on. Use a key that may list jobs."
		a.notice(Notice{Summary: problem, Cause: cause}, now)
	case waited > searchPatience && !a.Gap.FailureAlerted && !keyHeld:
		a.Gap.FailureAlerted, cause.Remedy = true, "Nothing is sent until it can be read. If Redis was not restored, `sumeqctl resume` skips the check."
		a.notice(Notice{Summary: problem, Cause: cause}, now)
	}
}

// resumed lifts the holds that wait for a person.
func (a *Admission) resumed(now time.Time) {
	switch {
	case a.Gap.FailureAlerted:
		a.Gap = Gap{}
	case a.Gap.Stage == LongGap || a.Gap.Stage == HeldGap:
		a.Gap.Stage, a.Gap.Until = ResumedGap, now
	}
	for _, h := range slices.Clone(a.Holds) {
		if h.Reason.WaitsForPerson() {
			a.lift(h, true, now)
		}
	}
}
