package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/google/uuid"

	"github.com/sumeq/sumeq/internal/cli"
	"github.com/sumeq/sumeq/internal/files/sheet"
	"github.com/sumeq/sumeq/internal/ops"
	"github.com/sumeq/sumeq/request"
)

func (c *command) enqueueOne(ctx context.Context, req request.Request) error {
	switch {
	case req.ID != "":
	case c.Replace:
		return cli.WithCode(cli.ExitUsage, errors.New("--replace: needs --id or --file"))
	case c.Takes > 1:
		return cli.WithCode(cli.ExitUsage, errors.New("--takes: needs --id or --file"))
	default:
		req.ID = uuid.NewString()
	}
	rules, away, err := c.rules(ctx)
	if err != nil {
		return err
	}
	checked, err := rules.Check(req)
	if err == nil && c.folder != nil {
		if req.Input, err = sheet.WithLocalFiles(req.Input, c.localFile()); err != nil {
			return refused(err)
		}
		checked, err = rules.Check(req)
	}
	file := sheet.One(checked)
	switch {
	case err != nil:
		return fmt.Errorf("%w (see enqueue --help)", err)
	case c.storesNothing():
		return c.preview(ctx, file, away)
	case c.Takes > 1:
		return c.storeFile(ctx, file)
	}
	if err := c.prepareOne(ctx, file); err != nil {
		return err
	}
	if c.ID == "" {
		// Before the write, so that a request whose acknowledgement is lost can still be found.
		fmt.Fprintln(c.std.Out, req.ID)
	}
	stored, err := ops.Enqueue.Call(ctx, c.door, ops.NewRequest{Body: req})
	if c.Replace && errors.Is(err, request.ErrConflict) {
		req.Caller = cmp.Or(checked.Caller, request.DefaultCaller) // no other caller's request is replaced unnamed
		stored.Record, err = ops.Replace.Call(ctx, c.door, ops.ReplaceInput{ByID: ops.ByID{ID: req.ID}, Body: ops.Replacement(req)})
	}
	if err == nil {
		err = c.mendGone(ctx, file, file.Rows)
	}
	if err != nil {
		return err
	}
	if c.Wait {
		return c.waitFor(ctx, []string{req.ID})
	}
	return cli.PrintJSON(c.std.Out, stored.Record)
}

// prepareOne does what must come before a request is stored: its uploads, its cap, and the correction of its takes.
// A conflict stops all of that.
func (c *command) prepareOne(ctx context.Context, file *sheet.File) error {
	if c.maxCents == nil && !c.Replace && c.folder == nil {
		return nil
	}
	p, err := c.plan(ctx, file)
	if err == nil {
		err = c.upload(ctx, file, p.ToBuy())
	}
	if err == nil {
		err = c.capBatch(ctx, file)
	}
	if err == nil && slices.ContainsFunc(p.ToBuy(), func(row *sheet.Row) bool { return row.Take > 0 }) {
		err = p.Apply(ctx, func(int) {})
	}
	return err
}
