package main

import (
	"context"
	"fmt"

	"github.com/google/uuid"

	"github.com/sumeq/sumeq/internal/cli"
	"github.com/sumeq/sumeq/request"
)

func (c *command) enqueueOne(ctx context.Context, req request.Request) error {
	if req.ID == "" {
		req.ID = uuid.NewString()
	}
	rules, _ := c.store.Rules(ctx) // without Redis the local ones serve, and the enqueue says that it is away
	checked, err := rules.Check(req)
	if err != nil {
		return fmt.Errorf("%w (see enqueue --help)", err)
	}
	if c.DryRun {
		return cli.PrintJSON(c.std.Out, checked.Request)
	}
	if c.ID == "" {
		// Before the write, so that a request whose acknowledgement is lost can still be found.
		fmt.Fprintln(c.std.Out, req.ID)
	}
	o := c.store.Enqueue(ctx, req)[0]
	if o.Err != nil {
		return o.Err
	}
	if c.Wait {
		return c.waitFor(ctx, []string{req.ID})
	}
	return cli.PrintJSON(c.std.Out, o.Record)
}
