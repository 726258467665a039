package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/sumeq/sumeq/internal/base/repeat"
	"github.com/sumeq/sumeq/internal/cli"
	"github.com/sumeq/sumeq/internal/ops"
	"github.com/sumeq/sumeq/request"
)

const (
	// explainAfter is how long a request may take before the person is told why.
	explainAfter = 5 * time.Second
	// lookAhead is how many requests are read at once. Those that have ended meanwhile then need no wait of their own.
	lookAhead = 200
)

// waitFor prints each request's record, in order, once it has ended.
func (c *command) waitFor(ctx context.Context, ids []string) error {
	if c.service != nil { // through a worker, there is one
		if fleet, err := c.service.Fleet.Overview(ctx); err == nil && len(fleet.Heartbeats) == 0 {
			fmt.Fprintln(c.std.Err, "no worker is running yet; waiting for one")
		}
	}
	bar := c.std.Progress("waiting", len(ids))
	defer bar.Close()
	unfinished := 0
	var last ops.Found
	for rest := ids; len(rest) > 0; {
		settled, err := c.nextSettled(ctx, rest[:min(len(rest), lookAhead)])
		if err != nil {
			return fmt.Errorf("stopped waiting, but the requests are stored and go on: %w", err)
		}
		for _, f := range settled {
			if f.Record.State != request.Completed || f.Record.Error != nil { // a job can be charged and yet end oddly
				unfinished, last = unfinished+1, f
			}
			_ = bar.Clear()
			if err := cli.PrintJSON(c.std.Out, f.Record); err != nil {
				return err
			}
			_ = bar.Add(1)
		}
		rest = rest[len(settled):]
	}
	if unfinished == 0 {
		return nil
	}
	return cli.WithCode(cli.ExitUnfinished,
		fmt.Errorf("%d of %d did not complete cleanly; %q is %s %s", unfinished, len(ids), last.Record.ID, last.Record.State, last.Trouble))
}

// nextSettled waits until the first of the requests has settled, and returns it with those after it that have too.
func (c *command) nextSettled(ctx context.Context, ids []string) ([]ops.Found, error) {
	for waited := false; ; waited = true {
		page, err := ops.LookUp.Call(ctx, c.door, ops.LookUpInput{Body: ops.Selection{IDs: ids}})
		n := slices.IndexFunc(append(page.Found, ops.Found{}), func(f ops.Found) bool { return !f.Settled })
		switch {
		case ctx.Err() != nil:
			return nil, ctx.Err()
		case errors.Is(err, request.ErrUnavailable): // the requests are stored, so the fleet's return is worth the wait
			repeat.Sleep(ctx, time.Second)
		case err != nil || n > 0:
			return page.Found[:n], err
		case page.Found[0].Record == nil:
			return nil, page.Found[0].Error.Err()
		case page.Found[0].Record.State.Ended(): // its cost or its copy is due
			repeat.Sleep(ctx, 200*time.Millisecond)
		default:
			if waited {
				c.explainWait(*page.Found[0].Record)
			}
			// What comes of it, the next look shows.
			_, _ = ops.Await.Call(ctx, c.door, ops.AwaitInput{Patience: ops.Patience{Wait: explainAfter}, Body: ops.IDs{IDs: ids[:1]}})
		}
	}
}

// explainWait says why a request has not been sent, unless that has been said before.
func (c *command) explainWait(r request.Record) {
	if r.Waiting != "" && r.Waiting != c.lastExplained {
		c.lastExplained = r.Waiting
		fmt.Fprintf(c.std.Err, "%q is waiting (%s)\n", r.ID, r.Waiting)
	}
}
