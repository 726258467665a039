package main

import (
	"context"
	"fmt"
	"slices"

	"github.com/sumeq/sumeq/internal/admission"
	"github.com/sumeq/sumeq/internal/cli"
	"github.com/sumeq/sumeq/internal/config"
	"github.com/sumeq/sumeq/internal/store"
)

type resumeCmd struct{}

func (resumeCmd) Help() string {
	return "These are the holds with the reasons restored and rejected. After a restore, first repeat the cancels that the backup lacks."
}

func (resumeCmd) Run(ctx context.Context, s *session) error {
	f, err := s.fleet(ctx, config.Ceilings{})
	if err != nil {
		return err
	}
	if err := s.store.Report(ctx, store.Report{Event: admission.Event{Resume: true}}); err != nil {
		return err
	}
	lifted := slices.DeleteFunc(f.Holds, func(h admission.HoldStatus) bool { return !h.Reason.WaitsForPerson() })
	if s.json {
		return cli.PrintJSON(s.Out, struct {
			Lifted []admission.HoldStatus `json:"lifted"`
		}{lifted})
	}
	for _, h := range lifted {
		fmt.Fprintf(s.Out, "lifted the hold on %s (%s)\n", heldWork(h), h.Reason)
	}
	if len(f.Replicas) == 0 {
		fmt.Fprintln(s.Out, "no worker is running; the next to start will resume")
	} else if len(lifted) == 0 {
		fmt.Fprintln(s.Out, "no hold waits for a person")
	}
	return nil
}
