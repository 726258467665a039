package admission

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/sumeq/sumeq/internal/base/when"
	"github.com/sumeq/sumeq/internal/retrypolicy"
)

const (
	// sumesWindow is the length of Sume's rate limit window, in seconds. A longer reset is a fluke.
	sumesWindow = 60.0
	// windowSlack allows for the time between a grant and its call's arrival at Sume.
	windowSlack = 1.01
	// cautiousGap is the seconds between calls while the limit is in doubt.
	cautiousGap = 1.0
	// urgentShare of the budget is kept for high priority and cancels.
	urgentShare = 0.02
	// logStep rounds the times in the log up, which keeps it short.
	logStep = 250 * time.Millisecond
	// guessLife is how long a limit that was only guessed is kept to.
	guessLife = 5 * time.Minute
)

// Rate is a reply's ratelimit headers. It is zero when the reply had none.
type Rate struct {
	Limit     int `json:"limit"`
	Remaining int `json:"remaining"`
	// Reset is in seconds from the reply.
	Reset float64 `json:"reset"`
}

// A Budget paces calls so that they stay within one of Sume's rate limits. It logs its
// own calls over one window, which is safe whether Sume's window is fixed or sliding.
// The zero Budget knows no limit, and sends its first calls one at a time.
type Budget struct {
	// Log counts the calls of each moment, as pairs of Unix milliseconds and a count, oldest first.
	Log [][2]int64 `json:"log"`
	// LastRate is the newest Rate, LastRateAt the time of its call, and ResetAt the time of its reset.
	LastRate   Rate      `json:"told"`
	LastRateAt time.Time `json:"told_at"`
	ResetAt    time.Time `json:"reset_at"`
	// Window is the longest reset seen, in seconds.
	Window float64 `json:"window"`
	// Foreign is how much of the window others who share the key have used.
	Foreign int `json:"foreign"`
	// Guess stands in for the limit until GuessUntil, when Sume names none.
	Guess      int       `json:"guess"`
	GuessUntil time.Time `json:"guess_until"`
	// PausedUntil is the end of the wait after a 429, and Throttles counts the 429s since a call last succeeded.
	PausedUntil time.Time `json:"paused_until"`
	Throttles   int       `json:"throttles"`
	// Trust shrinks the gap between calls. At 0 the gap is cautiousGap, and at 1 there is none.
	Trust      float64   `json:"trust"`
	LastCallAt time.Time `json:"last_call_at"`
	// PacedUntil is the earliest time for the next call that is not urgent.
	PacedUntil time.Time `json:"paced_until"`

	// ceiling is the operator's limit for a minute, or 0.
	ceiling int
}

func (b *Budget) windowSeconds() float64 { return cmp.Or(b.Window, sumesWindow) }

func (b *Budget) window() time.Duration { return seconds(b.windowSeconds() * windowSlack) }

// limit is the calls that the fleet may make in a window, or 0 if no limit is known.
func (b *Budget) limit(now time.Time) int {
	limit := b.LastRate.Limit
	if limit == 0 && now.Before(b.GuessUntil) {
		limit = b.Guess
	}
	if b.ceiling > 0 {
		ceiling := max(1, int(float64(b.ceiling)*b.windowSeconds()/60))
		return min(cmp.Or(limit, ceiling), ceiling)
	}
	return limit
}

// used counts our calls since the start of the window that ends at the given time, and says when the oldest leaves it.
func (b *Budget) used(end time.Time) (calls int, oldestLeaves time.Time) {
	start := end.Add(-b.window()).UnixMilli()
	oldestLeaves = end.Add(b.window())
	for _, entry := range slices.Backward(b.Log) {
		if entry[0] > start && entry[1] > 0 {
			calls, oldestLeaves = calls+int(entry[1]), time.UnixMilli(entry[0]).Add(b.window())
		}
	}
	return calls, oldestLeaves
}

// keptForUrgent is how many of a window's calls this one must leave. An urgent call leaves none.
func keptForUrgent(limit int, urgent bool) int {
	if urgent || limit < 10 {
		return 0
	}
	return max(1, int(float64(limit)*urgentShare))
}

// NextAt is the earliest time at which a call may go.
func (b *Budget) NextAt(now time.Time, urgent bool) time.Time {
	at := when.Later(b.PausedUntil, b.LastCallAt.Add(seconds(cautiousGap*(1-b.Trust))))
	limit := b.limit(now)
	if limit == 0 {
		return at
	}
	used, oldestLeaves := b.used(now)
	keep := keptForUrgent(limit, urgent)
	// Remaining is slightly stale, so it stops ordinary calls only when it has fallen to half
	// of what is kept for urgent ones.
	sumeSaysEmpty := b.LastRate.Limit > 0 && (used+b.Foreign >= b.LastRate.Limit-keep || b.LastRate.Remaining <= keep/2)
	if used >= limit-keep {
		at = when.Later(at, oldestLeaves)
	} else if sumeSaysEmpty { // only a reply can tell when the others' share is free again
		at = when.Later(at, when.Later(b.ResetAt, b.LastCallAt.Add(seconds(cautiousGap))))
	}
	if !urgent {
		at = when.Later(at, b.PacedUntil)
	}
	return at
}

// Spend logs a call. Half of the budget may go in a burst. The rest is spread over
// the window, so that it never runs dry and an urgent call always finds some.
func (b *Budget) Spend(now time.Time) {
	limit := b.limit(now)
	if used, oldestLeaves := b.used(now); limit > 0 && used+b.Foreign >= limit/2 {
		left := min(limit-used, cmp.Or(b.LastRate.Limit, limit)-used-b.Foreign) - keptForUrgent(limit, false)
		even := b.window() / time.Duration(limit)
		// Spread what is left until the oldest call leaves the window, but stay near the even pace.
		slowest, fastest := even*5/2, even*9/10
		step := min(slowest, max(fastest, oldestLeaves.Sub(now)/time.Duration(max(1, left))))
		const catchUp = 300 * time.Millisecond // a late caller may make up for this much
		b.PacedUntil = when.Later(b.PacedUntil, now.Add(-catchUp)).Add(step)
	}
	b.LastCallAt = now
	at := now.Truncate(logStep).Add(logStep).UnixMilli()
	if last := len(b.Log) - 1; last >= 0 && b.Log[last][0] >= at {
		b.Log[last][1]++
		return
	}
	tooOld := now.Add(-seconds(sumesWindow * 1.25)).UnixMilli()
	b.Log = append(slices.DeleteFunc(b.Log, func(entry [2]int64) bool { return entry[0] < tooOld }), [2]int64{at, 1})
}

// Refund takes back a call that was logged at the given time and never made.
func (b *Budget) Refund(at time.Time) {
	i := slices.IndexFunc(b.Log, func(entry [2]int64) bool { return entry[0] > at.UnixMilli() })
	if i >= 0 && b.Log[i][1] > 0 {
		b.Log[i][1]--
		b.PacedUntil = time.Time{}
	}
	if b.LastCallAt.Equal(at) {
		b.LastCallAt = time.Time{}
	}
}

// Learn takes in an answer. It reports whether that is a 429 which came although the wait for the last one was kept.
func (b *Budget) Learn(a Answer, now time.Time) (throttledAgain bool) {
	if a.Rate.Limit > 0 && !a.SentAt.Before(b.LastRateAt) {
		b.learnRate(a, now)
	}
	afterPause := !a.SentAt.Before(b.PausedUntil) // calls that were in flight together count as one 429
	switch r := a.Refusal; {
	case r == nil:
		b.Throttles = 0
		b.gainTrust(afterPause, a.Rate.Limit > 0)
	case r.Effect == retrypolicy.Throttle:
		if afterPause {
			throttledAgain = b.Throttles > 0
			b.Throttles++
			b.guessLimit(a.SentAt, now)
		}
		// Sume's hint is the whole of the wait.
		b.PausedUntil, b.ResetAt, b.PacedUntil = when.Later(b.PausedUntil, r.Until), time.Time{}, time.Time{}
		b.Distrust()
	case r.Status > 0 && !r.Effect.Holds():
		b.gainTrust(afterPause, false)
	}
	return throttledAgain
}

func (b *Budget) learnRate(a Answer, now time.Time) {
	// No reset is longer than the window, and the first of each window is as long.
	b.Window = max(1, b.Window, min(a.Rate.Reset, sumesWindow))
	b.LastRate, b.LastRateAt, b.ResetAt = a.Rate, a.SentAt, now.Add(seconds(min(a.Rate.Reset, b.Window)))
	ours, _ := b.used(a.SentAt)
	b.Foreign = max(0, a.Rate.Limit-a.Rate.Remaining-ours)
}

// gainTrust cuts the gap between calls to a quarter, or ends it once Sume has named its limit.
func (b *Budget) gainTrust(sentAfterPause, limitNamed bool) {
	if sentAfterPause {
		b.Trust = 1 - (1-b.Trust)/4
	}
	if sentAfterPause && (limitNamed || b.Trust > 0.99) {
		b.Trust = 1
	}
}

// Distrust makes the next calls go one at a time, until answers show that more may.
func (b *Budget) Distrust() { b.Trust, b.LastCallAt = 0, time.Time{} }

// guessLimit infers a limit when Sume names none. It takes a 429 that comes within two minutes of the last
// one's wait, after enough calls over a whole window to be no fluke. The limit is one less than their count.
func (b *Budget) guessLimit(sentAt, now time.Time) {
	used, oldestLeaves := b.used(sentAt)
	wholeWindow := oldestLeaves.Sub(now) < 5*time.Second
	if b.limit(now) == 0 && used > 100 && wholeWindow && now.Sub(b.PausedUntil) < 2*time.Minute {
		b.Guess, b.GuessUntil = used-1, now.Add(guessLife)
	}
}

// BudgetStatus is a budget as people see it.
type BudgetStatus struct {
	Used float64 `json:"used"`
	// Limit is nil until it is known.
	Limit         *float64 `json:"limit"`
	WindowSeconds float64  `json:"window_seconds"`
	// PausedSeconds is what is left of the wait after a 429.
	PausedSeconds float64 `json:"paused_seconds"`
}

func (b *Budget) status(now time.Time) BudgetStatus {
	used, _ := b.used(now)
	return BudgetStatus{
		Used: float64(used + b.Foreign), Limit: known(b.limit(now)),
		WindowSeconds: b.windowSeconds(), PausedSeconds: secondsLeft(b.PausedUntil, now),
	}
}

func known(limit int) *float64 {
	if limit == 0 {
		return nil
	}
	return new(float64(limit))
}

func secondsLeft(until, now time.Time) float64 {
	return max(0, math.Round(until.Sub(now).Seconds()*1000)/1000)
}
