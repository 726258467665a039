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
	"github.com/sumeq/sumeq/internal/cli"
	"github.com/sumeq/sumeq/internal/config"
	"github.com/sumeq/sumeq/internal/db"
	"github.com/sumeq/sumeq/internal/web"
)

// awaitRedis waits until Redis answers, and returns why it is unfit, if it is. Meanwhile the worker shows as alive
// and not ready, so that nothing restarts it. It also returns when ctx ends.
func awaitRedis(ctx context.Context, rdb *redis.Client, cfg config.Worker, log zerolog.Logger) error {
	away, unfit := tryRedis(ctx, rdb, cfg)
	if away != nil {
		listener, err := net.Listen("tcp", cfg.Listen)
		if err != nil {
			return fmt.Errorf("SUMEQ_LISTEN: %w", err)
		}
		stop := web.ServeWithoutRedis(listener)
		defer stop()
	}
	var failures repeat.FailureLog
	for away != nil && repeat.Sleep(ctx, time.Second/2) {
		if failures.IsNews(away) {
			logging.Cannot(log, "reach Redis")(fmt.Errorf("%w; start it, or set REDIS_URL", away))
		}
		away, unfit = tryRedis(ctx, rdb, cfg)
	}
	return cli.WithCode(cli.ExitUnavailable, unfit)
}

// tryRedis checks that Redis keeps what it accepts, and allows all that a worker does. It gives at most one error.
func tryRedis(ctx context.Context, rdb *redis.Client, cfg config.Worker) (away, unfit error) {
	if away := redisconn.Away(ctx, rdb); away != nil {
		return away, nil
	}
	err := redisconn.CheckDurable(ctx, rdb, cfg.RedisAssurances())
	if err == nil {
		err = db.New(rdb).Prove(ctx)
	}
	if err == nil {
		return nil, nil
	}
	if away := redisconn.Away(ctx, rdb); away != nil { // it went during the checks
		return away, nil
	}
	return nil, err
}

// captureRedisLog sends go-redis's lines through log. It writes one for each failed dial, so they are thinned out.
func captureRedisLog(log zerolog.Logger) {
	redis.SetLogger(redisLogger{log.Sample(&zerolog.BurstSampler{Burst: 3, Period: 10 * time.Second})})
}

type redisLogger struct{ log zerolog.Logger }

func (l redisLogger) Printf(_ context.Context, format string, args ...any) {
	l.log.Warn().Str("from", "go-redis").Msg(redact.Message(fmt.Sprintf(format, args...)))
}
