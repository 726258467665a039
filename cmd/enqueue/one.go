package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/google/uuid"

	"github.com/sumeq/sumeq/internal/cli"
	"github.com/sumeq/sumeq/internal/files/sheet"
	"github.com/sumeq/sumeq/request"
)

func (c *command) enqueueOne(ctx context.Context, req request.Request) error {
	if req.ID == "" && c.Replace {
		return cli.WithCode(cli.ExitUsage, errors.New("--replace: needs --id or --file"))
	} else if req.ID == "" {
		req.ID = uuid.NewString()
	}
	rules, redisErr := c.store.Rules(ctx)
	checked, err := rules.Check(req)
	switch {
	case redisErr != nil && !c.storesNothing():
		return redisErr
	case err != nil:
		return fmt.Errorf("%w (see enqueue --help)", err)
	case c.storesNothing():
		return c.preview(ctx, sheet.One(checked), redisErr)
	case c.maxCents != nil: // a conflict must change nothing
		if _, err := c.plan(ctx, sheet.One(checked)); err != nil {
			return err
		}
	}
	if err := c.capBatch(ctx, sheet.One(checked)); err != nil {
		return err
	}
	if c.ID == "" {
		// Before the write, so that a request whose acknowledgement is lost can still be found.
		fmt.Fprintln(c.std.Out, req.ID)
	}
	o := c.store.Enqueue(ctx, req)[0]
	if c.Replace && errors.Is(o.Err, request.ErrConflict) {
		o = c.store.Replace(ctx, "", req)[0]
	}
	if o.Err != nil {
		return o.Err
	}
	if c.Wait {
		return c.waitFor(ctx, []string{req.ID})
	}
	return cli.PrintJSON(c.std.Out, o.Record)
}
