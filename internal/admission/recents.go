package admission

import (
	"math"
	"time"
)

// recents counts what each caller has had lately. Older things count less, so that each figure is about a minute's.
type recents map[string]float64

func (r recents) fade(elapsed time.Duration) {
	for caller := range r {
		// One thing falls below this after a minute.
		if r[caller] *= math.Exp(-max(0, elapsed.Seconds()) / sumesWindow); r[caller] < 1/math.E {
			delete(r, caller)
		}
	}
}
