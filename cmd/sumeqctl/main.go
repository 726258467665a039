// Sumeqctl shows and mends a sumeq fleet. It talks to Redis, so it works while no worker is up.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"

	"github.com/alecthomas/kong"
	"github.com/redis/go-redis/v9"

	"github.com/sumeq/sumeq/internal/cli"
	"github.com/sumeq/sumeq/internal/config"
	"github.com/sumeq/sumeq/internal/store"
)

const description = `Show and mend a sumeq fleet.

Exit codes: 0 done, 1 declined or partly refused or a check failed, 2 bad usage, 3 Redis away or full, 4 not found.`

type flags struct {
	config.Store `embed:""`
	JSON         bool             `help:"Print JSON for scripts; lists are JSON Lines."`
	Version      kong.VersionFlag `help:"Print the version."`

	Status    statusCmd    `cmd:"" help:"Show the backlog, limits, holds, archive and replicas."`
	Get       getCmd       `cmd:"" help:"Show requests by id."`
	List      listCmd      `cmd:"" help:"List requests."`
	Batches   batchesCmd   `cmd:"" help:"List batches, newest first."`
	Cancel    cancelCmd    `cmd:"" help:"Cancel requests, after a preview."`
	Redrive   redriveCmd   `cmd:"" help:"Send stopped requests again, after a preview."`
	Unfollow  unfollowCmd  `cmd:"" help:"Stop polling jobs that do not end, after a preview."`
	Resend    resendCmd    `cmd:"" help:"Send failed callbacks again, after a preview."`
	Export    exportCmd    `cmd:"" help:"Write requests and their results as CSV or JSON Lines."`
	Download  downloadCmd  `cmd:"" help:"Copy the artifacts of completed requests to a folder."`
	Spend     spendCmd     `cmd:"" help:"Sum up what Sume has charged."`
	Caller    callerCmd    `cmd:"" help:"Manage the teams and services that share the budget."`
	Cap       capCmd       `cmd:"" help:"Limit what a batch may spend."`
	Pause     pauseCmd     `cmd:"" help:"Stop the sends of a batch or a caller."`
	Resume    resumeCmd    `cmd:"" help:"End a pause, or lift the holds that wait for a person."`
	Reconcile reconcileCmd `cmd:"" help:"Compare the records with Sume's job list."`
	Check     checkCmd     `cmd:"" help:"Check a worker's settings, Redis and the key, at no cost."`
	Rebind    rebindCmd    `cmd:"" help:"Hand this Redis over to another Sume host or workspace."`
}

// session is what every subcommand works with.
type session struct {
	cli.IO
	json     bool
	settings config.Store
	rdb      *redis.Client
	store    *store.Store
}

func main() { cli.Main("sumeqctl", run) }

func run(ctx context.Context, args []string, std cli.IO) error {
	var f flags
	if len(args) == 0 {
		args = []string{"--help"}
	}
	parsed, err := cli.Parse(&f, "sumeqctl", description, args, std)
	if err != nil {
		return err
	}
	rdb, rules, err := f.Open()
	if err != nil {
		return cli.WithCode(cli.ExitUsage, err)
	}
	defer rdb.Close()
	records := store.New(rdb, rules)
	defer records.Close()
	parsed.BindTo(ctx, (*context.Context)(nil))
	return parsed.Run(&session{IO: std, json: f.JSON, settings: f.Store, rdb: rdb, store: records})
}

// sume returns a worker's Sume address and API key, as its settings give them.
func (s *session) sume(replica config.Replica) (base string, key func() string, err error) {
	cfg := config.Worker{Store: s.settings, Replica: replica}
	cfg.Secrets = config.SecretsFromEnv()
	base, baseErr := cfg.BaseURL()
	key, keyErr := cfg.Key()
	return base, key, cli.WithCode(cli.ExitUsage, errors.Join(baseErr, keyErr))
}

// A table lines up its rows when it is flushed.
type table struct{ *tabwriter.Writer }

func newTable(out io.Writer) table { return table{tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)} }

func (t table) row(cells ...string) {
	fmt.Fprintln(t, strings.TrimRight(strings.Join(cells, "\t"), "\t"))
}
