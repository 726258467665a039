package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/sumeq/sumeq/internal/cli"
	"github.com/sumeq/sumeq/internal/store"
	"github.com/sumeq/sumeq/request"
)

type spendCmd struct {
	selection `embed:""`
	By        []string `default:"day" help:"day (UTC), model, batch or label:NAME; or several, as label:team,day."`
}

// spendReport is the --json output. It counts only amounts that Sume has called final.
type spendReport struct {
	Groups        []spendGroup `json:"groups"`
	TotalUSDCents int64        `json:"total_usd_cents"`
	// NotFinal counts the completed jobs whose cost is not known.
	NotFinal int `json:"not_final"`
}

type spendGroup struct {
	// Names has a value for each part of --by, and Name joins them with commas.
	Name     string   `json:"name"`
	Names    []string `json:"names"`
	Jobs     int      `json:"jobs"`
	USDCents int64    `json:"usd_cents"`
}

func (c *spendCmd) Run(ctx context.Context, s *session) error {
	var dimensions []func(*store.Entry) string
	for _, by := range c.By {
		dimension, err := grouping(by)
		if err != nil {
			return err
		}
		dimensions = append(dimensions, dimension)
	}
	var report spendReport
	groups, jobs := map[string]spendGroup{}, 0
	unread := s.each(ctx, c.selection, func(e *store.Entry) error {
		if e.CostUSDCents == nil && e.State == request.Completed {
			report.NotFinal++
		} else if e.CostUSDCents != nil && (*e.CostUSDCents > 0 || e.State == request.Completed) {
			names := make([]string, len(dimensions))
			for i, dimension := range dimensions {
				names[i] = dimension(e)
			}
			key := strings.Join(names, "\x00")
			groups[key] = spendGroup{strings.Join(names, ","), names, groups[key].Jobs + 1, groups[key].USDCents + *e.CostUSDCents}
			report.TotalUSDCents, jobs = report.TotalUSDCents+*e.CostUSDCents, jobs+1
		}
		return nil
	})
	if errors.Is(unread, request.ErrUnavailable) {
		return unread
	}
	report.Groups = slices.SortedFunc(maps.Values(groups), func(a, b spendGroup) int { return slices.Compare(a.Names, b.Names) })
	for i, by := range c.By {
		label, byLabel := strings.CutPrefix(by, "label:")
		if byLabel && jobs > 0 && !slices.ContainsFunc(report.Groups, func(g spendGroup) bool { return g.Names[i] != "" }) {
			fmt.Fprintf(s.Err, "no request has the label %q\n", label)
		}
	}
	if s.json {
		return errors.Join(unread, cli.PrintJSON(s.Out, report))
	}
	t := newTable(s.Out)
	t.row(strings.ToUpper(strings.Join(c.By, "\t")), "JOBS", "CENTS", "USD")
	row := func(names string, jobs int, cents int64) {
		t.row(names, strconv.Itoa(jobs), strconv.FormatInt(cents, 10), store.Dollars(cents))
	}
	for _, g := range report.Groups {
		var names []string
		for _, name := range g.Names {
			names = append(names, cmp.Or(name, "(none)"))
		}
		row(strings.Join(names, "\t"), g.Jobs, g.USDCents)
	}
	row("total"+strings.Repeat("\t", len(c.By)-1), jobs, report.TotalUSDCents)
	if report.NotFinal > 0 {
		t.row(fmt.Sprintf("%d completed job(s) have no final cost yet, and are left out", report.NotFinal))
	}
	return errors.Join(unread, t.Flush())
}

func grouping(by string) (func(*store.Entry) string, error) {
	switch label, byLabel := strings.CutPrefix(by, "label:"); {
	case by == "day":
		return func(e *store.Entry) string { return e.EndedAt.Format(time.DateOnly) }, nil
	case by == "model":
		return func(e *store.Entry) string { return e.Model }, nil
	case by == "batch":
		return func(e *store.Entry) string { return e.Batch }, nil
	case byLabel && label != "":
		return func(e *store.Entry) string { return e.Labels[label] }, nil
	}
	return nil, cli.WithCode(cli.ExitUsage, fmt.Errorf("--by: %q is not day, model, batch or label:NAME", by))
}
