package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/sumeq/sumeq/internal/cli"
	"github.com/sumeq/sumeq/internal/sheet"
	"github.com/sumeq/sumeq/request"
)

// rowsPerStep are compared at once, and rowsPerStore stored between two moves of the progress bar.
const rowsPerStep, rowsPerStore = 2000, 10_000

func (c *command) enqueueFile(ctx context.Context, defaults request.Request) error {
	rules, redisErr := c.store.Rules(ctx)
	if redisErr != nil && !c.DryRun {
		return redisErr
	}
	rows, err := c.readFile(ctx, sheet.Options{Rules: rules, Defaults: defaults, Ignore: c.Ignore, Zone: c.zone})
	if err != nil {
		return cli.WithCode(cli.ExitUsage, fmt.Errorf("nothing was enqueued\n%w", err))
	}
	if c.Limit != nil {
		rows = rows[:min(len(rows), *c.Limit)]
	}
	if i := slices.IndexFunc(rows, func(row sheet.Row) bool { return row.Batch != c.Batch }); i >= 0 && c.maxCents != nil {
		return cli.WithCode(cli.ExitUsage, fmt.Errorf("nothing was enqueued\nrow %d is in the batch %q, which --max-usd would not cap", rows[i].Number, rows[i].Batch))
	}
	if c.DryRun {
		return c.dryRun(ctx, rows, redisErr)
	}
	fresh, sum, err := c.compare(ctx, rows)
	if err == nil {
		err = c.capBatch(ctx)
	}
	if err != nil {
		return err
	}
	if err := c.storeRows(ctx, fresh, &sum); err != nil {
		return fmt.Errorf("%w\nstopped after %s; run the same command again to finish", err, sum)
	}
	if !c.Wait {
		fmt.Fprintln(c.std.Out, sum)
		return nil
	}
	fmt.Fprintln(c.std.Err, sum)
	return c.waitFor(ctx, ids(rows))
}

// dryRun prints the requests and, if Redis answers, how many of them are new.
func (c *command) dryRun(ctx context.Context, rows []sheet.Row, redisErr error) error {
	if redisErr != nil {
		fmt.Fprintf(c.std.Err, "dry run: %d valid; which are new is not known: %v\n", len(rows), redisErr)
		return printRequests(c.std.Out, rows)
	}
	_, sum, err := c.compare(ctx, rows)
	if err == nil {
		fmt.Fprintf(c.std.Err, "dry run: %s\n", sum)
	}
	return errors.Join(printRequests(c.std.Out, rows), err)
}

func (c *command) readFile(ctx context.Context, opts sheet.Options) ([]sheet.Row, error) {
	in := c.std.In
	if c.File != "-" {
		file, err := os.Open(c.File)
		if err != nil {
			return nil, err
		}
		defer file.Close()
		in = file
	}
	var rows []sheet.Row
	done := make(chan error, 1)
	go func() { // a read from a terminal cannot be interrupted
		var err error
		rows, err = sheet.Read(in, opts)
		done <- err
	}()
	select {
	case err := <-done:
		return rows, err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func printRequests(out io.Writer, rows []sheet.Row) error {
	buffered := bufio.NewWriter(out)
	for _, row := range rows {
		if err := cli.PrintJSON(buffered, row.Request); err != nil {
			return err
		}
	}
	return buffered.Flush()
}

func (c *command) storeRows(ctx context.Context, rows []*sheet.Row, sum *summary) error {
	bar := c.std.Progress("enqueueing", len(rows))
	defer bar.Close()
	sum.created, sum.known = 0, sum.known-sum.restored
	for page := range slices.Chunk(rows, rowsPerStore) {
		requests := make([]request.Request, len(page))
		for i, row := range page {
			requests[i] = row.Request
		}
		for i, o := range c.store.Enqueue(ctx, requests...) {
			switch {
			case o.Err != nil:
				return fmt.Errorf("row %d: %w", page[i].Number, o.Err)
			case o.Created:
				sum.created++
			default: // its input is restored, or another producer was quicker
				sum.known++
			}
		}
		_ = bar.Add(len(page))
	}
	return nil
}

func ids(rows []sheet.Row) []string {
	out := make([]string, len(rows))
	for i, row := range rows {
		out[i] = row.ID
	}
	return out
}
