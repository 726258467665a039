package main

import (
	"context"

	"github.com/sumeq/sumeq/internal/store"
)

type cancelCmd struct {
	changeFlags `embed:""`
}

func (cancelCmd) Help() string {
	return "Counts: canceled ones cost nothing. Requested ones wait for Sume's answer, and may still be charged. " +
		"Too late means that Sume had started the job."
}

// cancelReport splits the changed requests by how far their cancel has come.
type cancelReport struct {
	changeReport
	store.CancelCounts
}

func (c *cancelCmd) Run(ctx context.Context, s *session) error {
	changed, err := s.change(ctx, c.changeFlags, action{Action: store.Canceling, verb: "cancel", note: "A job that Sume has started runs on and is charged."})
	if err != nil {
		return err
	}
	counts := s.store.AwaitCancels(ctx, changed.changedIDs)
	return finish(s, changed, cancelReport{changed, counts}, "cancel: "+counts.String())
}
