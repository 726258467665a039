package main

import (
	"context"
	"fmt"
	"net"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/rs/zerolog"

	"github.com/sumeq/sumeq/internal/base/logging"
	"github.com/sumeq/sumeq/internal/base/redact"
	"github.com/sumeq/sumeq/internal/base/redisconn"
	"github.com/sumeq/sumeq/internal/base/repeat"
	"github.com/sumeq/sumeq/internal/web"
)

// awaitRedis returns when Redis answers, or ctx ends. Meanwhile the worker shows as alive and not ready, so that
// nothing restarts it, and it begins as soon as Redis does.
func awaitRedis(ctx context.Context, rdb *redis.Client, listen string, log zerolog.Logger) error {
	away := redisconn.Away(ctx, rdb)
	if away == nil {
		return nil
	}
	listener, err := net.Listen("tcp", listen)
	if err != nil {
		return fmt.Errorf("SUMEQ_LISTEN: %w", err)
	}
	stop := web.ServeWithoutRedis(listener)
	defer stop()
	var failures repeat.FailureLog
	for ; away != nil; away = redisconn.Away(ctx, rdb) {
		if failures.IsNews(away) {
			logging.Cannot(log, "reach Redis")(fmt.Errorf("%w; start it, or set REDIS_URL", away))
		}
		if !repeat.Sleep(ctx, time.Second/2) {
			break
		}
	}
	return nil
}

// captureRedisLog sends go-redis's lines through log. It writes one for each failed dial, so they are thinned out.
func captureRedisLog(log zerolog.Logger) {
	redis.SetLogger(redisLogger{log.Sample(&zerolog.BurstSampler{Burst: 3, Period: 10 * time.Second})})
}

type redisLogger struct{ log zerolog.Logger }

func (l redisLogger) Printf(_ context.Context, format string, args ...any) {
	l.log.Warn().Str("from", "go-redis").Msg(redact.Message(fmt.Sprintf(format, args...)))
}
