// Package demo runs a worker against an embedded Redis and the simulator. It reads no key and buys nothing.
package demo

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net"

	"github.com/alicebob/miniredis/v2"
	"github.com/rs/zerolog"
	"golang.org/x/sync/errgroup"

	"github.com/sumeq/sumeq/internal/base/loopback"
	"github.com/sumeq/sumeq/internal/base/redisconn"
	"github.com/sumeq/sumeq/internal/cli"
	"github.com/sumeq/sumeq/internal/config"
	"github.com/sumeq/sumeq/internal/ops"
	"github.com/sumeq/sumeq/internal/sumeclient"
	"github.com/sumeq/sumeq/internal/validate"
	"github.com/sumeq/sumeq/internal/web/dashboard"
	"github.com/sumeq/sumeq/internal/web/link"
	"github.com/sumeq/sumeq/internal/worker"
	"github.com/sumeq/sumeq/sumetest"
)

// Run serves until ctx ends. Of cfg it uses the address, the plain numbers, the routes and
// the callback origins, and no secret or file.
func Run(ctx context.Context, cfg config.Worker, out io.Writer, log zerolog.Logger) error {
	if !loopback.Is(cfg.Listen) {
		err := errors.New("SUMEQ_LISTEN: the demo has no tokens, so it listens only on loopback")
		return cli.WithCode(cli.ExitUsage, err)
	}
	listener, err := net.Listen("tcp", cfg.Listen)
	if err != nil { // the first command should work even when the port is taken
		if listener, err = net.Listen("tcp", "127.0.0.1:0"); err != nil {
			return err
		}
	}
	redis, err := miniredis.Run()
	if err != nil {
		return err
	}
	defer redis.Close()
	sume := startSume()
	defer sume.Close()

	cfg.SaveURL, cfg.PublicURL, cfg.MaxUSDPerDay = "", "", cmp.Or(cfg.MaxUSDPerDay, "100")
	cfg.RedisURL = "redis://" + redis.Addr()
	cfg.Secrets, cfg.SumeAPIKeyFile, cfg.SumeAPIBaseURL = config.Secrets{SumeAPIKey: sumetest.DefaultKey}, "", sume.URL
	cfg.CallbackSecret = "whsec_" + base64.StdEncoding.EncodeToString([]byte(rand.Text()))
	if err := cfg.Check(); err != nil {
		return cli.WithCode(cli.ExitUsage, err)
	}
	rdb, err := redisconn.Open(cfg.RedisURL)
	if err != nil {
		return err
	}
	defer rdb.Close()
	service := ops.New(rdb, validate.Rules{})
	defer service.Close()
	service.Sume = sumeclient.New(sume.URL, func() string { return sumetest.DefaultKey })
	defer service.Sume.Close()

	address := "http://" + listener.Addr().String()
	fmt.Fprintf(out, welcome, address, link.Console, cfg.RedisURL, dashboard.Path)
	if cfg.CallbackAllow != "" {
		fmt.Fprintf(out, "Callbacks are signed with %s\n\n", cfg.CallbackSecret)
	}
	if log.GetLevel() == zerolog.InfoLevel { // a line for each of the batches' requests would bury the rest
		log = log.Level(zerolog.WarnLevel)
	}
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return worker.Run(ctx, cfg, rdb, listener, log) })
	group.Go(func() error {
		operator := service.As(ops.Principal{Name: "demo", Role: validate.Operator, Via: "redis"})
		err := runSamples(ctx, operator, out)
		if err == nil {
			err = runReview(ctx, operator, address, out)
		}
		if ctx.Err() != nil {
			return nil //nolint:nilerr // an interrupt is how the demo ends
		}
		return err
	})
	return group.Wait()
}

const welcome = `sumeq demo: Redis and Sume are simulated, so nothing is bought or kept. Ctrl-C stops it.

Console: %[1]s%[2]s
Queues:  %[1]s%[4]s

Enqueue a request, then wait for its result:

  curl -s %[1]s/v1/requests -H 'Content-Type: application/json' -d '{"id":"my-first","kind":"image","input":{"model":"gpt-image-2","prompt":"a paper boat"}}'
  curl -s '%[1]s/v1/requests/my-first?wait=30s'

For enqueue and sumeqctl: export REDIS_URL=%[3]s

`
