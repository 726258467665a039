package admission

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/sumeq/sumeq/internal/retrypolicy"
	"github.com/sumeq/sumeq/request"
)

// Sume answers a machine few estimates, so they are paced like sends, and the caller that has had the fewest goes first.

const (
	estimatesPerMinute = 120
	// A caller with fewer than fewEstimates in about the last minute does not wait for the pace.
	fewEstimates = 4
	// askedAtOnce bounds a caller's estimates that are under way.
	askedAtOnce = 4
	// longestEstimateWait bounds the pause after a failure, and estimatePatience is how long those may go on with no alert.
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
	budget Budget
	// wanted has each caller's lines, next first. It still lists some that no longer wait.
	wanted map[string][]*asideLine
	recent recents
	// open is by price key.
	open map[string]*inquiry
}

// An inquiry is an estimate that is under way, or that has failed and is to be asked for again.
type inquiry struct {
	line Line
	// retryAt is zero while it is under way.
	retryAt, since time.Time
	failures       int
}

func newEstimates() estimates {
	return estimates{
		budget: Budget{Trust: 1, ceiling: estimatesPerMinute},
		wanted: map[string][]*asideLine{}, recent: recents{}, open: map[string]*inquiry{},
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

// Questions returns the estimates to ask for now. Each must come back as an Estimate.
func (a *Admission) Questions(now time.Time) (questions []Question) {
	e := &a.estimates
	for len(e.wanted) > 0 {
		callers := slices.DeleteFunc(slices.Collect(maps.Keys(e.wanted)), func(caller string) bool { return !a.mayAsk(caller, now) })
		if len(callers) == 0 {
			break
		}
		caller := slices.MinFunc(callers, func(x, y string) int { return cmp.Or(cmp.Compare(e.recent[x], e.recent[y]), cmp.Compare(x, y)) })
		line := e.wanted[caller][0]
		if e.wanted[caller] = e.wanted[caller][1:]; len(e.wanted[caller]) == 0 {
			delete(e.wanted, caller)
		}
		key := line.obstacle.priceKey
		q := cmp.Or(e.open[key], &inquiry{line: line.Line, retryAt: now, since: now})
		if a.aside.byName[line.Line] != line || q.retryAt.IsZero() || now.Before(q.retryAt) {
			continue // the answer, or the time for another try, brings it back
		}
		q.retryAt, e.open[key] = time.Time{}, q
		e.recent[caller]++
		e.budget.Spend(now)
		questions = append(questions, Question{ID: line.ID, Key: key})
	}
	return questions
}

func (a *Admission) mayAsk(caller string, now time.Time) bool {
	e, underWay := &a.estimates, 0
	if e.budget.NextAt(now, e.recent[caller] < fewEstimates).After(now) {
		return false
	}
	for _, q := range e.open {
		if q.line.Caller == caller && q.retryAt.IsZero() {
			underWay++
		}
	}
	return underWay < askedAtOnce
}

func (a *Admission) estimated(news Estimate, now time.Time) {
	e, refusal := &a.estimates, news.Answer.Refusal
	q := e.open[news.Key]
	if refusal != nil && refusal.Effect == retrypolicy.Throttle {
		e.budget.PausedUntil = refusal.Until
	}
	switch {
	case news.Void:
	case refusal == nil:
		a.Prices.estimated(news.Key, news.Cents, now)
	case a.Prices.known[news.Key].Cents != nil: // an old price serves, since sends at it start with one
		a.Prices.estimated(news.Key, nil, now)
	case q != nil:
		a.estimateFailed(q, *refusal, now)
		return
	}
	delete(e.open, news.Key)
	a.bringBackAll(obstacle{sort: estimate, priceKey: news.Key})
}

func (a *Admission) estimateFailed(q *inquiry, r Refusal, now time.Time) {
	q.failures++
	backoff := min(time.Second<<min(q.failures-1, 10), longestEstimateWait)
	if q.retryAt = now.Add(a.settings.Haste.Of(backoff)); r.Effect == retrypolicy.Throttle || r.Until.After(q.retryAt) {
		q.retryAt = r.Until
	}
	if now.Sub(q.since) > a.settings.Haste.Of(estimatePatience) {
		a.notice(Notice{
			Summary: fmt.Sprintf("Sume gives no estimate for %s (%s, request_id %q), so requests under a cap wait for their price",
				q.line.modelName(), r.Code, r.RequestID),
			Cause:   Cause{Status: r.Status, Code: "estimate_failing", Remedy: "Check Sume's status. The estimate is asked for again by itself."},
			Ongoing: true, About: q.line.Caller,
		}, now)
	}
}

// retryEstimates lets the lines ask again whose estimate has failed, and forgets the failures that no line waits for.
func (a *Admission) retryEstimates(now time.Time) {
	open := a.estimates.open
	if len(open) == 0 {
		return
	}
	for _, key := range slices.Sorted(maps.Keys(open)) {
		if q := open[key]; !q.retryAt.IsZero() && now.Sub(q.retryAt) > 2*estimatePatience {
			delete(open, key)
		} else if !q.retryAt.IsZero() && !now.Before(q.retryAt) {
			a.bringBackAll(obstacle{sort: estimate, priceKey: key})
		}
	}
}

// nextQuestionAt is when the pace allows the next estimate. It is zero unless one waits for that.
func (a *Admission) nextQuestionAt(now time.Time) time.Time {
	if at := a.estimates.budget.NextAt(now, false); len(a.estimates.wanted) > 0 && at.After(now) {
		return at
	}
	return time.Time{}
}
