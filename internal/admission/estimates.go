package admission

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/sumeq/sumeq/internal/base/when"
	"github.com/sumeq/sumeq/internal/retrypolicy"
	"github.com/sumeq/sumeq/request"
)

// Sume answers a machine few estimates, so they are paced like sends, and the caller that has
// had the fewest goes first.

const (
	estimatesPerMinute = 120
	// A caller with fewer than fewEstimates in about the last minute does not wait for the pace.
	fewEstimates = 4
	// askedAtOnce bounds a caller's estimates that are under way.
	askedAtOnce = 4
	// longestEstimateWait bounds the pause after a failure, and estimatePatience is how long
	// those may go on with no alert.
	longestEstimateWait, estimatePatience = 30 * time.Second, time.Minute
)

// A Question asks for the price of one request.
type Question struct {
	ID string
	// Key is the one that the answer is kept under.
	Key string
}

// An Estimate answers a Question.
type Estimate struct {
	Key string `json:"key"`
	// Answer's refusal is that of a fault which may pass.
	Answer Answer `json:"answer"`
	// Cents is nil if the model is not in Sume's catalog, or after a refusal.
	Cents *int64 `json:"cents"`
	// Void means that the request has ended or changed, so nothing was learned.
	Void bool `json:"void,omitzero"`
}

type estimates struct {
	// wanted has each caller's lines, next first. It still lists some that no longer wait.
	wanted map[string][]*asideLine
	// asking has the line that each estimate under way is for, by price key.
	asking map[string]Line
	failed map[Line]*failedEstimate
}

// A failedEstimate is a line's run of failures. It is the line's own, since its first request may be the cause.
type failedEstimate struct {
	count          int
	since, retryAt time.Time
}

func newEstimates() estimates {
	return estimates{
		wanted: map[string][]*asideLine{}, asking: map[string]Line{}, failed: map[Line]*failedEstimate{},
	}
}

func (e *estimates) want(line *asideLine) {
	lines := e.wanted[line.Line.Caller]
	if line.Line.Priority == request.High {
		e.wanted[line.Line.Caller] = slices.Insert(lines, 0, line)
	} else {
		e.wanted[line.Line.Caller] = append(lines, line)
	}
}

// mustWait reports whether the line's last failure is too recent for another try.
func (e *estimates) mustWait(l Line) bool { return e.failed[l] != nil && !e.failed[l].retryAt.IsZero() }

// Questions returns the estimates to ask for now. Each must come back as an Estimate.
func (a *Admission) Questions(now time.Time) (questions []Question) {
	e := &a.estimates
	for len(e.wanted) > 0 {
		callers := slices.DeleteFunc(slices.Collect(maps.Keys(e.wanted)), func(caller string) bool { return !a.mayAsk(caller, now) })
		if len(callers) == 0 {
			break
		}
		caller := slices.MinFunc(callers, func(x, y string) int { return cmp.Or(cmp.Compare(a.Askers[x], a.Askers[y]), cmp.Compare(x, y)) })
		line := e.wanted[caller][0]
		if e.wanted[caller] = e.wanted[caller][1:]; len(e.wanted[caller]) == 0 {
			delete(e.wanted, caller)
		}
		key := line.obstacle.priceKey
		if _, asked := e.asking[key]; asked || a.aside.byName[line.Line] != line || e.mustWait(line.Line) {
			continue // the answer, or the end of its wait, brings it back
		}
		e.asking[key] = line.Line
		a.Askers[caller]++
		a.Estimates.Spend(now)
		questions = append(questions, Question{ID: line.ID, Key: key})
	}
	return questions
}

// mayAsk lets a caller that has asked little, or clearly less than another, use what the budget keeps for urgent calls.
// It may not catch up in full that way, or two floods would leave nothing for a third caller.
func (a *Admission) mayAsk(caller string, now time.Time) bool {
	e := &a.estimates
	underWay := count(slices.Collect(maps.Values(e.asking)), func(l Line) bool { return l.Caller == caller })
	most := slices.Max(append(slices.Collect(maps.Values(a.Askers)), 0))
	return underWay < askedAtOnce && !a.Estimates.NextAt(now, a.Askers[caller] < max(fewEstimates, most*3/4)).After(now)
}

func (a *Admission) estimated(news Estimate, now time.Time) {
	e, refusal, waitedFor := &a.estimates, news.Answer.Refusal, obstacle{sort: estimate, priceKey: news.Key}
	line, asked := e.asking[news.Key]
	delete(e.asking, news.Key)
	if refusal != nil && refusal.Effect == retrypolicy.Throttle {
		a.Estimates.PausedUntil = refusal.Until
	}
	switch {
	case news.Void:
	case refusal == nil:
		a.Prices.estimated(news.Key, news.Cents, now)
	case a.Prices.known[news.Key].Cents != nil: // an old price serves, since sends at it start with one
		a.Prices.estimated(news.Key, nil, now)
	case asked:
		a.estimateFailed(line, *refusal, now)
		others := slices.DeleteFunc(slices.Collect(maps.Values(a.aside.behind[waitedFor])), func(l *asideLine) bool { return e.mustWait(l.Line) })
		if len(others) > 0 {
			e.want(slices.MinFunc(others, (*asideLine).compare))
		}
		return
	}
	delete(e.failed, line)
	a.bringBackAll(waitedFor)
}

func (a *Admission) estimateFailed(l Line, r Refusal, now time.Time) {
	f := cmp.Or(a.estimates.failed[l], &failedEstimate{since: now})
	backoff := min(time.Second<<min(f.count, 10), longestEstimateWait)
	f.count, f.retryAt, a.estimates.failed[l] = f.count+1, when.Later(now.Add(a.settings.Haste.Of(backoff)), r.Until), f
	if now.Sub(f.since) > a.settings.Haste.Of(estimatePatience) {
		a.notice(Notice{
			Summary: fmt.Sprintf("Sume gives no estimate for %s (%s, request_id %q), so requests under a cap wait for their price",
				l.modelName(), r.Code, r.RequestID),
			Cause:   Cause{Status: r.Status, Code: "estimate_failing", Remedy: "Check Sume's status. The estimate is asked for again by itself."},
			Ongoing: true, About: l.Caller,
		}, now)
	}
}

// retryEstimates lets the lines ask again whose wait after a failure is over, and forgets
// those that need no price any more.
func (a *Admission) retryEstimates(now time.Time) {
	var due []*asideLine
	for l, f := range a.estimates.failed {
		switch line := a.aside.byName[l]; {
		case f.retryAt.After(now):
		case line == nil || line.obstacle.sort != estimate:
			delete(a.estimates.failed, l)
		case !f.retryAt.IsZero():
			f.retryAt, due = time.Time{}, append(due, line)
		}
	}
	slices.SortFunc(due, (*asideLine).compare)
	for _, line := range due {
		a.estimates.want(line)
	}
}

// nextQuestionAt is when the pace allows the next estimate. It is zero unless one waits for that.
func (a *Admission) nextQuestionAt(now time.Time) time.Time {
	if at := a.Estimates.NextAt(now, false); len(a.estimates.wanted) > 0 && at.After(now) {
		return at
	}
	return time.Time{}
}
