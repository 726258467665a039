package main

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sumeq/sumeq/internal/cli"
	"github.com/sumeq/sumeq/internal/ops"
	"github.com/sumeq/sumeq/internal/testing/clitest"
	"github.com/sumeq/sumeq/internal/testing/storetest"
	"github.com/sumeq/sumeq/request"
	"github.com/sumeq/sumeq/sumetest"
)

const (
	one     = "--kind image --model m --prompt kite "
	file    = "--kind image --model m --file - "
	twoRows = "id,prompt\na,a\nb,b\n"
)

func setUp(t *testing.T) (*storetest.Store, *sumetest.Server) {
	s := storetest.New(t)
	return s, clitest.Setenv(t, s.URL, sumetest.Config{BalanceCents: new(int64(6))})
}

func enqueue(t *testing.T, stdin, args string) clitest.Exit { return clitest.Run(t, run, stdin, args) }

func TestBadUsageIsNamedAndStoresNothing(t *testing.T) {
	s, _ := setUp(t)
	for _, c := range []struct{ args, stdin, want string }{
		{one + "--colour red", "", "unknown flag --colour"},
		{file + "--id a", twoRows, "--id and --file can't be used together"},
		{one + `--id ""`, "", "--id: needs one value"},
		{one + "--id a --id b", "", "--id: needs one value"},
		{one + `--label ""`, "", "--label"},
		{one + "--limit 1", "", "needs --file"},
		{file + "--limit=-1", twoRows, "--limit: takes a number of rows"},
		{one + "--set id={SKU}", "", "need --file"},
		{one + "--require Title", "", "need --file"},
		{file + "--header-row 0", twoRows, "--header-row: rows count from 1"},
		{file + "--require Titel", twoRows, `column "Titel": is not in the file, but --require needs it`},
		{file, "prompt,duration\na,\nb,5\n", "row 3, column duration: is for --kind video, and Sume refuses it under --kind image"},
		{one + "--sheet Spring", "", "need --file"},
		{one + "--list", "", "need --file"},
		{one + "--max-usd 5", "", "--max-usd: needs --batch"},
		{one + "--max-usd 1,5 --batch b", "", "--max-usd:"},
		{one + "--quote --dry-run", "", "give one of them"},
		{one + "--replace", "", "--replace: needs --id or --file"},
		{one + "--timezone Mars/Olympus", "", "--timezone:"},
		{one + "--run-at soon", "", "--run-at:"},
		{one + "--expires-at 2031-03-01T09:00:00", "", "--expires-at:"},
		{one + "--priority urgent", "", "priority"},
		{one + `--input {"prompt":"boat"}`, "", "--prompt: --input has a prompt too"},
		{one + "--input {", "", "input"},
		{"--kind image --model m --prompt \xff", "", "UTF-8"},
		{"--kind music --model m --prompt kite", "", "kind"},
		{"--kind image --file no-such.csv", "", "no-such.csv"},
		{file, "id,prompt,priority\na,a,low\nb,b,urgent\n", "nothing was enqueued"},
		{file + "--batch b --max-usd 1", "id,prompt,batch\na,a,other\n", "which --max-usd would not cap"},
	} {
		t.Run(c.args, func(t *testing.T) {
			exit := enqueue(t, c.stdin, c.args).Is(t, cli.ExitUsage, c.want)
			require.Empty(t, exit.Out)
			require.Empty(t, s.IDs(request.Queued))
		})
	}
}

func TestFlagsBecomeTheRequest(t *testing.T) {
	s, _ := setUp(t)
	exit := enqueue(t, "", one+`--id a --input {"seed":9007199254740993} --priority low --caller shop --batch b `+
		"--label sku=1,2 --timezone Europe/Paris --run-at 2031-03-01T09:00:00").Is(t, 0, `"state":"queued"`)
	require.Empty(t, exit.Err)
	e := s.Entry("a")
	require.Equal(t, []string{"low", "shop", "b", "1,2", "08:00"},
		[]string{string(e.Priority), e.Caller, e.Batch, e.Labels["sku"], e.RunAt.UTC().Format("15:04")})
	input, err := s.Store.Input(t.Context(), e)
	require.NoError(t, err)
	require.JSONEq(t, `{"model":"m","prompt":"kite","seed":9007199254740993}`, string(input))
	require.Contains(t, string(input), "9007199254740993", "a number is not rounded to a float")
}

func TestAMadeIDIsPrintedFirst(t *testing.T) {
	s, _ := setUp(t)
	id, _, _ := strings.Cut(enqueue(t, "", one).Is(t, 0).Out, "\n")
	require.Equal(t, []string{id}, s.IDs(request.Queued))
}

func TestAKnownID(t *testing.T) {
	const changed = "--id a --kind image --model m --prompt boat "
	for _, c := range []struct {
		name       string
		state      request.State
		args       string
		code       int
		wantPrompt string
	}{
		{"is repeated", request.Completed, "--id a --kind image --model m --prompt a", 0, "a"},
		{"conflicts", request.Queued, changed, cli.ExitUsage, "a"},
		{"is replaced", request.Archived, changed + "--replace", 0, "boat"},
		{"is not replaced once it is bought", request.Completed, changed + "--replace", cli.ExitFailed, "a"},
		{"sets no cap when it conflicts", request.Queued, changed + "--batch b --max-usd 1", cli.ExitUsage, "a"},
	} {
		t.Run(c.name, func(t *testing.T) {
			s, _ := setUp(t)
			s.Add("a", "b", c.state)
			enqueue(t, "", c.args).Is(t, c.code)
			require.Equal(t, c.wantPrompt, s.Entry("a").Prompt)
			b, err := ops.GetBatch.Call(t.Context(), s.Door, ops.Part{Name: "b"})
			require.NoError(t, err)
			require.Nil(t, b.Cap)
		})
	}
}

func TestAFileIsStoredOnceOrNotAtAll(t *testing.T) {
	s, _ := setUp(t)
	enqueue(t, twoRows, file+"--batch b --limit 1").Is(t, 0, "1 new, 0 already known")
	enqueue(t, twoRows, file+"--batch b --max-usd 2.50").Is(t, 0, "1 new, 1 already known")
	const oneChanged = "id,prompt\nc,c\nb,other\n"
	enqueue(t, oneChanged, file+"--batch b").Is(t, cli.ExitUsage, "1 conflicting", "nothing was enqueued")
	require.ElementsMatch(t, []string{"a", "b"}, s.IDs(request.Queued))
	b, err := ops.GetBatch.Call(t.Context(), s.Door, ops.Part{Name: "b"})
	require.NoError(t, err)
	require.EqualValues(t, 250, b.Cap.USDCents)
}

func TestADryRunPrintsTheRequestsAndCallsNobody(t *testing.T) {
	s, sume := setUp(t)
	exit := enqueue(t, twoRows, file+"--dry-run --batch b --max-usd 1").Is(t, 0, "dry run: 2 new")
	var ids []string
	for line := range strings.Lines(exit.Out) {
		var r request.Request
		require.NoError(t, json.Unmarshal([]byte(line), &r))
		ids = append(ids, r.ID)
	}
	require.Equal(t, []string{"a", "b"}, ids)
	require.True(t, s.IsEmpty())
	require.Empty(t, sume.Calls(sumetest.Estimate))
}

func TestAQuotePricesOnlyWhatIsNew(t *testing.T) {
	s, sume := setUp(t)
	exit := enqueue(t, twoRows, file+"--quote").Is(t, 0, "The balance of $0.06 does not cover this.")
	require.Regexp(t, `total +2 +\$0\.08`, exit.Out)
	require.Len(t, sume.Calls(sumetest.Estimate), 1, "rows that differ only in their prompt share an estimate")
	require.True(t, s.IsEmpty())

	s.Add("a", "", request.Completed)
	require.Regexp(t, `total +1 +\$0\.04`, enqueue(t, twoRows, file+"--quote").Is(t, 0, "The balance is $0.06.").Out)

	sume.Inject(sumetest.Estimate, sumetest.Fault{Status: 404, Code: "model_not_found"})
	enqueue(t, twoRows, file+"--quote").Is(t, 0, "1 row(s) could not be priced", "row 3 (m: model_not_found")
	require.Empty(t, sume.Calls(sumetest.Submit))
}

func TestAQuoteWarnsOfAClampedDuration(t *testing.T) {
	setUp(t)
	exit := enqueue(t, "prompt,duration\na,15\nb,60\nc,auto\nd,\ne,60\n", "--kind video --model m --file - --quote")
	exit.Is(t, 0, "2 row(s) were priced at another duration", "row 3 6 (m: 15 s in place of 60 s)")
}

func TestADryRunSaysWhatItSkipsAndWhatWouldBeRefused(t *testing.T) {
	setUp(t)
	const text = "Shop,Version 1\nprompt,image_url\nkite,https://a.example/1\n,https://a.example/2\n"
	exit := enqueue(t, text, file+"--header-row 2 --require prompt --dry-run")
	exit.Is(t, 0, `--require skips 1 row(s) with nothing in "prompt": row 4`, "without --dry-run this file is refused", "use image_urls")
	require.Equal(t, 1, strings.Count(exit.Out, "\n"))
}

func TestWaitExitsByHowTheRequestsEnded(t *testing.T) {
	for state, code := range map[request.State]int{
		request.Completed: 0,
		request.Failed:    cli.ExitUnfinished,
		request.Archived:  cli.ExitUnfinished,
		request.Canceled:  cli.ExitUnfinished,
	} {
		t.Run(string(state), func(t *testing.T) {
			s, _ := setUp(t)
			s.Add("b", "", request.Completed)
			s.Add("a", "", state)
			exit := enqueue(t, twoRows, file+"--wait").Is(t, code, "no worker is running")
			require.Regexp(t, `^\{"id":"a".*\n\{"id":"b".*\n$`, exit.Out, "only records, in the file's order")
		})
	}
}

func TestWithoutRedisOnlyAPreviewWorks(t *testing.T) {
	s, _ := setUp(t)
	s.Break()
	require.Empty(t, enqueue(t, "", one).Is(t, cli.ExitUnavailable).Out)
	enqueue(t, twoRows, file).Is(t, cli.ExitUnavailable)
	enqueue(t, twoRows, file+"--dry-run").Is(t, 0, "2 valid; which are new is not known")
}
