// Package ledger keeps the money and who may spend it: the callers, the limits (caps and pauses), the accounts, the
// books and the audit log. It reads no record, and checks no right: package ops has done that.
package ledger

import "github.com/sumeq/sumeq/internal/db"

// A Ledger is kept in one Redis.
type Ledger struct {
	db       *db.DB
	callers  callersCache
	memory   memoryGuard
	refusals refusals
}

// New returns the ledger in a Redis.
func New(d *db.DB) *Ledger { return &Ledger{db: d} }
