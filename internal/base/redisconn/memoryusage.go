package redisconn

import (
	"context"
	"errors"
	"strings"

	"github.com/redis/go-redis/v9"
)

// asynq's GetQueueInfo estimates a queue's memory with a script, and describes nothing if that fails,
// not even whether the queue is paused. It fails where Redis forbids MEMORY USAGE, as some managed
// services do, and when a task's data is missing. The clients below read that failure as 0 bytes.

// ForQueueInfo returns the client to use for GetQueueInfo. That is rdb itself, unless Redis forbids MEMORY USAGE.
func ForQueueInfo(ctx context.Context, rdb redis.UniversalClient) redis.UniversalClient {
	if forbidden(rdb.MemoryUsage(ctx, "sumeq:none").Err()) {
		return ForDashboard(rdb)
	}
	return rdb
}

// ForDashboard returns the client for asynqmon, all of whose pages break when one queue cannot be described.
func ForDashboard(rdb redis.UniversalClient) redis.UniversalClient {
	client, ok := rdb.(*redis.Client)
	if !ok {
		return rdb
	}
	clone := client.WithTimeout(client.Options().ReadTimeout) // a clone has hooks of its own
	clone.AddHook(unmeasuredIsZero{})
	return clone
}

func forbidden(err error) bool {
	if _, answered := errors.AsType[redis.Error](err); !answered {
		return false
	}
	text := strings.ToLower(err.Error())
	return strings.Contains(text, "command") && (strings.Contains(text, "unknown") || strings.Contains(text, "user"))
}

type unmeasuredIsZero struct{}

func (unmeasuredIsZero) DialHook(next redis.DialHook) redis.DialHook { return next }

func (unmeasuredIsZero) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return next
}

func (unmeasuredIsZero) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, cmd redis.Cmder) error {
		err := next(ctx, cmd)
		script, ok := cmd.(*redis.Cmd)
		if !ok || err == nil || (!forbidden(err) && !strings.Contains(err.Error(), "arithmetic")) {
			return err
		}
		script.SetErr(nil)
		script.SetVal(int64(0))
		return nil
	}
}
