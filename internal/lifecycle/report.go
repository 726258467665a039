package lifecycle

import (
	"fmt"
	"time"

	"github.com/sumeq/sumeq/internal/admission"
	"github.com/sumeq/sumeq/internal/retrypolicy"
	"github.com/sumeq/sumeq/internal/sumeclient"
	"github.com/sumeq/sumeq/request"
)

// AnswerOf describes a reply as package admission takes it. until is the end of the wait that a refusal asks for.
func AnswerOf(call admission.Call, reply sumeclient.Reply, sentAt, until time.Time) admission.Answer {
	a := admission.Answer{Call: call, SentAt: sentAt}
	count := func(n sumeclient.Number) int { return int(min(n.Value, 1e9)) }
	// A refused key is answered from the budget for callers with no key.
	if rate := reply.Rate; reply.Status != 401 && rate.Limit.OK && rate.Remaining.OK && rate.Reset.OK {
		a.Rate = admission.Rate{Limit: count(rate.Limit), Remaining: count(rate.Remaining), Reset: rate.Reset.Value}
	}
	if l := reply.Limits; l.MaxRunning.OK && l.MaxQueued.OK {
		a.Counts = admission.Counts{
			MaxRunning: count(l.MaxRunning), MaxQueued: count(l.MaxQueued),
			Running: count(l.Running), Queued: count(l.Queued), Counted: l.Running.OK && l.Queued.OK,
		}
	}
	f := reply.Refusal
	if f == nil {
		return a
	}
	d, money := retrypolicy.Decide(f), f.Details
	a.Refusal = &admission.Refusal{
		Cause: causeOf(request.Archived, failure(f, d.Action)), Action: d.Action, Effect: d.Fleet, Until: until, KeyMark: reply.KeyMark,
		NeedUSD: money.RequiredUSD.Value, HaveUSD: money.AvailableUSD.Value,
		NoMoney: (money.AvailableUSD.OK && money.AvailableUSD.Value <= 0) || (money.LimitUSD.OK && money.SpendUSD.Value >= money.LimitUSD.Value),
	}
	return a
}

func causeOf(state request.State, f request.Failure) admission.Cause {
	return admission.Cause{Status: f.Status, Code: f.Code, RequestID: f.RequestID, Remedy: retrypolicy.Remedy(state, f)}
}

// VerdictOn describes the end of the request's job. last is the last reply about it.
func (r *Request) VerdictOn(job sumeclient.Job, last sumeclient.Reply) *admission.Verdict {
	v := &admission.Verdict{ID: r.ID, Completed: job.Status == sumeclient.Completed}
	if held := job.Price(); held != nil && r.HeldCents == 0 && job.Dead() {
		v.PriceKey, v.RefundedCents = r.PricedAs, *held
	}
	if v.Timed = !job.CreatedAt.IsZero() && !job.StartedAt.IsZero() && !job.CompletedAt.IsZero(); v.Timed {
		v.Waited = max(0, job.StartedAt.Sub(job.CreatedAt.Time).Seconds())
		v.Ran = max(0, job.CompletedAt.Sub(job.StartedAt.Time).Seconds())
	}
	if job.Status == sumeclient.Failed {
		v.Failure = new(causeOf(request.Failed, r.blameUploads(jobFailure(job, last))))
	}
	return v
}

// Notice returns what a person should hear at once about the way in which the request has ended, or nil.
func (r *Request) Notice() *admission.Notice {
	f := r.Error
	if f == nil || (!r.Stopped() && r.State != request.Completed) {
		return nil
	}
	cause := causeOf(r.State, *f)
	switch action := retrypolicy.Action(f.Action); {
	case action != retrypolicy.Alert && action != retrypolicy.Retry: // a retry is archived when it is out of tries
		return nil
	case r.State == request.Archived:
		return &admission.Notice{Cause: cause, ID: r.ID, Line: r.Line(), About: r.Caller}
	}
	return &admission.Notice{
		Cause: cause, ID: r.ID, About: r.Caller,
		Summary: fmt.Sprintf("a job ended oddly: %s. `sumeqctl list --code %s` shows all such requests", f.Message, f.Code),
	}
}
