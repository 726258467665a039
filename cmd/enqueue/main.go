// Enqueue stores requests for the workers: one from flags, or many from a file.
package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"
	_ "time/tzdata" // for --timezone in an image that has no zone files

	"github.com/alecthomas/kong"
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/sumeq/sumeq/internal/base/redisconn"
	"github.com/sumeq/sumeq/internal/base/usd"
	"github.com/sumeq/sumeq/internal/base/when"
	"github.com/sumeq/sumeq/internal/cli"
	"github.com/sumeq/sumeq/internal/config"
	"github.com/sumeq/sumeq/internal/files/media"
	"github.com/sumeq/sumeq/internal/ops"
	"github.com/sumeq/sumeq/internal/validate"
	"github.com/sumeq/sumeq/request"
)

const description = `Enqueue one request from flags, or many from a file. Repeating a command that has --id or --file buys nothing twice.

    enqueue --id kite-1 --kind image --model gpt-image-2 --prompt "a red kite" --wait
    enqueue --file spring.csv --kind image --batch spring --dry-run
    enqueue --file products.xlsx --kind image --model gpt-image-2 --set id={SKU} --set 'prompt=A photo of {Name}' --ignore '*' --quote

It calls the worker at SUMEQ_URL with SUMEQ_TOKEN, or else writes to REDIS_URL. With --file, the request flags fill what a row leaves empty.

Exit codes: 0 done, 1 other error, 2 bad input or token, 3 worker or Redis away, 5 --wait saw a request end other than completed, or with an error.`

type flags struct {
	ID          string            `help:"Your name for the work. Without it one is made, and printed first." group:"Request" xor:"id"`
	Kind        string            `help:"image, video or a name from SUMEQ_ROUTES." group:"Request"`
	Model       string            `help:"Sume's model." group:"Request"`
	Prompt      string            `help:"The prompt." group:"Request"`
	Input       string            `placeholder:"JSON" help:"Sume's request body, or the rest of it." group:"Request"`
	Priority    string            `help:"high, default or low." group:"Request"`
	Caller      string            `help:"The team or service that the work is booked to." group:"Request"`
	Batch       string            `help:"A name under which to follow progress and spend." group:"Request"`
	Label       map[string]string `placeholder:"NAME=VALUE" mapsep:"none" help:"A label. Repeat it for more." group:"Request"`
	RunAt       string            `placeholder:"TIME" help:"Do not send before this, as 2027-03-01T09:00:00Z." group:"Request"`
	ExpiresAt   string            `placeholder:"TIME" help:"Do not buy after this." group:"Request"`
	CallbackURL string            `placeholder:"URL" help:"Where to POST the record at the end." group:"Request"`

	File      string   `placeholder:"PATH" help:"CSV, TSV, .xlsx, JSON Lines, a JSON array, or a .txt list of prompts; - is standard input." group:"File" xor:"id"`
	Set       []string `placeholder:"FIELD=TEMPLATE" sep:"none" help:"Fill a field from a row's columns, as id={SKU} or 'prompt=A photo of {Name}'. Repeat it for more." group:"File"`
	Sheet     string   `help:"The workbook's sheet, if it has several." group:"File"`
	List      bool     `help:"The file has one prompt on each line, and no header." group:"File"`
	Limit     *int     `placeholder:"N" help:"Check the whole file, but enqueue only its first N rows." group:"File"`
	Ignore    []string `placeholder:"COLUMN" sep:"none" help:"A column to skip, or * for all that no template uses. Repeat it for more." group:"File"`
	Require   []string `placeholder:"COLUMN" sep:"none" help:"Skip the rows in which this column is empty. Repeat it for more." group:"File"`
	HeaderRow *int     `placeholder:"N" help:"The row that names the columns. Those above it are skipped." group:"File"`
	Timezone  string   `placeholder:"ZONE" help:"Zone of times that name none, as UTC or Europe/Paris." group:"File"`
	Again     bool     `help:"Buy the rows that look like known requests once more, on purpose." group:"File"`

	Takes         int    `default:"1" placeholder:"N" help:"Buy N tries of each request: ID, ID@2 and so on. Takes that exist are not bought again."`
	Files         string `placeholder:"DIR" help:"Let a media field name a file below DIR, which is uploaded. Anyone with Sume's link can read it."`
	Replace       bool   `help:"Give known requests their new input, if they have bought nothing."`
	Quote         bool   `help:"Print Sume's price for what is new, and store nothing."`
	MaxUSD        string `name:"max-usd" placeholder:"USD" help:"Cap what --batch, or its caller's part of it, may ever spend. It never raises a cap."`
	DryRun        bool   `help:"Check and print the requests, and store nothing."`
	Wait          bool   `help:"Wait until each request has ended, and print its record."`
	config.Access `embed:""`
	config.Sume   `embed:""`
	Version       kong.VersionFlag `help:"Print the version."`
}

// A command is one run of the program.
type command struct {
	flags
	std  cli.IO
	door ops.Door
	// service is nil unless the door leads to Redis.
	service *ops.Service
	zone    *time.Location
	// folder is --files, or nil.
	folder *media.Folder
	// maxCents is --max-usd, or nil.
	maxCents *int64
	// lastExplained is the last reason for a wait that was printed.
	lastExplained string
}

func main() {
	redisconn.Quiet()
	cli.Main("enqueue", run)
}

func run(ctx context.Context, args []string, std cli.IO) error {
	c := command{std: std}
	if _, err := cli.Parse(&c.flags, "enqueue", description, args, std); err != nil {
		return err
	}
	req, err := c.request()
	if err != nil {
		return cli.WithCode(cli.ExitUsage, err)
	}
	if c.Files != "" {
		if c.folder, err = media.OpenFolder(c.Files); err != nil {
			return cli.WithCode(cli.ExitUsage, fmt.Errorf("--files: %w", err))
		}
		defer c.folder.Close()
	}
	var closeAll func()
	if c.door, c.service, closeAll, err = c.Door(); err != nil {
		return cli.WithCode(cli.ExitUsage, err)
	}
	defer closeAll()
	if c.File != "" {
		return c.enqueueFile(ctx, req)
	}
	return c.enqueueOne(ctx, req)
}

// rules reads what may be enqueued. A run that stores nothing can go on while the fleet is away, and away then says so.
func (c *command) rules(ctx context.Context) (_ validate.Rules, away, err error) {
	read, err := ops.Rules.Call(ctx, c.door, ops.Nothing{})
	if errors.Is(err, request.ErrUnavailable) && c.storesNothing() && (c.service != nil || !c.Quote) {
		return read.Rules, err, nil
	}
	return read.Rules, nil, err
}

// request builds the request, or a file's defaults, from the flags.
func (c *command) request() (r request.Request, err error) {
	if c.Limit != nil && (*c.Limit < 0 || c.File == "") {
		return r, errors.New("--limit: takes a number of rows, and needs --file")
	}
	if c.MaxUSD != "" {
		cents, err := usd.Parse(c.MaxUSD)
		c.maxCents = &cents
		if err != nil || c.Batch == "" {
			return r, fmt.Errorf("--max-usd: %w", cmp.Or(err, errors.New("needs --batch, since the cap is the batch's")))
		}
	}
	if c.File == "" && (len(c.Set) > 0 || c.Sheet != "" || c.List || len(c.Require) > 0 || c.HeaderRow != nil) {
		return r, errors.New("--set, --sheet, --list, --require and --header-row need --file")
	}
	if c.HeaderRow != nil && *c.HeaderRow < 1 {
		return r, errors.New("--header-row: rows count from 1")
	}
	if err := validate.CheckTake("--takes", c.Takes); err != nil {
		return r, err
	}
	if c.Quote && c.DryRun {
		return r, errors.New("--quote calls Sume, and --dry-run never does: give one of them")
	}
	if c.Timezone != "" {
		if c.zone, err = time.LoadLocation(c.Timezone); err != nil {
			return r, fmt.Errorf("--timezone: %w", err)
		}
	}
	r = request.Request{
		ID: c.ID, Kind: c.Kind, Priority: request.Priority(c.Priority), Caller: c.Caller, Batch: c.Batch, Labels: c.Label, CallbackURL: c.CallbackURL,
	}
	parseTime := func(flag, text string) (t time.Time, err error) {
		if text == "" {
			return t, nil
		}
		if t, err = when.Time(text, c.zone); err != nil {
			return t, fmt.Errorf("%s: %w", flag, err)
		}
		return t, nil
	}
	var runErr, expiresErr error
	r.RunAt, runErr = parseTime("--run-at", c.RunAt)
	r.ExpiresAt, expiresErr = parseTime("--expires-at", c.ExpiresAt)
	r.Input, err = c.input()
	return r, errors.Join(runErr, expiresErr, err)
}

// input joins --input, --model and --prompt.
func (c *command) input() ([]byte, error) {
	var input map[string]jsontext.Value
	if c.Input != "" {
		if err := json.Unmarshal([]byte(c.Input), &input); err != nil {
			return nil, validate.JSONError("input", err)
		}
	}
	for name, text := range map[string]string{"model": c.Model, "prompt": c.Prompt} {
		if text == "" {
			continue
		}
		switch {
		case input[name] != nil:
			return nil, fmt.Errorf("--%s: --input has a %[1]s too", name)
		case input == nil:
			input = map[string]jsontext.Value{}
		}
		input[name], _ = jsontext.AppendQuote(nil, text) // cli.Parse has checked that it is UTF-8
	}
	if input == nil {
		return nil, nil
	}
	return json.Marshal(input)
}
