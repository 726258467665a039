package main

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/sumeq/sumeq/internal/admission"
	"github.com/sumeq/sumeq/internal/base/usd"
	"github.com/sumeq/sumeq/internal/files/sheet"
	"github.com/sumeq/sumeq/internal/ops"
	"github.com/sumeq/sumeq/request"
)

// capped is what --max-usd caps: the part of the caller that --caller or every row names, or else the whole batch.
func (c *command) capped(file *sheet.File) admission.Account {
	caller := c.Caller
	differs := func(row *sheet.Row) bool { return row.Caller != file.Rows[0].Caller }
	if caller == "" && len(file.Rows) > 0 && !slices.ContainsFunc(file.Rows, differs) {
		caller = file.Rows[0].Caller
	}
	if caller == request.DefaultCaller { // it has no part of its own
		caller = ""
	}
	return admission.Account{Caller: caller, Batch: c.Batch}
}

// checkCapCovers refuses a row that --max-usd would leave without a cap.
func (c *command) checkCapCovers(file *sheet.File) error {
	if c.maxCents == nil {
		return nil
	}
	capped := c.capped(file)
	for _, row := range file.Rows {
		if row.Batch != capped.Batch {
			return fmt.Errorf("row %d is in the batch %q, which --max-usd would not cap", row.Number, row.Batch)
		} else if row.Caller != cmp.Or(capped.Caller, row.Caller) {
			return fmt.Errorf("row %d has the caller %q, whose part --max-usd would not cap", row.Number, row.Caller)
		}
	}
	return nil
}

// capBatch applies --max-usd. It comes after every check, and before the first request is stored.
func (c *command) capBatch(ctx context.Context, file *sheet.File) error {
	if c.maxCents == nil {
		return nil
	}
	capped := c.capped(file)
	b, err := ops.CapBatch.Call(ctx, c.door, ops.CapInput{
		Part: ops.Part{Name: capped.Batch, Caller: capped.Caller}, OnlyLower: true, Body: ops.Amount{USDCents: c.maxCents},
	})
	for _, l := range b.Caps {
		if l.Batch != "" && l.USDCents < *c.maxCents {
			stays := ops.Stays(admission.Account{Caller: l.Caller, Batch: l.Batch}, l.Owner == "team", l.USDCents)
			fmt.Fprintln(c.std.Err, stays, "--max-usd never raises a cap. This does:", raise(l, *c.maxCents))
		}
	}
	return err
}

// raise is the command that gives a cap a new amount.
func raise(l request.Limit, cents int64) string {
	command := "sumeqctl cap --batch " + shellWord(l.Batch)
	if l.Caller != "" {
		command += " --caller " + l.Caller
	}
	if l.Owner == "team" {
		command += " --owner team"
	}
	return command + " " + strings.TrimPrefix(usd.Format(cents), "$")
}

var plainWord = regexp.MustCompile(`^\w[\w./-]*$`)

func shellWord(text string) string {
	if plainWord.MatchString(text) {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}
