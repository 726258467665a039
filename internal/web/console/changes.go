package console

import (
	"cmp"
	"context"
	"fmt"

	"github.com/sumeq/sumeq/internal/ops"
	"github.com/sumeq/sumeq/request"
)

// This file has the actions that change requests.

// refusals is the sentences, if any, to add to an action's outcome.
func refusals(o ops.Outcome) string {
	left := o.Refused + o.Unread + o.SinceAsked
	if left == 0 {
		return ""
	}
	return fmt.Sprintf(" %s refused. %s", number(left), sentence(cmp.Or(cmp.Or(o.Reasons...), ops.ErrSinceAsked.Error())))
}

// canceling takes, by cause, only the requests that have stopped.
func (t target) canceling() ops.Change {
	if t.code != "" {
		return t.change(ops.Canceling, request.Archived)
	}
	return t.change(ops.Canceling)
}

func askCancel(ctx context.Context, t target) (question, error) {
	stakes, err := t.preview(ctx, t.canceling())
	q := question{Button: "Cancel", Pointless: len(stakes) == 0}
	for _, s := range stakes {
		fact := fmt.Sprintf("It cancels %s, which would cost %s.", count(s.Count, "waiting request"), price(s))
		switch {
		case s.State == request.Submitted:
			fact = fmt.Sprintf("It asks Sume to drop %s, worth %s. A job that has started runs on and is charged.", count(s.Count, "job"), price(s))
		case s.State == request.Archived && s.MayHaveJobs:
			fact = fmt.Sprintf("It cancels %s, worth %s. A job may exist already; if it has started, it is charged.", count(s.Count, "archived request"), price(s))
		case s.State == request.Archived:
			fact = fmt.Sprintf("It cancels %s.", count(s.Count, "archived request"))
		}
		q.Facts = append(q.Facts, fact)
	}
	return q, err
}

func cancel(ctx context.Context, t target) (string, error) {
	done, err := t.apply(ctx, t.canceling())
	if err != nil {
		return "", err
	}
	outcome := fmt.Sprintf("%s canceled at no cost.", count(int64(done.Cancels.Canceled), "request"))
	if n := done.Cancels.Requested; n > 0 {
		outcome += fmt.Sprintf(" Sume has yet to answer for %d, which may still be charged.", n)
	}
	if n := done.Cancels.TooLate; n > 0 {
		outcome += fmt.Sprintf(" It was too late for %d, which Sume had started and will charge for.", n)
	}
	return outcome + refusals(done), nil
}

func (t target) redriving() ops.Change {
	switch {
	case t.id != "":
		return t.change(ops.Redriving, ops.Redriving.Allowed()...)
	case t.failed:
		return t.change(ops.Redriving, request.Failed)
	}
	return t.change(ops.Redriving)
}

func askRedrive(ctx context.Context, t target) (question, error) {
	stakes, err := t.preview(ctx, t.redriving())
	q := question{Button: "Redrive", Pointless: len(stakes) == 0}
	for _, s := range stakes {
		q.Facts = []string{fmt.Sprintf("It sends %s again, for %s.", count(s.Count, string(s.State)+" request"), price(s)), "Each buys a new job."}
		if s.State == request.Archived {
			q.Facts[1] = "None is paid for twice: a job that already exists is followed."
		}
	}
	return q, err
}

func redrive(ctx context.Context, t target) (string, error) {
	done, err := t.apply(ctx, t.redriving())
	if err != nil {
		return "", err
	}
	return count(done.Changed, "request") + " redriven." + refusals(done), nil
}

// resending takes one request's failed callback, or all that have not been dismissed.
func (t target) resending() ops.Change {
	c := target{id: t.id}.change(ops.Resending)
	c.CallbackFailed = t.id == ""
	return c
}

func askResend(ctx context.Context, t target) (question, error) {
	stakes, err := t.preview(ctx, t.resending())
	return question{Button: "Resend", Object: "the failed callbacks of " + t.String(), Pointless: len(stakes) == 0, Facts: []string{
		fmt.Sprintf("It tries %s again, under the same webhook-id. Nothing is bought.", count(cmp.Or(stakes...).Count, "failed callback")),
	}}, err
}

func resend(ctx context.Context, t target) (string, error) {
	done, err := t.apply(ctx, t.resending())
	if err != nil {
		return "", err
	}
	return count(done.Changed, "callback") + " will be tried again." + refusals(done), nil
}
