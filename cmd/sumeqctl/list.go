package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/sumeq/sumeq/internal/base/usd"
	"github.com/sumeq/sumeq/internal/cli"
	"github.com/sumeq/sumeq/internal/ops"
	"github.com/sumeq/sumeq/request"
)

type listCmd struct {
	selection `embed:""`
	Limit     *int `placeholder:"N" help:"At most this many, oldest first; 0 is all. Default: 100 in a table, all with --json."`
}

func (c *listCmd) Run(ctx context.Context, s *session) error {
	limit, shown := 0, 0
	if c.Limit != nil {
		limit = *c.Limit
	} else if !s.json {
		limit = 100
	}
	out := bufio.NewWriter(s.Out)
	t := newRequestTable(out)
	more := false
	err := s.each(ctx, c.selection, func(e request.Record) error {
		if more = limit > 0 && shown == limit; more {
			return errEnough
		}
		shown++
		if s.json {
			return cli.PrintJSON(out, e)
		}
		t.add(e)
		return nil
	})
	if ops.Failed(err) && shown == 0 && !more {
		return err
	} else if more {
		err = nil
	}
	if !s.json {
		err = errors.Join(err, t.Flush())
	}
	err = errors.Join(err, out.Flush())
	if more && c.Limit == nil {
		fmt.Fprintln(s.Err, "there are more: narrow the filter, or pass --limit 0")
	}
	return err
}

type requestTable struct{ table }

func newRequestTable(out io.Writer) requestTable {
	t := newTable(out)
	t.row("ID", "STATE", "CALLER", "MODEL", "CHANGED", "COST", "CODE", "REQUEST_ID")
	return requestTable{t}
}

func (t requestTable) add(e request.Record) {
	code, requestID := "", ""
	if e.Error != nil {
		code, requestID = e.Error.Code, e.Error.RequestID
	}
	t.row(e.ID, string(e.State), e.Caller, e.Model, e.UpdatedAt.Format(time.RFC3339), cost(e.CostUSDCents), code, requestID)
}

func cost(cents *int64) string {
	if cents == nil {
		return "-"
	}
	return usd.Format(*cents)
}
