package main

import (
	"cmp"
	"context"
	"fmt"

	"github.com/sumeq/sumeq/internal/admission"
	"github.com/sumeq/sumeq/internal/base/usd"
	"github.com/sumeq/sumeq/internal/cli"
	"github.com/sumeq/sumeq/request"
)

type batchesCmd struct {
	Caller string              `help:"Only this caller's batches, and its part of each."`
	State  *request.BatchState `enum:"paused,capped,running,needs_person,done" placeholder:"STATE" help:"One of: ${enum}."`
	Limit  int                 `default:"100" help:"At most this many; 0 is all."`
}

func (c *batchesCmd) Run(ctx context.Context, s *session) error {
	t, shown := newTable(s.Out), 0
	if !s.json {
		t.row("NAME", "STATE", "PROGRESS", "SPEND")
	}
	filter := request.BatchFilter{Caller: c.Caller, State: *cmp.Or(c.State, new(request.BatchState))}
	for paging := (request.Paging{}); ; {
		page, err := s.store.Batches(ctx, filter, paging)
		if err != nil {
			return err
		}
		for _, b := range page.Batches {
			shown++
			if c.Limit > 0 && shown > c.Limit {
				defer fmt.Fprintln(s.Err, "there are more: narrow the filter, or pass --limit 0")
				return t.Flush()
			}
			if !s.json {
				t.row(b.Name, string(b.State), progress(b), usd.Format(b.SpendUSDCents))
			} else if err := cli.PrintJSON(s.Out, b); err != nil {
				return err
			}
		}
		if paging.Cursor = page.NextCursor; paging.Cursor == "" {
			return t.Flush()
		}
	}
}

func progress(b request.Batch) string {
	text := fmt.Sprintf("%d of %d done", b.Done(), b.Total)
	if n := b.NeedPerson(); n > 0 {
		text += fmt.Sprintf(", %d need a person", n)
	}
	return text
}

func (s *session) showBatch(ctx context.Context, name, caller string) error {
	b, err := s.store.Batch(ctx, name, caller)
	if err != nil {
		return err
	}
	if s.json {
		return cli.PrintJSON(s.Out, b)
	}
	t := newTable(s.Out)
	t.row("batch", b.Name)
	t.row("state", string(b.State))
	t.row("progress", progress(b))
	t.row("requests", counts(b.Counts))
	t.row("spend", usd.Format(b.SpendUSDCents))
	for _, note := range b.SpendNotes {
		t.row("", note)
	}
	if b.Cap != nil {
		t.row("cap", fmt.Sprintf("%s, of which %s is charged or in flight", usd.Format(b.Cap.USDCents), usd.Format(b.Cap.UsedUSDCents)))
	}
	limits, err := s.store.CapsOver(ctx, admission.Account{Caller: caller, Batch: name})
	if err != nil {
		return err
	}
	for _, l := range limits {
		if l.ByTeam {
			t.row("cap of "+l.Account.Caller, usd.Format(l.Cents)+", which its team set")
		} else if l.Account.Caller != "" {
			t.row("cap of "+l.Account.Caller, usd.Format(l.Cents)+", which an operator set")
		}
	}
	if b.ETASeconds == nil {
		t.row("ETA", "unknown until a job has ended, and while the batch waits for a resume or a higher cap")
	} else {
		t.row("ETA", seconds(float64(*b.ETASeconds)))
	}
	return t.Flush()
}
