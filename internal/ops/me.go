package ops

import (
	"cmp"
	"context"
	"slices"

	"github.com/sumeq/sumeq/internal/admission"
	"github.com/sumeq/sumeq/internal/ops/status"
	"github.com/sumeq/sumeq/internal/validate"
	"github.com/sumeq/sumeq/request"
)

// An Identity is who a token is. For a team's, it also says how the team's work stands.
type Identity struct {
	Name   string        `json:"name"`
	Role   validate.Role `json:"role" enum:"team,operator,finance,metrics,reader,service"`
	Rights []Right       `json:"rights"`
	// The rest is a team's.
	MaxPriority request.Priority `json:"max_priority,omitzero"`
	Caps        []request.Limit  `json:"caps" doc:"Its caller's daily and monthly caps"`
	Needs       request.Needs    `json:"needs,omitempty" doc:"What a person is needed for in its caller's work"`
	Waiting     []string         `json:"waiting,omitempty" doc:"Up to ten reasons why some of that work cannot move"`
}

const mostWaits = 10

func (s Session) me(ctx context.Context, _ Nothing) (Identity, error) {
	me := Identity{Name: s.Who.Name, Role: s.Who.Role, Rights: rightsOf[s.Who.Role]}
	team, confined := s.Who.team()
	if !confined {
		return me, nil
	}
	account := admission.Account{Caller: team}
	states, statesErr := s.Ledger.Accounts(ctx, account)
	rights, rightsErr := s.Ledger.Rights(ctx)
	overview, overviewErr := s.Fleet.Overview(ctx)
	lines, linesErr := s.Fleet.LinesOf(ctx, account)
	troubles, troublesErr := s.Store.TroublesOf(ctx, team)
	callbacks, err := s.Store.FailedCallbacks(ctx, account)
	if err = cmp.Or(statesErr, rightsErr, overviewErr, linesErr, troublesErr, err); err != nil {
		return me, err
	}
	own, waiting := states[0], lines[0]
	open := own.Queued+own.Reserved+own.Unpriced > 0
	if open || own.Paused { // what stops the whole caller also stops its requests that stand in no line
		waiting = slices.Insert(waiting, 0, admission.Line{Caller: team})
	}
	noWorker := open && len(overview.Heartbeats) == 0
	facts := status.Facts{NoWorker: noWorker, Troubles: troubles, FailedCallbacks: callbacks[0]}
	for _, l := range waiting {
		if why := overview.WhyWaiting(l, s.DB.Now()); admission.KindOf(why) != admission.ForTurn {
			me.Waiting, facts.Holds = append(me.Waiting, why), append(facts.Holds, overview.HoldsBehind(l, why)...)
		}
	}
	facts.Holds, me.Waiting = distinct(facts.Holds), distinct(me.Waiting)
	me.Needs, me.Waiting = facts.Needs(), me.Waiting[:min(len(me.Waiting), mostWaits)]
	me.MaxPriority, me.Caps = cmp.Or(rights[team].MaxPriority, request.High), limitsOf(own.Standing)
	return me, nil
}
