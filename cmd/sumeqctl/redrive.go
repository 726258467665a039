package main

import (
	"context"
	"slices"

	"github.com/sumeq/sumeq/internal/ops"
	"github.com/sumeq/sumeq/request"
)

type redriveCmd struct {
	changeFlags `embed:""`
}

func (redriveCmd) Help() string {
	return "Without --state this takes archived requests only. Failed and canceled ones buy a new job, so name their state. " +
		"A request that was asked to stop is bought only when you name its id, or --state canceled."
}

func (c *redriveCmd) Run(ctx context.Context, s *session) error {
	note := "None is paid twice: a job that already exists is followed."
	if slices.Contains(c.State, request.Failed) || slices.Contains(c.State, request.Canceled) {
		note = "Each failed or canceled request buys a new job."
	}
	return s.change(ctx, c.changeFlags, ops.Change{Action: ops.Redriving}, note)
}
