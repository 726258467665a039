package scenario

import (
	"fmt"
	"io"
	"slices"
	"time"
)

// A Finding is a promise that a story has seen broken.
type Finding struct {
	Check Check
	// Detail describes the first case.
	Detail string
}

// A Check names a promise by the way in which it is broken.
type Check string

// The checks on money are in ledger.go, and those on progress in progress.go.
const (
	PaidTwice        Check = "paid twice"
	CanceledAndPaid  Check = "bought after its cancel"
	CapPassed        Check = "cap passed"
	SentEarly        Check = "sent before the wait was over"
	ReservedForNoJob Check = "money stays reserved for no job"
	BooksDiffer      Check = "the books differ from the ledger"

	Stuck       Check = "stuck"
	Silent      Check = "waits with no alert"
	Delayed     Check = "delayed by a bad neighbour"
	FalseReason Check = "a false reason for waiting"
	Indiscreet  Check = "a reason that tells of another caller"
	FalseAlarm  Check = "an alert that needs nobody"
)

// lookGap is the time between two looks at the fleet.
const lookGap = 10 * time.Second

// A play is a fleet in a story, with the people around it and the checks on it.
type play struct {
	*fleet
	wishes map[string]*wish
	// ids is in order of first arrival.
	ids    []string
	backup *data

	ledger   ledger
	progress progress
	findings []Finding
}

// Play plays a story until all its work is done or explained, and returns each check that failed once.
// trace may be nil. The same story always gives the same trace.
func Play(s Story, trace io.Writer) []Finding {
	p := perform(s, trace)
	if s.Broken != nil {
		p.log("the same story follows, with that part healthy")
		p.compareWith(perform(s.healed(), trace))
	}
	return p.findings
}

func perform(s Story, trace io.Writer) *play {
	p := &play{fleet: newFleet(s, trace), wishes: map[string]*wish{}}
	p.ledger, p.progress = newLedger(p), newProgress(p)
	p.sume.witness = &p.ledger
	p.planActs()
	for done := false; !done; {
		p.runUntil(p.elapsed + lookGap)
		if p.elapsed > s.Calm {
			p.idle = 4 * idleRound // which makes the long waits cheaper to play
		}
		p.ledger.look()
		done = p.progress.look()
	}
	p.ledger.close()
	return p
}

func (p *play) fail(check Check, format string, args ...any) {
	if !slices.ContainsFunc(p.findings, func(f Finding) bool { return f.Check == check }) {
		detail := fmt.Sprintf("at %s: %s", p.elapsed.Round(time.Millisecond), fmt.Sprintf(format, args...))
		p.findings = append(p.findings, Finding{check, detail})
		p.log("FINDING %s %s", check, detail)
	}
}
