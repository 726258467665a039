package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/sumeq/sumeq/internal/cli"
	"github.com/sumeq/sumeq/internal/record"
	"github.com/sumeq/sumeq/request"
)

// changeFlags are those of the commands that change requests.
type changeFlags struct {
	selection `embed:""`
	All       bool `help:"Every request that the command can act on."`
	Yes       bool `short:"y" help:"Do not ask."`
}

type cancelCmd struct {
	changeFlags `embed:""`
}

func (c *cancelCmd) Run(ctx context.Context, s *session) error {
	states := []request.State{request.Queued, request.Submitted, request.Archived}
	return s.change(ctx, c.changeFlags, action{
		verb: "cancel", usual: states, allowed: states,
		note:  "A job that Sume has started runs on and is charged.",
		apply: func(e *record.Entry) error { e.RequestCancel(); return nil },
	})
}

type redriveCmd struct {
	changeFlags `embed:""`
}

func (redriveCmd) Help() string {
	return "Without --state this takes archived requests only. Failed and canceled ones buy a new job, so name their state."
}

func (c *redriveCmd) Run(ctx context.Context, s *session) error {
	a := action{
		verb: "redrive", apply: (*record.Entry).Redrive, note: "None is paid twice: a job that already exists is followed.",
		usual: []request.State{request.Archived}, allowed: []request.State{request.Archived, request.Failed, request.Canceled},
	}
	if slices.Contains(c.State, request.Failed) || slices.Contains(c.State, request.Canceled) {
		a.note = "Each failed or canceled request buys a new job."
	}
	return s.change(ctx, c.changeFlags, a)
}

// An action is a change to many requests.
type action struct {
	verb, note     string
	usual, allowed []request.State
	apply          record.Change
}

// changeReport is the --json output of cancel and redrive.
type changeReport struct {
	Selected int `json:"selected"`
	Changed  int `json:"changed"`
	Refused  int `json:"refused"`
}

const previewRows = 10

// change previews a selection, asks, and then changes just the requests that it showed.
func (s *session) change(ctx context.Context, f changeFlags, a action) error {
	if f.empty() && !f.All {
		return cli.WithCode(cli.ExitUsage, fmt.Errorf("say what to %s: ids, a filter such as --code or --batch, or --all", a.verb))
	}
	sel, err := f.within(a.usual, a.allowed)
	if err != nil {
		return err
	}
	filter := sel.filter()
	unfit := func(e *record.Entry) error {
		switch inState := slices.Contains(filter.States, e.State); {
		case !inState && slices.Contains(a.allowed, e.State) && len(f.State) == 0:
			return fmt.Errorf("it is %s, so this buys a new job: add --state %[1]s", e.State)
		case !inState:
			return fmt.Errorf("it is %s", e.State)
		case !filter.Match(e):
			return errors.New("it does not match the filter")
		}
		return nil
	}
	if len(sel.IDs) > 0 {
		sel = selection{IDs: sel.IDs} // a request that was named is refused aloud, not passed over
	}
	var report changeReport
	var refusals []error
	refuse := func(err error) {
		if report.Refused++; report.Refused <= previewRows {
			refusals = append(refusals, err)
		}
	}

	var ids []string
	endings := map[string]int{}
	preview := newRequestTable(s.Err)
	unread := s.each(ctx, sel, func(e *record.Entry) error {
		if _, twice := endings[e.ID]; twice {
			return nil
		}
		report.Selected, endings[e.ID] = report.Selected+1, e.Endings
		if err := unfit(e); err != nil {
			refuse(fmt.Errorf("request %q: %w", e.ID, err))
		} else if ids = append(ids, e.ID); len(ids) <= previewRows {
			preview.add(e)
		}
		return nil
	})
	if errors.Is(unread, request.ErrUnavailable) || errors.Is(unread, request.ErrNotFound) {
		return unread
	}
	if len(ids) > 0 && !f.Yes {
		if err := errors.Join(preview.Flush(), s.confirm(ctx, a, len(ids))); err != nil {
			return err
		}
	}

	for page := range slices.Chunk(ids, 200) {
		for _, r := range s.store.UpdateMany(ctx, page, func(e *record.Entry) error {
			if a.verb == "redrive" && e.Endings != endings[e.ID] {
				return errors.New("someone else has redriven it meanwhile")
			} else if err := unfit(e); err != nil {
				return err
			}
			return a.apply(e)
		}) {
			if errors.Is(r.Err, request.ErrUnavailable) {
				return fmt.Errorf("stopped after %d; run the command again to finish: %w", report.Changed, r.Err)
			}
			if r.Err != nil {
				refuse(r.Err)
			} else {
				report.Changed++
			}
		}
	}
	if s.json {
		refusals = append(refusals, cli.PrintJSON(s.Out, report))
	} else {
		fmt.Fprintf(s.Out, "%s: %d done, %d refused\n", a.verb, report.Changed, report.Refused)
	}
	return cli.WithCode(cli.ExitFailed, errors.Join(append(refusals, unread)...))
}

func (s *session) confirm(ctx context.Context, a action, n int) error {
	if n > previewRows {
		fmt.Fprintf(s.Err, "and %d more\n", n-previewRows)
	}
	fmt.Fprintf(s.Err, "%s\n%s %d request(s)? [y/N] ", a.note, strings.ToUpper(a.verb[:1])+a.verb[1:], n)
	answers := make(chan string, 1)
	go func() {
		line, _ := bufio.NewReader(s.In).ReadString('\n') // the end of input is a no
		answers <- strings.ToLower(strings.TrimSpace(line))
	}()
	select {
	case answer := <-answers:
		if answer == "y" || answer == "yes" {
			return nil
		}
	case <-ctx.Done():
	}
	return errors.New("nothing was changed; --yes skips the question")
}
