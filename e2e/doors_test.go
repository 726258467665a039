package e2e

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/stretchr/testify/require"

	"github.com/sumeq/sumeq"
	"github.com/sumeq/sumeq/internal/ops"
	"github.com/sumeq/sumeq/internal/ops/remote"
	"github.com/sumeq/sumeq/internal/store"
	"github.com/sumeq/sumeq/internal/sumeclient"
	"github.com/sumeq/sumeq/internal/testing/rig"
	"github.com/sumeq/sumeq/internal/testing/testkit"
	"github.com/sumeq/sumeq/internal/validate"
	"github.com/sumeq/sumeq/sumetest"
)

// dial returns the door of a token at the worker that was started last.
func dial(s *testkit.Stack, token string) ops.Door {
	s.T.Helper()
	door, err := remote.New(remote.Config{URL: s.URL, Token: token})
	require.NoError(s.T, err)
	s.T.Cleanup(door.Close)
	return door
}

// A tour calls operations through one door, and writes down what comes back.
type tour struct {
	*testkit.Stack
	door   ops.Door
	called map[string]bool
	lines  []string
}

func (tr *tour) Run(ctx context.Context, op *ops.Operation, in, out any) error {
	tr.called[op.Name] = true
	return tr.door.Run(ctx, op, in, out)
}

func (tr *tour) Wait(ctx context.Context, id string) (sumeq.Record, error) {
	return tr.door.Wait(ctx, id)
}

// varying matches what differs from one run to the next: times, and what Sume or a generator has made up.
var varying = regexp.MustCompile(`\d{4}-\d\d-\d\dT[\d:.]+Z|job_[\w-]+|artf_[\w-]+|req_[\w-]+|127\.0\.0\.1:\d+|sumeq_caller_\w+|#[0-9a-f]{6}|\b[0-9a-f]{64}\b`)

var publicErrors = []error{sumeq.ErrInvalid, sumeq.ErrConflict, sumeq.ErrState, sumeq.ErrNotFound, sumeq.ErrDenied, sumeq.ErrUnavailable}

// visit calls an operation, and requires that it fails with wantErr, or for nil succeeds with
// an answer that has each of wants.
func visit[In, Out any](tr *tour, op ops.Op[In, Out], in In, wantErr error, wants ...string) Out {
	t := tr.T
	t.Helper()
	out, err := op.Call(t.Context(), tr, in)
	answer, _ := json.Marshal(out, json.Deterministic(true))
	line := string(answer)
	if err != nil {
		line = err.Error()
	}
	if invalid, is := errors.AsType[*sumeq.InvalidError](err); is {
		line += fmt.Sprintf(" %+v", *invalid)
	}
	require.Equal(t, wantErr == nil, err == nil, "%s: %v", op.Name, err)
	for _, kind := range publicErrors {
		require.Equal(t, errors.Is(wantErr, kind), errors.Is(err, kind), "%s: %v", op.Name, err)
	}
	for _, want := range wants {
		require.Contains(t, line, want, op.Name)
	}
	tr.lines = append(tr.lines, op.Name+": "+varying.ReplaceAllString(line, "…"))
	return out
}

func later(id string, changes ...func(*sumeq.Request)) sumeq.Request {
	r := testkit.Request(id)
	r.RunAt = time.Date(2100, 1, 1, 0, 0, 0, 0, time.UTC)
	for _, change := range changes {
		change(&r)
	}
	return r
}

func (tr *tour) requests() {
	const odd = "shop/été 100%?#/../x"
	id := ops.ByID{ID: odd}
	visit(tr, ops.Enqueue, ops.NewRequest{Body: later(odd, inBatch("b/1"))}, nil, `"state":"queued"`)
	visit(tr, ops.Enqueue, ops.NewRequest{Body: later(odd, asVideo)}, sumeq.ErrConflict)
	visit(tr, ops.Enqueue, ops.NewRequest{Body: later(odd, byCaller("other"))}, sumeq.ErrConflict)
	visit(tr, ops.Enqueue, ops.NewRequest{Body: later(" ")}, sumeq.ErrInvalid, "Field:id")
	many := ops.Requests{Requests: []sumeq.Request{later("two", inBatch("b/1")), later("two", asVideo), later("")}}
	visit(tr, ops.EnqueueMany, ops.NewRequests{Body: many}, nil, `"status":201`, `"status":409`, `"status":400`)
	visit(tr, ops.Get, ops.GetInput{ByID: id, Patience: ops.Patience{Wait: 10 * time.Millisecond}}, nil, `"waiting":"run_at:`)
	visit(tr, ops.Get, ops.GetInput{ByID: ops.ByID{ID: "nobody"}}, sumeq.ErrNotFound)
	visit(tr, ops.Replace, ops.ReplaceInput{ByID: id, Body: ops.Replacement{Input: raw(`{"model":"m","prompt":"new"}`)}}, nil)
	visit(tr, ops.Input, id, nil, `"prompt":"new"`)
	visit(tr, ops.Cancel, id, nil, `"state":"canceled"`)
	visit(tr, ops.Await, ops.AwaitInput{Patience: ops.Patience{Wait: time.Minute}, Body: ops.IDs{IDs: []string{"two", odd}}}, nil, `"canceled"`)
	visit(tr, ops.Redrive, id, nil, `"state":"queued"`)
	tr.Cancel(odd)

	tr.Enqueue("done")
	ended, err := tr.Wait(tr.T.Context(), "done")
	require.NoError(tr.T, err)
	require.Equal(tr.T, sumeq.Completed, ended.State)
	tr.AwaitThat("done", "billed", func(e *store.Entry) bool { return e.CostUSDCents != nil })
	visit(tr, ops.Redrive, ops.ByID{ID: "done"}, sumeq.ErrState)
	visit(tr, ops.LookUp, ops.LookUpInput{Body: ops.Selection{IDs: []string{"done", "nobody"}}}, nil, `"settled":true`, `"not_found"`)
	filter := sumeq.Filter{States: []sumeq.State{sumeq.Queued, sumeq.Failed}, Batch: "b/1", Since: time.Unix(1, 0)}
	visit(tr, ops.List, ops.ListInput{Filter: filter, Inputs: true}, nil, `"inputs":{"two":`)
	visit(tr, ops.Erase, id, nil, `"erasure":"done"`)
	visit(tr, ops.Erase, ops.ByID{ID: "nobody"}, sumeq.ErrNotFound)
	visit(tr, ops.List, ops.ListInput{Paging: sumeq.Paging{Limit: 1001}}, sumeq.ErrInvalid)
}

func (tr *tour) rows() {
	rows := ops.Rows{Requests: ops.Requests{Requests: []sumeq.Request{later("row", inBatch("rows"))}}, Likenesses: []string{"0123456789abcdef01"}}
	visit(tr, ops.Rules, ops.Nothing{}, nil)
	visit(tr, ops.StoreRows, ops.RowsInput{Body: rows}, nil, `"status":201`)
	rows.Requests.Requests[0].Input = raw(`{"model":"m","prompt":"corrected"}`)
	visit(tr, ops.StoreRows, ops.RowsInput{Body: rows, Replace: true}, nil, `"status":201`)
	visit(tr, ops.KnownRows, ops.KnownInput{Body: ops.IDs{IDs: []string{"row", "done", "nobody"}}}, nil, `"bought":true`, `"batch":"rows"`)
	visit(tr, ops.AlikeRows, ops.AlikeInput{Body: ops.Likenesses{Likenesses: []ops.Likeness{{Likeness: rows.Likenesses[0]}}}}, nil, `"ids":["row"]`)
	visit(tr, ops.Estimate, ops.EstimateInput{Body: []byte(`{"model":"m","prompt":"p"}`)}, nil, `"usd_cents":4`)

	move := ops.Change{Action: ops.Moving, ToModel: "m2", Selection: ops.Selection{Filter: sumeq.Filter{Batch: "rows"}}}
	asked := visit(tr, ops.Preview, ops.PreviewInput{Body: ops.Question{Change: move}}, nil, `"count":1`).AskedAt
	visit(tr, ops.Apply, ops.ApplyInput{Body: ops.Answer{Change: move, AskedAt: asked}}, nil, `"changed":1`)
	visit(tr, ops.Apply, ops.ApplyInput{Body: ops.Answer{Change: move, AskedAt: asked}}, nil, `"changed":1`) // the first outcome
	visit(tr, ops.Apply, ops.ApplyInput{Body: ops.Answer{Change: ops.Change{Action: ops.Canceling}, AskedAt: asked}}, sumeq.ErrInvalid)
}

func (tr *tour) filesAndTakes() {
	picture := photo(1, 100_000)
	visit(tr, ops.GetFile, ops.FileInput{SHA256: sumOf(picture)}, sumeq.ErrNotFound)
	visit(tr, ops.Upload, ops.UploadInput{Body: streamOf([]byte("only text"))}, sumeq.ErrInvalid, "text/plain")
	visit(tr, ops.Upload, ops.UploadInput{Body: streamOf(picture)}, nil, refTo(picture))
	visit(tr, ops.GetFile, ops.FileInput{SHA256: sumOf(picture)}, nil, refTo(picture))
	visit(tr, ops.Take, ops.TakeInput{ByID: ops.ByID{ID: "row"}, N: 2}, nil, `"id":"row@2"`, `"take":2,"take_of":"row"`)
	visit(tr, ops.Take, ops.TakeInput{ByID: ops.ByID{ID: "row"}}, sumeq.ErrInvalid, "from 1 to 100")
}

func (tr *tour) batches() {
	b := ops.Part{Name: "b/1"}
	visit(tr, ops.CapBatch, ops.CapInput{Part: b, Body: ops.Amount{USDCents: new(int64(0))}}, nil, `"usd_cents":0`)
	visit(tr, ops.CapBatch, ops.CapInput{Part: b, Owner: "team"}, sumeq.ErrInvalid)
	visit(tr, ops.PauseBatch, b, nil, `"state":"paused"`)
	visit(tr, ops.PauseBatch, ops.Part{Name: "nobody"}, sumeq.ErrNotFound)
	visit(tr, ops.CancelBatch, b, nil, `"changed":1`)
	visit(tr, ops.RedriveBatch, ops.RedriveBatchInput{Part: b, Failed: true}, nil, `"changed":0`)
	visit(tr, ops.ResumeBatch, b, nil, `"state":"done"`)
	visit(tr, ops.GetBatch, b, nil, `"canceled":2`)
	visit(tr, ops.ListBatches, ops.BatchesInput{BatchFilter: sumeq.BatchFilter{State: sumeq.BatchDone}}, nil, `"name":"b/1"`)
}

func (tr *tour) callersAndMoney() {
	shop := ops.ByName{Name: "shop"}
	visit(tr, ops.AddCaller, ops.CallerInput{ByName: shop, Body: ops.CallerSettings{PerDay: &ops.Amount{USDCents: new(int64(0))}}}, nil, `"token":"sumeq_caller_`)
	visit(tr, ops.AddCaller, ops.CallerInput{ByName: shop}, sumeq.ErrInvalid, "exists already")
	visit(tr, ops.ListCallers, ops.Nothing{}, nil, `"cap_usd_cents":0`)
	visit(tr, ops.SetCaller, ops.CallerInput{ByName: shop, Body: ops.CallerSettings{PerDay: &ops.Amount{}, Role: validate.Finance}}, nil)
	require.Nil(tr.T, visit(tr, ops.ListCallers, ops.Nothing{}, nil, `"role":"finance"`).Callers[1].Today.CapUSDCents)
	visit(tr, ops.RotateToken, ops.RotateInput{ByName: shop, Overlap: time.Hour}, nil, `"token":"sumeq_caller_`)
	visit(tr, ops.PauseCaller, shop, nil)
	visit(tr, ops.ResumeCaller, shop, nil)
	visit(tr, ops.RemoveCaller, shop, nil)
	visit(tr, ops.RemoveCaller, shop, sumeq.ErrNotFound)
	visit(tr, ops.Spend, ops.SpendInput{By: []string{"caller", "model"}}, nil, `"name":"default,m"`, `"total_usd_cents":4`)
	visit(tr, ops.LiftHolds, ops.LiftInput{}, nil, `"workers":1`)
	visit(tr, ops.Audit, ops.AuditInput{}, nil, `"what":"daily cap"`, `"what":"cancel"`)
	visit(tr, ops.Me, ops.Nothing{}, nil, `"role":"operator"`)

	compared := len(tr.lines) // these two move with the clock
	visit(tr, ops.Status, ops.Nothing{}, nil, `"completed":1`)
	visit(tr, ops.Balance, ops.Nothing{}, nil)
	tr.lines = tr.lines[:compared]
}

func TestEveryOperationGivesTheSameDirectlyAndOverHTTP(t *testing.T) {
	t.Parallel()
	var lines [2][]string
	for i := range lines {
		s := testkit.New(t, sume{})
		s.Start(withBothTokens)
		s.Service.Sume, s.SumeURL = sumeclient.New(s.Sume.URL, func() string { return sumetest.DefaultKey }), s.Sume.URL
		t.Cleanup(s.Service.Sume.Close)
		direct := s.As(ops.Principal{Name: "SUMEQ_ADMIN_TOKEN", Role: validate.Operator, Via: "api"})
		tr := &tour{Stack: s, door: []ops.Door{direct, dial(s, "admin")}[i], called: map[string]bool{}}
		s.Until("the worker has joined", func() bool { return len(s.Status().Replicas) == 1 })
		tr.requests()
		tr.rows()
		tr.filesAndTakes()
		tr.batches()
		tr.callersAndMoney()
		for _, op := range ops.All() {
			require.True(t, tr.called[op.Name], "the tour leaves out %s", op.Name)
		}
		lines[i] = tr.lines
	}
	require.Equal(t, lines[0], lines[1])
}

// withToken runs a program with only a worker's address and a token. Its other settings lead nowhere.
func withToken(s *testkit.Stack, token, stdin, program string, args ...string) testkit.Exit {
	s.T.Helper()
	return s.RunWith(stdin, tokenEnv(s.URL, token), program, args...)
}

func tokenEnv(url, token string) []string {
	return []string{"SUMEQ_URL=" + url, "SUMEQ_TOKEN=" + token, "REDIS_URL=redis://127.0.0.1:1", "SUME_API_BASE_URL=http://127.0.0.1:1", "SUME_API_KEY="}
}

func TestEveryCommandPrintsTheSameWithATokenAsWithRedis(t *testing.T) {
	t.Parallel()
	testkit.NeedProgram(t, "redis-server")
	const (
		sheet   = "id,prompt,label.sku\nk1,a kite,=1\nk2,a boat,2\n"
		planned = "id,prompt,run_at\nl1,later,2100-01-01T00:00:00Z\nl2,much later,2100-01-01T00:00:00Z\n"
		file    = "enqueue --file - --kind image --model m --caller shop "
	)
	steps := []struct {
		stdin, command string
		code           int
		want           string
	}{
		{"", "sumeqctl caller add shop --usd-per-day 5", 0, "sumeq_caller_"},
		{sheet, file + "--batch b --dry-run", 0, "dry run: 2 new"},
		{sheet, file + "--batch b --max-usd 1 --wait", 0, `"state":"completed"`},
		{sheet, file + "--batch b --max-usd 2", 0, "2 already known"},
		{strings.Replace(sheet, "kite", "cat", 1), file + "--batch b", 2, "1 conflicting"},
		{planned, file + "--batch l", 0, "2 new"},
		{strings.Replace(planned, "much", "far", 1), file + "--batch l --replace", 0, "1 replaced"},
		{"", "enqueue --id l1 --kind image --model m --prompt stolen --replace", 2, "only with --caller shop"},
		{"", "sumeqctl get k1 nobody", 4, "a kite"},
		{"", "sumeqctl list --label sku==1", 0, "k1"},
		{"", "sumeqctl export --batch b --input", 0, "'=1"},
		{"", "sumeqctl download --batch b --to DIR", 0, "2 file(s) fetched"},
		{"", "sumeqctl status --batch b", 0, "cap of shop"},
		{"", "sumeqctl spend --by caller,batch --format csv", 0, "shop,b,2,8,0.08"},
		{"", "sumeqctl pause --batch l", 0, "is paused"},
		{"n\n", "sumeqctl replace --model m --to-model m2", 1, "Replace 2 request(s)?"},
		{"y\n", "sumeqctl replace --model m --to-model m2", 0, "replace: 2 done"},
		{"", "sumeqctl cancel l1 k1 --yes", 1, "1 canceled, 0 requested, 0 too late, 1 refused"},
		{"", "sumeqctl redrive --state canceled --yes", 0, "1 done"},
		{"", "sumeqctl unfollow --all --yes", 0, "0 done"},
		{"", "sumeqctl resend --all --yes", 0, "0 done"},
		{"", "sumeqctl cap --batch l --caller shop 3", 0, "$3.00"},
		{"", "sumeqctl batches", 0, "paused"},
		{"", "sumeqctl resume", 0, "1 pause(s) stay"},
		{"", "sumeqctl resume --batch nobody", 4, "not found"},
		{"y\n", "sumeqctl erase --label sku==1", 0, "erase: 1 done"},
		{"", "sumeqctl caller set shop --max-priority low", 0, "enqueue up to low"},
		{"", "sumeqctl caller rotate shop", 0, "sumeq_caller_"},
		{"", "sumeqctl caller remove shop", 0, "Removed shop"},
	}
	var printed [2][]string
	for i := range printed {
		s := testkit.New(t, sume{})
		s.Start(withBothTokens)
		awaitFirstSearch(s)
		env := [][]string{nil, tokenEnv(s.URL, "admin")}[i]
		for _, step := range steps {
			words := strings.Fields(strings.Replace(step.command, "DIR", t.TempDir(), 1))
			exit := s.RunWith(step.stdin, env, words[0], words[1:]...)
			require.Equal(t, step.code, exit.Code, "%s: %s", step.command, exit.Err)
			require.Contains(t, exit.Out+exit.Err, step.want, step.command)
			// Whether a request waits long enough for that to be explained is a matter of the machine's load.
			said := regexp.MustCompile(`(?m)^.* is waiting .*\n`).ReplaceAllString(exit.Err, "")
			printed[i] = append(printed[i], varying.ReplaceAllString(exit.Out+"\n--\n"+said, "…"))
		}
		quote := s.RunWith("prompt\na dog\na cat\n", env, "enqueue", strings.Fields(file + "--quote")[1:]...)
		require.Regexp(t, `total +2 +\$0.08`, quote.OK(t))
	}
	require.Equal(t, printed[0], printed[1])
}

func TestAWrongWayInGetsOneSentenceAndChangesNothing(t *testing.T) {
	s := newStack(t, sume{})
	finance := addCaller(s, "fin", "--role", "finance")
	s.Start(withBothTokens)
	var tokens atomic.Int64
	elsewhere := newReceiver(t, func(_ int, w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "" {
			tokens.Add(1)
		}
		fmt.Fprint(w, `{"ok":true}`)
	})
	agreeable := newReceiver(t, func(_ int, w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, `{"ok":true}`) })
	redirecting := newReceiver(t, func(_ int, w http.ResponseWriter, r *http.Request) {
		http.Redirect(w, r, elsewhere.URL+r.URL.Path, http.StatusTemporaryRedirect)
	})
	for _, c := range []struct {
		url, token string
		code       int
		want       string
	}{
		{"sumeq.example.com", "admin", 2, "SUMEQ_URL: must be a worker's address"},
		{"http://sumeq.invalid", "admin", 2, "SUMEQ_URL: must use https"},
		{"", "admin", 2, "SUMEQ_URL: is required with SUMEQ_TOKEN"},
		{s.URL + "/v1", "admin", 2, "is not a sumeq worker: it answers 404"},
		{agreeable.URL, "admin", 2, "is not a sumeq worker: it answers 200"},
		{redirecting.URL, "admin", 2, "a token follows no redirect"},
		{s.URL, "wrong", 2, "the token is missing, unknown or has ended"},
		{s.URL, finance, 2, `the token of "fin" has the role finance, which may not`},
		{"http://" + rig.FreeAddr(), "admin", 3, "no worker answers at"},
	} {
		for _, command := range []string{"enqueue --id a --kind image --model m --prompt p --batch b --max-usd 1", "sumeqctl cap --batch b 1"} {
			words := strings.Fields(command)
			exit := s.RunWith("", tokenEnv(c.url, c.token), words[0], words[1:]...)
			require.Equal(t, c.code, exit.Code, exit.Err)
			require.Contains(t, exit.Err, c.want)
			require.Equal(t, 1, strings.Count(exit.Out+exit.Err, "\n"), exit.Err)
		}
	}
	require.Zero(t, tokens.Load())
	require.Empty(t, listed(s))
	_, err := s.Client.Batch(t.Context(), "b")
	require.ErrorIs(t, err, sumeq.ErrNotFound)
}
