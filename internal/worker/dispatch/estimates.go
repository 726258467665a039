package dispatch

import (
	"context"
	"errors"
	"time"

	"github.com/sumeq/sumeq/internal/admission"
	"github.com/sumeq/sumeq/internal/base/logging"
	"github.com/sumeq/sumeq/internal/base/repeat"
	"github.com/sumeq/sumeq/internal/fleet"
	"github.com/sumeq/sumeq/internal/store"
	"github.com/sumeq/sumeq/request"
)

// startEstimates asks Sume for the prices that admission wants. Each answer comes back as an event.
func (t *term) startEstimates(ctx context.Context, now time.Time) {
	for _, q := range t.admission.Questions(now) {
		t.loops.Go(func() {
			news, err := t.estimate(ctx, q)
			for errors.Is(err, request.ErrUnavailable) && repeat.Sleep(ctx, time.Second) {
				news, err = t.estimate(ctx, q)
			}
			if err != nil {
				news = admission.Estimate{Key: q.Key, Void: true}
			}
			for ctx.Err() == nil && t.Fleet.Report(ctx, fleet.Report{Event: admission.Event{Estimate: &news}}) != nil {
				repeat.Sleep(ctx, time.Second)
			}
		})
	}
}

func (t *term) estimate(ctx context.Context, q admission.Question) (news admission.Estimate, err error) {
	read, err := t.Store.Load(ctx, q.ID)
	if err != nil {
		return news, err
	}
	input, err := t.Store.Input(ctx, read)
	if o := read.Order(read.PriceKey()); err != nil || (q.Key != o.PriceKey && q.Key != o.OwnKey) {
		return admission.Estimate{Key: q.Key, Void: true}, err // it was replaced or canceled meanwhile
	}
	if len(input) == 0 {
		_, err = t.Store.Apply(ctx, read, func(e *store.Entry) error {
			return store.ChangedIf(e.IdempotencyKey == read.IdempotencyKey && e.FoundNoInput())
		})
		return admission.Estimate{Key: q.Key, Void: true}, err
	}
	price, refusal := t.Sume.Estimate(ctx, read.Uploads.Fill(input))
	if refusal != nil && ctx.Err() == nil {
		logging.Request(t.Log.Info(), read.ID, read.Caller, read.Traceparent).Str("model", read.Model).
			Str("code", refusal.Code).Str("request_id", refusal.RequestID).Msg("Sume gave no estimate")
	}
	_, err = t.Store.Apply(ctx, read, func(e *store.Entry) error {
		var changed bool
		news, changed = e.Estimated(q, price.Cents, refusal)
		return store.ChangedIf(changed && e.IdempotencyKey == read.IdempotencyKey)
	})
	return news, err
}
