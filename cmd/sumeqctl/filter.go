package main

import (
	"cmp"
	"context"
	"time"

	"github.com/sumeq/sumeq/internal/base/when"
	"github.com/sumeq/sumeq/internal/ops"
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
	Since    moment            `placeholder:"TIME" help:"State changed at or after: 2h, 7d, 2027-03, 2027-03-01 (UTC) or 2027-03-01T09:00:00+01:00."`
	Until    moment            `placeholder:"TIME" help:"State changed before."`

	NeedsPerson    bool `help:"Only those that are archived, failed or flawed, and not dismissed."`
	CallbackFailed bool `help:"Only those whose callback was given up, and not dismissed."`
}

// A moment is a time, or a span before now.
type moment struct{ at time.Time }

func (m *moment) UnmarshalText(text []byte) (err error) {
	m.at, err = when.Moment(string(text), time.Now())
	return err
}

func (s selection) get() ops.Selection {
	return ops.Selection{IDs: s.IDs, Filter: request.Filter{
		States: s.State, Code: s.Code, Caller: s.Caller, Batch: s.Batch, Kind: s.Kind, Model: s.Model,
		Priority: *cmp.Or(s.Priority, new(request.Priority)), Labels: s.Label, Since: s.Since.at, Until: s.Until.at,
		NeedsPerson: s.NeedsPerson, CallbackFailed: s.CallbackFailed,
	}}
}

func (s *session) each(ctx context.Context, sel selection, visit func(request.Record) error) error {
	return ops.Each(ctx, s.door, sel.get(), false, func(r request.Record, _ []byte) error { return visit(r) })
}
