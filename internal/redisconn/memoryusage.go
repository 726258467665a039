package redisconn

import (
	"context"
	"errors"
	"strings"

	"github.com/redis/go-redis/v9"
)

// ForQueueInfo returns the client to use for asynq's GetQueueInfo. That is rdb itself, unless
// Redis forbids MEMORY USAGE, as some managed services do. asynq could then not describe a
// queue at all, not even whether it is paused. The client for that case reads a script which
// fails on a forbidden command as 0, so queues show as using no memory.
func ForQueueInfo(ctx context.Context, rdb redis.UniversalClient) redis.UniversalClient {
	client, ok := rdb.(*redis.Client)
	if err := rdb.MemoryUsage(ctx, "sumeq:none").Err(); !ok || !forbidden(err) {
		return rdb
	}
	clone := client.WithTimeout(client.Options().ReadTimeout) // a clone has hooks of its own
	clone.AddHook(forbiddenIsZero{})
	return clone
}

func forbidden(err error) bool {
	if _, answered := errors.AsType[redis.Error](err); !answered {
		return false
	}
	text := strings.ToLower(err.Error())
	return strings.Contains(text, "command") && (strings.Contains(text, "unknown") || strings.Contains(text, "user"))
}

type forbiddenIsZero struct{}

func (forbiddenIsZero) DialHook(next redis.DialHook) redis.DialHook { return next }

func (forbiddenIsZero) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return next
}

func (forbiddenIsZero) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, cmd redis.Cmder) error {
		err := next(ctx, cmd)
		script, ok := cmd.(*redis.Cmd)
		if !ok || !forbidden(err) {
			return err
		}
		script.SetErr(nil)
		script.SetVal(int64(0))
		return nil
	}
}
