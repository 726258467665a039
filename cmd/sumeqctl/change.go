package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/sumeq/sumeq/internal/cli"
	"github.com/sumeq/sumeq/internal/store"
	"github.com/sumeq/sumeq/request"
)

// changeFlags are those of the commands that change requests.
type changeFlags struct {
	selection `embed:""`
	All       bool `help:"Every request that the command can act on."`
	Yes       bool `short:"y" help:"Do not ask."`
}

// An action is a change to many requests.
type action struct {
	store.Action
	verb, note string
	// takes, if it is set, says why a request is not for this action.
	takes func(*store.Entry) error
	// once refuses a request that has ended again since the preview.
	once bool
}

// changeReport is the --json output of the commands that change requests.
type changeReport struct {
	Selected int `json:"selected"`
	Changed  int `json:"changed"`
	Refused  int `json:"refused"`

	changedIDs []string
	// problems holds the first few refusals, and the records that could not be read.
	problems []error
}

// finish prints a change's outcome as JSON or as a line of text, and returns its problems.
func finish[T any](s *session, report changeReport, asJSON T, asText string) error {
	if s.json {
		report.problems = append(report.problems, cli.PrintJSON(s.Out, asJSON))
	} else {
		fmt.Fprintf(s.Out, "%s, %d refused\n", asText, report.Refused)
	}
	return cli.WithCode(cli.ExitFailed, errors.Join(report.problems...))
}

const previewRows = 10

// change previews a selection, asks, and then changes just the requests that it showed.
func (s *session) change(ctx context.Context, f changeFlags, a action) (report changeReport, err error) {
	if f.empty() && !f.All {
		return report, cli.WithCode(cli.ExitUsage, fmt.Errorf("say what to %s: ids, a filter such as --code or --batch, or --all", a.verb))
	}
	sel, err := f.within(a.Usual, a.Allowed)
	if err != nil {
		return report, err
	}
	filter := sel.filter()
	unfit := func(e *store.Entry) error {
		switch inState := slices.Contains(filter.States, e.State); {
		case !inState && slices.Contains(a.Allowed, e.State) && len(f.State) == 0:
			return fmt.Errorf("it is %s, so this buys a new job: add --state %[1]s", e.State)
		case !inState:
			return fmt.Errorf("it is %s", e.State)
		case !filter.Match(e):
			return errors.New("it does not match the filter")
		case a.takes != nil:
			return a.takes(e)
		}
		return nil
	}
	if len(sel.IDs) > 0 {
		sel = selection{IDs: sel.IDs} // a request that was named is refused aloud, not passed over
	}

	var ids []string
	var done store.Tally
	endings := map[string]int{}
	preview := newRequestTable(s.Err)
	unread := s.each(ctx, sel, func(e *store.Entry) error {
		_, twice := endings[e.ID]
		reason := unfit(e)
		if passedOver := len(sel.IDs) == 0 && reason != nil; twice || passedOver {
			return nil
		}
		report.Selected, endings[e.ID] = report.Selected+1, e.Endings
		if reason != nil {
			done.Refuse(fmt.Errorf("request %q: %w", e.ID, reason))
		} else if ids = append(ids, e.ID); len(ids) <= previewRows {
			preview.add(e)
		}
		return nil
	})
	if errors.Is(unread, request.ErrUnavailable) || errors.Is(unread, request.ErrNotFound) {
		return report, unread
	}
	if len(ids) > 0 && !f.Yes {
		if err := preview.Flush(); err != nil {
			return report, err
		}
		if len(ids) > previewRows {
			fmt.Fprintf(s.Err, "and %d more\n", len(ids)-previewRows)
		}
		question := fmt.Sprintf("%s\n%s %d request(s)?", a.note, strings.ToUpper(a.verb[:1])+a.verb[1:], len(ids))
		if err := s.confirm(ctx, question); err != nil {
			return report, err
		}
	}

	err = s.store.ChangeEach(ctx, ids, func(e *store.Entry) error {
		if a.once && e.Endings != endings[e.ID] {
			return errors.New("someone else has redriven it meanwhile")
		} else if err := unfit(e); err != nil {
			return err
		}
		return a.Apply(e)
	}, &done)
	if err != nil {
		return report, fmt.Errorf("stopped after %d; run the command again to finish: %w", len(done.Changed), err)
	}
	report.Changed, report.changedIDs = len(done.Changed), done.Changed
	report.Refused, report.problems = done.Refused, slices.Concat(done.Reasons, []error{unread})
	return report, nil
}

// confirm asks a question, and returns an error for any answer but yes.
func (s *session) confirm(ctx context.Context, question string) error {
	fmt.Fprintf(s.Err, "%s [y/N] ", question)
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
