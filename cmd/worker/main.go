// Worker submits queued requests to Sume, follows their jobs, and serves the API and the dashboard.
package main

import (
	"context"
	"fmt"
	"net"
	"os"
	"runtime/debug"

	"github.com/alecthomas/kong"
	"github.com/rs/zerolog"

	"github.com/sumeq/sumeq/internal/base/logging"
	"github.com/sumeq/sumeq/internal/base/timing"
	"github.com/sumeq/sumeq/internal/cli"
	"github.com/sumeq/sumeq/internal/config"
	"github.com/sumeq/sumeq/internal/worker"
	"github.com/sumeq/sumeq/internal/worker/demo"
)

const description = "Submit queued requests to Sume, follow their jobs, and serve the API and the dashboard. " +
	"SIGTERM drains; a second signal exits.\n\n" + config.SecretsHelp

type flags struct {
	config.Worker `embed:""`
	Demo          bool             `help:"Run sample requests against a simulated Sume and an embedded Redis."`
	CheckBucket   bool             `help:"Only try the bucket in SUMEQ_SAVE_URL, as sumeqctl check does."`
	Version       kong.VersionFlag `help:"Print the version."`
}

// memoryTarget makes Go collect garbage harder as the heap nears it, which keeps
// the whole process under 512 MB. GOMEMLIMIT overrides it.
const memoryTarget = 384 << 20

func main() {
	if os.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit(memoryTarget)
	}
	cli.Main("worker", run)
}

func run(ctx context.Context, args []string, std cli.IO) error {
	var f flags
	if _, err := cli.Parse(&f, "worker", description, args, std); err != nil {
		return err
	}
	f.Haste = timing.Linked()
	level, _ := zerolog.ParseLevel(f.LogLevel) // Check names a bad one
	log := logging.New(std.Err, level)
	captureRedisLog(log)
	if f.CheckBucket {
		found, err := worker.CheckBucket(ctx, f.Worker)
		if err == nil {
			fmt.Fprintln(std.Out, found)
		}
		return err
	}
	if f.Demo {
		return demo.Run(ctx, f.Worker, std.Out, log)
	}

	for _, typo := range config.Typos(os.Environ()) {
		log.Warn().Msg(typo.Error())
	}
	f.Secrets, f.Traces = config.SecretsFromEnv(), config.TracesFromEnv()
	if err := f.Check(); err != nil {
		return cli.WithCode(cli.ExitUsage, err)
	}
	// It is never closed: a drain that gives up leaves asynq running, which panics on a closed client.
	rdb, _, err := f.Open()
	if err != nil {
		return cli.WithCode(cli.ExitUsage, err)
	}
	if err := awaitRedis(ctx, rdb, f.Worker, log); err != nil || ctx.Err() != nil {
		return err
	}
	listener, err := net.Listen("tcp", f.Listen)
	if err != nil {
		return fmt.Errorf("SUMEQ_LISTEN: %w", err)
	}
	return worker.Run(ctx, f.Worker, rdb, listener, log)
}
