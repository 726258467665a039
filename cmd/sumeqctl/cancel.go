package main

import (
	"context"

	"github.com/sumeq/sumeq/internal/ops"
)

type cancelCmd struct {
	changeFlags `embed:""`
}

func (cancelCmd) Help() string {
	return "Counts: canceled ones cost nothing. Requested ones wait for Sume's answer, and may still be charged. " +
		"Too late means that Sume had started the job."
}

func (c *cancelCmd) Run(ctx context.Context, s *session) error {
	return s.change(ctx, c.changeFlags, ops.Change{Action: ops.Canceling}, "A job that Sume has started runs on and is charged.")
}
