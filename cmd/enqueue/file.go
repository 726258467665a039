package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/schollz/progressbar/v3"

	"github.com/sumeq/sumeq/internal/cli"
	"github.com/sumeq/sumeq/internal/logging"
	"github.com/sumeq/sumeq/internal/sheet"
	"github.com/sumeq/sumeq/request"
)

const (
	rowsPerStep       = 2000
	maxConflictsNamed = 50
)

type summary struct{ created, known, conflicting int }

func (s summary) String() string {
	return fmt.Sprintf("%d new, %d already known, %d conflicting", s.created, s.known, s.conflicting)
}

func (c *command) enqueueFile(ctx context.Context, defaults request.Request) error {
	rules, redisErr := c.store.Rules(ctx)
	if redisErr != nil && !c.DryRun {
		return redisErr
	}
	rows, err := c.readFile(sheet.Options{Rules: rules, Defaults: defaults, Ignore: c.Ignore, Zone: c.zone})
	if err != nil {
		return cli.WithCode(cli.ExitUsage, fmt.Errorf("nothing was enqueued\n%w", err))
	}
	if c.Limit != nil {
		rows = rows[:min(len(rows), *c.Limit)]
	}
	if c.DryRun {
		if err := printRequests(c.std.Out, rows); err != nil {
			return err
		}
	}
	if redisErr != nil {
		fmt.Fprintf(c.std.Err, "dry run: %d rows are valid; which are new is not known: %v\n", len(rows), redisErr)
		return nil
	}

	fresh, sum, err := c.compare(ctx, rows)
	switch {
	case errors.Is(err, request.ErrConflict):
		return fmt.Errorf("%w\n%s: nothing was enqueued; give the changed rows new ids", err, sum)
	case err != nil:
		return err
	case c.DryRun:
		fmt.Fprintf(c.std.Err, "dry run: %s\n", sum)
		return nil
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

func (c *command) readFile(opts sheet.Options) ([]sheet.Row, error) {
	if c.File == "-" {
		return sheet.Read(c.std.In, opts)
	}
	file, err := os.Open(c.File)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return sheet.Read(file, opts)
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

// compare returns the rows that Redis does not have yet, and names those that it has in another form.
func (c *command) compare(ctx context.Context, rows []sheet.Row) (fresh []*sheet.Row, sum summary, err error) {
	seen := make(map[string]bool, len(rows))
	var conflicts []error
	for page := range slices.Chunk(rows, rowsPerStep) {
		for i, r := range c.store.LoadMany(ctx, ids(page)) {
			row := &page[i]
			switch absent := errors.Is(r.Err, request.ErrNotFound); {
			case absent && !seen[row.ID]:
				fresh, seen[row.ID] = append(fresh, row), true
				sum.created++
			case r.Err != nil && !absent:
				return nil, sum, r.Err
			case absent || r.Entry.Matches(row.Key):
				sum.known++
			default:
				if sum.conflicting++; sum.conflicting <= maxConflictsNamed {
					conflicts = append(conflicts, fmt.Errorf("row %d, column id: %q is %w", row.Number, row.ID, request.ErrConflict))
				}
			}
		}
	}
	return fresh, sum, errors.Join(conflicts...)
}

func (c *command) storeRows(ctx context.Context, rows []*sheet.Row, sum *summary) error {
	bar := c.progress("enqueueing", len(rows))
	defer bar.Close()
	sum.created = 0
	for page := range slices.Chunk(rows, rowsPerStep) {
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
			default: // another producer was quicker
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

// progress returns a bar that shows only on a terminal, and only for several requests.
func (c *command) progress(what string, total int) *progressbar.ProgressBar {
	return progressbar.NewOptions(max(total, 1),
		progressbar.OptionSetWriter(c.std.Err), progressbar.OptionSetVisibility(total > 1 && logging.IsTerminal(c.std.Err)),
		progressbar.OptionSetDescription(what), progressbar.OptionShowCount(), progressbar.OptionClearOnFinish())
}
