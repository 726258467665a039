package tasks

import (
	"context"
	"time"

	"github.com/sumeq/sumeq/internal/admission"
	"github.com/sumeq/sumeq/internal/fleet"
	"github.com/sumeq/sumeq/internal/lifecycle"
	"github.com/sumeq/sumeq/internal/retrypolicy"
	"github.com/sumeq/sumeq/internal/store"
	"github.com/sumeq/sumeq/internal/sumeclient"
)

const (
	// claimLife is how long after its claim a send may still start. It is shorter than
	// a takeover, so a replica that was frozen does not act on old permission.
	claimLife = 2 * time.Second
	// maxInputBytes is how much input the sends in flight may hold before the next ones wait.
	maxInputBytes = 48 << 20
	// probeTimeout is short, because the fleet hears of a 402 only after the balance is read.
	probeTimeout = 3 * time.Second
)

// claim takes a request's grant, and room in w.inputs for its input, which the caller releases after the send. If send
// is false it has taken neither: this replica could not use the grant and gave it back, or the record has moved on.
func (w *Worker) claim(t turn, e *store.Entry) (claimed *store.Entry, send bool, err error) {
	size, expiry := int64(e.InputBytes()), e.GrantedAt.Add(lifecycle.GrantLife)
	ctx, cancel := context.WithTimeout(w.life.taking, expiry.Sub(w.Store.Now()))
	defer cancel()
	if _, known := w.Routes[e.Kind]; !known || !w.maySend() || w.inputs.Acquire(ctx, size) != nil {
		claimed, _, err = w.write(t, e, lifecycle.Outcome{Change: (*lifecycle.Request).ReturnGrant})
		return claimed, false, err
	}
	mark := w.Sume.KeyMark()
	claimed, wrote, err := w.write(t, e, lifecycle.Outcome{Change: func(e *lifecycle.Request) {
		e.AskForWebhook(w.webhookToAskFor())
		e.Claim(mark, size > 0)
	}})
	if err != nil || !wrote || !claimed.Sending() {
		w.inputs.Release(size)
		return claimed, false, err
	}
	return claimed, true, nil
}

// send sends a claimed request once, and reports the answer.
func (w *Worker) send(ctx context.Context, e *store.Entry) lifecycle.Outcome {
	input, err := w.Store.Input(ctx, e)
	if err != nil || len(input) == 0 { // it was erased since the claim
		return lifecycle.Outcome{Change: (*lifecycle.Request).ReturnGrant}
	}
	if w.stopped(ctx, e.Line(), e.GrantedAt) || w.Store.Now().Sub(e.SendingSince) > claimLife || w.Sume.KeyMark() != e.SendingMark {
		return lifecycle.Outcome{Change: (*lifecycle.Request).ReturnGrant}
	}
	body, ask := e.Body(input)
	sent := lifecycle.Sent{At: w.Store.Now(), Webhook: ask}
	sent.Reply = w.Sume.Submit(ctx, w.Routes[e.Kind], e.IdempotencyKey, body)
	w.Tracer.Sent(&e.Request, sent, w.Store.Now())
	if sent.Reply.Refusal != nil && ctx.Err() != nil {
		return lifecycle.Outcome{Change: (*lifecycle.Request).Interrupted}
	}
	if e.ProvesRefused(w.WebhookURL, sent) {
		w.giveUpWebhooks()
	}
	if sent.LacksMoney() {
		sent.Balance = w.balance(ctx).Number
	}
	answered := e.Request
	answered.Moment = w.DB.Moment()
	answer, outcome := answered.Judge(sent, w.MaxAttempts)
	action := retrypolicy.Poll
	if answer.Refusal != nil {
		action = answer.Refusal.Action
	}
	w.observe("submit", e, sent.Reply.Refusal, action)
	if !outcome.NotBefore.IsZero() {
		w.Metrics.Waits.Observe(outcome.NotBefore.Sub(answered.Now).Seconds())
	}
	w.reportAnswer(answer)
	return outcome
}

// stopped reports whether a pause, or a refusal that some replica has met, voids a grant made at that time.
// If Redis cannot say, it has.
func (w *Worker) stopped(ctx context.Context, l admission.Line, grantedAt time.Time) bool {
	until, err := w.Fleet.StoppedUntil(ctx, l.StopScopes(w.Sume.KeyMark())...)
	return err != nil || grantedAt.Before(until)
}

// balance reads the dollars available, once for all who ask at the same time.
func (w *Worker) balance(ctx context.Context) sumeclient.Balance {
	return w.balances.Do(struct{}{}, func([]struct{}) sumeclient.Balance {
		ctx, cancel := context.WithTimeout(ctx, probeTimeout)
		defer cancel()
		if !w.reads.await(ctx, w.Store.Now) {
			return sumeclient.Balance{}
		}
		return w.Sume.Balance(ctx)
	})
}

// ReportBalance tells the dispatcher the balance, if this key can read it.
// So a revoked key is noticed while nothing waits.
func (w *Worker) ReportBalance(ctx context.Context) error {
	if balance := w.balance(ctx); balance.OK {
		return w.Fleet.Report(ctx, fleet.Report{Event: admission.Event{BalanceUSD: &balance.Value}})
	} else if balance.KeyRefused && w.maySend() { // this read's refusal starts the hold, and the same read will end it
		w.read(ctx, "list", nil, func() sumeclient.Reply { return w.Sume.List(ctx, 1, "") })
	}
	return nil
}

// ProbeFunds reads the balance while there is a hold for funds, and reports what that means for each.
func (w *Worker) ProbeFunds(ctx context.Context, holds []*admission.Hold) {
	var balance *sumeclient.Balance
	at := w.Store.Now()
	for _, h := range holds {
		if !h.NeedsBalance() {
			continue
		}
		if balance == nil {
			balance = new(w.balance(ctx))
		}
		if balance.OK {
			w.report(false, fleet.Report{Event: admission.Event{Probe: h.ProbeBalance(balance.Value, at)}})
		}
	}
}
