package main

import (
	"context"
	"fmt"
	"slices"

	"github.com/sumeq/sumeq/internal/store"
	"github.com/sumeq/sumeq/request"
)

type resendCmd struct {
	changeFlags `embed:""`
	Dismiss     bool `help:"Send nothing, and stop counting these callbacks as failed. They can still be resent."`
}

func (c *resendCmd) Run(ctx context.Context, s *session) error {
	ended := slices.DeleteFunc(request.States(), func(state request.State) bool { return !state.Ended() })
	a := action{verb: "resend", usual: ended, allowed: ended, apply: (*store.Entry).Resend, note: "Each callback keeps its webhook-id. Nothing is bought."}
	if c.Dismiss {
		a.verb, a.note = "dismiss", "Their callbacks stay undelivered."
		a.apply = func(e *store.Entry) error { e.CallbackDismissed = true; return nil }
	}
	c.failedCallback = true
	report, err := s.change(ctx, c.changeFlags, a)
	if err != nil {
		return err
	}
	return finish(s, report, report, fmt.Sprintf("%s: %d done", a.verb, report.Changed))
}
