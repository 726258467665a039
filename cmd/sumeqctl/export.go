package main

import (
	"context"

	"github.com/sumeq/sumeq/internal/files/export"
)

type exportCmd struct {
	selection `embed:""`
	Format    string `enum:"csv,jsonl" default:"csv" help:"csv, or jsonl for whole records. --json means jsonl."`
	Input     bool   `help:"Add each request's input."`
}

func (c *exportCmd) Run(ctx context.Context, s *session) error {
	x := export.Export{Door: s.door, Selection: c.get(), WithInput: c.Input}
	if s.json || c.Format == "jsonl" {
		return x.JSONLines(ctx, s.Out)
	}
	return x.CSV(ctx, s.Out)
}
