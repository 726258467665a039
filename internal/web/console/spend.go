package console

import (
	"cmp"
	"errors"
	"maps"
	"net/http"
	"slices"
	"time"

	"github.com/sumeq/sumeq/internal/ops"
	"github.com/sumeq/sumeq/internal/ops/spend"
	"github.com/sumeq/sumeq/internal/ops/status"
	"github.com/sumeq/sumeq/request"
)

const monthLayout = "2006-01"

type spendData struct {
	Month time.Time
	// Earlier and Later name the months beside it. The present one has no Later.
	Earlier, Later string
	// All is the sum of Teams. It has the fleet's caps, and is nil for a visitor who may not see those.
	All   *spender
	Teams []*spender
	Notes []string
}

// A spender is a team, or the fleet, in one month.
type spender struct {
	Name           string
	Jobs, USDCents int64
	// Today and Month are the present ones, with their caps.
	Today  status.Day
	Month  status.Month
	Models []modelSpend
}

type modelSpend struct {
	Name           string
	Jobs, USDCents int64
}

// monthsSpend reads the month in the address, or the present one, by month, team and model.
func (c *console) monthsSpend(r *http.Request) (month time.Time, _ spend.Report, err error) {
	if month, err = time.Parse(monthLayout, cmp.Or(r.FormValue("month"), c.DB.Now().UTC().Format(monthLayout))); err != nil {
		return month, spend.Report{}, &request.InvalidError{Field: "month", Reason: "must be a year and a month, as in 2027-03"}
	}
	in := ops.SpendInput{By: []string{"month", "caller", "model"}}
	in.Since, in.Until = month, month.AddDate(0, 1, 0)
	report, err := ops.Spend.Call(r.Context(), c.door(r), in)
	return month, report, err
}

func (c *console) spend(r *http.Request) (page, error) {
	month, report, err := c.monthsSpend(r)
	if err != nil {
		return page{}, err
	}
	callers, err := ops.ListCallers.Call(r.Context(), c.door(r), ops.Nothing{})
	data := spendData{Month: month, Earlier: month.AddDate(0, -1, 0).Format(monthLayout)}
	data.Notes = slices.Concat(report.Notes, report.Unread)
	if later := month.AddDate(0, 1, 0); !later.After(c.DB.Now()) {
		data.Later = later.Format(monthLayout)
	} else if month.After(c.DB.Now()) {
		err = errors.Join(err, &request.InvalidError{Field: "month", Reason: "has not begun"})
	}
	data.Teams = teamsOf(report, callers.Callers)
	if callers.Month != nil {
		data.All = &spender{Name: "All teams", USDCents: report.TotalUSDCents, Today: *callers.Today, Month: *callers.Month}
		for _, team := range data.Teams {
			data.All.Jobs += team.Jobs
		}
	}
	return page{template: "spend", Title: "Spend", Section: "spend", Live: true, Data: data}, err
}

// teamsOf lists, by name, the callers that have spent something or have a cap.
func teamsOf(report spend.Report, callers []status.Caller) []*spender {
	teams := map[string]*spender{}
	for _, g := range report.Groups {
		name, model := g.Names[1], g.Names[2]
		team := cmp.Or(teams[name], &spender{Name: name})
		team.Jobs, team.USDCents = team.Jobs+g.Jobs, team.USDCents+g.USDCents
		team.Models, teams[name] = append(team.Models, modelSpend{model, g.Jobs, g.USDCents}), team
	}
	for _, c := range callers {
		if teams[c.Name] != nil || c.Today.CapUSDCents != nil || c.Month.CapUSDCents != nil {
			team := cmp.Or(teams[c.Name], &spender{Name: c.Name})
			team.Today, team.Month, teams[c.Name] = c.Today, c.Month, team
		}
	}
	return slices.SortedFunc(maps.Values(teams), func(a, b *spender) int { return cmp.Compare(a.Name, b.Name) })
}

func (c *console) exportSpend(r *http.Request) (download, error) {
	month, report, err := c.monthsSpend(r)
	return download{"spend-" + month.Format(monthLayout) + ".csv", csvType, report.WriteCSV}, err
}
