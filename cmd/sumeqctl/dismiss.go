package main

import (
	"context"

	"github.com/sumeq/sumeq/internal/ops"
)

type dismissCmd struct {
	changeFlags `embed:""`
}

func (c *dismissCmd) Run(ctx context.Context, s *session) error {
	return s.change(ctx, c.changeFlags, ops.Change{Action: ops.Dismissing}, "They stay as they are, and no longer need a person.")
}
