package main

import (
	"cmp"
	"context"
	"fmt"
	"reflect"
	"slices"
	"time"

	"github.com/sumeq/sumeq/internal/base/when"
	"github.com/sumeq/sumeq/internal/cli"
	"github.com/sumeq/sumeq/internal/store"
	"github.com/sumeq/sumeq/request"
)

// selection is the arguments that pick requests. All that are given must match.
type selection struct {
	IDs      []string          `arg:"" optional:"" name:"id" sep:"none" help:"Request ids."`
	State    []request.State   `enum:"queued,submitted,completed,failed,canceled,expired,archived" placeholder:"STATE" help:"Any of: ${enum}."`
	Code     string            `help:"Error code, as insufficient_funds."`
	Batch    string            `help:"Batch name."`
	Caller   string            `help:"Caller's name."`
	Model    string            `help:"Sume's model."`
	Kind     string            `help:"image, video or a name from SUMEQ_ROUTES."`
	Priority *request.Priority `enum:"high,default,low" placeholder:"PRIORITY" help:"One of: ${enum}."`
	Label    map[string]string `placeholder:"NAME=VALUE" mapsep:"none" help:"Label. Repeat it for more."`
	Since    moment            `placeholder:"TIME" help:"State changed at or after: 2h, 7d, 2027-03-01 (UTC) or 2027-03-01T09:00:00+01:00."`
	Until    moment            `placeholder:"TIME" help:"State changed before."`
}

// A moment is a time, or a span before now.
type moment struct{ at time.Time }

func (m *moment) UnmarshalText(text []byte) (err error) {
	m.at, err = when.Moment(string(text), time.Now())
	return err
}

func (s selection) filter() store.Filter {
	return store.Filter{
		States: s.State, Code: s.Code, Caller: s.Caller, Batch: s.Batch, Kind: s.Kind, Model: s.Model,
		Priority: *cmp.Or(s.Priority, new(request.Priority)), Labels: s.Label, Since: s.Since.at, Until: s.Until.at,
	}
}

func (s selection) empty() bool { return len(s.IDs) == 0 && reflect.ValueOf(s.filter()).IsZero() }

func (s *session) each(ctx context.Context, sel selection, visit func(*store.Entry) error) error {
	return s.store.Each(ctx, sel.IDs, sel.filter(), visit)
}

// within narrows a selection to the states that a command can act on, or to its usual ones when none is named.
func (s selection) within(usual, allowed []request.State) (selection, error) {
	for _, state := range s.State {
		if !slices.Contains(allowed, state) {
			return s, cli.WithCode(cli.ExitUsage, fmt.Errorf("--state: this command acts only on %v", allowed))
		}
	}
	if len(s.State) == 0 {
		s.State = usual
	}
	return s, nil
}
