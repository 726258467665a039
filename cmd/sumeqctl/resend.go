package main

import (
	"context"
	"fmt"

	"github.com/sumeq/sumeq/internal/store"
)

type resendCmd struct {
	changeFlags `embed:""`
	Dismiss     bool `help:"Send nothing, and stop counting these callbacks as failed. They can still be resent."`
}

func (c *resendCmd) Run(ctx context.Context, s *session) error {
	a := action{Action: store.Resending, verb: "resend", takes: (*store.Entry).CheckCallbackFailed, note: "Each callback keeps its webhook-id. Nothing is bought."}
	if c.Dismiss {
		a.verb, a.note = "dismiss", "Their callbacks stay undelivered."
		a.Apply = func(e *store.Entry) error { e.CallbackDismissed = true; return nil }
	}
	report, err := s.change(ctx, c.changeFlags, a)
	if err != nil {
		return err
	}
	return finish(s, report, report, fmt.Sprintf("%s: %d done", a.verb, report.Changed))
}
