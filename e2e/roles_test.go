package e2e

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sumeq/sumeq"
	"github.com/sumeq/sumeq/internal/ops"
	"github.com/sumeq/sumeq/internal/store"
	"github.com/sumeq/sumeq/internal/testing/testkit"
)

// A probe is a call of one operation. Those that name something name the work of the team "owner".
type probe struct {
	op *ops.Operation
	in any
	// roles are those that may make it: t is a team, s the API token, r a read-only token, f finance and m metrics.
	// An operator may make all.
	roles string
}

func probeOf[In, Out any](op ops.Op[In, Out], in In, roles string) probe {
	return probe{op.Operation, &in, roles}
}

// ownersSecrets are what the team "owner" has stored, beside the id and the batch's name that a probe guesses.
var ownersSecrets = []string{"owners-prompt", "owners-label", "owners-hidden-id", "owners-hidden-batch", "777", `"owner"`}

func probes() []probe {
	id, ids, part := ops.ByID{ID: "theirs"}, ops.IDs{IDs: []string{"theirs"}}, ops.Part{Name: "theirs"}
	cancel := ops.Change{Action: ops.Canceling, Selection: ops.Selection{IDs: ids.IDs}}
	cancelAll := ops.Change{Action: ops.Canceling, All: true}
	rows := ops.Rows{Requests: ops.Requests{Requests: []sumeq.Request{later("theirs")}}, Likenesses: []string{""}}
	owner, never := ops.ByName{Name: "owner"}, time.Date(2100, 1, 1, 0, 0, 0, 0, time.UTC)
	return []probe{
		probeOf(ops.Get, ops.GetInput{ByID: id, Patience: ops.Patience{Wait: time.Millisecond}}, "tsr"),
		probeOf(ops.Input, id, "tsr"),
		probeOf(ops.List, ops.ListInput{Inputs: true}, "tsr"),
		probeOf(ops.List, ops.ListInput{Filter: sumeq.Filter{Batch: "theirs"}, Paging: sumeq.Paging{Limit: 1}}, "tsr"),
		probeOf(ops.LookUp, ops.LookUpInput{Body: ops.Selection{IDs: ids.IDs}}, "tsr"),
		probeOf(ops.Await, ops.AwaitInput{Body: ids}, "tsr"),
		probeOf(ops.Rules, ops.Nothing{}, "tsr"),
		probeOf(ops.KnownRows, ops.KnownInput{Body: ids}, "tsr"),
		probeOf(ops.AlikeRows, ops.AlikeInput{Body: ops.Likenesses{Likenesses: []ops.Likeness{{Likeness: "0123456789abcdef"}}}}, "tsr"),
		probeOf(ops.Spend, ops.SpendInput{By: []string{"label:sku"}}, "tsr"),
		probeOf(ops.Spend, ops.SpendInput{Selection: ops.Selection{IDs: ids.IDs}}, "tsr"),
		probeOf(ops.Spend, ops.SpendInput{By: []string{"caller", "batch"}}, "tsrf"),
		probeOf(ops.Spend, ops.SpendInput{Selection: ops.Selection{Filter: sumeq.Filter{Caller: "owner"}}}, "srf"),
		probeOf(ops.ListBatches, ops.BatchesInput{}, "tsrf"),
		probeOf(ops.GetBatch, part, "tsrf"),
		probeOf(ops.GetBatch, ops.Part{Name: "theirs", Caller: "owner"}, "srf"),
		probeOf(ops.ListCallers, ops.Nothing{}, "tsrf"),
		probeOf(ops.Me, ops.Nothing{}, "tsrfm"),
		probeOf(ops.Audit, ops.AuditInput{}, "f"),
		probeOf(ops.Status, ops.Nothing{}, "srm"),
		probeOf(ops.Balance, ops.Nothing{}, "srm"),
		probeOf(ops.Estimate, ops.EstimateInput{Body: []byte(`{"model":"m","prompt":"p"}`)}, "ts"),
		probeOf(ops.Enqueue, ops.NewRequest{Body: later("theirs")}, "ts"),
		probeOf(ops.EnqueueMany, ops.NewRequests{Body: rows.Requests}, "ts"),
		probeOf(ops.StoreRows, ops.RowsInput{Body: rows, Replace: true}, "ts"),
		probeOf(ops.Replace, ops.ReplaceInput{ByID: id, Body: ops.Replacement{Input: raw(`{}`)}}, "ts"),
		probeOf(ops.Take, ops.TakeInput{ByID: id, N: 2}, "ts"),
		probeOf(ops.Upload, ops.UploadInput{Body: streamOf(photo(1, 100))}, "ts"),
		probeOf(ops.Upload, ops.UploadInput{Owner: ops.Owner{Caller: "owner"}, Body: streamOf(photo(1, 100))}, "s"),
		probeOf(ops.GetFile, ops.FileInput{SHA256: sumOf(photo(1, 100))}, "ts"),
		probeOf(ops.GetFile, ops.FileInput{SHA256: sumOf(photo(1, 100)), Owner: ops.Owner{Caller: "owner"}}, "s"),
		probeOf(ops.Preview, ops.PreviewInput{Body: ops.Question{Change: cancelAll}}, "ts"),
		probeOf(ops.Preview, ops.PreviewInput{Body: ops.Question{Change: ops.Change{Action: ops.Archiving, All: true}}}, ""),
		probeOf(ops.Apply, ops.ApplyInput{Body: ops.Answer{Change: ops.Change{Action: ops.Unfollowing, All: true}, AskedAt: never}}, ""),
		probeOf(ops.Apply, ops.ApplyInput{Body: ops.Answer{Change: cancel, AskedAt: never}}, "ts"),
		probeOf(ops.Apply, ops.ApplyInput{Body: ops.Answer{Change: cancelAll, AskedAt: never}}, "ts"),
		probeOf(ops.Cancel, id, "ts"),
		probeOf(ops.Redrive, id, "ts"),
		probeOf(ops.Erase, id, "ts"),
		probeOf(ops.PauseBatch, part, "ts"),
		probeOf(ops.ResumeBatch, part, "ts"),
		probeOf(ops.CancelBatch, part, "ts"),
		probeOf(ops.CancelBatch, ops.Part{Name: "theirs", Caller: "owner"}, "s"),
		probeOf(ops.RedriveBatch, ops.RedriveBatchInput{Part: part}, "ts"),
		probeOf(ops.CapBatch, ops.CapInput{Part: ops.Part{Name: "theirs", Caller: "owner"}, Owner: "team"}, "s"),
		probeOf(ops.CapBatch, ops.CapInput{Part: part, Owner: "operator"}, "s"),
		probeOf(ops.CapBatch, ops.CapInput{Part: part, Body: ops.Amount{USDCents: new(int64(1))}}, "ts"),
		probeOf(ops.PauseCaller, owner, ""),
		probeOf(ops.ResumeCaller, owner, ""),
		probeOf(ops.LiftHolds, ops.LiftInput{}, ""),
		probeOf(ops.AddCaller, ops.CallerInput{ByName: ops.ByName{Name: "new"}}, ""),
		probeOf(ops.SetCaller, ops.CallerInput{ByName: owner, Body: ops.CallerSettings{PerDay: &ops.Amount{}}}, ""),
		probeOf(ops.RotateToken, ops.RotateInput{ByName: owner}, ""),
		probeOf(ops.RemoveCaller, owner, ""),
	}
}

// addOwner stores the work of the team "owner", and returns a function that reads all of it.
func addOwner(s *testkit.Stack) (read func() string) {
	ctx := s.T.Context()
	owner := dial(s, addCaller(s, "owner", "--usd-per-day", "7.77"))
	secret := func(r *sumeq.Request) {
		r.Input, r.Labels = raw(`{"model":"m","prompt":"owners-prompt"}`), map[string]string{"sku": "owners-label"}
	}
	bought := later("owners-hidden-id", secret, inBatch("owners-hidden-batch"))
	bought.RunAt = time.Time{}
	rows := []sumeq.Request{later("theirs", secret, inBatch("theirs")), bought}
	_, err := ops.StoreRows.Call(ctx, owner, ops.RowsInput{Body: ops.Rows{Requests: ops.Requests{Requests: rows}, Likenesses: []string{"", "0123456789abcdef"}}})
	require.NoError(s.T, err)
	_, capErr := ops.CapBatch.Call(ctx, owner, ops.CapInput{Part: ops.Part{Name: "theirs"}, Body: ops.Amount{USDCents: new(int64(777))}})
	_, pauseErr := ops.PauseBatch.Call(ctx, owner, ops.Part{Name: "theirs"})
	require.NoError(s.T, errors.Join(capErr, pauseErr))
	setCap(s, "theirs", "", new(int64(7770)))
	s.AwaitThat(bought.ID, "billed", func(e *store.Entry) bool { return e.CostUSDCents != nil })
	return func() string {
		b, batchErr := ops.GetBatch.Call(ctx, owner, ops.Part{Name: "theirs"})
		me, meErr := ops.Me.Call(ctx, owner, ops.Nothing{})
		text, _ := json.Marshal([]any{b, me, s.Entry("theirs").Rev()}, json.Deterministic(true))
		return fmt.Sprint(string(text), batchErr, meErr)
	}
}

func TestEveryOperationWithEveryRole(t *testing.T) {
	s := newStack(t, sume{})
	s.Start(withBothTokens)
	ownersWork := addOwner(s)
	before := ownersWork()
	for _, op := range ops.All() {
		require.True(t, slices.ContainsFunc(probes(), func(p probe) bool { return p.op == op }), "no probe calls %s", op.Name)
	}
	for _, who := range []struct{ letter, token string }{
		{"-", "wrong"}, {"m", addCaller(s, "prom", "--role", "metrics")}, {"f", addCaller(s, "fin", "--role", "finance")},
		{"r", addCaller(s, "reader", "--read-only")}, {"t", addCaller(s, "other")},
		// These change the owner's work, so they come last.
		{"s", "api"}, {"", addCaller(s, "ana", "--role", "operator")},
	} {
		door := dial(s, who.token)
		for _, p := range probes() {
			out := reflect.New(p.op.Out).Interface()
			err := door.Run(t.Context(), p.op, p.in, out)
			require.Equal(t, !strings.Contains(p.roles, who.letter), errors.Is(err, sumeq.ErrDenied), "%q, %s %+v: %v", who.letter, p.op.Name, p.in, err)
			require.NotErrorIs(t, err, sumeq.ErrUnavailable)
			text, _ := json.Marshal(out)
			answer := varying.ReplaceAllString(fmt.Sprint(string(text), err), "")
			for _, secret := range map[string][]string{"t": ownersSecrets, "f": ownersSecrets[:3], "m": ownersSecrets[:3]}[who.letter] {
				require.NotContains(t, strings.ReplaceAll(answer, `"owner":`, ""), secret, "%q, %s", who.letter, p.op.Name)
			}
		}
		require.Equal(t, who.letter != "s" && who.letter != "", before == ownersWork(), "%q: %s", who.letter, ownersWork())
		metrics := as(s, who.token, "GET", "/metrics", "").Status
		require.Equal(t, slices.Contains([]string{"", "s", "r", "m"}, who.letter), metrics == 200, "%q: %d", who.letter, metrics)
		require.Equal(t, who.letter == "", as(s, who.token, "GET", "/dashboard/", "").Status == 200, who.letter)
	}
}

func TestATeamsFileGoesOnBesideAnotherTeamsOfTheSameRows(t *testing.T) {
	s := newStack(t, sume{})
	s.Start(withBothTokens)
	const sheet = "prompt\na kite\na boat\n"
	args := strings.Fields("--file - --kind image --model m --batch b --wait")
	for _, token := range []string{addCaller(s, "a"), addCaller(s, "b", "--max-priority", "low")} {
		for _, want := range []string{"2 new, 0 already known", "0 new, 2 already known"} {
			exit := withToken(s, token, sheet, "enqueue", args...)
			require.Contains(t, exit.Err, want)
			require.Equal(t, 2, strings.Count(exit.OK(t), `"state":"completed"`))
		}
	}
	s.RequireCharges(4)
	require.Equal(t, sumeq.Low, s.Entry(listed(s)[3]).Priority, "a caller that names no priority gets its highest")

	// Rows that were enqueued with no caller may be this team's own, from before it had a token.
	const linked = "prompt,image_urls\na cat,https://example.com/cat.png?sig="
	s.RunWith(linked+"old\n", nil, "enqueue", args...).OK(t)
	token := addCaller(s, "c")
	for _, signature := range []string{"old\n", "renewed\n"} {
		exit := withToken(s, token, linked+signature, "enqueue", args...)
		require.Equal(t, 2, exit.Code, signature)
		require.Contains(t, exit.Err, "--again buys it once more")
	}
	s.RequireCharges(5)
}

func TestATeamSeesItsCapsAndItsOwnStatement(t *testing.T) {
	s := newStack(t, sume{})
	s.Start(withBothTokens)
	shop, finance := addCaller(s, "shop", "--usd-per-day", "1", "--usd-per-month", "20"), addCaller(s, "fin", "--role", "finance")
	s.Enqueue("a", byCaller("shop"), inBatch("=HYPERLINK(1)"))
	s.Enqueue("b", byCaller("ads"), inBatch("spring, early"))
	s.Until("both are billed", func() bool { return s.Status().SpendUSDCents == 8 })

	require.JSONEq(t, `{"name":"shop","role":"team","rights":["read_requests","change_requests","read_money"],"max_priority":"high","caps":[
		{"caller":"shop","period":"day","owner":"operator","usd_cents":100,"used_usd_cents":4,"left_usd_cents":96},
		{"caller":"shop","period":"month","owner":"operator","usd_cents":2000,"used_usd_cents":4,"left_usd_cents":1996}]}`,
		as(s, shop, "GET", "/v1/me", "").Body)
	require.Contains(t, withToken(s, shop, "", "sumeqctl", "me").OK(t), "$1.00 a day; $0.96 is left")

	path := "/v1/spend?by=caller,batch&format=csv&since=" + time.Now().UTC().AddDate(0, 0, -1).Format("2006-01")
	statement := as(s, finance, "GET", path, "")
	require.Equal(t, "text/csv; charset=utf-8", statement.Header.Get("Content-Type"))
	require.Equal(t, "caller,batch,jobs,usd_cents,usd\nads,\"spring, early\",1,4,0.04\nshop,'=HYPERLINK(1),1,4,0.04\n", statement.Body)
	require.Equal(t, "caller,batch,jobs,usd_cents,usd\nshop,'=HYPERLINK(1),1,4,0.04\n", as(s, shop, "GET", path, "").Body)
	require.Contains(t, as(s, finance, "GET", "/v1/spend?until=2026-12", "").Body, `"total_usd_cents":0`)
	require.Equal(t, 400, as(s, finance, "GET", "/v1/spend?since=2026-12&until=2026-12", "").Status)
}

func TestAWaitKeepsNoRoomForItsBody(t *testing.T) {
	s := newStack(t, sume{})
	s.Start(withBothTokens)
	_, err := s.Client.Enqueue(t.Context(), later("a"))
	require.NoError(t, err)
	padded := `{"ids":["a"]` + strings.Repeat(" ", 1000<<10) + "}"
	var waits sync.WaitGroup
	for range 16 { // more than there is room for at once
		waits.Go(func() { assert.Equal(t, 200, as(s, "api", "POST", "/v1/waits?wait=7s", padded).Status) })
	}
	waits.Wait()
}
