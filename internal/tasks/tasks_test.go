package tasks

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/alicebob/miniredis/v2"
	"github.com/hibiken/asynq"
	"github.com/redis/go-redis/v9"
	"github.com/rs/zerolog"
	"github.com/stretchr/testify/require"

	"github.com/sumeq/sumeq/internal/gate"
	"github.com/sumeq/sumeq/internal/queue"
	"github.com/sumeq/sumeq/internal/record"
	"github.com/sumeq/sumeq/request"
)

func TestRetryDelayIsNeverCutShortByAsynq(t *testing.T) {
	for wait := time.Duration(0); wait < 3*time.Second; wait += 7 * time.Millisecond {
		began := time.Now()
		stored := time.Unix(time.Now().Add(RetryDelay(0, again{wait: wait}, nil)).Unix(), 0)
		require.False(t, stored.Before(began.Add(wait)), wait)
	}
}

func TestAnAcknowledgementGoesThroughOnACanceledContext(t *testing.T) {
	rdb := redis.NewClient(&redis.Options{Addr: miniredis.RunT(t).Addr()})
	defer rdb.Close()
	canceled, cancel := context.WithCancel(t.Context())
	cancel()
	b, keys := broker{rdb, &intake{}}, []string{"q:active", "q:lease", "q:t:1"}
	require.NoError(t, redis.NewScript(`return 1`).Run(canceled, b, keys).Err())
	require.NoError(t, redis.NewScript(`return redis.error_reply("NOT FOUND")`).Run(t.Context(), b, keys).Err())
	require.Error(t, redis.NewScript(`return redis.error_reply("OTHER")`).Run(t.Context(), b, keys).Err())
}

func TestAShutdownDoesNotRequeueATask(t *testing.T) {
	rdb := redis.NewClient(&redis.Options{Addr: miniredis.RunT(t).Addr()})
	defer rdb.Close()
	_, err := asynq.NewClientFromRedisClient(rdb).Enqueue(asynq.NewTask("slow", nil))
	require.NoError(t, err)
	id := rdb.LIndex(t.Context(), queue.Key("default", "pending"), 0).Val()
	in := newIntake(rdb, gate.New(rdb, gate.Ceilings{}), map[string]int{"default": 1}, zerolog.Nop())
	server := asynq.NewServerFromRedisClient(broker{rdb, in}, asynq.Config{ShutdownTimeout: time.Millisecond, LogLevel: asynq.FatalLevel})
	started := make(chan bool)
	require.NoError(t, server.Start(asynq.HandlerFunc(func(context.Context, *asynq.Task) error { close(started); <-t.Context().Done(); return nil })))
	<-started
	server.Shutdown()
	require.Equal(t, "active", rdb.HGet(t.Context(), queue.Key("default", "t:"+id), "state").Val())
}

func TestAPanicStopsAnUnsentRequestAndNoPaidJob(t *testing.T) {
	w := &Worker{Routes: map[string]string{"image": "/"}} // with no client, any call to Sume panics
	for state, want := range map[request.State]request.State{request.Queued: request.Archived, request.Submitted: request.Submitted} {
		c := &claim{Grant: gate.Grant{Queue: queue.Submit(request.Default), Record: record.Stored{
			Version: "1", Doc: `{"id":"a","kind":"image","state":"` + string(state) + `"}`, RedisTime: time.Now(), LocalTime: time.Now(),
		}}}
		e, err := c.Record.Open()
		require.NoError(t, err)
		w.step(t.Context(), c, e).change(e)
		require.Equal(t, want, e.State)
		require.Equal(t, want == request.Archived, errors.Is(verdict(e, ""), asynq.SkipRetry))
	}
}

func TestDeliveriesAreRetriedForHoursAndThenArchived(t *testing.T) {
	var total time.Duration
	for tries := 0; ; tries++ {
		next := redeliver(errors.New("refused"), tries)
		a, more := errors.AsType[again](next)
		if !more {
			require.ErrorIs(t, next, asynq.SkipRetry)
			break
		}
		total += a.wait
	}
	require.InDelta(t, 13.5, total.Hours(), 2)
}
