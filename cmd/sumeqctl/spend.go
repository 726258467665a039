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
	"github.com/sumeq/sumeq/internal/record"
	"github.com/sumeq/sumeq/request"
)

type spendCmd struct {
	selection `embed:""`
	By        string `default:"day" help:"day (UTC), model, batch or label:NAME."`
}

// spendReport is the --json output. It counts only amounts that Sume has called final.
type spendReport struct {
	Groups        []spendGroup `json:"groups"`
	TotalUSDCents int64        `json:"total_usd_cents"`
	// NotFinal counts the completed jobs whose cost is not known.
	NotFinal int `json:"not_final"`
}

type spendGroup struct {
	Name     string `json:"name"`
	Jobs     int    `json:"jobs"`
	USDCents int64  `json:"usd_cents"`
}

func (c *spendCmd) Run(ctx context.Context, s *session) error {
	groupOf, err := grouping(c.By)
	if err != nil {
		return err
	}
	var report spendReport
	groups, jobs := map[string]spendGroup{}, 0
	unread := s.each(ctx, c.selection, func(e *record.Entry) error {
		if e.CostUSDCents == nil && e.State == request.Completed {
			report.NotFinal++
		} else if e.CostUSDCents != nil && (*e.CostUSDCents > 0 || e.State == request.Completed) {
			name := groupOf(e)
			groups[name] = spendGroup{name, groups[name].Jobs + 1, groups[name].USDCents + *e.CostUSDCents}
			report.TotalUSDCents, jobs = report.TotalUSDCents+*e.CostUSDCents, jobs+1
		}
		return nil
	})
	if errors.Is(unread, request.ErrUnavailable) {
		return unread
	}
	report.Groups = slices.SortedFunc(maps.Values(groups), func(a, b spendGroup) int { return cmp.Compare(a.Name, b.Name) })
	if s.json {
		return errors.Join(unread, cli.PrintJSON(s.Out, report))
	}
	t := newTable(s.Out)
	t.row(strings.ToUpper(c.By), "JOBS", "CENTS", "USD")
	for _, g := range append(report.Groups, spendGroup{"total", jobs, report.TotalUSDCents}) {
		t.row(cmp.Or(g.Name, "(none)"), strconv.Itoa(g.Jobs), strconv.FormatInt(g.USDCents, 10), record.Dollars(g.USDCents))
	}
	if report.NotFinal > 0 {
		t.row(fmt.Sprintf("%d completed job(s) have no final cost yet, and are left out", report.NotFinal))
	}
	return errors.Join(unread, t.Flush())
}

func grouping(by string) (func(*record.Entry) string, error) {
	switch label, byLabel := strings.CutPrefix(by, "label:"); {
	case by == "day":
		return func(e *record.Entry) string { return e.EndedAt.Format(time.DateOnly) }, nil
	case by == "model":
		return func(e *record.Entry) string { return e.Model }, nil
	case by == "batch":
		return func(e *record.Entry) string { return e.Batch }, nil
	case byLabel && label != "":
		return func(e *record.Entry) string { return e.Labels[label] }, nil
	}
	return nil, cli.WithCode(cli.ExitUsage, fmt.Errorf("--by: %q is not day, model, batch or label:NAME", by))
}
