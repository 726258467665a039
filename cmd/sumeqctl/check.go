package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/sumeq/sumeq/internal/base/redisconn"
	"github.com/sumeq/sumeq/internal/cli"
	"github.com/sumeq/sumeq/internal/config"
	"github.com/sumeq/sumeq/internal/files/artifact"
	"github.com/sumeq/sumeq/internal/ledger"
	"github.com/sumeq/sumeq/internal/sumeclient"
	"github.com/sumeq/sumeq/internal/worker/binding"
)

type checkCmd struct {
	config.Replica `embed:""`
}

func (checkCmd) Help() string {
	return "Run it with a worker's environment. It only reads from Sume.\n\n" + config.SecretsHelp
}

// A finding is one line of the --json output.
type finding struct {
	Check string `json:"check"`
	OK    bool   `json:"ok"`
	// Detail holds the fix when OK is false.
	Detail string `json:"detail"`
}

func (c *checkCmd) Run(ctx context.Context, s *session) error {
	cfg := config.Worker{Store: s.settings, Replica: c.Replica}
	cfg.Secrets, cfg.Traces = config.SecretsFromEnv(), config.TracesFromEnv()
	var findings []finding
	note := func(check, fine string, err error) {
		if err == nil {
			findings = append(findings, finding{check, true, fine})
			return
		}
		for line := range strings.SplitSeq(err.Error(), "\n") {
			findings = append(findings, finding{check, false, line})
		}
	}
	note("settings", "valid", errors.Join(cfg.Check(), errors.Join(config.Typos(os.Environ())...)))
	note("redis", "durable", redisconn.CheckDurable(ctx, s.service.DB.Redis.(*redis.Client), cfg.RedisAssurances()))
	if used, limit, err := s.service.Ledger.Memory(ctx); err == nil { // otherwise Redis is away, which is already noted
		note("access", "a primary that allows every command that sumeq uses", s.service.DB.Prove(ctx))
		fine, err := checkMemory(used, limit)
		note("memory", fine, err)
	}
	base, baseErr := cfg.BaseURL()
	if cfg.SaveURL != "" && cfg.Check() == nil {
		note("store", "takes files", checkStore(ctx, cfg.SaveURL, base))
	}
	if key, keyErr := cfg.Key(); baseErr == nil && keyErr == nil {
		sume := sumeclient.New(base, key)
		defer sume.Close()
		err := checkKey(ctx, sume)
		note("key", "accepted by "+base, err)
		if err == nil {
			fine, err := checkBalance(ctx, sume)
			note("balance", fine, err)
			note("workspace", "the one that this Redis belongs to", binding.New(s.service.DB, s.service.Store, base).Check(ctx, key()))
		}
	}

	t := newTable(s.Out)
	var failed error
	for _, f := range findings {
		verdict := "ok"
		if !f.OK {
			verdict, failed = "FAIL", errors.New("a check failed")
		}
		if !s.json {
			t.row(verdict, f.Check, f.Detail)
		} else if err := cli.PrintJSON(s.Out, f); err != nil {
			return err
		}
	}
	return cmp.Or(t.Flush(), failed)
}

func checkMemory(used, limit float64) (string, error) {
	switch {
	case limit == 0:
		return "unlimited: Redis reports no maxmemory. Set one, so that sumeq can refuse new requests before Redis is full", nil
	case used > limit*ledger.MemoryShare:
		return "", errors.New("too full for new requests: raise maxmemory, or shorten SUMEQ_RETENTION")
	default:
		return "room for new requests", nil
	}
}

func checkKey(ctx context.Context, sume *sumeclient.Client) error {
	switch f := sume.List(ctx, 1, "").Refusal; {
	case f == nil:
		return nil
	case f.Status == 401:
		return fmt.Errorf("%w; set SUME_API_KEY to a valid key for the host in SUME_API_BASE_URL", f)
	case f.Status == 403:
		return fmt.Errorf("%w; use a key that may read jobs, which polls and redrives need", f)
	default:
		return fmt.Errorf("%w; check SUME_API_BASE_URL, the network and Sume's status", f)
	}
}

func checkBalance(ctx context.Context, sume *sumeclient.Client) (string, error) {
	switch usd := sume.Balance(ctx); {
	case !usd.OK:
		return "not readable with this key, so a hold for funds lifts by trial", nil
	case usd.Value == 0:
		return "", errors.New("empty: top up at Sume")
	default:
		return fmt.Sprintf("$%.2f", usd.Value), nil
	}
}

func checkStore(ctx context.Context, storeURL, base string) error {
	copier, err := artifact.Open(ctx, storeURL, base)
	if err != nil {
		return err
	}
	defer copier.Close()
	return copier.Check(ctx)
}
