package main

import (
	"context"

	"github.com/sumeq/sumeq/internal/ops"
)

type unfollowCmd struct {
	changeFlags `embed:""`
}

func (unfollowCmd) Help() string {
	return "Each request is archived with the code unfollowed, and gives its slot back. A redrive follows the same job again."
}

func (c *unfollowCmd) Run(ctx context.Context, s *session) error {
	return s.change(ctx, c.changeFlags, ops.Change{Action: ops.Unfollowing}, "Sume is not told, so these jobs may still end and be charged.")
}
