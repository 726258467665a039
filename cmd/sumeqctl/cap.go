package main

import (
	"cmp"
	"context"
	"fmt"

	"github.com/sumeq/sumeq/internal/admission"
	"github.com/sumeq/sumeq/internal/base/usd"
	"github.com/sumeq/sumeq/internal/cli"
	"github.com/sumeq/sumeq/internal/ops"
)

type capCmd struct {
	Batch  string  `required:"" help:"The batch, which need not have a request yet."`
	Caller string  `help:"Cap only this caller's part of the batch."`
	Owner  *string `enum:"operator,team" placeholder:"OWNER" help:"Whose cap: operator, or with --caller, team. Default: team for a team's token."`
	USD    string  `arg:"" name:"usd" help:"Dollars, as 25 or 12.50, or none."`
}

func (capCmd) Help() string {
	return "The cap covers the batch's whole life, jobs in flight included. What does not fit waits until the cap is raised. " +
		"It changes one cap, and names the batch's other caps, which bind too."
}

func (c *capCmd) Run(ctx context.Context, s *session) error {
	cents, err := usd.ParseCap(c.USD)
	if err != nil {
		return cli.WithCode(cli.ExitUsage, err)
	}
	in := ops.CapInput{Part: ops.Part{Name: c.Batch, Caller: c.Caller}, Owner: *cmp.Or(c.Owner, new("")), Body: ops.Amount{USDCents: cents}}
	b, err := ops.CapBatch.Call(ctx, s.door, in)
	if err != nil {
		return err
	}
	s.note(b.Stays)
	if b.Total == 0 && b.Cap == nil {
		fmt.Fprintf(s.Err, "%s has no request, and now no cap\n", admission.Account{Caller: c.Caller, Batch: c.Batch})
		return nil
	}
	return s.printBatch(b.Batch)
}
