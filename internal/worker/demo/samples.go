package demo

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/sumeq/sumeq/internal/ops"
	"github.com/sumeq/sumeq/request"
	"github.com/sumeq/sumeq/sumetest"
)

const (
	throttledPrompt, refusedPrompt = "a lighthouse in fog", "a bowl of lemons"
	// sickModel fails for sickFor from its first send. That is long enough for a hold and one failed trial.
	sickModel, sickFor = "imagen-4", 4 * time.Second
)

func startSume() *sumetest.Server {
	sume := sumetest.Start(sumetest.Config{
		Running: 16, JobTime: 1500 * time.Millisecond, PollHint: 500 * time.Millisecond, BalanceCents: new(int64(250_000)), VideoModels: []string{"seedance-2"},
	})
	throttled, sickSince := false, time.Time{}
	sume.Script(func(c sumetest.Call) *sumetest.Fault {
		switch {
		case c.Op != sumetest.Submit:
		case c.Prompt == refusedPrompt:
			return &sumetest.Fault{Status: 404, Code: "model_not_found", Message: "No model is named retired-model."}
		case c.Prompt == throttledPrompt && !throttled:
			throttled = true
			return &sumetest.Fault{Status: 429, Code: "rate_limited", Message: "Too many requests.", RetryAfter: "0.5"}
		case strings.Contains(c.Body, sickModel):
			if sickSince = cmp.Or(sickSince, c.At); c.At.Sub(sickSince) < sickFor {
				return &sumetest.Fault{Status: 503, Code: "provider_capacity_exceeded", Message: "The provider has no capacity.", RetryAfter: "1"}
			}
		}
		return nil
	})
	return sume
}

func sample(id, kind, model, prompt string) request.Request {
	return request.Request{ID: id, Kind: kind, Input: json.RawMessage(fmt.Sprintf(`{"model":%q,"prompt":%q}`, model, prompt))}
}

// enqueueBatches starts two teams' batches, and a few requests for the sick model.
func enqueueBatches(ctx context.Context, door ops.Door) error {
	var requests []request.Request
	for n := range 8 {
		requests = append(requests, sample(fmt.Sprint("mood-", n+1), "image", sickModel, fmt.Sprint("a mood board, variant ", n+1)))
	}
	places := strings.Fields("dunes moors highlands vineyards fjords terraces foothills")
	times := []string{"at dawn", "at noon", "at dusk", "in haze", "after rain", "in winter"}
	for _, b := range []struct {
		caller, batch, prefix string
		size                  int
		centsPerDay           int64
	}{{"catalogue", "spring-catalogue", "sku", 480, 5000}, {"marketing", "launch-banners", "banner", 320, 2500}} {
		caller := ops.CallerInput{ByName: ops.ByName{Name: b.caller}, Body: ops.CallerSettings{PerDay: &ops.Amount{USDCents: &b.centsPerDay}}}
		_, callerErr := ops.AddCaller.Call(ctx, door, caller)
		_, capErr := ops.CapBatch.Call(ctx, door, ops.CapInput{Part: ops.Part{Name: b.batch}, Body: ops.Amount{USDCents: new(b.centsPerDay * 4 / 5)}})
		if err := cmp.Or(callerErr, capErr); err != nil {
			return err
		}
		for n := range b.size {
			prompt := fmt.Sprintf("%s %s, poster %d", places[n%len(places)], times[n%len(times)], n+1)
			r := sample(fmt.Sprintf("%s-%04d", b.prefix, n+1), "image", "gpt-image-2", prompt)
			r.Caller, r.Batch, r.Priority = b.caller, b.batch, request.Low
			requests = append(requests, r)
		}
	}
	const perCall = 20                                                       // on a busy machine, the embedded Redis would not answer a large call in time
	return ops.EnqueueAll(ctx, door, requests, perCall)[len(requests)-1].Err // after a failure of Redis, all later ones fail too
}

// runSamples enqueues all the samples, and prints how four of them end.
func runSamples(ctx context.Context, door ops.Session, out io.Writer) error {
	four := []request.Request{
		sample("demo-image", "image", "gpt-image-2", "a red kite over dunes"),
		sample("demo-video", "video", "seedance-2", "waves at sunrise, slow pan"),
		sample("demo-archived", "image", "retired-model", refusedPrompt),
		sample("demo-throttled", "image", "gpt-image-2", throttledPrompt),
	}
	for i := range four {
		four[i].Batch = "demo"
	}
	outcomes := ops.EnqueueAll(ctx, door, four, ops.MaxRows)
	if err := enqueueBatches(ctx, door); err != nil {
		return err
	}
	for _, o := range outcomes {
		e, err := door.Store.Wait(ctx, o.Record.ID)
		if err = errors.Join(o.Err, err); err != nil {
			return err
		}
		detail := e.Problem()
		if e.State == request.Completed {
			detail = e.Summary()
		}
		fmt.Fprintf(out, "%-15s %-10s sends: %d  %s\n", e.ID, e.State, e.Attempts, detail)
	}
	return nil
}
