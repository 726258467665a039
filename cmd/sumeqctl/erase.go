package main

import (
	"context"

	"github.com/sumeq/sumeq/internal/ops"
)

type eraseCmd struct {
	changeFlags `embed:""`
}

func (eraseCmd) Help() string {
	return "It removes the input, labels, links, error text, saved copies and pending callbacks, " +
		"and cancels what has not ended. The id and the cost stay, so the id buys nothing again. " +
		"What Sume has, and what backups and logs have, stays too."
}

func (c *eraseCmd) Run(ctx context.Context, s *session) error {
	return s.change(ctx, c.changeFlags, ops.Change{Action: ops.Erasing},
		"Their inputs, labels, links and saved copies are deleted for good. A job that Sume has started is still charged.")
}
