package main

import (
	"context"
	"fmt"

	"github.com/sumeq/sumeq/internal/store"
	"github.com/sumeq/sumeq/request"
)

type unfollowCmd struct {
	changeFlags `embed:""`
}

func (unfollowCmd) Help() string {
	return "Each request is archived with the code unfollowed, and gives its slot back. A redrive follows the same job again."
}

func (c *unfollowCmd) Run(ctx context.Context, s *session) error {
	states := []request.State{request.Submitted}
	report, err := s.change(ctx, c.changeFlags, action{
		Action: store.Action{Usual: states, Allowed: states, Apply: (*store.Entry).Unfollow}, verb: "unfollow",
		note: "Sume is not told, so these jobs may still end and be charged.",
	})
	if err != nil {
		return err
	}
	return finish(s, report, report, fmt.Sprintf("unfollow: %d done", report.Changed))
}
