package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/sumeq/sumeq/internal/cli"
	"github.com/sumeq/sumeq/internal/lifecycle"
	"github.com/sumeq/sumeq/internal/store"
	"github.com/sumeq/sumeq/request"
)

const (
	// costGrace is how long after a job's end its final cost is waited for.
	costGrace = 5 * time.Second
	// explainAfter is how long a request may take before the person is told why.
	explainAfter = 5 * time.Second
)

// waitFor prints each request's record, in order, once it has ended.
func (c *command) waitFor(ctx context.Context, ids []string) error {
	if fleet, err := c.store.Overview(ctx); err == nil && len(fleet.Heartbeats) == 0 {
		fmt.Fprintln(c.std.Err, "no worker is running yet; waiting for one")
	}
	bar := c.std.Progress("waiting", len(ids))
	defer bar.Close()
	unfinished := 0
	var last *store.Entry
	for page := range slices.Chunk(ids, 500) {
		for i, r := range c.store.LoadMany(ctx, page) {
			e, err := r.Entry, r.Err
			if err != nil || !isSettled(e) {
				e, err = c.settled(ctx, page[i])
			}
			if receipt, expired := errors.AsType[store.Receipt](err); expired {
				e, err = &store.Entry{}, nil
				e.Record = receipt.Record(request.Record{ID: page[i]})
			}
			if err != nil {
				return fmt.Errorf("stopped waiting, but the requests are stored and go on: %w", err)
			}
			if e.State != request.Completed || e.Error != nil { // a job can be charged and yet end oddly
				unfinished, last = unfinished+1, e
			}
			_ = bar.Clear()
			if err := cli.PrintJSON(c.std.Out, e.Record); err != nil {
				return err
			}
			_ = bar.Add(1)
		}
	}
	if last == nil {
		return nil
	}
	return cli.WithCode(cli.ExitUnfinished, fmt.Errorf("%d of %d did not complete cleanly; %q is %s %s", unfinished, len(ids), last.ID, last.State, last.Problem()))
}

// explainWait says why a request has not been sent, unless that has been said before.
func (c *command) explainWait(e *store.Entry) {
	if e != nil && e.Waiting != "" && e.Waiting != c.lastExplained {
		c.lastExplained = e.Waiting
		fmt.Fprintf(c.std.Err, "%q is waiting (%s)\n", e.ID, e.Waiting)
	}
}

// isSettled reports whether a request has ended, and has had its time to get its final cost and its copy.
func isSettled(e *store.Entry) bool {
	costIsDue := e.Step == lifecycle.ReadBill && e.Now.Sub(e.EndedAt) <= costGrace
	return e.State.Ended() && !costIsDue && !e.CopyIsDue()
}

// settled waits for that.
func (c *command) settled(ctx context.Context, id string) (*store.Entry, error) {
	for {
		patience, stop := context.WithTimeout(ctx, explainAfter)
		e, err := c.store.Wait(patience, id)
		overdue := err != nil && patience.Err() != nil && ctx.Err() == nil
		stop()
		if overdue {
			c.explainWait(e)
			continue
		}
		if err != nil || isSettled(e) {
			return e, err
		}
		time.Sleep(200 * time.Millisecond)
	}
}
