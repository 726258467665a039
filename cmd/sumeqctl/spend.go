package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/sumeq/sumeq/internal/base/usd"
	"github.com/sumeq/sumeq/internal/cli"
	"github.com/sumeq/sumeq/internal/ops"
	"github.com/sumeq/sumeq/internal/ops/spend"
)

type spendCmd struct {
	selection `embed:""`
	By        []string `default:"day" help:"day or month (UTC), caller, batch, model or label:NAME; or several, as caller,month."`
	Format    string   `enum:"table,csv" default:"table" help:"table, or csv for a spreadsheet."`
}

func (spendCmd) Help() string {
	return "Whole days come from the books, which outlive the records. Labels, states, codes and parts of a day come from the records that are still kept."
}

func (c *spendCmd) Run(ctx context.Context, s *session) error {
	report, err := ops.Spend.Call(ctx, s.door, ops.SpendInput{Selection: c.get(), By: c.By})
	if err != nil {
		return err
	}
	for i, by := range c.By {
		label, byLabel := strings.CutPrefix(by, "label:")
		if byLabel && len(report.Groups) > 0 && !slices.ContainsFunc(report.Groups, func(g spend.Group) bool { return g.Names[i] != "" }) {
			fmt.Fprintf(s.Err, "no request has the label %q\n", label)
		}
	}
	unread := ops.Reasons(report.Unread).Err()
	if c.Format == "csv" {
		s.note(report.Notes)
		return errors.Join(unread, report.WriteCSV(s.Out))
	} else if s.json {
		return errors.Join(unread, cli.PrintJSON(s.Out, report))
	}
	t := newTable(s.Out)
	t.row(strings.ToUpper(strings.Join(c.By, "\t")), "JOBS", "CENTS", "USD")
	row := func(names string, jobs, cents int64) {
		t.row(names, strconv.FormatInt(jobs, 10), strconv.FormatInt(cents, 10), usd.Format(cents))
	}
	var jobs int64
	for _, g := range report.Groups {
		var names []string
		for _, name := range g.Names {
			names = append(names, cmp.Or(name, "(none)"))
		}
		row(strings.Join(names, "\t"), g.Jobs, g.USDCents)
		jobs += g.Jobs
	}
	row("total"+strings.Repeat("\t", len(c.By)-1), jobs, report.TotalUSDCents)
	for _, note := range report.Notes {
		t.row(note)
	}
	return errors.Join(unread, t.Flush())
}
