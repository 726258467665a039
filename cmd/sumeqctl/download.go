package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/sumeq/sumeq/internal/base/repeat"
	"github.com/sumeq/sumeq/internal/cli"
	"github.com/sumeq/sumeq/internal/config"
	"github.com/sumeq/sumeq/internal/files/artifact"
	"github.com/sumeq/sumeq/internal/lifecycle"
	"github.com/sumeq/sumeq/internal/ops"
	"github.com/sumeq/sumeq/internal/retrypolicy"
	"github.com/sumeq/sumeq/request"
)

const downloadsAtOnce, downloadTries = 8, 3

type downloadCmd struct {
	selection   `embed:""`
	To          string `required:"" placeholder:"DIR" help:"The folder. It is made if need be."`
	ByProducts  bool   `help:"Also fetch by-products, such as a video's poster."`
	config.Sume `embed:""`
}

func (downloadCmd) Help() string {
	return "Files are named by request id. A second run fetches only what is missing. It needs no API key."
}

// downloadReport is the --json output. The first two count files, and the others requests.
type downloadReport struct {
	Fetched      int `json:"fetched"`
	AlreadyThere int `json:"already_there"`
	Failed       int `json:"failed"`
	NotCompleted int `json:"not_completed"`
	Erased       int `json:"erased,omitzero"`

	mu       sync.Mutex
	problems []error
}

func (c *downloadCmd) Run(ctx context.Context, s *session) error {
	if c.get().IsEmpty() {
		return cli.WithCode(cli.ExitUsage, errors.New("say what to download: ids, or a filter such as --batch"))
	}
	base, err := c.sumeURL(ctx, s)
	if err != nil {
		return err
	}
	var report downloadReport
	completed := 0
	if err := s.each(ctx, c.selection, func(e request.Record) error {
		switch {
		case e.Erasure != "":
			report.Erased++
		case e.State == request.Completed:
			completed++
		default:
			report.NotCompleted++
		}
		return nil
	}); ops.Failed(err) || errors.Is(err, request.ErrNotFound) {
		return err
	} else if completed+report.NotCompleted+report.Erased == 0 {
		return fmt.Errorf("requests that match: %w", request.ErrNotFound)
	}
	copier, err := artifact.OpenFolder(c.To, base)
	if err != nil {
		return cli.WithCode(cli.ExitUsage, fmt.Errorf("--to: %w", err))
	}
	defer copier.Close()
	err = c.download(ctx, s, copier, completed, &report)
	if s.json {
		report.problems = append(report.problems, cli.PrintJSON(s.Out, &report))
	} else {
		fmt.Fprintf(s.Out, "%d file(s) fetched, %d already there; %d request(s) failed, %d not completed",
			report.Fetched, report.AlreadyThere, report.Failed, report.NotCompleted)
		if report.Erased > 0 {
			fmt.Fprintf(s.Out, ", %d erased", report.Erased)
		}
		fmt.Fprintln(s.Out)
	}
	return errors.Join(err, errors.Join(report.problems...))
}

// sumeURL is Sume's address, whose host may serve artifacts. A worker tells its own.
func (c *downloadCmd) sumeURL(ctx context.Context, s *session) (string, error) {
	if s.service == nil {
		rules, err := ops.Rules.Call(ctx, s.door, ops.Nothing{})
		return rules.SumeURL, err
	}
	base, err := config.Worker{Replica: config.Replica{Sume: c.Sume}}.BaseURL()
	return base, cli.WithCode(cli.ExitUsage, err)
}

func (c *downloadCmd) download(ctx context.Context, s *session, copier *artifact.Copier, total int, report *downloadReport) error {
	bar := s.Progress("downloading", total)
	defer bar.Close()
	group, running := errgroup.WithContext(ctx)
	group.SetLimit(downloadsAtOnce)
	err := s.each(running, c.selection, func(e request.Record) error {
		if e.State == request.Completed && e.Erasure == "" {
			group.Go(func() error {
				defer bar.Add(1) //nolint:errcheck // it only draws
				return c.downloadOne(running, copier, e, report)
			})
		}
		return running.Err()
	})
	groupErr := group.Wait()
	return cmp.Or(ctx.Err(), groupErr, err)
}

// downloadOne returns an error only if the folder fails, since all the others would then fail too.
func (c *downloadCmd) downloadOne(ctx context.Context, copier *artifact.Copier, r request.Record, report *downloadReport) error {
	result, fetched := copier.Copy(ctx, r, c.ByProducts)
	for tries := 1; result.Fault == lifecycle.MediaAway && tries < downloadTries && repeat.Sleep(ctx, retrypolicy.Backoff(tries-1, rand.Float64())); tries++ {
		var more int
		result, more = copier.Copy(ctx, r, c.ByProducts)
		fetched += more
	}
	if len(r.MainArtifacts()) == 0 {
		result.Fault, result.Error = lifecycle.BadFile, "its job made no file"
	}
	report.mu.Lock()
	defer report.mu.Unlock()
	report.Fetched += fetched
	report.AlreadyThere += len(slices.DeleteFunc(result.Keys, func(key string) bool { return key == "" })) - fetched
	switch {
	case result.Fault == "" || ctx.Err() != nil:
	case result.Fault == lifecycle.StoreFailed:
		return errors.New(result.Error)
	default:
		report.Failed++
		if report.Failed <= shownProblems {
			report.problems = append(report.problems, fmt.Errorf("request %q: %s", r.ID, result.Error))
		}
	}
	return nil
}
