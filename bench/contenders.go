package main

import (
	"context"
	"fmt"
	"strings"

	"github.com/hibiken/asynq"

	"github.com/sumeq/sumeq"
)

// A contender is sumeq or a baseline.
// start starts its workers for a plan of that many running slots, and returns how to enqueue for them.
type contender struct {
	name      string
	processes int
	start     func(ctx context.Context, w *world, runningSlots int) (enqueue func(...sumeq.Request))
}

func sumeqFleet(n int) contender {
	return contender{fmt.Sprintf("sumeq ×%d", n), n, func(_ context.Context, w *world, _ int) func(...sumeq.Request) {
		if w.webhooks {
			w.startHooked(n)
		} else {
			w.startSumeq(n)
		}
		return func(requests ...sumeq.Request) { must(w.client.EnqueueMany(ctx, requests)) }
	}}
}

// plainFleet counts as ten processes, since its retries come in waves that the load at its start does not show.
var plainFleet = contender{"plain asynq ×3", 10, func(_ context.Context, w *world, _ int) func(...sumeq.Request) {
	w.startPlain(3)
	client := asynq.NewClientFromRedisClient(w.redis.Client)
	return func(requests ...sumeq.Request) {
		for _, r := range requests {
			check(plainEnqueue(client, r))
		}
	}
}}

var sdkPool = contender{"SDK pool", 0, func(ctx context.Context, w *world, runningSlots int) func(...sumeq.Request) {
	return startPool(ctx, w.sume.URL, runningSlots).enqueue
}}

func contenders() []contender {
	var list []contender
	if strings.Contains(*baselines, "plain") {
		list = append(list, plainFleet)
	}
	if strings.Contains(*baselines, "pool") {
		list = append(list, sdkPool)
	}
	for _, n := range fleetSizes() {
		list = append(list, sumeqFleet(n))
	}
	return list
}
