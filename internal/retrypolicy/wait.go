package retrypolicy

import (
	"math"
	"time"

	"github.com/sumeq/sumeq/internal/base/timing"
	"github.com/sumeq/sumeq/internal/sumeclient"
)

const (
	// MaxFullAttempts bounds the sends that meet a full queue. They are counted
	// apart from the others, because video jobs hold their slots for minutes.
	MaxFullAttempts = 60

	maxHint     = 10 * time.Minute
	maxBackoff  = time.Minute
	fullWait    = 30 * time.Second
	jobWait     = 5 * time.Second
	defaultPoll = 2 * time.Second
)

// Wait is how long to wait after a refusal: the retry-after header, else the
// body's hint, else the backoff for that attempt, counted from 1.
func Wait(f *sumeclient.Refusal, attempt int, chance float64, haste timing.Haste) time.Duration {
	hint := sumeclient.FirstNumber(f.HeaderWait, f.BodyWait)
	switch d := Decide(f); {
	case d.Fleet == Full:
		return haste.Of(max(hintOr(hint, 0), fullWait))
	case d.Action == Poll:
		return hintOr(hint, jobWait)
	}
	return hintOr(hint, Backoff(attempt, chance))
}

// PollWait is how long to wait between polls of an unfinished job.
func PollWait(hint sumeclient.Number) time.Duration { return hintOr(hint, defaultPoll) }

// Backoff is 2^attempt seconds, at most a minute, times 0.5 to 1 as chance goes from 0 to 1.
func Backoff(attempt int, chance float64) time.Duration {
	seconds := min(math.Pow(2, float64(attempt)), maxBackoff.Seconds())
	return time.Duration(seconds * (0.5 + chance/2) * float64(time.Second))
}

func hintOr(seconds sumeclient.Number, fallback time.Duration) time.Duration {
	if !seconds.OK {
		return fallback
	}
	return time.Duration(math.Ceil(min(seconds.Value, maxHint.Seconds()) * float64(time.Second)))
}
