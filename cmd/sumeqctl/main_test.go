package main

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sumeq/sumeq/internal/cli"
	"github.com/sumeq/sumeq/internal/sumeclient"
	"github.com/sumeq/sumeq/internal/testing/clitest"
	"github.com/sumeq/sumeq/internal/testing/storetest"
	"github.com/sumeq/sumeq/request"
	"github.com/sumeq/sumeq/sumetest"
)

// setUp stores a request in each of these states, in the batch b and with the state as its id.
func setUp(t *testing.T, states ...request.State) (*storetest.Store, *sumetest.Server) {
	s := storetest.New(t)
	for _, state := range states {
		s.Add(string(state), "b", state)
	}
	return s, clitest.Setenv(t, s.URL, sumetest.Config{})
}

func ctl(t *testing.T, args string) clitest.Exit { return clitest.Run(t, run, "", args) }

func TestMistakesAreNamedAndChangeNothing(t *testing.T) {
	s, _ := setUp(t, request.Queued)
	for _, c := range []struct {
		args string
		code int
		want string
	}{
		{"frobnicate", cli.ExitUsage, "see sumeqctl --help"},
		{"cancel -y", cli.ExitUsage, "say what to cancel"},
		{`cancel -y --all --batch ""`, cli.ExitUsage, "--batch: needs one value"},
		{`cancel -y --batch b --state ""`, cli.ExitUsage, "--state"},
		{`cancel -y --batch b --label ""`, cli.ExitUsage, "--label"},
		{`cancel -y --batch b --since ""`, cli.ExitUsage, "--since"},
		{"cancel -y --batch other --batch b", cli.ExitUsage, "--batch: needs one value"},
		{"cancel -y --priority low --priority default", cli.ExitUsage, "--priority: needs one value"},
		{"cancel -y --since 1h --since 7d", cli.ExitUsage, "--since: needs one value"},
		{"cancel -y --state completed", cli.ExitUsage, "acts only on"},
		{"cancel -y queued nobody", cli.ExitNotFound, "nobody"},
		{"list --state lost", cli.ExitUsage, "--state"},
		{"list --since soon", cli.ExitUsage, "--since"},
		{"get nobody", cli.ExitNotFound, "nobody"},
		{"status --batch nothing", cli.ExitNotFound, "nothing"},
		{"pause", cli.ExitUsage, "say what to pause"},
		{"pause --batch b --caller default", cli.ExitUsage, "name only the batch"},
		{"cap --batch b --caller default 1", cli.ExitUsage, "name only the batch"},
		{"cap --batch b 1,5", cli.ExitUsage, "dollars"},
		{"cap 5", cli.ExitUsage, "--batch"},
		{"spend --by colour", cli.ExitUsage, "by"},
		{"download --to " + t.TempDir(), cli.ExitUsage, "say what to download"},
		{"download --batch nothing --to " + t.TempDir(), cli.ExitNotFound, "requests that match"},
		{"caller add default", cli.ExitUsage, "caller set default"},
		{"caller add Shop!", cli.ExitUsage, "caller"},
		{"caller add shop --usd-per-day lots", cli.ExitUsage, "--usd-per-day:"},
		{"caller set default", cli.ExitUsage, "say what to set"},
		{"caller set default --read-only", cli.ExitUsage, "only caps and a highest priority"},
		{"caller set shop --usd-per-day 1", cli.ExitNotFound, "caller list"},
		{"caller rotate shop", cli.ExitNotFound, "caller list"},
		{"rebind", cli.ExitFailed, "1 waiting request(s) will be bought"},
	} {
		t.Run(c.args, func(t *testing.T) {
			ctl(t, c.args).Is(t, c.code, c.want)
			require.Equal(t, []string{"queued"}, s.IDs(request.Queued))
		})
	}
}

func TestWithoutRedisEveryCommandSaysSo(t *testing.T) {
	s, _ := setUp(t)
	s.Break()
	for _, args := range []string{
		"status", "get a", "list", "batches", "cancel -y --all", "redrive -y a", "export", "spend", "caller list",
		"caller add shop", "cap --batch b 1", "pause --batch b", "resume", "rebind -y", "reconcile",
	} {
		t.Run(args, func(t *testing.T) { ctl(t, args).Is(t, cli.ExitUnavailable) })
	}
}

func TestWhatTheReadingCommandsPrint(t *testing.T) {
	s, _ := setUp(t, request.Queued, request.Completed, request.Archived)
	s.Add("elsewhere", "c", request.Queued)
	for args, want := range map[string]string{
		"":                              `^Usage: sumeqctl`,
		"status":                        `(?s)NO WORKER.*2 queued, 1 completed, 1 archived\narchived +1 parked`,
		"status --batch b":              `progress +1 of 3 done, 1 need a person`,
		"get completed":                 `(?s)state +completed.*job +job-completed\ncost +\$0\.04`,
		"get archived --json":           `^\{"id":"archived".*"code":"parked".*\}\n$`,
		"list --batch b --state queued": `^ID .*\nqueued +queued .*\n$`,
		"list --code parked --json":     `^\{"id":"archived".*\n$`,
		"list --limit 1":                `^ID .*\n.*\n$`,
		"list --until 1h":               `^ID .*\n$`,
		"batches --state held":          `(?m)^c +held +0 of 1 done`,
		"export --state completed":      `^\W*id,.*\ncompleted,.*\n$`,
		"export completed --json":       `^\{"id":"completed".*\n$`,
		"spend --by batch":              `(?s)\nb +1 +4 +\$0\.04\ntotal +1 +4 +\$0\.04`,
	} {
		t.Run(args, func(t *testing.T) { require.Regexp(t, want, ctl(t, args).Is(t, 0).Out) })
	}
	ctl(t, "batches --limit 1").Is(t, 0, "there are more")
}

func TestCapPauseAndResume(t *testing.T) {
	setUp(t, request.Queued)
	ctl(t, "cap --batch b 12.50").Is(t, 0, "$12.50, of which $0.00 is charged or in flight")
	require.NotContains(t, ctl(t, "cap --batch b none").Is(t, 0).Out, "$12.50")
	ctl(t, "cap --batch unborn none").Is(t, 0, "has no request, and now no cap")

	ctl(t, "pause --batch b").Is(t, 0, `the batch "b" is paused`)
	ctl(t, "resume").Is(t, 0, "no worker is running", "1 pause(s) stay")
	ctl(t, "status").Is(t, 0, "PAUSED")
	ctl(t, "resume --batch b --json").Is(t, 0, `"paused":false`)
	require.NotContains(t, ctl(t, "status").Is(t, 0).Out, "PAUSED")
}

func TestACallersFlagsChangeOnlyWhatTheyName(t *testing.T) {
	setUp(t)
	token := ctl(t, "caller add shop --usd-per-day 5 --max-priority low").Is(t, 0, "shown only now").Out
	require.Regexp(t, `^\S+\n$`, token, "a script can capture it")
	ctl(t, "caller add shop").Is(t, cli.ExitUsage, "exists already")
	require.Regexp(t, `shop +1 +enqueue up to low +\$7\.00`, ctl(t, "caller set shop --usd-per-day 7").Is(t, 0).Out)

	require.NotEqual(t, token, ctl(t, "caller rotate shop").Is(t, 0).Out)
	require.Regexp(t, `shop +2 +enqueue up to low +\$7\.00`, ctl(t, "caller list").Is(t, 0).Out)
	ctl(t, "caller rotate shop --overlap 0").Is(t, 0)
	require.Regexp(t, `shop +1 +only read +\$7\.00`, ctl(t, "caller set shop --read-only").Is(t, 0).Out)

	ctl(t, "caller remove shop").Is(t, 0)
	ctl(t, "caller add shop").Is(t, 0, "keeps its earlier cap of $7.00 a day")
}

func TestCheckGivesTheFixForEachFailure(t *testing.T) {
	for _, c := range []struct {
		name    string
		prepare func(*testing.T, *sumetest.Server)
		want    string
	}{
		{"a good key", func(*testing.T, *sumetest.Server) {}, `ok +key +accepted by`},
		{"a wrong key", func(t *testing.T, _ *sumetest.Server) { t.Setenv("SUME_API_KEY", "wrong") },
			`FAIL +key .*set SUME_API_KEY to a valid key`},
		{"a key that may not read", func(_ *testing.T, sume *sumetest.Server) {
			sume.Inject(sumetest.List, sumetest.Fault{Status: 403, Code: "insufficient_scope"})
		}, `FAIL +key .*may read jobs`},
		{"no money", func(_ *testing.T, sume *sumetest.Server) {
			sume.Update(func(c *sumetest.Config) { c.BalanceCents = new(int64) })
		}, `FAIL +balance +empty`},
		{"a misspelt setting", func(t *testing.T, _ *sumetest.Server) { t.Setenv("SUMEQ_MAX_JOB", "1") },
			`FAIL +settings +SUMEQ_MAX_JOB`},
	} {
		t.Run(c.name, func(t *testing.T) {
			_, sume := setUp(t)
			c.prepare(t, sume)
			exit := ctl(t, "check").Is(t, cli.ExitFailed) // the embedded Redis is not durable
			require.Regexp(t, c.want, exit.Out)
			require.Empty(t, sume.Calls(sumetest.Submit))
		})
	}
}

func TestReconcileFailsWhileADifferenceRemains(t *testing.T) {
	s, sume := setUp(t, request.Queued)
	ctl(t, "reconcile").Is(t, 0, "0 difference(s)")

	client := sumeclient.New(sume.URL, func() string { return sumetest.DefaultKey })
	defer client.Close()
	buy := func(key string) string {
		reply := client.Submit(t.Context(), "/v1/image-router/generate", key, []byte(`{"model":"m","prompt":"p"}`))
		require.Nil(t, reply.Refusal)
		return reply.Job.ID
	}
	lost := buy(s.Entry("queued").IdempotencyKey)
	ctl(t, "reconcile").Is(t, cli.ExitFailed, "job that its record does not name", "--adopt binds")
	require.Empty(t, s.Entry("queued").JobID)
	ctl(t, "reconcile --adopt").Is(t, 0, "1 difference(s), 1 adopted")
	require.Equal(t, lost, s.Entry("queued").JobID)

	buy("not-one-of-ours")
	ctl(t, "reconcile").Is(t, cli.ExitFailed, "of another application")
	ctl(t, "reconcile --ignore-others").Is(t, 0)
}

func TestReconcileRefusesAnotherWorkspace(t *testing.T) {
	setUp(t, request.Completed)
	ctl(t, "reconcile --adopt").Is(t, cli.ExitFailed, "another Sume account's requests")
}
