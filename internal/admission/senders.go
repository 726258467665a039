package admission

import (
	"math"
	"time"
)

// maxSenders keeps the state small. Further callers' sends are not told apart.
const maxSenders = 50

func (a *Admission) countSend(caller string) {
	if _, known := a.Senders[caller]; known || len(a.Senders) < maxSenders {
		a.Senders[caller]++
	}
}

func (a *Admission) fadeSenders(elapsed time.Duration) {
	for caller := range a.Senders {
		// One send falls below this after a minute.
		a.Senders[caller] *= math.Exp(-max(0, elapsed.Seconds()) / sumesWindow)
		if a.Senders[caller] < 1/math.E {
			delete(a.Senders, caller)
		}
	}
}
