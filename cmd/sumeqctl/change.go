package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/sumeq/sumeq/internal/base/usd"
	"github.com/sumeq/sumeq/internal/cli"
	"github.com/sumeq/sumeq/internal/ops"
)

// changeFlags are those of the commands that change requests.
type changeFlags struct {
	selection `embed:""`
	All       bool `help:"Every request that the command can act on."`
	Yes       bool `short:"y" help:"Do not ask."`
}

// changeReport is the --json output of the commands that change requests.
type changeReport struct {
	Selected int64 `json:"selected"`
	Changed  int64 `json:"changed"`
	Refused  int64 `json:"refused"`
	*ops.CancelCounts
	StillErasing int64 `json:"still_erasing,omitzero"`
}

// change previews a change, asks, and then makes it to just the requests that it showed.
// note comes before the question.
func (s *session) change(ctx context.Context, f changeFlags, c ops.Change, note string) error {
	if c.Selection, c.All = f.get(), f.All; c.IsEmpty() && !f.All {
		return cli.WithCode(cli.ExitUsage, fmt.Errorf("say what to %s: ids, a filter such as --code or --batch, or --all", c.Action.Verb()))
	}
	question := ops.Question{Change: c, Look: ops.LookAtAll}
	if f.Yes {
		question.Look = ops.LookAtNone
	}
	shown, err := ops.Preview.Call(ctx, s.door, ops.PreviewInput{Body: question})
	if err == nil && shown.Count() > 0 {
		err = s.ask(ctx, c, shown, note)
	}
	if err != nil {
		return err
	}
	done := ops.Outcome{Left: shown.Left, Cancels: &ops.CancelCounts{}}
	if f.Yes || shown.Count() > 0 {
		answer := ops.Answer{Change: c, AskedAt: shown.AskedAt, CountCancels: c.Action == ops.Canceling}
		if done, err = ops.Apply.Call(ctx, s.door, ops.ApplyInput{Body: answer}); err != nil {
			return err
		}
	}
	if gone := shown.Count() + shown.Refused - done.Changed - done.Refused; gone > 0 {
		done.Refused += gone
		done.Reasons = append(done.Reasons, fmt.Sprintf("%d request(s) have changed since the question, and were left", gone))
	} else if done.SinceAsked > 0 {
		fmt.Fprintf(s.Err, "%d more request(s) have come since the question, and were left\n", done.SinceAsked)
	}
	return s.printOutcome(c.Action, done)
}

func (s *session) ask(ctx context.Context, c ops.Change, shown ops.Stakes, note string) error {
	t := newRequestTable(s.Err)
	for _, r := range shown.First {
		t.add(r)
	}
	if more := shown.Count() - int64(len(shown.First)); more > 0 {
		t.row(fmt.Sprintf("and %d more", more))
	}
	if err := t.Flush(); err != nil {
		return err
	}
	verb := strings.ToUpper(c.Action.Verb()[:1]) + c.Action.Verb()[1:]
	return s.confirm(ctx, fmt.Sprintf("%s\n%s %d request(s)?", note, verb, shown.Count()))
}

// printOutcome prints what a change came to, and returns what it left as an error.
func (s *session) printOutcome(action ops.Action, done ops.Outcome) (err error) {
	report := changeReport{done.Changed + done.Refused, done.Changed, done.Refused, nil, done.StillErasing}
	text := fmt.Sprintf("%d done", done.Changed-done.StillErasing)
	if done.StillErasing > 0 {
		text += fmt.Sprintf(", %d once their jobs end or their copies are deleted", done.StillErasing)
	}
	if n := done.Cancels; action == ops.Canceling {
		report.CancelCounts, text = n, fmt.Sprintf("%d canceled, %d requested, %d too late", n.Canceled, n.Requested, n.TooLate)
		if late := n.Completed; late.Count > 0 {
			fmt.Fprintf(s.Err, "%d request(s) completed after the question, and cost %s\n", late.Count, usd.Format(late.USDCents))
		}
	}
	if done.AfterCutOff {
		fmt.Fprintln(s.Err, "an earlier try was cut off, and what that changed is not counted")
	}
	if s.json {
		err = cli.PrintJSON(s.Out, report)
	} else {
		fmt.Fprintf(s.Out, "%s: %s, %d refused\n", action.Verb(), text, done.Refused)
	}
	return cli.WithCode(cli.ExitFailed, errors.Join(done.Reasons.Err(), err))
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
