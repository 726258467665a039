package console

import (
	"fmt"

	"github.com/sumeq/sumeq/internal/ops"
	"github.com/sumeq/sumeq/request"
)

// This file has the actions that change requests.

var canceling = bulk{
	button: "Cancel",
	change: func(t target) ops.Change {
		if t.code != "" { // by cause, it takes only the requests that have stopped
			return t.change(ops.Canceling, request.Archived)
		}
		return t.change(ops.Canceling)
	},
	fact: func(s ops.Stake) string {
		switch {
		case s.State == request.Submitted:
			return fmt.Sprintf("It asks Sume to drop %s, worth %s. A job that has started runs on and is charged.",
				count(s.Count, "job"), price(s))
		case s.State == request.Archived && s.MayHaveJobs:
			return fmt.Sprintf("It cancels %s, worth %s. A job may exist already; if it has started, it is charged.",
				count(s.Count, "archived request"), price(s))
		case s.State == request.Archived:
			return fmt.Sprintf("It cancels %s.", count(s.Count, "archived request"))
		}
		return fmt.Sprintf("It cancels %s, which would cost %s.", count(s.Count, "waiting request"), price(s))
	},
	outcome: func(done ops.Outcome) string {
		outcome := fmt.Sprintf("%s canceled at no cost.", count(int64(done.Cancels.Canceled), "request"))
		if n := done.Cancels.Requested; n > 0 {
			outcome += fmt.Sprintf(" Sume has yet to answer for %d, which may still be charged.", n)
		}
		if n := done.Cancels.TooLate; n > 0 {
			outcome += fmt.Sprintf(" It was too late for %d, which Sume had started and will charge for.", n)
		}
		if s := done.Cancels.Completed; s.Count > 0 {
			outcome += fmt.Sprintf(" %s completed after the question, and cost %s.", count(s.Count, "job"), price(s))
		}
		return outcome
	},
}

var redriving = bulk{
	button: "Redrive",
	change: func(t target) ops.Change {
		switch {
		case len(t.ids) > 0:
			return t.change(ops.Redriving, ops.Redriving.Allowed()...)
		case t.state != request.Failed:
			return t.change(ops.Redriving)
		}
		c := t.change(ops.Redriving, request.Failed)
		c.NeedsPerson = true
		return c
	},
	fact: func(s ops.Stake) string {
		fact := fmt.Sprintf("It sends %s again, for %s. ", count(s.Count, string(s.State)+" request"), price(s))
		if s.State == request.Archived {
			return fact + "None is paid for twice: a job that already exists is followed."
		}
		return fact + "Each buys a new job."
	},
	outcome: changed("request", "redriven"),
}

var dismissing = bulk{
	button: "Dismiss",
	object: func(t target) string {
		if t.state == request.Completed && t.Batch == "" {
			return "the flawed requests"
		}
		return t.String()
	},
	change: func(t target) ops.Change {
		c := t.change(ops.Dismissing)
		if c.NeedsPerson = true; t.state != "" {
			c.States = []request.State{t.state}
		}
		return c
	},
	fact: func(s ops.Stake) string {
		return fmt.Sprintf("It accepts %s, which will no longer need a person. Nothing is bought.",
			count(s.Count, string(request.TroubleOf(s.State))+" request"))
	},
	outcome: changed("request", "dismissed"),
}

var resending = bulk{
	button: "Resend", object: failedCallbacksOf, change: onFailedCallbacks(ops.Resending),
	fact: func(s ops.Stake) string {
		return fmt.Sprintf("It tries %s again, under the same webhook-id. Nothing is bought.", count(s.Count, "failed callback"))
	},
	outcome: changed("callback", "will be tried again"),
}

var dismissingCallbacks = bulk{
	button: "Dismiss", object: failedCallbacksOf, change: onFailedCallbacks(ops.DismissingCallbacks),
	fact: func(s ops.Stake) string {
		return fmt.Sprintf("It leaves %s undelivered. Each can still be resent from its request's page.",
			count(s.Count, "failed callback"))
	},
	outcome: changed("callback", "dismissed"),
}

func failedCallbacksOf(t target) string { return "the failed callbacks of " + t.String() }

// onFailedCallbacks takes the failed callbacks of the named requests, or all that have not been dismissed.
func onFailedCallbacks(action ops.Action) func(target) ops.Change {
	return func(t target) ops.Change {
		c := target{ids: t.ids, Account: t.Account}.change(action)
		c.CallbackFailed = len(t.ids) == 0
		return c
	}
}
