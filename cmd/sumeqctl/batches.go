package main

import (
	"cmp"
	"context"
	"fmt"

	"github.com/sumeq/sumeq/internal/base/usd"
	"github.com/sumeq/sumeq/internal/cli"
	"github.com/sumeq/sumeq/internal/ops"
	"github.com/sumeq/sumeq/request"
)

type batchesCmd struct {
	Caller string              `help:"Only this caller's batches, and its part of each."`
	State  *request.BatchState `enum:"paused,capped,needs_person,held,running,done" placeholder:"STATE" help:"One of: ${enum}."`
	Limit  int                 `default:"100" help:"At most this many; 0 is all."`
}

func (c *batchesCmd) Run(ctx context.Context, s *session) error {
	in := ops.BatchesInput{BatchFilter: request.BatchFilter{Caller: c.Caller, State: *cmp.Or(c.State, new(request.BatchState))}}
	cells := func(b request.Batch) []string {
		return []string{b.Name, string(b.State), progress(b), usd.Format(b.SpendUSDCents)}
	}
	return printPages(s, c.Limit, []string{"NAME", "STATE", "PROGRESS", "SPEND"}, cells, func(cursor string) ([]request.Batch, *string, error) {
		in.Cursor = cursor
		page, err := ops.ListBatches.Call(ctx, s.door, in)
		return page.Batches, page.NextCursor, err
	})
}

func progress(b request.Batch) string {
	text := fmt.Sprintf("%d of %d done", b.Done(), b.Total)
	if n := b.NeedPerson(); n > 0 {
		text += fmt.Sprintf(", %d need a person", n)
	}
	return text
}

func (s *session) printBatch(b request.Batch) error {
	if s.json {
		return cli.PrintJSON(s.Out, b)
	}
	t := newTable(s.Out)
	t.row("batch", b.Name)
	t.row("state", string(b.State))
	if b.Waiting != "" {
		t.row("waiting", b.Waiting)
	}
	t.row("progress", progress(b))
	for _, need := range b.Needs {
		t.row("needs a person", need.Text)
	}
	t.row("requests", ops.DescribeCounts(b.Counts))
	t.row("spend", usd.Format(b.SpendUSDCents))
	for _, note := range b.SpendNotes {
		t.row("", note)
	}
	if b.Cap != nil {
		t.row("cap", fmt.Sprintf("%s, of which %s is charged or in flight", usd.Format(b.Cap.USDCents), usd.Format(b.Cap.UsedUSDCents)))
	}
	for _, l := range b.Caps {
		if l.Caller != "" || l.Batch == "" || l.Cap != *cmp.Or(b.Cap, &request.Cap{}) {
			t.row(describeCap(l))
		}
	}
	if b.ETASeconds == nil {
		t.row("ETA", "unknown until a job has ended, and while none runs or something stops its requests")
	} else {
		t.row("ETA", seconds(float64(*b.ETASeconds)))
	}
	return t.Flush()
}

func describeCap(l request.Limit) (name, text string) {
	name, text = "cap of "+cmp.Or(l.Caller, "the fleet"), usd.Format(l.USDCents)
	switch {
	case l.Batch == "":
		text += " a " + l.Period
	case l.Caller == "":
		name = "cap of the whole"
	case l.Owner == "team":
		text += ", which its team set"
	default:
		text += ", which an operator set"
	}
	return name, text + "; " + usd.Format(l.LeftUSDCents) + " is left"
}
