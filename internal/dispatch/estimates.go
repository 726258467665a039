package dispatch

import (
	"context"
	"time"

	"github.com/sumeq/sumeq/internal/admission"
	"github.com/sumeq/sumeq/internal/repeat"
	"github.com/sumeq/sumeq/internal/store"
	"github.com/sumeq/sumeq/internal/sumeclient"
)

const (
	// No line's estimates begin while busyEstimates are under way. Each line has the prices
	// of its first estimateAhead requests asked for, since they may all differ.
	busyEstimates, estimateAhead = 8, 8
)

// estimates are the calls to Sume's estimate that are under way.
type estimates struct {
	// asking has their price keys. It belongs to the release loop.
	asking  map[string]bool
	answers chan admission.Price
}

func newEstimates() estimates {
	return estimates{asking: map[string]bool{}, answers: make(chan admission.Price, busyEstimates+estimateAhead)}
}

// takeEstimates passes the answers that have come on to admission.
func (t *term) takeEstimates(now time.Time) {
	for range len(t.estimates.answers) {
		price := <-t.estimates.answers
		delete(t.estimates.asking, price.Key)
		t.admission.Apply(admission.Event{Price: &price}, now)
	}
}

// startEstimates asks for the prices that one line waits for.
func (t *term) startEstimates(ctx context.Context, now time.Time) error {
	asking := t.estimates.asking
	if len(asking) >= busyEstimates {
		return nil
	}
	line, found := t.admission.NextToEstimate(asking)
	if !found {
		return nil
	}
	heads, err := t.Store.Heads(ctx, map[admission.Line]int{line: estimateAhead})
	for _, e := range heads[line] {
		if key := e.PriceKey(); !asking[key] && t.admission.Prices.NeedsEstimate(key, now) {
			asking[key] = true
			t.loops.Go(func() {
				t.estimates.answers <- admission.Price{Key: key, Cents: t.estimate(ctx, e), Estimate: true}
				t.wakeRelease.Send()
			})
		}
	}
	t.wakeRelease.Send() // other lines may wait too
	return err
}

// estimate returns a request's price in cents, or nil if Sume will not say.
func (t *term) estimate(ctx context.Context, e *store.Entry) *int64 {
	input, err := t.Store.Input(ctx, e)
	for err != nil && repeat.Sleep(ctx, time.Second) {
		input, err = t.Store.Input(ctx, e)
	}
	var cents int64
	f := repeat.Call(ctx, func() (f *sumeclient.Refusal) { cents, f = t.Sume.Estimate(ctx, input); return f })
	if f == nil {
		return &cents
	} else if ctx.Err() == nil {
		t.Log.Info().Str("id", e.ID).Str("caller", e.Caller).Str("model", e.Model).Str("code", f.Code).Str("request_id", f.RequestID).
			Msg("Sume gave no estimate, so such requests go one at a time until it names their price")
	}
	return nil
}
