package main

import (
	"context"
	"fmt"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sumeq/sumeq/internal/cli"
	"github.com/sumeq/sumeq/internal/store"
	"github.com/sumeq/sumeq/internal/testing/clitest"
	"github.com/sumeq/sumeq/request"
)

func TestAChangeTakesJustWhatIsSelected(t *testing.T) {
	states := []request.State{request.Queued, request.Completed, request.Failed, request.Canceled, request.Archived}
	for _, c := range []struct {
		args    string
		code    int
		want    string
		changed string
	}{
		{"cancel --all", 0, "2 canceled, 0 requested, 0 too late, 0 refused", "queued archived"},
		{"cancel --code parked", 0, "1 canceled", "archived"},
		{"cancel --batch other", 0, "0 canceled", ""},
		{"cancel queued queued --json", 0, `{"selected":1,"changed":1,"refused":0,"canceled":1,`, "queued"},
		{"cancel queued completed", cli.ExitFailed, `request "completed": it is completed`, "queued"},
		{"cancel queued --batch other", cli.ExitFailed, "it does not match the filter", ""},
		{"redrive --batch b", 0, "redrive: 1 done", "archived"},
		{"redrive failed", cli.ExitFailed, "this buys a new job: add --state failed", ""},
		{"redrive --state failed,canceled", 0, "redrive: 2 done", "failed canceled"},
		{"unfollow queued", cli.ExitFailed, "it is queued", ""},
		{"resend --all", 0, "resend: 0 done, 0 refused", ""},
	} {
		t.Run(c.args, func(t *testing.T) {
			s, _ := setUp(t, states...)
			ctl(t, c.args+" --yes").Is(t, c.code, c.want)
			var changed []string
			for _, was := range states {
				if s.Entry(string(was)).State != was {
					changed = append(changed, string(was))
				}
			}
			require.Equal(t, c.changed, strings.Join(changed, " "))
		})
	}
}

func TestOnlyAYesConfirms(t *testing.T) {
	for answer, confirms := range map[string]bool{
		"y\n": true, "YES\r\n": true, "y": true, "": false, "\n": false, "no\n": false, "yep\n": false, "\ny\n": false,
	} {
		t.Run(fmt.Sprintf("%q", answer), func(t *testing.T) {
			s, _ := setUp(t, request.Submitted)
			exit := clitest.Run(t, run, answer, "unfollow --all")
			require.Contains(t, exit.Err, "may still end and be charged.\nUnfollow 1 request(s)? [y/N]")
			require.Equal(t, confirms, exit.Code == 0)
			require.Equal(t, confirms, s.Entry("submitted").State == request.Archived)
		})
	}
}

func TestTheQuestionSaysWhatIsBought(t *testing.T) {
	s, _ := setUp(t, request.Failed)
	for i := range 12 {
		s.Add(fmt.Sprint("a", i), "b", request.Archived)
	}
	exit := ctl(t, "redrive --all").Is(t, cli.ExitFailed, "and 2 more", "None is paid twice", "Redrive 12 request(s)?")
	require.Empty(t, exit.Out, "the preview is no result")
	ctl(t, "redrive --state failed").Is(t, cli.ExitFailed, "buys a new job.\nRedrive 1 request(s)?")
}

// A slowYes answers yes, after something else has happened.
type slowYes func()

func (meanwhile slowYes) Read(p []byte) (int, error) {
	meanwhile()
	return copy(p, "y\n"), io.EOF
}

func answering(in io.Reader) cli.Program {
	return func(ctx context.Context, args []string, std cli.IO) error {
		std.In = in
		return run(ctx, args, std)
	}
}

func TestWhatComesDuringTheQuestionIsLeftAlone(t *testing.T) {
	s, _ := setUp(t, request.Queued)
	yes := slowYes(func() { s.Add("late", "b", request.Queued) })
	clitest.Run(t, answering(yes), "", "cancel --batch b").Is(t, 0, "1 canceled")
	require.Equal(t, []string{"late"}, s.IDs(request.Queued))
}

func TestTwoPeopleWhoRedriveOneFailureBuyOneJob(t *testing.T) {
	s, _ := setUp(t, request.Failed)
	yes := slowYes(func() {
		ctl(t, "redrive --state failed --yes").Is(t, 0)
		s.Move("failed", request.Failed)
	})
	clitest.Run(t, answering(yes), "", "redrive --state failed").Is(t, cli.ExitFailed, "1 request(s) have changed since the question")
	require.Empty(t, s.IDs(request.Queued))
}

func TestWhatStopsDuringTheQuestionIsNotMovedToAnotherModel(t *testing.T) {
	s, _ := setUp(t, request.Queued, request.Archived)
	yes := slowYes(func() { s.Move("queued", request.Archived) })
	clitest.Run(t, answering(yes), "", "replace --code parked --to-model m2").Is(t, 0, "1 done", "1 more request(s) have come")
	require.Equal(t, []string{"m", "m2"}, []string{s.Entry("queued").Model, s.Entry("archived").Model})
}

func TestAnotherModelBuysNothingPastItsDeadline(t *testing.T) {
	s, _ := setUp(t, request.Archived)
	s.Edit("archived", func(e *store.Entry) { e.ExpiresAt = time.Now().Add(-time.Hour) })
	ctl(t, "replace archived --to-model m2 --yes").Is(t, cli.ExitFailed, "its expires_at has passed")
	require.Equal(t, request.Archived, s.Entry("archived").State)
}
