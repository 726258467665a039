// Sumesim is package sumetest as a program: a stand-in for Sume, for tests in any language.
package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"time"

	"github.com/alecthomas/kong"

	"github.com/sumeq/sumeq/internal/base/usd"
	"github.com/sumeq/sumeq/internal/cli"
	"github.com/sumeq/sumeq/sumetest"
)

const description = "Simulate Sume's API. Nothing is generated, bought or kept.\n\n"

type flags struct {
	Listen string `default:"127.0.0.1:8090" placeholder:"ADDR" help:"The address to serve. Default 127.0.0.1:8090."`
	Key    string `default:"sume_live_simulated" help:"The API key that it accepts."`

	Running int `default:"40" help:"Jobs that run at once." group:"Plan"`
	Queued  int `placeholder:"N" help:"Jobs that may wait beside them. Default: five times --running." group:"Plan"`
	Writes  int `default:"1200" help:"Submits and cancels a minute." group:"Plan"`

	Balance     string   `placeholder:"USD" default:"none" help:"The money at the start. Default: no end of it." group:"Prices"`
	ImageUSD    string   `name:"image-usd" default:"0.04" help:"The price of an image." group:"Prices"`
	VideoUSD    string   `name:"video-usd" default:"0.40" help:"The price of five seconds of video." group:"Prices"`
	VideoModels []string `default:"seedance-2" help:"The models that an estimate prices as videos." group:"Prices"`

	JobTime       time.Duration `default:"1s" help:"How long a job runs." group:"Jobs"`
	VideoTime     time.Duration `placeholder:"TIME" help:"How long a video runs, if that differs." group:"Jobs"`
	PollHint      time.Duration `default:"250ms" help:"The wait between polls that it asks for. Sume's is 2s." group:"Jobs"`
	WebhookSecret string        `default:"whsec_simulated" help:"Signs the webhooks that submits ask for." group:"Jobs"`

	Version kong.VersionFlag `help:"Print the version."`
}

func main() { cli.Main("sumesim", run) }

func run(ctx context.Context, args []string, std cli.IO) error {
	var f flags
	if _, err := cli.Parse(&f, "sumesim", description+promptsHelp()+routesHelp, args, std); err != nil {
		return err
	}
	cfg, err := f.config()
	if err != nil {
		return cli.WithCode(cli.ExitUsage, err)
	}
	listener, err := net.Listen("tcp", f.Listen)
	if err != nil {
		return fmt.Errorf("--listen: %w", err)
	}
	sume := sumetest.New(cfg)
	defer sume.Close()
	server := &http.Server{Handler: newControl(sume, f.WebhookSecret), ReadHeaderTimeout: 10 * time.Second}
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	fmt.Fprintf(std.Out, "sumesim is listening. Give the workers:\nSUME_API_BASE_URL=http://%s\nSUME_API_KEY=%s\n", listener.Addr(), f.Key)
	if err := server.Serve(listener); ctx.Err() == nil {
		return err
	}
	return nil
}

func (f flags) config() (sumetest.Config, error) {
	named := func(flag string, err error) error {
		if err != nil {
			return fmt.Errorf("%s: %w", flag, err)
		}
		return nil
	}
	if f.Running < 1 || f.Writes < 1 || f.Queued < 0 || min(f.JobTime, f.VideoTime, f.PollHint) < 0 {
		return sumetest.Config{}, errors.New("--running and --writes must be at least 1, and no count or time may be negative")
	}
	balance, balanceErr := usd.ParseCap(f.Balance)
	imageCents, imageErr := usd.Parse(f.ImageUSD)
	videoCents, videoErr := usd.Parse(f.VideoUSD)
	return sumetest.Config{
		Key: f.Key, Running: f.Running, Queued: f.Queued, Writes: f.Writes, BalanceCents: balance,
		VideoModels: f.VideoModels, PollHint: cmp.Or(f.PollHint, -1), WebhookSecret: f.WebhookSecret,
		PriceBySettings: true,
		Plan: func(kind, prompt string) sumetest.Plan {
			plan := sumetest.Plan{Time: f.JobTime, Cents: imageCents}
			if kind == "video" {
				plan = sumetest.Plan{Time: cmp.Or(f.VideoTime, f.JobTime), Cents: videoCents}
			}
			if t := triggerIn(prompt); t.job != nil {
				t.job(&plan)
			}
			return plan
		},
	}, errors.Join(named("--balance", balanceErr), named("--image-usd", imageErr), named("--video-usd", videoErr))
}
