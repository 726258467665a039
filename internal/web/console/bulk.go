package console

import (
	"cmp"
	"context"
	"fmt"

	"github.com/sumeq/sumeq/internal/ops"
	"github.com/sumeq/sumeq/request"
)

// A bulk is an action that is a preview and an apply of one ops.Change.
type bulk struct {
	button string
	// object may name what it is on, in place of the target.
	object func(target) string
	change func(target) ops.Change
	// fact says what it would do to the requests in one state, and outcome what it has done.
	fact    func(ops.Stake) string
	outcome func(ops.Outcome) string
}

func (b bulk) action() action { return action{b.ask, b.do} }

var errNoTarget = fmt.Errorf("%w: name one request, one batch or one cause", request.ErrState)

// changeOn refuses a target that is too wide to be meant.
func (b bulk) changeOn(t target) (ops.Change, error) {
	c := b.change(t)
	if len(c.IDs) == 0 && c.Batch == "" && c.Code == "" && !c.CallbackFailed && c.Action != ops.Dismissing {
		return c, errNoTarget
	}
	return c, nil
}

func (b bulk) ask(ctx context.Context, t target) (question, error) {
	c, err := b.changeOn(t)
	if err != nil {
		return question{}, err
	}
	stakes, err := t.preview(ctx, c)
	q := question{Button: b.button, Pointless: len(stakes) == 0}
	if b.object != nil {
		q.Object = b.object(t)
	}
	for _, s := range stakes {
		q.Facts = append(q.Facts, b.fact(s))
	}
	return q, err
}

func (b bulk) do(ctx context.Context, t target) (string, error) {
	c, err := b.changeOn(t)
	if err != nil {
		return "", err
	}
	answer := ops.Answer{Change: c, AskedAt: t.askedAt, CountCancels: c.Action == ops.Canceling}
	done, err := ops.Apply.Call(ctx, t.door, ops.ApplyInput{Body: answer})
	if err != nil {
		return "", err
	}
	outcome := b.outcome(done)
	if left := done.Refused + done.Unread + done.SinceAsked; left > 0 {
		outcome += fmt.Sprintf(" %s refused. %s", number(left), sentence(cmp.Or(cmp.Or(done.Reasons...), ops.ErrSinceAsked.Error())))
	}
	if done.AfterCutOff {
		outcome += " An earlier try was cut off, and what that changed is not counted here."
	}
	return outcome, nil
}

// changed makes an outcome such as "2 requests redriven."
func changed(noun, deed string) func(ops.Outcome) string {
	return func(done ops.Outcome) string { return count(done.Changed, noun) + " " + deed + "." }
}

// price completes a sentence such as "They cost …". It guesses nothing, since the others may be videos.
func price(s ops.Stake) string {
	switch s.Priced {
	case s.Count:
		return money(s.USDCents)
	case 0:
		return "an amount that is not known yet"
	}
	return fmt.Sprintf("more than %s, which is the price of only %s of them", money(s.USDCents), number(s.Priced))
}

// change is an action on those of the target's requests that are in these states.
func (t target) change(action ops.Action, states ...request.State) ops.Change {
	filter := request.Filter{States: states, Code: t.code, Caller: t.Caller, Batch: t.Batch}
	return ops.Change{Action: action, Selection: ops.Selection{IDs: t.ids, Filter: filter}}
}

func (t target) preview(ctx context.Context, c ops.Change) ([]ops.Stake, error) {
	stakes, err := ops.Preview.Call(ctx, t.door, ops.PreviewInput{Body: ops.Question{Change: c, Look: ops.LookAtSample}})
	return stakes.Stakes, err
}

// waiting is the target's waiting requests, which a pause, a resume or a cap concerns.
// They are those that a cancel would take.
func (t target) waiting(ctx context.Context) (ops.Stake, error) {
	stakes, err := t.preview(ctx, t.change(ops.Canceling, request.Queued))
	return cmp.Or(stakes...), err
}
