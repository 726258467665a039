package lifecycle

import (
	"net/http"
	"time"

	"github.com/sumeq/sumeq/internal/admission"
	"github.com/sumeq/sumeq/internal/retrypolicy"
	"github.com/sumeq/sumeq/internal/sumeclient"
	"github.com/sumeq/sumeq/request"
)

// An Outcome is what one step found out. The record may have changed while the step was taken.
type Outcome struct {
	// Change is for a record that is still where the step found it. It is nil for no change.
	Change func(*Request)
	// Bought is a job that the step learned of. It is recorded even after another worker has taken the request over.
	Bought string
	// NotBefore is the end of a wait that Sume asked for, which is kept likewise.
	NotBefore time.Time
}

// Applied says how much of an Outcome a record could take.
type Applied int

// The possibilities.
const (
	AppliedNothing Applied = iota
	AppliedAll
	AppliedJob
	AppliedWait
)

// Apply applies an outcome of the step that began with the record as read. ownTask means that its task is the same.
func (r *Request) Apply(o Outcome, read *Request, ownTask bool) Applied {
	sameGrant := r.GrantedAt.Equal(read.GrantedAt) && r.SendingSince.Equal(read.SendingSince)
	switch {
	case ownTask && r.Step == read.Step && sameGrant:
		o.Change(r)
		return AppliedAll
	case o.Bought != "" && r.JobID == "" && r.IdempotencyKey == read.IdempotencyKey:
		r.Accept(o.Bought)
		return AppliedJob
	case r.State == request.Queued && !r.Sending() && o.NotBefore.After(r.NotBefore):
		r.NotBefore = o.NotBefore
		r.ReturnGrant()
		return AppliedWait
	}
	return AppliedNothing
}

// A Sent is one send, and what came back.
type Sent struct {
	At    time.Time
	Reply sumeclient.Reply
	// Webhook is what Body said.
	Webhook WebhookAsk
	// Balance is read after a reply that LacksMoney.
	Balance sumeclient.Number
}

// LacksMoney reports whether Sume has refused for money. The balance then shows whether that is still true.
func (s Sent) LacksMoney() bool {
	return retrypolicy.Decide(s.Reply.Refusal).Fleet == retrypolicy.HoldFunds
}

// Judge returns what the dispatcher must hear of a send, and then what becomes of the request.
// The dispatcher hears first, so that no send slips into the slot that a refusal frees.
func (r *Request) Judge(s Sent, maxTries int) (admission.Answer, Outcome) {
	if f := s.Reply.Refusal; r.isOtherAddress(f) && f.JobID() != "" { // it is as good as a replay of that job
		s.Reply.Refusal, s.Reply.Job = nil, sumeclient.Job{ID: f.JobID()}
	}
	wait := r.WaitAfter(s.Reply)
	answer := AnswerOf(admission.Submit, s.Reply, s.At, r.Now.Add(wait))
	answer.ID, answer.Line = r.ID, r.Line()
	holdsNothing := &admission.Refusal{Cause: admission.Cause{Status: s.Reply.Status}, Action: retrypolicy.Retry}
	switch {
	case r.IsReplay(s.Reply, s.Balance):
		answer.Refusal = holdsNothing
		return answer, Outcome{Change: (*Request).Replayed}
	case s.blamesWebhook():
		answer.Refusal = holdsNothing
		return answer, Outcome{Change: (*Request).dropWebhook}
	}
	if f := answer.Refusal; f != nil {
		f.Code = r.blameUploads(request.Failure{Code: f.Code}).Code
	}
	if s.Reply.Status == http.StatusPaymentRequired && s.Balance.OK {
		answer.Refusal.NoMoney = s.Balance.Value <= 0
	}
	o := Outcome{Bought: JobOf(s.Reply), Change: func(r *Request) {
		if s.Webhook == NotAsked {
			r.WebhookURL = ""
		}
		r.WebhookUnsure = s.Webhook == AskedUnderOtherMode
		r.Answered(s.Reply, wait, maxTries)
	}}
	if f := answer.Refusal; f != nil && f.Action == retrypolicy.Retry {
		o.NotBefore = f.Until
	}
	return answer, o
}
