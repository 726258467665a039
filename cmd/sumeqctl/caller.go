package main

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/sumeq/sumeq/internal/admission"
	"github.com/sumeq/sumeq/internal/base/usd"
	"github.com/sumeq/sumeq/internal/cli"
	"github.com/sumeq/sumeq/internal/ops/status"
	"github.com/sumeq/sumeq/internal/store"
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
	USDPerDay   string            `name:"usd-per-day" placeholder:"USD" help:"The most that it may spend in a UTC day, or none. 0 stops it."`
	USDPerMonth string            `name:"usd-per-month" placeholder:"USD" help:"The same for a UTC calendar month. Both bind."`
	MaxPriority *request.Priority `enum:"high,default,low" placeholder:"PRIORITY" help:"Refuse its requests above this: ${enum}."`
	ReadOnly    *bool             `negatable:"" help:"Its token reads everything and changes nothing, as for Prometheus or finance."`
	originFlag  `embed:""`
}

func (f callerFlags) apply(c *store.Caller) (err error) {
	if f.MaxPriority != nil {
		c.MaxPriority = *f.MaxPriority
	}
	if f.ReadOnly != nil {
		c.ReadOnly = *f.ReadOnly
	}
	if c.CallbackOrigins, err = f.keep(c.CallbackOrigins); err != nil {
		return err
	}
	for _, flag := range f.capFlags() {
		if flag.usd == "" {
			continue
		}
		if c.Caps[flag.period], err = usd.ParseCap(flag.usd); err != nil {
			return cli.WithCode(cli.ExitUsage, fmt.Errorf("--usd-per-%s: %w", flag.period, err))
		}
	}
	return nil
}

// A capFlag is what was given for one period's cap.
type capFlag struct {
	period admission.Period
	usd    string
}

func (f callerFlags) capFlags() []capFlag {
	return []capFlag{{admission.PerDay, f.USDPerDay}, {admission.PerMonth, f.USDPerMonth}}
}

var errDefaultCaller = cli.WithCode(cli.ExitUsage, errors.New(
	`"default" stands for requests that name no caller, so it takes only caps and a highest priority, with: sumeqctl caller set default`))

func noSuchCaller(name string) error {
	return fmt.Errorf("caller %q: %w; sumeqctl caller list shows them", name, request.ErrNotFound)
}

// issueToken gives a caller a new token, unless change refuses, and prints it. Only its hash is stored.
func (s *session) issueToken(ctx context.Context, name string, overlap time.Duration, change func(*store.Caller, store.CallerState) error) error {
	if name == request.DefaultCaller {
		return errDefaultCaller
	}
	token, now := store.NewToken(), s.store.Now()
	err := s.store.UpdateCaller(ctx, name, func(c *store.Caller, state store.CallerState) error {
		defer c.AddToken(token, now, overlap)
		return change(c, state)
	})
	if err != nil {
		return err
	}
	fmt.Fprintln(s.Err, "This token is shown only now. Send it as Authorization: Bearer TOKEN.")
	if s.json {
		return cli.PrintJSON(s.Out, struct {
			Name  string `json:"name"`
			Token string `json:"token"`
		}{name, token})
	}
	_, err = fmt.Fprintln(s.Out, token)
	return err
}

type callerAddCmd struct {
	callerName  `embed:""`
	callerFlags `embed:""`
}

func (c *callerAddCmd) Run(ctx context.Context, s *session) error {
	if err := c.checkAllowed(ctx, s); err != nil {
		return err
	}
	err := s.issueToken(ctx, c.Name, 0, func(caller *store.Caller, _ store.CallerState) error {
		if len(caller.Tokens) > 0 {
			return cli.WithCode(cli.ExitUsage, fmt.Errorf("caller %q exists already; change it with caller set, or get a new token with caller rotate", c.Name))
		}
		for _, flag := range c.capFlags() {
			if cents := caller.Caps[flag.period]; cents != nil && flag.usd == "" {
				fmt.Fprintf(s.Err, "%s keeps its earlier cap of %s a %s.\n", c.Name, usd.Format(*cents), flag.period)
			}
		}
		return c.apply(caller)
	})
	if err == nil {
		s.warnOfOpenOrigins(ctx)
	}
	return err
}

type callerSetCmd struct {
	callerName  `embed:""`
	callerFlags `embed:""`
}

func (callerSetCmd) Help() string {
	return "It also takes default, and a name that requests have used without being registered."
}

func (c *callerSetCmd) Run(ctx context.Context, s *session) error {
	switch {
	case c.USDPerDay == "" && c.USDPerMonth == "" &&
		c.MaxPriority == nil && c.ReadOnly == nil && len(c.CallbackOrigin) == 0:
		return cli.WithCode(cli.ExitUsage, errors.New(
			"say what to set: --usd-per-day, --usd-per-month, --max-priority, --read-only or --callback-origin"))
	case c.Name == request.DefaultCaller && c.ReadOnly != nil:
		return errDefaultCaller
	}
	if err := c.checkAllowed(ctx, s); err != nil {
		return err
	}
	err := s.store.UpdateCaller(ctx, c.Name, func(caller *store.Caller, state store.CallerState) error {
		if state == store.UnknownCaller {
			return noSuchCaller(c.Name)
		}
		return c.apply(caller)
	})
	if err != nil {
		return err
	}
	return s.showCallers(ctx, c.Name)
}

type callerRotateCmd struct {
	callerName `embed:""`
	Overlap    time.Duration `default:"1d" help:"How long its earlier tokens go on working. Give 0 for one that has leaked."`
}

func (c *callerRotateCmd) Run(ctx context.Context, s *session) error {
	if c.Overlap < 0 {
		return cli.WithCode(cli.ExitUsage, errors.New("--overlap: must not be negative"))
	}
	return s.issueToken(ctx, c.Name, c.Overlap, func(_ *store.Caller, state store.CallerState) error {
		if state != store.RegisteredCaller {
			return noSuchCaller(c.Name)
		}
		return nil
	})
}

type callerRemoveCmd struct {
	callerName `embed:""`
}

func (callerRemoveCmd) Help() string {
	return "Its waiting requests go on, under its cap. To stop them too, run: sumeqctl cancel --caller NAME"
}

func (c *callerRemoveCmd) Run(ctx context.Context, s *session) error {
	if err := s.store.RemoveCaller(ctx, c.Name); err != nil {
		return err
	}
	fmt.Fprintf(s.Err, "Removed %s. Its waiting requests go on, unless you run: sumeqctl cancel --caller %[1]s\n", c.Name)
	return nil
}

type callerListCmd struct{}

func (callerListCmd) Run(ctx context.Context, s *session) error { return s.showCallers(ctx, "") }

// showCallers prints one caller, or all for the empty name.
func (s *session) showCallers(ctx context.Context, name string) error {
	spending, err := status.ReadSpending(ctx, s.store, nil)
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
