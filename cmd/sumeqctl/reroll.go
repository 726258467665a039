package main

import (
	"context"
	"fmt"

	"github.com/sumeq/sumeq/internal/cli"
	"github.com/sumeq/sumeq/internal/ops"
	"github.com/sumeq/sumeq/internal/validate"
)

type rerollCmd struct {
	changeFlags `embed:""`
	Take        int `required:"" placeholder:"N" help:"The take to make, as ID@N. The request itself is take 1."`
}

func (rerollCmd) Help() string {
	return "A take that exists is left as it is, so a repeat buys nothing. For one more try, give the next number. " +
		"Archived, canceled and expired requests are taken only with --state."
}

func (c *rerollCmd) Run(ctx context.Context, s *session) error {
	if err := validate.CheckTake("--take", c.Take); err != nil {
		return cli.WithCode(cli.ExitUsage, err)
	}
	note := fmt.Sprintf("Take %d of each buys a new job, in the same batch and under the same caps.", c.Take)
	return s.change(ctx, c.changeFlags, ops.Change{Action: ops.Rerolling, Take: c.Take}, note)
}
