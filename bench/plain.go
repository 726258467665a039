package main

import (
	"context"
	"encoding/json"
	"errors"
	"math/rand/v2"
	"net/http"
	"os"
	"time"

	"github.com/hibiken/asynq"
	"github.com/redis/go-redis/v9"

	"github.com/sumeq/sumeq"
	"github.com/sumeq/sumeq/internal/base/redisconn"
	"github.com/sumeq/sumeq/internal/retrypolicy"
	"github.com/sumeq/sumeq/internal/sumeclient"
)

// The first baseline: a plain asynq worker. Each task retries by itself on Sume's
// hint. It keeps no record and has no admission. It is tuned as well as we know how:
// strict priorities, short check intervals, a server of its own for polls, one
// read a poll, and no limit on retries.

const plainWorkerArg = "plain-worker"

type retryIn time.Duration

func (retryIn) Error() string { return "retry" }

func plainEnqueue(client *asynq.Client, r sumeq.Request) error {
	_, err := client.Enqueue(asynq.NewTask("submit", r.Input), asynq.TaskID(r.ID), asynq.Queue(string(r.Priority)), asynq.MaxRetry(1<<20))
	return err
}

func runPlainWorker() {
	opts := must(redisconn.Open(os.Getenv("REDIS_URL"))).Options()
	rdb := redis.NewClient(&redis.Options{Addr: opts.Addr, PoolSize: 128})
	client := asynq.NewClientFromRedisClient(rdb)
	sume := sumeclient.New(os.Getenv("SUME_API_BASE_URL"), func() string { return os.Getenv("SUME_API_KEY") })

	submit := func(ctx context.Context, t *asynq.Task) error {
		id, _ := asynq.GetTaskID(ctx)
		r := sume.Submit(ctx, "/v1/image-router/generate", id, t.Payload())
		if r.Refusal != nil && retrypolicy.Decide(r.Refusal).Action != retrypolicy.Retry {
			return asynq.SkipRetry
		} else if r.Refusal != nil {
			return retryIn(retrypolicy.Wait(r.Refusal, 1, rand.Float64(), 0))
		}
		wait := retrypolicy.PollWait(r.PollAfter)
		if r.Job.Ended() {
			wait = 0
		}
		_, err := client.Enqueue(asynq.NewTask("poll", []byte(r.Job.ID)), asynq.Queue("poll"), asynq.ProcessIn(wait), asynq.MaxRetry(1<<20))
		return err
	}
	poll := func(ctx context.Context, t *asynq.Task) error {
		if r := sume.Job(ctx, string(t.Payload())); !r.Job.Ended() {
			return retryIn(retrypolicy.PollWait(r.PollAfter))
		}
		return nil
	}
	serve := func(handler asynq.HandlerFunc, queues map[string]int) {
		check(asynq.NewServerFromRedisClient(rdb, asynq.Config{
			Concurrency: 64, Queues: queues, StrictPriority: true, LogLevel: asynq.FatalLevel,
			TaskCheckInterval: 50 * time.Millisecond, DelayedTaskCheckInterval: 100 * time.Millisecond,
			RetryDelayFunc: func(_ int, err error, _ *asynq.Task) time.Duration {
				wait, _ := errors.AsType[retryIn](err)
				return time.Duration(wait)
			},
		}).Start(handler))
	}
	serve(submit, map[string]int{"high": 2, "low": 1})
	serve(poll, map[string]int{"poll": 1})

	http.HandleFunc("/healthz", func(http.ResponseWriter, *http.Request) {})
	http.HandleFunc("/v1/requests", func(w http.ResponseWriter, r *http.Request) {
		var req sumeq.Request
		check(json.NewDecoder(r.Body).Decode(&req))
		if err := plainEnqueue(client, req); err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
		}
	})
	check(http.ListenAndServe(os.Getenv("SUMEQ_LISTEN"), nil))
}
