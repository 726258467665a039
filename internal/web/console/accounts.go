package console

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	"github.com/sumeq/sumeq/internal/admission"
	"github.com/sumeq/sumeq/internal/base/usd"
	"github.com/sumeq/sumeq/internal/db"
	"github.com/sumeq/sumeq/internal/ops"
	"github.com/sumeq/sumeq/request"
)

// This file has the actions on a batch, a caller or the fleet as a whole. None of them changes a request.

func digest[Limit any](limits []Limit) string {
	return fmt.Sprintf("%.8x", sha256.Sum256(db.JSON(limits)))
}

func askPause(ctx context.Context, t target) (question, error) {
	s, err := t.waiting(ctx)
	return question{Button: "Pause", Facts: []string{
		fmt.Sprintf("It holds back %s, and any that come later. Jobs that are paid for finish.", count(s.Count, "waiting request")),
	}}, err
}

func pause(ctx context.Context, t target) (string, error) {
	if _, err := ops.SetPause(ctx, t.door, t.Account, true); err != nil {
		return "", err
	}
	return sentence(t.String() + " is paused, and its paid jobs will finish"), nil
}

func askResume(ctx context.Context, t target) (question, error) {
	q := question{Button: "Resume"}
	if t.Account != (admission.Account{}) {
		s, err := t.waiting(ctx)
		q.Facts = []string{fmt.Sprintf("It lets %s be sent, for %s.", count(s.Count, "waiting request"), price(s))}
		pauses, pausesErr := t.door.Resumable(ctx, t.Account)
		q.Limits = digest(pauses)
		return q, cmp.Or(err, pausesErr)
	}
	holds, err := t.holds(ctx)
	for _, h := range holds.Lifted {
		q.Facts = append(q.Facts, fmt.Sprintf("It lifts the hold on %s (%s). %s", h.Work(), h.Reason, plain(h.Remedy)))
	}
	if len(holds.Lifted) == 1 {
		q.Object = holds.Lifted[0].Work()
	}
	q.Facts = append(q.Facts, fmt.Sprintf("Up to %s may then be bought.", count(holds.Waiting, "waiting request")))
	q.Pointless = len(holds.Lifted) == 0
	return q, err
}

// holds lists the hold that the target names, or else all that a person can lift, if they are older than the question.
func (t target) holds(ctx context.Context) (ops.Lifted, error) {
	holds, err := ops.LiftHolds.Call(ctx, t.door, ops.LiftInput{Hold: t.form.Get("hold"), DryRun: true})
	holds.Lifted = slices.DeleteFunc(holds.Lifted, func(h admission.HoldStatus) bool { return h.Since.After(t.askedAt) })
	return holds, err
}

func liftHolds(ctx context.Context, t target) (string, error) {
	holds, err := t.holds(ctx)
	for _, h := range holds.Lifted {
		if err == nil {
			_, err = ops.LiftHolds.Call(ctx, t.door, ops.LiftInput{Hold: h.ID})
		}
	}
	return count(int64(len(holds.Lifted)), "hold") + " lifted.", err
}

func resume(ctx context.Context, t target) (string, error) {
	if t.Account == (admission.Account{}) {
		return liftHolds(ctx, t)
	}
	stays, err := ops.SetPause(ctx, t.door, t.Account, false)
	if err != nil {
		return "", err
	}
	return strings.Join(append([]string{sentence("the pause on " + t.String() + " has ended")}, stays...), " "), nil
}

// cap sets the target's cap, or with dryRun only checks it. text completes "It has …".
func (t target) cap(ctx context.Context, dryRun bool) (_ ops.ChangedBatch, text string, _ error) {
	cents, err := usd.ParseCap(strings.TrimSpace(t.form.Get("usd")))
	if err != nil {
		return ops.ChangedBatch{}, "", &request.InvalidError{Field: "cap", Reason: err.Error()}
	}
	if text = "no cap"; cents != nil {
		text = "a cap of " + money(*cents)
	}
	in := ops.CapInput{Part: ops.Part{Name: t.Batch, Caller: t.Caller}, DryRun: dryRun, Body: ops.Amount{USDCents: cents}}
	if t.form.Get("owner") == "team" {
		in.Owner, text = "team", text+" as its team's own"
	}
	b, err := ops.CapBatch.Call(ctx, t.door, in)
	return b, text, err
}

func askCap(ctx context.Context, t target) (question, error) {
	b, text, err := t.cap(ctx, true)
	if err != nil {
		return question{}, err
	}
	s, err := t.waiting(ctx)
	caps := slices.DeleteFunc(b.Caps, func(l request.Limit) bool { return l.Batch == "" })
	for i := range caps { // only their amounts matter
		caps[i].UsedUSDCents, caps[i].LeftUSDCents = 0, 0
	}
	return question{Button: "Cap", Limits: digest(caps), Facts: append([]string{
		fmt.Sprintf("It will have %s. So far %s is charged or in flight.", text, money(*b.UsedUSDCents)),
		fmt.Sprintf("It has %s, for %s. What fits is sent, and the rest waits.", count(s.Count, "waiting request"), price(s)),
	}, b.Stays...)}, err
}

func setCap(ctx context.Context, t target) (string, error) {
	b, text, err := t.cap(ctx, false)
	if err != nil {
		return "", err
	}
	return strings.Join(append([]string{sentence(t.String() + " now has " + text)}, b.Stays...), " "), nil
}
