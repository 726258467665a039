package ledger

import (
	"github.com/sumeq/sumeq/internal/admission"
	"github.com/sumeq/sumeq/request"
)

// A Row is the place of one cap or pause: the work that it covers, and whose it is.
type Row struct {
	admission.Account
	// ByTeam means that it is the team's own, which only a part of a batch can have. Any other is an operator's.
	ByTeam bool
}

// IsPart reports whether the row is on one caller's part of a batch.
func (r Row) IsPart() bool { return r.Caller != "" && r.Batch != "" }

// sharer is the caller whose share of the pauses the row counts against, so that no team can use up an operator's.
func (r Row) sharer() string {
	if r.ByTeam {
		return r.Caller
	}
	return request.DefaultCaller
}

// Owner says whose the row is: "operator" or "team".
func (r Row) Owner() string {
	if r.ByTeam {
		return "team"
	}
	return "operator"
}

// named is what the audit log calls a cap or a pause in this row.
func (r Row) named(what string) string {
	if r.ByTeam {
		return "team's own " + what
	}
	return what
}
