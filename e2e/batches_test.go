package e2e

import (
	"context"
	"encoding/csv"
	"fmt"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sumeq/sumeq"
	"github.com/sumeq/sumeq/internal/store"
	"github.com/sumeq/sumeq/internal/testing/testkit"
	"github.com/sumeq/sumeq/request"
	"github.com/sumeq/sumeq/sumetest"
)

// pagedIDs follows a list's cursors to its end.
func pagedIDs(t *testing.T, get func(query string) string, query string) (ids []string) {
	t.Helper()
	for cursor := ""; ; {
		page := testkit.Decode[sumeq.RequestPage](t, get(query+"&cursor="+cursor))
		for _, r := range page.Requests {
			ids = append(ids, r.ID)
		}
		if cursor = page.NextCursor; cursor == "" {
			return ids
		}
	}
}

func batchOf(s *testkit.Stack, name string) sumeq.Batch {
	s.T.Helper()
	b, err := s.Client.Batch(s.T.Context(), name)
	require.NoError(s.T, err)
	return b
}

func TestEveryWayInListsTheSameRequests(t *testing.T) {
	s := newStack(t, sume{})
	for i := range 30 {
		s.Enqueue(fmt.Sprintf("r%02d", i), inBatch([]string{"", "a/b", "c"}[i%3]), byCaller([]string{"", "shop"}[i%2]), func(r *sumeq.Request) {
			r.Labels, r.RunAt = map[string]string{"n": fmt.Sprint(i % 5)}, time.Now().Add(forever)
			if i%7 == 0 {
				dearVideo(r)
				r.Priority = sumeq.Low
			}
		})
	}
	s.Cancel("r04")
	s.Cancel("r05")
	token := addCaller(s, "shop")
	s.Start()
	call := documented(s)
	get := func(query string) string { return call(200, "GET", "/v1/requests?limit=4&"+query, "") }
	for query, n := range map[string]int{
		"": 30, "batch=a/b": 10, "caller=shop": 15, "caller=default&batch=c": 5, "state=canceled": 2, "state=queued,canceled&kind=video": 5,
		"model=v&priority=low": 5, "label=n=2": 6, "since=1h": 30, "until=1h": 0, "code=none": 0,
	} {
		values, err := url.ParseQuery(query)
		require.NoError(t, err)
		var flags []string
		for name := range values {
			flags = append(flags, "--"+name, values.Get(name))
		}
		ids := pagedIDs(t, get, values.Encode())
		require.Len(t, ids, n, query)
		require.Equal(t, listed(s, flags...), ids, query)
	}
	page, err := s.Client.List(t.Context(), sumeq.Filter{Batch: "c"}, sumeq.Paging{Limit: 3})
	require.NoError(t, err)
	require.Equal(t, "r08", page.Requests[2].ID)
	for _, query := range []string{"limit=1001", "limit=0", "cursor=x", "state=done", "bacth=c", "batch=", "label=x", "since=soon", "label=off=50%", "batch=a;b"} {
		call(400, "GET", "/v1/requests?"+query, "")
	}

	own := func(query string) string { return as(s, token, "GET", "/v1/requests?limit=2&"+query, "").Body }
	require.Equal(t, listed(s, "--caller", "shop", "--batch", "c"), pagedIDs(t, own, "batch=c"))
	require.Empty(t, pagedIDs(t, own, "caller=default"))

	first := testkit.Decode[sumeq.BatchPage](t, call(200, "GET", "/v1/batches?limit=1", ""))
	second := testkit.Decode[sumeq.BatchPage](t, call(200, "GET", "/v1/batches?limit=1&cursor="+first.NextCursor, ""))
	require.Equal(t, []string{"c", "a/b"}, []string{first.Batches[0].Name, second.Batches[0].Name})
	require.Regexp(t, `c +held +1 of 10 done .*\na/b `, s.Run("sumeqctl", "batches").OK(t))
}

func TestAPauseStopsOnlyWhatItNamesAndLetsPaidJobsFinish(t *testing.T) {
	t.Parallel()
	type way struct{ pause, resume func(s *testkit.Stack) }
	post := func(path string) func(*testkit.Stack) {
		return func(s *testkit.Stack) { require.Less(s.T, s.HTTP("POST", path, "").Status, 300) }
	}
	ctl := func(args ...string) func(*testkit.Stack) {
		return func(s *testkit.Stack) { s.Run("sumeqctl", args...).OK(s.T) }
	}
	for name, w := range map[string]way{
		"a batch by HTTP":      {post("/v1/batches/b/pause"), post("/v1/batches/b/resume")},
		"a caller by sumeqctl": {ctl("pause", "--caller", "shop"), ctl("resume", "--caller", "shop")},
		"a batch in Go": {
			func(s *testkit.Stack) { require.NoError(s.T, s.Client.PauseBatch(s.T.Context(), "b")) },
			func(s *testkit.Stack) { require.NoError(s.T, s.Client.ResumeBatch(s.T.Context(), "b")) },
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := newStack(t, sume{Running: 4, JobTime: 200 * time.Millisecond})
			enqueueN(s, "paused", 150, inBatch("b"), byCaller("shop"))
			s.Start()
			s.AwaitSends(5)
			w.pause(s)
			awaitWaiting(s, "paused149", "paused:")
			s.Until("its jobs have ended", func() bool { return s.Status().Slots.Held == 0 })
			sent := len(s.Sends())
			enqueueN(s, "other", 20, inBatch("c"))
			s.AwaitCount(sumeq.Completed, int64(sent+20))
			require.Len(t, s.Sends(), sent+20)
			require.Equal(t, 4, s.Run("sumeqctl", "pause", "--batch", "misspelt").Code)

			s.Sume.Update(func(c *sume) { c.JobTime = 0 })
			w.resume(s)
			s.AwaitCount(sumeq.Completed, 170)
			s.RequireCharges(170)
		})
	}
}

func TestABatchTellsNeedsAPersonFromDoneAndIsRedrivenAndCanceledWhole(t *testing.T) {
	s := newStack(t, sume{})
	s.Start()
	call := documented(s)
	s.Sume.Inject(sumetest.Submit, refusal(400, "invalid_request"))
	s.Enqueue("refused", inBatch("b"))
	s.Await("refused", sumeq.Archived)
	s.Sume.Update(func(c *sume) { c.Plan = failingJobs })
	s.Enqueue("failed", inBatch("b"))
	s.Await("failed", sumeq.Failed)
	require.Equal(t, sumeq.BatchNeedsPerson, batchOf(s, "b").State)
	require.Contains(t, s.Run("sumeqctl", "status", "--batch", "b").OK(t), "0 of 2 done, 2 need a person")

	s.Sume.Update(func(c *sume) { c.Plan = nil })
	call(200, "POST", "/v1/batches/b/redrive", "")
	s.Await("refused", sumeq.Completed)
	require.Equal(t, sumeq.Failed, s.Entry("failed").State, "buying again is asked for by name")
	require.NoError(t, s.Client.RedriveBatch(t.Context(), "b", true))
	s.Await("failed", sumeq.Completed)
	require.Equal(t, sumeq.BatchDone, batchOf(s, "b").State)

	require.Contains(t, call(200, "POST", "/v1/batches/b/pause", ""), `"state":"paused"`)
	enqueueN(s, "late", 3, inBatch("b"))
	require.EqualValues(t, 3, testkit.Decode[sumeq.Batch](t, call(200, "POST", "/v1/batches/b/cancel", "")).Counts[sumeq.Canceled])
	call(200, "POST", "/v1/batches/b/resume", "")
	call(200, "POST", "/v1/requests/late0/redrive", "")
	s.Await("late0", sumeq.Completed)
	call(404, "POST", "/v1/batches/none/cancel", "")
	s.RequireCharges(3)
}

func TestOnlyARequestThatCannotHaveBoughtAnythingIsReplaced(t *testing.T) {
	s := newStack(t, sume{ListLag: forever, Plan: func(_, prompt string) sumetest.Plan {
		plan := sumetest.Plan{Cents: 4, Fail: prompt == "failed"}
		if prompt == "running" {
			plan.Time = forever
		}
		return plan
	}})
	s.Sume.Script(func(c sumetest.Call) *fault {
		return map[string]*fault{"refused": new(refusal(400, "invalid_request")), "unanswered": {Accept: true, Drop: true}}[c.Prompt]
	})
	later := func(r *sumeq.Request) { r.RunAt = time.Now().Add(forever) }
	s.Enqueue("waiting", later)
	s.Enqueue("canceled", later)
	s.Cancel("canceled")
	s.Enqueue("expired", func(r *sumeq.Request) { r.ExpiresAt = time.Now().Add(-time.Second) })
	for _, id := range []string{"refused", "failed", "completed", "running", "unanswered"} {
		s.Enqueue(id)
	}
	s.Start()
	call := documented(s)
	for id, state := range map[string]sumeq.State{"refused": sumeq.Archived, "failed": sumeq.Failed, "completed": sumeq.Completed, "running": sumeq.Submitted} {
		s.Await(id, state)
	}
	s.AwaitThat("unanswered", "in doubt", (*store.Entry).InDoubt)

	input := func(id string) string { return fmt.Sprintf(`{"model":"m","prompt":"new %s"}`, id) }
	put := func(status int, id string) {
		call(status, "PUT", "/v1/requests/"+id, `{"id":"`+id+`","kind":"image","run_at":"2020-01-01T00:00:00Z","input":`+input(id)+`}`)
	}
	for _, id := range []string{"completed", "running", "unanswered"} {
		put(409, id)
		require.NotEqual(t, input(id), call(200, "GET", "/v1/requests/"+id+"/input", ""))
	}
	for _, id := range []string{"waiting", "canceled", "expired", "refused", "failed"} {
		put(200, id)
		s.Await(id, sumeq.Completed)
		put(200, id) // a repeat is harmless
		require.Equal(t, input(id), call(200, "GET", "/v1/requests/"+id+"/input", ""))
		require.Contains(t, prompts(s.Sends()), "new "+id)
	}
	put(404, "unknown")
	_, err := s.Client.Replace(t.Context(), sumeq.Request{ID: "completed", Input: raw(input("again"))})
	require.ErrorIs(t, err, sumeq.ErrState)
	s.RequireCharges(7)
}

func TestAnInputOfUpTo64KiBOutlivesItsJobAndCanBeExported(t *testing.T) {
	s := newStack(t, sume{})
	s.Start()
	s.Enqueue("kept", withInputOf(60<<10), func(r *sumeq.Request) { r.Labels = map[string]string{"sku": "=1+1"} })
	s.Enqueue("freed", withInputOf(70<<10))
	s.AwaitCount(sumeq.Completed, 2)
	input, err := s.Client.Input(t.Context(), "kept")
	require.NoError(t, err)
	require.Greater(t, len(input), 59<<10)
	require.Equal(t, 404, s.HTTP("GET", "/v1/requests/freed/input", "").Status)

	rows, err := csv.NewReader(strings.NewReader(s.Run("sumeqctl", "export", "--input").OK(t))).ReadAll()
	require.NoError(t, err)
	require.Equal(t, []string{"url", "label.sku", "input"}, rows[0][14:])
	require.Equal(t, []string{s.Entry("kept").Artifacts[0].URL, "'=1+1", string(input)}, rows[1][14:])
	require.Empty(t, rows[2][16])
}

func TestARequestThatSumeSaysHasAJobIsNeverReplaced(t *testing.T) {
	s := newStack(t, sume{ListLag: forever})
	s.Sume.Inject(sumetest.Submit, fault{Accept: true, Status: 409, Code: "job_not_completed"})
	s.Start()
	s.Enqueue("a")
	s.AwaitThat("a", "searched for in vain", func(e *store.Entry) bool { return e.DoubtChecked })
	_, err := s.Client.Replace(t.Context(), sumeq.Request{ID: "a", Input: raw(`{"model":"m","prompt":"new"}`)})
	require.ErrorIs(t, err, sumeq.ErrState)
}

func TestABatchThatIsAlwaysRefusedOrMakesNoFileNeedsAPerson(t *testing.T) {
	s := newStack(t, sume{Plan: func(_, prompt string) sumetest.Plan {
		return sumetest.Plan{Cents: 4, Result: map[string]string{"empty": `{"artifacts":[]}`}[prompt]}
	}})
	mend := refuseSends(s, "wrong", refusal(400, "invalid_request"))
	s.Enqueue("empty", inBatch("odd"))
	enqueueN(s, "wrong", 400, inBatch("b"))
	s.Start()
	awaitHolds(s, 1)
	s.Until("the batch needs a person", func() bool { return batchOf(s, "b").State == sumeq.BatchNeedsPerson })
	require.Positive(t, batchOf(s, "b").Open())
	require.NoError(t, s.Client.PauseBatch(t.Context(), "b"))
	mend()
	require.NoError(t, s.Client.CapBatch(t.Context(), "b", 0)) // so that no trial can lift the hold
	require.NoError(t, s.Client.ResumeBatch(t.Context(), "b"))
	s.Until("only the cap holds it", func() bool { holds := s.Status().Holds; return len(holds) == 1 && holds[0].Code == "cap_reached" })

	s.Await("empty", sumeq.Completed)
	require.Equal(t, sumeq.BatchNeedsPerson, batchOf(s, "odd").State)
	require.Contains(t, s.Run("sumeqctl", "download", "empty", "--to", t.TempDir()).Err, "made no file")
}

func TestAResumedBatchIsAtOnceNoLongerShownAsPaused(t *testing.T) {
	s, ctx := newStack(t, sume{}), t.Context()
	enqueueSheet(s, "prompt\ncat\n", "--batch", "b").OK(t)
	for _, step := range []struct {
		change func(context.Context, string) error
		want   request.BatchState
	}{{s.Client.PauseBatch, request.BatchPaused}, {s.Client.ResumeBatch, request.BatchHeld}} { // it has no worker
		require.NoError(t, step.change(ctx, "b"))
		b, err := s.Client.Batch(ctx, "b")
		require.NoError(t, err)
		require.Equal(t, step.want, b.State)
	}
}
