package admission

import (
	"slices"
	"time"
)

// reportedFor is how long a fault that is reported again and again counts as going on, after the last report.
const reportedFor = 90 * time.Second

// A Warning is an alert whose cause goes on, and holds no work. It names no request and no caller.
type Warning struct {
	Code   string `json:"code"`
	Remedy string `json:"remedy"`
}

// warn shows a cause as a warning until a time. It is shown for at least one Tick.
func (a *Admission) warn(cause Cause, until time.Time) {
	if !slices.ContainsFunc(a.Warnings, func(w Warning) bool { return w.Code == cause.Code }) {
		a.Warnings = append(a.Warnings, Warning{cause.Code, cause.Remedy})
	}
	a.warnedUntil[cause.Code] = until
}

// reviewWarnings must come last in a Tick, which renews the warnings that the dispatcher can see for itself.
func (a *Admission) reviewWarnings(now time.Time) {
	if a.Gap.FailureAlerted {
		a.warn(listUnreadable, now)
	}
	if a.Balance.Low && now.Sub(a.Balance.ReadAt) < balanceLife {
		a.warn(lowBalance, now)
	}
	a.Warnings = slices.DeleteFunc(a.Warnings, func(w Warning) bool { return now.After(a.warnedUntil[w.Code]) })
}
