package main

import (
	"context"

	"github.com/sumeq/sumeq/internal/files/export"
	"github.com/sumeq/sumeq/internal/store"
)

type exportCmd struct {
	selection `embed:""`
	Format    string `enum:"csv,jsonl" default:"csv" help:"csv, or jsonl for whole records. --json means jsonl."`
	Input     bool   `help:"Add each request's input."`
}

func (c *exportCmd) Run(ctx context.Context, s *session) error {
	x := export.Export{Store: s.store, WithInput: c.Input, Each: func(visit func(*store.Entry) error) error { return s.each(ctx, c.selection, visit) }}
	if s.json || c.Format == "jsonl" {
		return x.JSONLines(ctx, s.Out)
	}
	return x.CSV(ctx, s.Out)
}
