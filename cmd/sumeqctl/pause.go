package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/sumeq/sumeq/internal/admission"
	"github.com/sumeq/sumeq/internal/cli"
	"github.com/sumeq/sumeq/internal/ops"
)

// pausable names what a pause covers. With both, it is one caller's part of the batch.
type pausable struct {
	Batch  string `help:"A batch."`
	Caller string `help:"A caller. With --batch, only its part of that batch."`
}

// set pauses or resumes, and prints the outcome.
func (p pausable) set(ctx context.Context, s *session, paused bool) error {
	account := admission.Account{Caller: p.Caller, Batch: p.Batch}
	stays, err := ops.SetPause(ctx, s.door, account, paused)
	if err != nil {
		return err
	}
	s.note(stays)
	word := "resumed"
	if paused {
		word = "paused; its paid jobs will finish"
	}
	if s.json {
		return cli.PrintJSON(s.Out, struct {
			admission.Account
			Paused bool `json:"paused"`
		}{account, paused})
	}
	_, err = fmt.Fprintf(s.Out, "%s is %s\n", account, word)
	return err
}

type pauseCmd struct {
	pausable `embed:""`
}

func (c *pauseCmd) Run(ctx context.Context, s *session) error {
	if c.pausable == (pausable{}) {
		return cli.WithCode(cli.ExitUsage, errors.New("say what to pause: --batch or --caller"))
	}
	return c.set(ctx, s, true)
}

type resumeCmd struct {
	pausable `embed:""`
}

func (resumeCmd) Help() string {
	return "With no flag it lifts the holds that wait for a person: restored and rejected. After a restore, first repeat the cancels that the backup lacks."
}

func (c *resumeCmd) Run(ctx context.Context, s *session) error {
	if c.pausable != (pausable{}) {
		return c.set(ctx, s, false)
	}
	done, err := ops.LiftHolds.Call(ctx, s.door, ops.LiftInput{})
	if err != nil {
		return err
	}
	lifted := done.Lifted
	if s.json {
		return cli.PrintJSON(s.Out, struct {
			Lifted []admission.HoldStatus `json:"lifted"`
		}{lifted})
	}
	for _, h := range lifted {
		fmt.Fprintf(s.Out, "lifted the hold on %s (%s)\n", h.Work(), h.Reason)
	}
	if done.Workers == 0 {
		fmt.Fprintln(s.Out, "no worker is running; the next to start will resume")
	} else if len(lifted) == 0 {
		fmt.Fprintln(s.Out, "no hold waits for a person")
	}
	if done.Pauses > 0 {
		fmt.Fprintf(s.Out, "%d pause(s) stay; end each with --batch or --caller\n", done.Pauses)
	}
	return nil
}
