package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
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
	typos := errors.Join(config.Typos(os.Environ())...)
	note("settings", "valid", errors.Join(cfg.Check(), cfg.CheckWebhookHost(), typos))
	note("redis", "durable", redisconn.CheckDurable(ctx, s.service.DB.Redis.(*redis.Client), cfg.RedisAssurances()))
	if used, limit, err := s.service.Ledger.Memory(ctx); err == nil { // otherwise Redis is away, which is already noted
		note("access", "a primary that allows every command that sumeq uses", s.service.DB.Prove(ctx))
		fine, err := checkMemory(used, limit)
		note("memory", fine, err)
	}
	base, baseErr := cfg.BaseURL()
	if cfg.SaveURL != "" && cfg.Check() == nil {
		fine, err := checkStore(ctx, cfg)
		note("store", fine, err)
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

// checkStore leaves a bucket to the worker's program, which has S3's large libraries.
// It looks for that beside this program, and then on PATH.
func checkStore(ctx context.Context, cfg config.Worker) (string, error) {
	if dir := cfg.SaveFolder(); dir != "" {
		return "takes files", artifact.CheckFolder(dir)
	}
	program := "worker"
	if self, err := os.Executable(); err == nil {
		beside, _ := exec.LookPath(filepath.Join(filepath.Dir(self), program)) // it is empty if there is none
		program = cmp.Or(beside, program)
	}
	cmd := exec.CommandContext(ctx, program, "--check-bucket")
	cmd.Env = append(os.Environ(), "SUMEQ_SAVE_URL="+cfg.SaveURL)
	out, err := cmd.Output()
	if failed, ran := errors.AsType[*exec.ExitError](err); ran && len(failed.Stderr) > 0 {
		return "", errors.New(strings.TrimPrefix(strings.TrimSpace(string(failed.Stderr)), "worker: "))
	} else if err != nil {
		return "", fmt.Errorf("%w; to try a bucket, put sumeq's worker program beside sumeqctl or on PATH", err)
	}
	return strings.TrimSpace(string(out)), nil
}
