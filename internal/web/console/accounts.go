package console

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/sumeq/sumeq/internal/admission"
	"github.com/sumeq/sumeq/internal/usd"
	"github.com/sumeq/sumeq/request"
)

// This file has the actions on a batch, a caller or the fleet as a whole. None of them changes a request.

func (c *console) askPause(ctx context.Context, t target) (question, error) {
	s, err := c.stakeOf(ctx, t, request.Queued)
	return question{Button: "Pause", Facts: []string{
		fmt.Sprintf("It holds back %s, and any that come later. Jobs that are paid for finish.", count(s.count, "waiting request")),
	}}, err
}

func (c *console) pause(ctx context.Context, t target) (string, error) {
	if err := c.store.Pause(ctx, t.Account); err != nil {
		return "", err
	}
	return sentence(t.String() + " is paused, and its paid jobs will finish"), nil
}

// liftable lists the holds that a resume of the fleet lifts.
func (c *console) liftable(ctx context.Context) ([]admission.HoldStatus, error) {
	saved, err := c.store.Overview(ctx)
	return slices.DeleteFunc(saved.State.HoldStatuses(), func(h admission.HoldStatus) bool { return !h.Reason.WaitsForPerson() }), err
}

func (c *console) askResume(ctx context.Context, t target) (question, error) {
	q := question{Button: "Resume"}
	if t.Account != (admission.Account{}) {
		s, err := c.stakeOf(ctx, t, request.Queued)
		q.Facts = []string{fmt.Sprintf("It lets %s be sent, for %s.", count(s.count, "waiting request"), s.price())}
		return q, err
	}
	holds, err := c.liftable(ctx)
	counts, countsErr := c.store.Counts(ctx)
	for _, h := range holds {
		q.Facts = append(q.Facts, fmt.Sprintf("It lifts the hold on %s (%s). %s", h.Work(), h.Reason, h.Remedy))
	}
	q.Facts = append(q.Facts, fmt.Sprintf("Up to %s may then be bought.", count(counts.States[request.Queued], "waiting request")))
	q.Pointless = len(holds) == 0
	return q, errors.Join(err, countsErr)
}

func (c *console) resume(ctx context.Context, t target) (string, error) {
	if t.Account != (admission.Account{}) {
		if err := c.store.Resume(ctx, t.Account); err != nil {
			return "", err
		}
		return sentence("the pause on " + t.String() + " has ended"), nil
	}
	holds, err := c.liftable(ctx)
	if err = cmp.Or(err, c.store.LiftHolds(ctx)); err != nil {
		return "", err
	}
	return count(int64(len(holds)), "hold") + " lifted.", nil
}

func (t target) cap() (cents *int64, text string, err error) {
	if cents, err = usd.ParseCap(t.usd); err != nil {
		return nil, "", &request.InvalidError{Field: "cap", Reason: err.Error()}
	} else if cents == nil {
		return nil, "no cap", nil
	}
	return cents, "a cap of " + usd.Format(*cents), nil
}

func (c *console) askCap(ctx context.Context, t target) (question, error) {
	_, text, err := t.cap()
	if err != nil {
		return question{}, err
	}
	s, err := c.stakeOf(ctx, t, request.Queued)
	standings, standingsErr := c.store.Standings(ctx, t.Account)
	parts, partsErr := c.store.PartCaps(ctx, t.Batch)
	q := question{Button: "Cap", Facts: []string{
		fmt.Sprintf("It will have %s. So far %s is charged or in flight.", text, usd.Format(standings[t.Account].Used(admission.PerDay)+standings[t.Account].Charged[admission.ForLife])),
		fmt.Sprintf("It has %s, for %s. What fits is sent, and the rest waits.", count(s.count, "waiting request"), s.price()),
	}}
	for _, part := range parts {
		if t.Caller == "" {
			q.Facts = append(q.Facts, fmt.Sprintf("It ends the cap of %s that the caller %q has on its own part.", usd.Format(part.Cents), part.Caller))
		}
	}
	return q, errors.Join(err, standingsErr, partsErr)
}

func (c *console) cap(ctx context.Context, t target) (string, error) {
	cents, text, err := t.cap()
	if err == nil {
		err = c.store.CapBatch(ctx, t.Batch, t.Caller, cents)
	}
	if err != nil {
		return "", err
	}
	return sentence(t.String() + " now has " + text), nil
}
