package main

import (
	"context"

	"github.com/sumeq/sumeq/internal/ops"
)

type resendCmd struct {
	changeFlags `embed:""`
	Dismiss     bool `help:"Send nothing, and stop counting these callbacks as failed. They can still be resent."`
}

func (c *resendCmd) Run(ctx context.Context, s *session) error {
	if c.Dismiss {
		return s.change(ctx, c.changeFlags, ops.Change{Action: ops.DismissingCallbacks}, "Their callbacks stay undelivered.")
	}
	return s.change(ctx, c.changeFlags, ops.Change{Action: ops.Resending}, "Each callback keeps its webhook-id. Nothing is bought.")
}
