package main

import (
	"context"
	"fmt"

	"github.com/sumeq/sumeq/internal/ops"
)

type replaceCmd struct {
	changeFlags `embed:""`
	ToModel     string `required:"" placeholder:"MODEL" help:"The model that they get. The rest of each input stays."`
}

func (replaceCmd) Help() string {
	return "For a retired model: sumeqctl replace --model OLD --to-model NEW. Without --state this takes the waiting and " +
		"the archived requests. One that has a job, or may have one, is refused."
}

func (c *replaceCmd) Run(ctx context.Context, s *session) error {
	note := fmt.Sprintf("Each is then bought from %s, at that model's price and under the same caps.", c.ToModel)
	return s.change(ctx, c.changeFlags, ops.Change{Action: ops.Moving, ToModel: c.ToModel}, note)
}
