package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"strconv"
	"strings"
	"time"

	"github.com/sumeq/sumeq/internal/base/usd"
	"github.com/sumeq/sumeq/internal/cli"
	"github.com/sumeq/sumeq/internal/ops"
	"github.com/sumeq/sumeq/internal/validate"
	"github.com/sumeq/sumeq/request"
)

type callerCmd struct {
	Add    callerAddCmd    `cmd:"" help:"Register a caller, and print its token."`
	List   callerListCmd   `cmd:"" help:"Show the callers, and what each has spent today and this month."`
	Set    callerSetCmd    `cmd:"" help:"Change a caller's caps or rights."`
	Rotate callerRotateCmd `cmd:"" help:"Print a new token for a caller."`
	Remove callerRemoveCmd `cmd:"" help:"End a caller's tokens."`
}

type callerName struct {
	Name string `arg:"" help:"Lower-case letters, digits, dots, dashes and underscores."`
}

// callerFlags change only what they name.
type callerFlags struct {
	USDPerDay      string            `name:"usd-per-day" placeholder:"USD" help:"The most that it may spend in a UTC day, or none. 0 stops it."`
	USDPerMonth    string            `name:"usd-per-month" placeholder:"USD" help:"The same for a UTC calendar month. Both bind."`
	MaxPriority    *request.Priority `enum:"high,default,low" placeholder:"PRIORITY" help:"Refuse its requests above this: ${enum}."`
	Role           *validate.Role    `enum:"team,operator,finance,metrics" placeholder:"ROLE" help:"What its token is for: ${enum}. A new caller is a team."`
	ReadOnly       *bool             `negatable:"" help:"In place of a role: its token reads every team's requests, and changes nothing."`
	CallbackOrigin []string          `placeholder:"ORIGIN" help:"Keep this origin of callbacks for it alone. none gives up all."`
}

func (f callerFlags) input(name string) (in ops.CallerInput, err error) {
	amount := func(period, text string) *ops.Amount {
		cents, parseErr := usd.ParseCap(text)
		if text == "" {
			return nil
		} else if parseErr != nil {
			err = cli.WithCode(cli.ExitUsage, fmt.Errorf("--usd-per-%s: %w", period, parseErr))
		}
		return &ops.Amount{USDCents: cents}
	}
	in = ops.CallerInput{ByName: ops.ByName{Name: name}, Body: ops.CallerSettings{
		PerDay: amount("day", f.USDPerDay), PerMonth: amount("month", f.USDPerMonth), MaxPriority: *cmp.Or(f.MaxPriority, new(request.Priority)),
		Role: *cmp.Or(f.Role, new(validate.Role)), ReadOnly: f.ReadOnly, CallbackOrigins: f.CallbackOrigin,
	}}
	return in, err
}

func (s *session) printToken(c ops.ChangedCaller, err error) error {
	if err != nil {
		return err
	}
	s.note(append(c.Notes, "This token is shown only now. Set it as SUMEQ_TOKEN, or send it as Authorization: Bearer TOKEN."))
	if c.Notes = nil; s.json {
		return cli.PrintJSON(s.Out, c)
	}
	_, err = fmt.Fprintln(s.Out, c.Token)
	return err
}

type callerAddCmd struct {
	callerName  `embed:""`
	callerFlags `embed:""`
}

func (c *callerAddCmd) Run(ctx context.Context, s *session) error {
	in, err := c.input(c.Name)
	if err != nil {
		return err
	}
	return s.printToken(ops.AddCaller.Call(ctx, s.door, in))
}

type callerSetCmd struct {
	callerName  `embed:""`
	callerFlags `embed:""`
}

func (callerSetCmd) Help() string {
	return "It also takes default, and a name that requests have used without being registered."
}

func (c *callerSetCmd) Run(ctx context.Context, s *session) error {
	if reflect.ValueOf(c.callerFlags).IsZero() {
		return cli.WithCode(cli.ExitUsage, errors.New(
			"say what to set: --usd-per-day, --usd-per-month, --max-priority, --role, --read-only or --callback-origin"))
	}
	in, err := c.input(c.Name)
	if err != nil {
		return err
	}
	changed, err := ops.SetCaller.Call(ctx, s.door, in)
	if err != nil {
		return err
	}
	s.note(changed.Notes)
	return s.showCallers(ctx, c.Name)
}

type callerRotateCmd struct {
	callerName `embed:""`
	Overlap    time.Duration `default:"1d" help:"How long its earlier tokens go on working. Give 0 for one that has leaked."`
}

func (c *callerRotateCmd) Run(ctx context.Context, s *session) error {
	return s.printToken(ops.RotateToken.Call(ctx, s.door, ops.RotateInput{ByName: ops.ByName{Name: c.Name}, Overlap: c.Overlap}))
}

type callerRemoveCmd struct {
	callerName `embed:""`
}

func (callerRemoveCmd) Help() string {
	return "Its waiting requests go on, under its cap. To stop them too, run: sumeqctl cancel --caller NAME"
}

func (c *callerRemoveCmd) Run(ctx context.Context, s *session) error {
	if _, err := ops.RemoveCaller.Call(ctx, s.door, ops.ByName{Name: c.Name}); err != nil {
		return err
	}
	fmt.Fprintf(s.Err, "Removed %s. Its waiting requests go on, unless you run: sumeqctl cancel --caller %[1]s\n", c.Name)
	return nil
}

type callerListCmd struct{}

func (callerListCmd) Run(ctx context.Context, s *session) error { return s.showCallers(ctx, "") }

// showCallers prints one caller, or all for the empty name.
func (s *session) showCallers(ctx context.Context, name string) error {
	spending, err := ops.ListCallers.Call(ctx, s.door, ops.Nothing{})
	if err != nil {
		return err
	}
	t := newTable(s.Out)
	if !s.json {
		t.row("NAME", "TOKENS", "MAY", "CAP A DAY", "CHARGED TODAY", "CAP A MONTH", "THIS MONTH", "IN FLIGHT", "WAITING")
	}
	for _, c := range spending.Callers {
		may := "enqueue up to " + string(c.MaxPriority)
		if c.ReadOnly {
			may = "only read"
		} else if c.Role != validate.Team {
			may = "act as " + string(c.Role)
		}
		if len(c.CallbackOrigins) > 0 {
			may += "; keeps " + strings.Join(c.CallbackOrigins, ", ")
		}
		switch {
		case name != "" && c.Name != name:
		case s.json:
			err = errors.Join(err, cli.PrintJSON(s.Out, c))
		default:
			t.row(c.Name, strconv.Itoa(c.Tokens), may, cost(c.Today.CapUSDCents), usd.Format(c.Today.ChargedUSDCents),
				cost(c.Month.CapUSDCents), usd.Format(c.Month.ChargedUSDCents),
				usd.Format(c.Today.ReservedUSDCents), strconv.FormatInt(c.Backlog, 10))
		}
	}
	return errors.Join(err, t.Flush())
}
