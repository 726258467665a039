package main

import (
	"context"
	"fmt"
	"strings"

	"github.com/sumeq/sumeq/internal/cli"
	"github.com/sumeq/sumeq/internal/ops"
)

type meCmd struct{}

func (meCmd) Run(ctx context.Context, s *session) error {
	me, err := ops.Me.Call(ctx, s.door, ops.Nothing{})
	if err != nil {
		return err
	} else if s.json {
		return cli.PrintJSON(s.Out, me)
	}
	t := newTable(s.Out)
	t.row("name", me.Name)
	t.row("role", string(me.Role))
	t.row("rights", strings.Trim(fmt.Sprint(me.Rights), "[]"))
	if me.MaxPriority != "" {
		t.row("highest priority", string(me.MaxPriority))
	}
	for _, l := range me.Caps {
		t.row(describeCap(l))
	}
	for _, why := range me.Waiting {
		t.row("waiting", why)
	}
	if len(me.Needs) > 0 {
		t.row("needs", me.Needs.String())
	}
	return t.Flush()
}
