package console

import (
	"cmp"
	"context"
	"fmt"

	"github.com/sumeq/sumeq/internal/base/usd"
	"github.com/sumeq/sumeq/internal/ops"
	"github.com/sumeq/sumeq/request"
)

// price completes a sentence such as "They cost …". It guesses nothing, since the others may be videos.
func price(s ops.Stake) string {
	switch s.Priced {
	case s.Count:
		return usd.Format(s.USDCents)
	case 0:
		return "an amount that is not known yet"
	}
	return fmt.Sprintf("more than %s, which is the price of only %s of them", usd.Format(s.USDCents), number(s.Priced))
}

// change is an action on those of the target's requests that are in these states.
func (t target) change(action ops.Action, states ...request.State) ops.Change {
	c := ops.Change{Action: action}
	c.Filter = request.Filter{States: states, Code: t.code, Caller: t.Caller, Batch: t.Batch}
	if t.id != "" {
		c.IDs = []string{t.id}
	}
	return c
}

func (t target) preview(ctx context.Context, c ops.Change) ([]ops.Stake, error) {
	if c.IsEmpty() {
		return nil, errNoTarget
	}
	stakes, err := ops.Preview.Call(ctx, t.door, ops.PreviewInput{Body: ops.Question{Change: c, Look: ops.LookAtSample}})
	return stakes.Stakes, err
}

var errNoTarget = fmt.Errorf("%w: name one request, one batch or one cause", request.ErrState)

func (t target) apply(ctx context.Context, c ops.Change) (ops.Outcome, error) {
	if len(c.IDs) == 0 && c.Batch == "" && c.Code == "" && !c.CallbackFailed {
		return ops.Outcome{}, errNoTarget
	}
	return ops.Apply.Call(ctx, t.door, ops.ApplyInput{Body: ops.Answer{Change: c, AskedAt: t.askedAt, CountCancels: c.Action == ops.Canceling}})
}

// waiting is the target's waiting requests, which a pause, a resume or a cap concerns. They are those that a cancel would take.
func (t target) waiting(ctx context.Context) (ops.Stake, error) {
	stakes, err := t.preview(ctx, t.change(ops.Canceling, request.Queued))
	return cmp.Or(stakes...), err
}
