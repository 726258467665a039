package tasks

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/redis/go-redis/v9"
	"github.com/rs/zerolog"

	"github.com/sumeq/sumeq/internal/redact"
)

// broker is the Redis client of the asynq server. asynq has no hook before a
// dequeue, so the broker answers its dequeue script from the intake. That also
// lifts asynq's limit of one task per round trip, and its polling of empty queues.
type broker struct {
	redis.UniversalClient
	intake *intake
}

func (b broker) EvalSha(ctx context.Context, sha string, keys []string, args ...any) *redis.Cmd {
	if len(keys) == 4 && strings.HasSuffix(keys[0], ":pending") && strings.HasSuffix(keys[1], ":paused") {
		if message, ok := b.intake.next(); ok {
			return redis.NewCmdResult(message, nil)
		}
		return redis.NewCmdResult(nil, redis.Nil)
	}
	if len(keys) == 4 && strings.HasSuffix(keys[1], ":lease") && strings.HasSuffix(keys[2], ":pending") {
		// asynq's requeue at shutdown would look like an operator's Run. The sweep takes the task over.
		return redis.NewCmdResult("OK", nil)
	}
	// asynq repeats a failed acknowledgement on a context that it has already canceled.
	return b.after(keys, b.UniversalClient.EvalSha(context.WithoutCancel(ctx), sha, keys, args...))
}

func (b broker) Eval(ctx context.Context, script string, keys []string, args ...any) *redis.Cmd {
	return b.after(keys, b.UniversalClient.Eval(context.WithoutCancel(ctx), script, keys, args...))
}

func (b broker) after(keys []string, cmd *redis.Cmd) *redis.Cmd {
	if len(keys) < 3 || !slices.ContainsFunc(keys, func(key string) bool { return strings.HasSuffix(key, ":lease") }) {
		return cmd
	}
	// An acknowledgement: its lane has room again, and its next step may be due.
	b.intake.nudge()
	if err := cmd.Err(); err != nil && strings.Contains(err.Error(), "NOT FOUND") {
		// The task was replaced meanwhile. asynq would go on trying for 30 s.
		return redis.NewCmdResult("OK", nil)
	}
	return cmd
}

// asynqLogger sends asynq's lines through zerolog.
type asynqLogger struct{ log zerolog.Logger }

func (l asynqLogger) Debug(args ...any) { l.write(zerolog.DebugLevel, args) }
func (l asynqLogger) Info(args ...any)  { l.write(zerolog.InfoLevel, args) }
func (l asynqLogger) Warn(args ...any)  { l.write(zerolog.WarnLevel, args) }
func (l asynqLogger) Error(args ...any) { l.write(zerolog.ErrorLevel, args) }
func (l asynqLogger) Fatal(args ...any) { l.write(zerolog.FatalLevel, args) }

func (l asynqLogger) write(level zerolog.Level, args []any) {
	text := fmt.Sprint(args...)
	if strings.HasPrefix(text, "Retry exhausted") {
		level = zerolog.DebugLevel // asynq says so of every archived task; our own line has the real reason
	}
	l.log.WithLevel(level).Str("from", "asynq").Msg(redact.Message(text))
}
