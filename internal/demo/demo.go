// Package demo runs a worker against an embedded Redis and the simulator. It reads no key and buys nothing.
package demo

import (
	"context"
	"crypto/rand"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"time"

	"github.com/alicebob/miniredis/v2"
	"github.com/rs/zerolog"
	"golang.org/x/sync/errgroup"

	"github.com/sumeq/sumeq/internal/config"
	"github.com/sumeq/sumeq/internal/redisconn"
	"github.com/sumeq/sumeq/internal/store"
	"github.com/sumeq/sumeq/internal/validate"
	"github.com/sumeq/sumeq/internal/web/dashboard"
	"github.com/sumeq/sumeq/internal/worker"
	"github.com/sumeq/sumeq/request"
	"github.com/sumeq/sumeq/sumetest"
)

// Run serves until ctx ends. Of cfg it uses the address, the plain numbers, the routes and
// the callback origins, and no secret or file.
func Run(ctx context.Context, cfg config.Worker, out io.Writer, log zerolog.Logger) error {
	if !config.IsLoopback(cfg.Listen) {
		return errors.New("SUMEQ_LISTEN: the demo has no tokens, so it listens only on loopback")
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
	sume := sumetest.Start(sumetest.Config{JobTime: 2 * time.Second, PollHint: time.Second})
	defer sume.Close()
	sume.Script(sampleFaults())

	cfg.RedisURL = "redis://" + redis.Addr()
	cfg.Secrets, cfg.SumeAPIKeyFile, cfg.SumeAPIBaseURL = config.Secrets{SumeAPIKey: sumetest.DefaultKey}, "", sume.URL
	cfg.CallbackSecret = "whsec_" + base64.StdEncoding.EncodeToString([]byte(rand.Text()))
	if err := cfg.Check(); err != nil {
		return err
	}
	rdb, err := redisconn.Open(cfg.RedisURL)
	if err != nil {
		return err
	}
	defer rdb.Close()
	records := store.New(rdb, validate.Rules{})
	defer records.Close()

	fmt.Fprintf(out, welcome, "http://"+listener.Addr().String(), dashboard.Path, cfg.RedisURL)
	if cfg.CallbackAllow != "" {
		fmt.Fprintf(out, "Callbacks are signed with %s\n\n", cfg.CallbackSecret)
	}
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return worker.Run(ctx, cfg, rdb, listener, log) })
	group.Go(func() error { return runSamples(ctx, records, out) })
	return group.Wait()
}

const welcome = `sumeq demo: Redis and Sume are simulated, so nothing is bought or kept. Ctrl-C stops it.

Dashboard: %[1]s%[2]s

Enqueue a request, then wait for its result:

  curl -s %[1]s/v1/requests -H 'Content-Type: application/json' -d '{"id":"my-first","kind":"image","input":{"model":"gpt-image-2","prompt":"a paper boat"}}'
  curl -s '%[1]s/v1/requests/my-first?wait=30s'

For enqueue and sumeqctl: export REDIS_URL=%[3]s

`

const throttledPrompt, refusedPrompt = "a lighthouse in fog", "a bowl of lemons"

func runSamples(ctx context.Context, records *store.Store, out io.Writer) error {
	sample := func(id, kind, model, prompt string) request.Request {
		input := fmt.Sprintf(`{"model":%q,"prompt":%q}`, model, prompt)
		return request.Request{ID: id, Kind: kind, Input: json.RawMessage(input), Batch: "demo"}
	}
	outcomes := records.Enqueue(ctx,
		sample("demo-image", "image", "gpt-image-2", "a red kite over dunes"),
		sample("demo-video", "video", "seedance-2", "waves at sunrise, slow pan"),
		sample("demo-archived", "image", "retired-model", refusedPrompt),
		sample("demo-throttled", "image", "gpt-image-2", throttledPrompt),
	)
	for _, o := range outcomes {
		e, err := records.Wait(ctx, o.Record.ID)
		if errors.Is(err, context.Canceled) {
			break
		} else if err = errors.Join(o.Err, err); err != nil {
			return err
		}
		detail := e.Problem()
		if e.State == request.Completed {
			detail = e.Summary()
		}
		fmt.Fprintf(out, "%-15s %-10s sends: %d  %s\n", e.ID, e.State, e.Attempts, detail)
	}
	return nil
}

func sampleFaults() func(sumetest.Call) *sumetest.Fault {
	throttled := false
	return func(c sumetest.Call) *sumetest.Fault {
		switch {
		case c.Prompt == refusedPrompt:
			return &sumetest.Fault{Status: 404, Code: "model_not_found", Message: "No model is named retired-model."}
		case c.Prompt == throttledPrompt && !throttled:
			throttled = true
			return &sumetest.Fault{Status: 429, Code: "rate_limited", Message: "Too many requests.", RetryAfter: "2"}
		}
		return nil
	}
}
