// Sumeqctl shows and mends a sumeq fleet. It calls a worker with a token, or talks to Redis while none is up.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/alecthomas/kong"

	"github.com/sumeq/sumeq/internal/base/redisconn"
	"github.com/sumeq/sumeq/internal/cli"
	"github.com/sumeq/sumeq/internal/config"
	"github.com/sumeq/sumeq/internal/ops"
)

const description = `Show and mend a sumeq fleet. It calls the worker at SUMEQ_URL with the rights of SUMEQ_TOKEN, or else uses REDIS_URL with all rights.

Exit codes: 0 done, 1 declined or partly refused or a check failed, 2 bad usage or token, 3 worker or Redis away, 4 not found.`

type flags struct {
	config.Access `embed:""`
	JSON          bool             `help:"Print JSON for scripts; lists are JSON Lines."`
	Version       kong.VersionFlag `help:"Print the version."`

	Status    statusCmd    `cmd:"" help:"Show the backlog, limits, holds, archive and replicas."`
	Me        meCmd        `cmd:"" help:"Show the token's name and rights, and what is left of its caps."`
	Get       getCmd       `cmd:"" help:"Show requests by id."`
	List      listCmd      `cmd:"" help:"List requests."`
	Batches   batchesCmd   `cmd:"" help:"List batches, newest first."`
	Cancel    cancelCmd    `cmd:"" help:"Cancel requests, after a preview."`
	Redrive   redriveCmd   `cmd:"" help:"Send stopped requests again, after a preview."`
	Replace   replaceCmd   `cmd:"" help:"Move requests that have bought nothing to another model, after a preview."`
	Reroll    rerollCmd    `cmd:"" help:"Buy another take of requests, after a preview."`
	Unfollow  unfollowCmd  `cmd:"" help:"Stop polling jobs that do not end, after a preview."`
	Resend    resendCmd    `cmd:"" help:"Send failed callbacks again, after a preview."`
	Erase     eraseCmd     `cmd:"" help:"Erase requests' inputs, labels and results, after a preview."`
	Dismiss   dismissCmd   `cmd:"" help:"Accept failed and flawed requests as they are, after a preview."`
	Export    exportCmd    `cmd:"" help:"Write requests and their results as CSV or JSON Lines."`
	Download  downloadCmd  `cmd:"" help:"Copy the artifacts of completed requests to a folder."`
	Spend     spendCmd     `cmd:"" help:"Sum up what Sume has charged."`
	Audit     auditCmd     `cmd:"" help:"List the changes to money and access, newest first."`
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
	door     ops.Door
	// service is nil unless the door leads to Redis.
	service *ops.Service
}

func main() {
	redisconn.Quiet()
	cli.Main("sumeqctl", run)
}

func run(ctx context.Context, args []string, std cli.IO) error {
	var f flags
	if len(args) == 0 {
		args = []string{"--help"}
	}
	parsed, err := cli.Parse(&f, "sumeqctl", description, args, std)
	if err != nil {
		return err
	}
	s := &session{IO: std, json: f.JSON, settings: f.Store}
	var closeAll func()
	if slices.Contains([]string{"check", "rebind", "reconcile"}, parsed.Command()) { // these stand in for a worker
		s.service, closeAll, err = f.Service()
	} else {
		s.door, s.service, closeAll, err = f.Door()
	}
	if err != nil {
		return cli.WithCode(cli.ExitUsage, err)
	}
	defer closeAll()
	parsed.BindTo(ctx, (*context.Context)(nil))
	return parsed.Run(s)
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

// note prints sentences beside a command's output.
func (s *session) note(sentences []string) {
	for _, sentence := range sentences {
		fmt.Fprintln(s.Err, sentence)
	}
}

// errEnough is how a command ends a list early. It is no failure.
var errEnough = errors.New("enough")

// printPages prints the items of a paged list as a table or as JSON Lines. A limit of 0 is none.
func printPages[T any](s *session, limit int, header []string, cells func(T) []string, read func(cursor string) ([]T, *string, error)) error {
	t, shown := newTable(s.Out), 0
	if !s.json {
		t.row(header...)
	}
	for next := new(""); next != nil; {
		items, cursor, err := read(*next)
		if err != nil {
			return err
		}
		for _, item := range items {
			if shown++; limit > 0 && shown > limit {
				defer fmt.Fprintln(s.Err, "there are more: narrow the filter, or pass --limit 0")
				return t.Flush()
			} else if !s.json {
				t.row(cells(item)...)
			} else if err := cli.PrintJSON(s.Out, item); err != nil {
				return err
			}
		}
		next = cursor
	}
	return t.Flush()
}

// shownProblems is how many requests that a command could not deal with are named.
const shownProblems = 10
