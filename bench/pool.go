package main

import (
	"context"
	"time"

	"github.com/sumeq/sumeq"
	"github.com/sumeq/sumeq/internal/sumeclient"
	"github.com/sumeq/sumeq/sumetest"
)

// The second baseline: goroutines that each do the submit-and-wait loop of Sume's
// official SDK. It stores nothing, so a restart loses its work. Its size is set by
// hand to 1.75 times the plan's running slots, which covers the lag of polling,
// and it takes urgent requests first.
type pool struct {
	high, low chan sumeq.Request
}

func startPool(ctx context.Context, sumeURL string, runningSlots int) pool {
	p := pool{make(chan sumeq.Request, 1<<16), make(chan sumeq.Request, 1<<16)}
	sume := sumeclient.New(sumeURL, func() string { return sumetest.DefaultKey })
	for range (7*runningSlots + 3) / 4 {
		go func() {
			for ctx.Err() == nil {
				select {
				case r := <-p.high:
					submitAndWait(ctx, sume, r)
					continue
				default:
				}
				select {
				case r := <-p.high:
					submitAndWait(ctx, sume, r)
				case r := <-p.low:
					submitAndWait(ctx, sume, r)
				case <-ctx.Done():
				}
			}
		}()
	}
	return p
}

func (p pool) enqueue(requests ...sumeq.Request) {
	for _, r := range requests {
		if r.Priority == sumeq.High {
			p.high <- r
		} else {
			p.low <- r
		}
	}
}

func submitAndWait(ctx context.Context, sume *sumeclient.Client, req sumeq.Request) {
	pause := func(seconds float64) { time.Sleep(time.Duration(seconds * float64(time.Second))) }
	r := sume.Submit(ctx, "/v1/image-router/generate", req.ID, req.Input)
	for tries := 1; r.Refusal != nil; tries++ {
		// The SDK obeys a hint up to 30 s, and gives a 5xx four tries. Here a 429 gets as many as it needs.
		if ctx.Err() != nil || (r.Status != 429 && (r.Status < 500 || tries == 4)) {
			return
		}
		pause(min(30, max(0.5, r.Refusal.HeaderWait.Value)))
		r = sume.Submit(ctx, "/v1/image-router/generate", req.ID, req.Input)
	}
	id := r.Job.ID
	for !r.Job.Ended() && ctx.Err() == nil {
		pause(min(5, max(1, r.PollAfter.Value)))
		r = sume.Status(ctx, id)
	}
	sume.Result(ctx, id)
}
