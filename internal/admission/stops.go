package admission

import (
	"time"

	"github.com/sumeq/sumeq/internal/retrypolicy"
)

// DispatcherLag covers the grants that the dispatcher makes before it has heard of a refusal or a pause.
const DispatcherLag = 500 * time.Millisecond

// A Stop voids the grants in a scope that were made before a time. A replica that meets a 429 or a dead key writes
// one, as does a pause, so the other replicas stop without waiting for the dispatcher. The zero Stop voids none.
type Stop struct {
	Scope Scope
	Until time.Time
}

// Stop returns the stop that an answer calls for.
func (a Answer) Stop(now time.Time) Stop {
	r := a.Refusal
	if r == nil {
		return Stop{}
	}
	switch scope, stopsAll := r.stopsAll(); {
	case r.Effect == retrypolicy.Throttle:
		return Stop{Until: r.Until}
	case r.Effect == retrypolicy.Full:
		return Stop{Until: now.Add(DispatcherLag)}
	case stopsAll && (a.Call == Submit || scope.Level == OneKey):
		return Stop{Scope: scope, Until: now.Add(DispatcherLag)}
	case a.Call == Submit && r.rule().opens == atOnce: // a hold on the batch is certain, and may widen to its caller's model
		return Stop{Scope: a.Line.Scope(OneModel), Until: now.Add(DispatcherLag)}
	}
	return Stop{}
}

// StopScopes lists the scopes whose stops void a send of the line with an API key.
func (l Line) StopScopes(keyMark string) []Scope {
	scopes := []Scope{{}, KeyScope(keyMark), l.Scope(OneModel)}
	for _, account := range l.Accounts() {
		scopes = append(scopes, account.Scope())
	}
	return scopes
}
