package console

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/sumeq/sumeq/internal/admission"
	"github.com/sumeq/sumeq/internal/base/usd"
	"github.com/sumeq/sumeq/internal/store"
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
	}
	if text = "no cap"; cents != nil {
		text = "a cap of " + usd.Format(*cents)
	}
	if t.teams {
		text += " as its team's own"
	}
	return cents, text, nil
}

func (t target) capRow() store.Row { return store.Row{Account: t.Account, ByTeam: t.teams} }

func (c *console) askCap(ctx context.Context, t target) (question, error) {
	cents, text, err := t.cap()
	if err = cmp.Or(err, store.CheckCap(store.Actor{}, t.capRow(), cents)); err != nil {
		return question{}, err
	}
	s, err := c.stakeOf(ctx, t, request.Queued)
	standings, standingsErr := c.store.Standings(ctx, t.Account)
	stays, staysErr := c.store.CapsBeside(ctx, store.Actor{}, t.capRow())
	used := usd.Format(standings[t.Account].Used(admission.ForLife))
	q := question{Button: "Cap", Facts: []string{
		fmt.Sprintf("It will have %s. So far %s is charged or in flight.", text, used),
		fmt.Sprintf("It has %s, for %s. What fits is sent, and the rest waits.", count(s.count, "waiting request"), s.price()),
	}}
	q.Facts = append(q.Facts, stays...)
	return q, errors.Join(err, standingsErr, staysErr)
}

func (c *console) cap(ctx context.Context, t target) (string, error) {
	cents, text, err := t.cap()
	if err == nil {
		err = c.store.CapAs(ctx, store.Actor{}, t.capRow(), cents)
	}
	if err != nil {
		return "", err
	}
	stays, err := c.store.CapsBeside(ctx, store.Actor{}, t.capRow())
	return strings.Join(append([]string{sentence(t.String() + " now has " + text)}, stays...), " "), err
}
