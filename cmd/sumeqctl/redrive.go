package main

import (
	"context"
	"fmt"
	"slices"

	"github.com/sumeq/sumeq/internal/store"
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
	a := action{Action: store.Redriving(len(c.IDs) > 0), verb: "redrive", once: true, note: "None is paid twice: a job that already exists is followed."}
	if slices.Contains(c.State, request.Failed) || slices.Contains(c.State, request.Canceled) {
		a.note = "Each failed or canceled request buys a new job."
	}
	report, err := s.change(ctx, c.changeFlags, a)
	if err != nil {
		return err
	}
	return finish(s, report, report, fmt.Sprintf("redrive: %d done", report.Changed))
}
