// Package fleet is what the workers share to act as one: who leads, their heartbeats, the stops, the lines, and the
// dispatcher's saved state. It reads no record.
package fleet

import (
	"github.com/sumeq/sumeq/internal/base/coalesce"
	"github.com/sumeq/sumeq/internal/base/recent"
	"github.com/sumeq/sumeq/internal/db"
	"github.com/sumeq/sumeq/internal/ledger"
	"github.com/sumeq/sumeq/internal/validate"
)

// A Fleet is the workers of one Redis, as any process sees them.
type Fleet struct {
	db     *db.DB
	ledger *ledger.Ledger

	ownRules       validate.Rules
	keepsOwnRules  bool
	publishedRules recent.Value[*validate.Rules]
	overview       recent.Value[Overview]
	reports        coalesce.Group[db.Writes, error]
	stopReads      coalesce.Group[struct{}, stopsRead]
}

// New returns the fleet in a Redis. rules hold until a worker has published its own.
func New(d *db.DB, money *ledger.Ledger, rules validate.Rules) *Fleet {
	return &Fleet{db: d, ledger: money, ownRules: rules}
}
