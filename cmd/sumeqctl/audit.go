package main

import (
	"cmp"
	"context"
	"time"

	"github.com/sumeq/sumeq/internal/ledger"
	"github.com/sumeq/sumeq/internal/ops"
	"github.com/sumeq/sumeq/request"
)

type auditCmd struct {
	Since moment `placeholder:"TIME" help:"Changes at or after: 2h, 7d, 2027-03 or 2027-03-01 (UTC)."`
	Until moment `placeholder:"TIME" help:"Changes before."`
	Limit int    `default:"100" help:"At most this many; 0 is all."`
}

func (c *auditCmd) Run(ctx context.Context, s *session) error {
	cells := func(e ledger.AuditEntry) []string {
		return []string{e.At.Format(time.RFC3339), e.Who, e.Via, e.What, e.Target, cmp.Or(e.Before, "-"), e.After}
	}
	header := []string{"WHEN", "WHO", "VIA", "WHAT", "OF", "BEFORE", "AFTER"}
	return printPages(s, c.Limit, header, cells, func(cursor string) ([]ledger.AuditEntry, *string, error) {
		page, err := ops.Audit.Call(ctx, s.door, ops.AuditInput{Since: c.Since.at, Until: c.Until.at, Paging: request.Paging{Cursor: cursor}})
		return page.Entries, page.NextCursor, err
	})
}
