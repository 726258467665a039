package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/sync/errgroup"

	"github.com/sumeq/sumeq/internal/base/usd"
	"github.com/sumeq/sumeq/internal/cli"
	"github.com/sumeq/sumeq/internal/config"
	"github.com/sumeq/sumeq/internal/files/sheet"
	"github.com/sumeq/sumeq/internal/ops"
	"github.com/sumeq/sumeq/internal/sumeclient"
	"github.com/sumeq/sumeq/internal/validate"
	"github.com/sumeq/sumeq/request"
)

const (
	estimatesAtOnce = 4
	// maxNamed bounds both the reasons that are printed, and the rows that are named for each.
	maxNamed = 20
)

// A priceGroup is the rows that cost the same, and so need one estimate.
type priceGroup struct {
	model string
	// asked is the duration in the rows, or 0.
	asked float64
	rows  []*sheet.Row
	ops.Price
}

func groupByPrice(file *sheet.File, rows []*sheet.Row) (groups []*priceGroup, err error) {
	byKey := map[string]*priceGroup{}
	for _, row := range rows {
		r, err := file.Request(row)
		if err != nil {
			return nil, err
		}
		key := validate.PriceKey(r.Kind, r.Input)
		if byKey[key] == nil {
			byKey[key] = &priceGroup{model: validate.ModelOf(r.Input), asked: durationOf(r.Input)}
			groups = append(groups, byKey[key])
		}
		byKey[key].rows = append(byKey[key].rows, row)
	}
	return groups, nil
}

func durationOf(input []byte) float64 {
	var known struct {
		Duration sumeclient.Number `json:"duration"`
		Seconds  sumeclient.Number `json:"duration_seconds"`
	}
	_ = json.Unmarshal(input, &known) // it has been checked
	return sumeclient.FirstNumber(known.Duration, known.Seconds).Value
}

// quote prints what the rows would cost.
func (c *command) quote(ctx context.Context, file *sheet.File, rows []*sheet.Row) error {
	mayReadBalance := true
	if c.service != nil { // with no worker to ask Sume, this process does
		noKey, err := c.callSumeDirectly()
		if err != nil {
			return cli.WithCode(cli.ExitUsage, err)
		}
		mayReadBalance = noKey == nil
		defer c.service.Sume.Close()
	}
	groups, err := groupByPrice(file, rows)
	if err == nil {
		err = c.estimate(ctx, file, groups)
	}
	if err != nil {
		return err
	}
	total := c.printQuote(groups)
	if mayReadBalance {
		c.printBalance(ctx, total)
	}
	return errors.Join(
		c.printRows("%d row(s) were priced at another duration, so Sume may clamp or refuse theirs:", groups, (*priceGroup).clamped),
		c.printRows("%d row(s) could not be priced, and are not in the total:", groups, (*priceGroup).unpriced),
	)
}

// callSumeDirectly gives the service a client of Sume. noKey is set if no key is given, and the client then has none.
func (c *command) callSumeDirectly() (noKey, _ error) {
	cfg := config.Worker{Replica: config.Replica{Sume: c.Sume, Secrets: config.SecretsFromEnv()}}
	base, err := cfg.BaseURL()
	key, keyErr := cfg.Key()
	if hasKey := cfg.SumeAPIKey+cfg.SumeAPIKeyFile != ""; err != nil || (hasKey && keyErr != nil) {
		return nil, cmp.Or(err, keyErr)
	}
	c.service.Sume = sumeclient.New(base, key)
	return keyErr, nil
}

func (c *command) estimate(ctx context.Context, file *sheet.File, groups []*priceGroup) error {
	bar := c.std.Progress("asking Sume, which gives one or two prices a second", len(groups))
	defer bar.Close()
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(estimatesAtOnce)
	for _, g := range groups {
		r, err := file.Request(g.rows[0])
		group.Go(func() error {
			defer bar.Add(1) //nolint:errcheck // it only draws
			if err = cmp.Or(err, ctx.Err()); err == nil {
				g.Price, err = ops.Estimate.Call(ctx, c.door, ops.EstimateInput{Owner: ops.Owner{Caller: r.Caller}, Body: jsontext.Value(r.Input)})
			}
			return err
		})
	}
	return group.Wait()
}

func (c *command) printQuote(groups []*priceGroup) (totalCents int64) {
	rows, cents, priced := map[string]int{}, map[string]int64{}, 0
	for _, g := range groups {
		if g.USDCents != nil {
			rows[g.model], priced = rows[g.model]+len(g.rows), priced+len(g.rows)
			cents[g.model] += *g.USDCents * int64(len(g.rows))
		}
	}
	t := tabwriter.NewWriter(c.std.Out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(t, "MODEL\tROWS\tUSD")
	for _, model := range slices.Sorted(maps.Keys(rows)) {
		fmt.Fprintf(t, "%s\t%d\t%s\n", model, rows[model], usd.Format(cents[model]))
		totalCents += cents[model]
	}
	fmt.Fprintf(t, "total\t%d\t%s\n", priced, usd.Format(totalCents))
	fmt.Fprintln(t, "Sume rounds each job up to the cent, and refunds one that fails.")
	_ = t.Flush()
	return totalCents
}

func (c *command) printBalance(ctx context.Context, totalCents int64) {
	switch balance, err := ops.Balance.Call(ctx, c.door, ops.Nothing{}); {
	case errors.Is(err, request.ErrDenied): // it is the whole company's
	case balance.USD == nil:
		fmt.Fprintln(c.std.Out, "The balance cannot be read with this key.")
	case *balance.USD < float64(totalCents)/100:
		fmt.Fprintf(c.std.Out, "The balance of $%.2f does not cover this.\n", *balance.USD)
	default:
		fmt.Fprintf(c.std.Out, "The balance is $%.2f.\n", *balance.USD)
	}
}

func (g *priceGroup) unpriced() (reason string, is bool) { return g.Refusal, g.USDCents == nil }

func (g *priceGroup) clamped() (reason string, is bool) {
	return fmt.Sprintf("%g s in place of %g s", g.Seconds, g.asked), g.Seconds > 0 && g.asked > 0 && g.Seconds != g.asked
}

// printRows names the rows of the groups that pick takes, by model and reason. The heading is given their count.
func (c *command) printRows(heading string, groups []*priceGroup, pick func(*priceGroup) (reason string, is bool)) (err error) {
	numbers, all := map[string][]int{}, 0
	for _, g := range groups {
		if reason, is := pick(g); is {
			reason = g.model + ": " + reason
			for _, row := range g.rows {
				numbers[reason], all = append(numbers[reason], row.Number), all+1
			}
		}
	}
	if all > 0 {
		_, err = fmt.Fprintf(c.std.Out, heading+"\n", all)
	}
	for _, reason := range slices.Sorted(maps.Keys(numbers))[:min(len(numbers), maxNamed)] {
		rows := slices.Compact(slices.Sorted(slices.Values(numbers[reason])))
		text := strings.Trim(fmt.Sprint(rows[:min(len(rows), maxNamed)]), "[]")
		if len(rows) > maxNamed {
			text += fmt.Sprintf(" and %d more", len(rows)-maxNamed)
		}
		fmt.Fprintf(c.std.Out, "  row %s (%s)\n", text, reason)
	}
	return err
}
