package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/sumeq/sumeq/internal/cli"
	"github.com/sumeq/sumeq/internal/usd"
	"github.com/sumeq/sumeq/request"
)

type capCmd struct {
	Batch  string `required:"" help:"The batch, which need not have a request yet."`
	Caller string `help:"Cap only this caller's part of the batch. Its own token can change that cap."`
	USD    string `arg:"" name:"usd" help:"Dollars, as 25 or 12.50, or none."`
}

func (capCmd) Help() string {
	return "The cap covers the batch's whole life, jobs in flight included. What does not fit waits until the cap is raised. " +
		"Without --caller it replaces any cap that a caller has set on the batch with its token."
}

func (c *capCmd) Run(ctx context.Context, s *session) error {
	cents, err := usd.ParseCap(c.USD)
	if err != nil {
		return cli.WithCode(cli.ExitUsage, err)
	}
	if _, err := (pausable{c.Batch, c.Caller}).account(); err != nil {
		return err
	}
	if err := s.store.CapBatch(ctx, c.Batch, c.Caller, cents); err != nil {
		return err
	}
	if err = s.showBatch(ctx, c.Batch, c.Caller); errors.Is(err, request.ErrNotFound) {
		fmt.Fprintf(s.Err, "the batch %q has no request, and now no cap\n", c.Batch)
		return nil
	}
	return err
}
