package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/sumeq/sumeq/internal/admission"
	"github.com/sumeq/sumeq/internal/base/usd"
	"github.com/sumeq/sumeq/internal/cli"
	"github.com/sumeq/sumeq/internal/store"
	"github.com/sumeq/sumeq/request"
)

type capCmd struct {
	Batch  string `required:"" help:"The batch, which need not have a request yet."`
	Caller string `help:"Cap only this caller's part of the batch."`
	Owner  string `enum:"operator,team" default:"operator" help:"Whose cap: operator, or with --caller, team."`
	USD    string `arg:"" name:"usd" help:"Dollars, as 25 or 12.50, or none."`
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
	row := store.Row{Account: admission.Account{Caller: c.Caller, Batch: c.Batch}, ByTeam: c.Owner == "team"}
	if err := s.store.CapAs(ctx, store.Actor{}, row, cents); err != nil {
		return err
	}
	stay, err := s.store.CapsBeside(ctx, store.Actor{}, row)
	if err != nil {
		return err
	}
	s.note(stay)
	if err = s.showBatch(ctx, c.Batch, c.Caller); errors.Is(err, request.ErrNotFound) {
		fmt.Fprintf(s.Err, "%s has no request, and now no cap\n", row.Account)
		return nil
	}
	return err
}

// note prints sentences beside a command's output.
func (s *session) note(sentences []string) {
	for _, sentence := range sentences {
		fmt.Fprintln(s.Err, sentence)
	}
}
