package main

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"slices"

	"github.com/sumeq/sumeq/internal/cli"
	"github.com/sumeq/sumeq/internal/files/plan"
	"github.com/sumeq/sumeq/internal/files/sheet"
	"github.com/sumeq/sumeq/request"
)

func (c *command) storesNothing() bool { return c.DryRun || c.Quote }

func refused(err error) error {
	if errors.Is(err, context.Canceled) {
		return err
	}
	return cli.WithCode(cli.ExitUsage, fmt.Errorf("nothing was enqueued\n%w", err))
}

func (c *command) enqueueFile(ctx context.Context, defaults request.Request) error {
	rules, away, err := c.rules(ctx)
	if err != nil {
		return err
	}
	file, err := c.readFile(ctx, sheet.Options{
		Rules: rules, Defaults: defaults, Set: c.Set, Ignore: c.Ignore, Zone: c.zone, Name: c.File, List: c.List, Sheet: c.Sheet,
		Require: c.Require, HeaderRow: *cmp.Or(c.HeaderRow, new(0)),
		LocalFile: c.localFile(),
	})
	if err != nil {
		return refused(err)
	}
	defer file.Close()
	for _, note := range file.Notes {
		fmt.Fprintln(c.std.Err, note)
	}
	if len(file.Skipped) > 0 {
		fmt.Fprintf(c.std.Err, "--ignore '*' skips these columns too, since no template uses them: %q\n", file.Skipped)
	}
	if file.Misfit != nil && !c.DryRun {
		return refused(file.Misfit)
	} else if file.Misfit != nil {
		fmt.Fprintf(c.std.Err, "warning: without --dry-run this file is refused\n%v\n", file.Misfit)
	}
	if err := c.checkCapCovers(file); err != nil {
		return refused(err)
	}
	if c.storesNothing() {
		return c.preview(ctx, file, away)
	}
	return c.storeFile(ctx, file)
}

func (c *command) readFile(ctx context.Context, opts sheet.Options) (*sheet.File, error) {
	in := c.std.In
	if c.File != "-" {
		file, err := os.Open(c.File)
		if err != nil {
			return nil, err
		}
		defer file.Close()
		in = file
	}
	var file *sheet.File
	done := make(chan error, 1)
	go func() { // a read from a terminal cannot be interrupted
		var err error
		file, err = sheet.Read(ctx, in, opts)
		done <- err
	}()
	select {
	case err := <-done:
		return file, err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (c *command) limit(file *sheet.File) int {
	return min(len(file.Rows), *cmp.Or(c.Limit, new(math.MaxInt)))
}

// plan works out what to do with each row, and says what a person should know of that.
func (c *command) plan(ctx context.Context, file *sheet.File) (*plan.Plan, error) {
	p, err := plan.Make(ctx, c.door, file, plan.Options{Limit: c.limit(file), Takes: c.Takes, Replace: c.Replace, Again: c.Again})
	if err != nil {
		return nil, err
	}
	if len(p.Conflicts) > 0 {
		return nil, cli.WithCode(cli.ExitUsage, fmt.Errorf("%s: nothing was enqueued\n%w", p.Summary(), errors.Join(p.Conflicts...)))
	}
	for _, note := range p.Notes() {
		fmt.Fprintln(c.std.Err, note)
	}
	return p, nil
}

func (c *command) storeFile(ctx context.Context, file *sheet.File) error {
	p, err := c.plan(ctx, file)
	if err == nil {
		err = c.upload(ctx, file, p.ToBuy())
	}
	if err == nil {
		err = c.capBatch(ctx, file)
	}
	if err != nil {
		return err
	}
	bar := c.std.Progress("enqueueing", len(p.ToBuy()))
	err = p.Apply(ctx, func(n int) { _ = bar.Add(n) })
	_ = bar.Close()
	if err != nil {
		return fmt.Errorf("%w\nstopped after %s; run the same command again to finish", err, p.Summary())
	}
	if err := c.mendGone(ctx, file, file.Rows[:c.limit(file)]); err != nil {
		return err
	}
	if !c.Wait {
		fmt.Fprintln(c.std.Out, p.Summary())
		return nil
	}
	fmt.Fprintln(c.std.Err, p.Summary())
	return c.waitFor(ctx, p.IDs())
}

// preview prints the requests or their price and, unless the fleet is away, how many of them are new.
func (c *command) preview(ctx context.Context, file *sheet.File, away error) (err error) {
	word := "dry run"
	if c.Quote {
		word = "quote"
	}
	rows := file.Rows[:c.limit(file)]
	var toBuy []*sheet.Row
	if away != nil {
		fmt.Fprintf(c.std.Err, "%s: %d valid; which are new is not known: %v\n", word, len(rows), away)
		toBuy = slices.Repeat(rows, c.Takes)
	} else if p, planErr := c.plan(ctx, file); planErr == nil {
		fmt.Fprintf(c.std.Err, "%s: %s\n", word, p.Summary())
		toBuy = p.ToBuy()
	} else {
		err = planErr
	}
	switch {
	case !c.Quote:
		return errors.Join(c.printRequests(ctx, file, rows), err)
	case err != nil:
		return err
	}
	return c.quote(ctx, file, toBuy)
}

func (c *command) printRequests(ctx context.Context, file *sheet.File, rows []*sheet.Row) error {
	out := bufio.NewWriter(c.std.Out)
	for _, row := range rows {
		r, err := file.Request(row)
		if err = cmp.Or(ctx.Err(), err); err == nil {
			err = cli.PrintJSON(out, r)
		}
		if err != nil {
			return err
		}
	}
	return out.Flush()
}
