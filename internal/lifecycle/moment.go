package lifecycle

import (
	"time"

	"github.com/sumeq/sumeq/internal/base/timing"
	"github.com/sumeq/sumeq/internal/retrypolicy"
	"github.com/sumeq/sumeq/internal/sumeclient"
)

// A Moment is all that a request's methods know of the world. Whoever reads or changes a request sets it first.
type Moment struct {
	// Now is the time that every method takes as the present.
	Now time.Time
	// Chance is a random number from 0 to 1, which spreads out the retries of requests that failed together.
	Chance float64
	Haste  timing.Haste
}

// wait is how long to wait after a refusal of the nth call in a row.
func (m Moment) wait(f *sumeclient.Refusal, n int) time.Duration {
	return retrypolicy.Wait(f, n, m.Chance, m.Haste)
}

// Backoff is how long to wait after the nth failure in a row, when nobody has asked for a wait.
func (m Moment) Backoff(n int) time.Duration { return retrypolicy.Backoff(n, m.Chance) }
