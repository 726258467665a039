package console

import (
	"context"
	"errors"
	"fmt"

	"github.com/sumeq/sumeq/internal/store"
	"github.com/sumeq/sumeq/request"
)

// This file has the actions that change requests.

// refusals is the sentences, if any, to add to an action's outcome.
func refusals(t store.Tally) string {
	if t.Refused == 0 {
		return ""
	}
	return fmt.Sprintf(" %s refused. %s", number(int64(t.Refused)), sentence(t.Reasons[0].Error()))
}

// change applies a change to those of a target's requests that are in these states, and were so when the question was put.
func (c *console) change(ctx context.Context, t target, states []request.State, change store.Change) (done store.Tally, err error) {
	asAsked := func(e *store.Entry) error {
		if e.EndedAt.After(t.askedAt) || e.OpenedAt().After(t.askedAt) {
			return errors.New("it has come or changed since the question")
		}
		return change(e)
	}
	switch f := t.filter(states...); {
	case t.id != "":
		err = c.store.ChangeEach(ctx, []string{t.id}, f.Only(asAsked), &done)
	case t.Batch != "" || t.code != "":
		err = c.store.ChangeAll(ctx, f, asAsked, &done)
	default:
		err = errNoTarget
	}
	return done, err
}

// cancelable is the states that a cancel takes. By cause it takes only the requests that have stopped.
func (t target) cancelable() []request.State {
	if t.code != "" {
		return []request.State{request.Archived}
	}
	return store.Canceling.Usual
}

func (c *console) askCancel(ctx context.Context, t target) (question, error) {
	q := question{Button: "Cancel"}
	for _, state := range t.cancelable() {
		s, err := c.stakeOf(ctx, t, state)
		switch {
		case err != nil:
			return q, err
		case s.count == 0:
		case state == request.Submitted:
			q.Facts = append(q.Facts, fmt.Sprintf("It asks Sume to drop %s, worth %s. A job that has started runs on and is charged.", count(s.count, "job"), s.price()))
		case state == request.Archived && s.mayHaveJobs:
			q.Facts = append(q.Facts, fmt.Sprintf("It cancels %s, worth %s. A job may exist already; if it has started, it is charged.", count(s.count, "archived request"), s.price()))
		case state == request.Archived:
			q.Facts = append(q.Facts, fmt.Sprintf("It cancels %s.", count(s.count, "archived request")))
		default:
			q.Facts = append(q.Facts, fmt.Sprintf("It cancels %s, which would cost %s.", count(s.count, "waiting request"), s.price()))
		}
	}
	q.Pointless = len(q.Facts) == 0
	return q, nil
}

func (c *console) cancel(ctx context.Context, t target) (string, error) {
	done, err := c.change(ctx, t, t.cancelable(), store.Canceling.Apply)
	counts := c.store.AwaitCancels(ctx, done.Changed)
	outcome := fmt.Sprintf("%s canceled at no cost.", count(int64(counts.Canceled), "request"))
	if counts.Requested > 0 {
		outcome += fmt.Sprintf(" Sume has yet to answer for %d, which may still be charged.", counts.Requested)
	}
	if counts.TooLate > 0 {
		outcome += fmt.Sprintf(" It was too late for %d, which Sume had started and will charge for.", counts.TooLate)
	}
	return outcome + refusals(done), err
}

// redrivable is the states that a redrive takes.
func (t target) redrivable() []request.State {
	switch {
	case t.id != "":
		return store.Redriving(true).Allowed
	case t.failed:
		return []request.State{request.Failed}
	}
	return store.Redriving(false).Usual
}

func (c *console) askRedrive(ctx context.Context, t target) (question, error) {
	q := question{Button: "Redrive"}
	for _, state := range t.redrivable() {
		s, err := c.stakeOf(ctx, t, state)
		if err != nil {
			return q, err
		} else if s.count == 0 {
			continue
		}
		q.Facts = []string{fmt.Sprintf("It sends %s again, for %s.", count(s.count, string(state)+" request"), s.price()), "Each buys a new job."}
		if state == request.Archived {
			q.Facts[1] = "None is paid for twice: a job that already exists is followed."
		}
	}
	q.Pointless = len(q.Facts) == 0
	return q, nil
}

func (c *console) redrive(ctx context.Context, t target) (string, error) {
	done, err := c.change(ctx, t, t.redrivable(), store.Redriving(t.id != "").Apply)
	return count(int64(len(done.Changed)), "request") + " redriven." + refusals(done), err
}

func (c *console) failedCallbacks(ctx context.Context, t target) (int64, error) {
	if t.id == "" {
		return c.store.FailedCallbacks(ctx)
	}
	e, err := c.store.Load(ctx, t.id)
	if err != nil || !e.CallbackFailed() {
		return 0, err
	}
	return 1, nil
}

func (c *console) askResend(ctx context.Context, t target) (question, error) {
	n, err := c.failedCallbacks(ctx, t)
	return question{Button: "Resend", Object: "the failed callbacks of " + t.String(), Pointless: n == 0, Facts: []string{
		fmt.Sprintf("It tries %s again, under the same webhook-id. Nothing is bought.", count(n, "failed callback")),
	}}, err
}

func (c *console) resend(ctx context.Context, t target) (_ string, err error) {
	ids := []string{t.id}
	if t.id == "" {
		if ids, err = c.store.FailedCallbackIDs(ctx); err != nil {
			return "", err
		}
	}
	var done store.Tally
	err = c.store.ChangeEach(ctx, ids, store.Resending.Apply, &done)
	return count(int64(len(done.Changed)), "callback") + " will be tried again." + refusals(done), err
}
