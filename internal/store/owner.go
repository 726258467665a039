package store

import (
	"errors"

	"github.com/sumeq/sumeq/internal/admission"
	"github.com/sumeq/sumeq/request"
)

// ErrNotOwner refuses a team's change to a cap or a pause that is not its own.
var ErrNotOwner = errors.New("a caller's token may change only its own cap and pause, on its own part of a batch")

// An Actor is who changes a cap or a pause.
type Actor struct {
	// Team is the caller whose token is used. It is empty for an operator.
	Team string
}

// A Row is the place of one cap or pause: the work that it covers, and whose it is.
type Row struct {
	admission.Account
	// ByTeam means that it is the team's own, which only a part of a batch can have. Any other is an operator's.
	ByTeam bool
}

func (r Row) isPart() bool { return r.Caller != "" && r.Batch != "" }

// Row is the row on an account that the actor means, unless it names another.
func (by Actor) Row(a admission.Account) Row { return Row{a, by.Team != ""} }

// mayChange says why the actor may not set or remove a row, or returns nil.
func (by Actor) mayChange(r Row) error {
	switch {
	case by.Team != "" && (!r.ByTeam || !r.isPart() || r.Caller != by.Team):
		return ErrNotOwner
	case r.ByTeam && !r.isPart():
		return &request.InvalidError{Field: "caller", Reason: "is required, since a team's own cap is on its part"}
	}
	return nil
}

// checkBinds refuses to set a row that no request would ever be under.
func (r Row) checkBinds() error {
	if r.isPart() && r.Caller == request.DefaultCaller {
		reason := "the default caller has no part of its own in a batch; name only the batch"
		return &request.InvalidError{Field: "caller", Reason: reason}
	}
	return nil
}

// sharer is the caller whose share of the pauses the row counts against, so that no team can use up an operator's.
func (r Row) sharer() string {
	if r.ByTeam {
		return r.Caller
	}
	return request.DefaultCaller
}
