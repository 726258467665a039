package e2e

import (
	"encoding/csv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sumeq/sumeq"
	"github.com/sumeq/sumeq/internal/testing/testkit"
	"github.com/sumeq/sumeq/sumetest"
)

// mixedStack has a request in most states, and no worker left running.
func mixedStack(t *testing.T) *testkit.Stack {
	t.Helper()
	s := newLightStack(t, sume{Plan: func(kind, prompt string) sumetest.Plan {
		return sumetest.Plan{Cents: int64(len(kind) + len(prompt)), Fail: prompt == "failed"}
	}})
	s.Sume.Script(func(c sumetest.Call) *fault {
		if code, ok := strings.CutPrefix(c.Prompt, "archived-"); ok {
			return &fault{Status: 400, Code: code, Message: "=1+1"}
		}
		return nil
	})
	for id, team := range map[string]string{"=cmd()": "web", "done,2": "web", "done3": "ads", "failed": "ads", "archived-x": "web", "archived-y": "ads"} {
		s.Enqueue(id, func(r *sumeq.Request) { r.Batch, r.Labels = "spring", map[string]string{"team": team} })
	}
	stop := s.Start()
	s.AwaitCount(sumeq.Completed, 3)
	s.AwaitCount(sumeq.Archived, 2)
	s.Await("failed", sumeq.Failed)
	stop()
	s.Sume.Script(nil)
	s.Enqueue("waiting")
	return s
}

func listed(s *testkit.Stack, args ...string) (ids []string) {
	for line := range strings.Lines(s.Run("sumeqctl", append([]string{"list", "--json"}, args...)...).OK(s.T)) {
		ids = append(ids, testkit.Decode[sumeq.Record](s.T, line).ID)
	}
	return ids
}

func TestSumeqctlStatusGetAndList(t *testing.T) {
	s := mixedStack(t)
	status := s.Run("sumeqctl", "status").OK(t)
	for _, want := range []string{`NO WORKER`, `backlog default +1, oldest`, `Sume runs 40`, `writes +6 of 1200`, `archived +1 x`, `3 completed`} {
		require.Regexp(t, want, status)
	}
	require.Regexp(t, `needs_person\nprogress +3 of 6 done, 3 need a person(?s).*\$0\.32.*ETA`, s.Run("sumeqctl", "status", "--batch", "spring").OK(t))
	require.Contains(t, s.Run("sumeqctl", "--json", "status").OK(t), `"spend_usd_cents":32`)
	require.Regexp(t, `request_id req_\d+.*Correct the input`, s.Run("sumeqctl", "get", "archived-x").OK(t))
	require.Contains(t, s.Run("sumeqctl", "get", "done,2").OK(t), s.Sume.URL+"/media/")
	require.Equal(t, 4, s.Run("sumeqctl", "get", "unknown").Code)
	require.Equal(t, 2, s.Run("sumeqctl", "list", "--state", "done").Code)
	require.Equal(t, 3, s.Run("sumeqctl", "--redis-url", "redis://"+downLink(s), "status").Code)

	require.ElementsMatch(t, []string{"archived-x", "archived-y", "failed"}, listed(s, "--state", "archived,failed"))
	require.Equal(t, []string{"archived-y"}, listed(s, "--code", "y"))
	require.ElementsMatch(t, []string{"=cmd()", "done,2"}, listed(s, "--batch", "spring", "--label", "team=web", "--state", "completed"))
	require.Len(t, listed(s, "--since", "1h"), 7)
	require.Empty(t, listed(s, "--until", "7d"))
	require.Len(t, listed(s, "--limit", "2"), 2)
}

func downLink(s *testkit.Stack) string {
	link := s.Link()
	link.Down.Store(true)
	return link.Addr
}

func TestSumeqctlPreviewsAndAsks(t *testing.T) {
	s := mixedStack(t)
	require.Equal(t, 2, s.Run("sumeqctl", "redrive", "--yes").Code, "it needs a selection")
	for _, answer := range []string{"", "n\n"} {
		declined := s.RunWith(answer, nil, "sumeqctl", "redrive", "--all")
		require.Equal(t, 1, declined.Code)
		require.Regexp(t, `archived-x(?s).*Redrive 2 request`, declined.Err)
	}
	require.Len(t, listed(s, "--state", "archived"), 2)

	s.RunWith("y\n", nil, "sumeqctl", "redrive", "--code", "x").OK(t)
	require.JSONEq(t, `{"selected":1,"changed":1,"refused":0}`, s.Run("sumeqctl", "redrive", "--all", "--yes", "--json").OK(t))
	require.Contains(t, s.Run("sumeqctl", "redrive", "failed", "--yes").Err, "add --state failed")
	require.Contains(t, s.Run("sumeqctl", "redrive", "done3", "--yes").Err, "it is completed")
	require.Equal(t, 2, s.Run("sumeqctl", "redrive", "--state", "completed", "--yes").Code)
	require.Equal(t, sumeq.Failed, s.Entry("failed").State)
	s.Run("sumeqctl", "redrive", "--state", "failed", "--yes").OK(t)

	s.Run("sumeqctl", "cancel", "--label", "team=ads", "--yes").OK(t)
	require.ElementsMatch(t, []string{"failed", "archived-y"}, listed(s, "--state", "canceled"))
	s.Start()
	s.AwaitCount(sumeq.Completed, 5)
	s.RequireCharges(5)
}

func TestSumeqctlExportAndSpendAgreeWithTheLedger(t *testing.T) {
	s := mixedStack(t)
	rows, err := csv.NewReader(strings.NewReader(s.Run("sumeqctl", "export", "--batch", "spring").OK(t))).ReadAll()
	require.NoError(t, err)
	require.Len(t, rows, 7)
	byID := map[string][]string{}
	for _, row := range rows {
		byID[row[0]] = row
	}
	done := s.Entry("=cmd()")
	require.Equal(t, []string{
		"'=cmd()", "completed", "image", "m", "spring", done.JobID, done.Artifacts[0].URL, "11", "", "", "", `{"team":"web"}`, done.EndedAt.Format(time.RFC3339), "default",
		done.Artifacts[0].URL, "web",
	}, byID["'=cmd()"])
	require.Equal(t, []string{"x", "'=1+1"}, byID["archived-x"][8:10])
	require.Equal(t, 7, strings.Count(s.Run("sumeqctl", "export", "--format", "jsonl").OK(t), "\n"))

	_, charged := s.Sume.Charged()
	for _, by := range []string{"day", "model", "batch", "label:team"} {
		report := testkit.Decode[struct {
			Total int64 `json:"total_usd_cents"`
		}](t, s.Run("sumeqctl", "spend", "--by", by, "--json").OK(t))
		require.Equal(t, charged, report.Total, by)
	}
	require.Regexp(t, `ads +1 +10 +\$0.10\nweb +2 +22 +\$0.22\ntotal +3 +32`, s.Run("sumeqctl", "spend", "--by", "label:team").OK(t))
}

func TestSumeqctlCheckIsFreeAndNamesEachFix(t *testing.T) {
	s := newRealStack(t, sume{BalanceCents: new(int64(250))})
	require.Contains(t, s.Run("sumeqctl", "check").OK(t), "$2.50")
	require.NoError(t, s.Redis.ConfigSet(t.Context(), "maxmemory-policy", "allkeys-lru").Err())
	exit := s.RunWith("", []string{"SUME_API_KEY=sume_live_wrong", "SUMEQ_MAX_ATTEMPTS=0"}, "sumeqctl", "check")
	require.Equal(t, 1, exit.Code)
	for _, fix := range []string{"SUMEQ_MAX_ATTEMPTS: must be at least 1", "CONFIG SET maxmemory-policy noeviction", "set SUME_API_KEY"} {
		require.Contains(t, exit.Out, fix)
	}
	require.Empty(t, s.Sends())
}

func TestSumeqctlCancelCountsEachOutcomeApart(t *testing.T) {
	s := newLightStack(t, sume{Running: 1, JobTime: forever})
	stop := s.Start()
	for _, id := range []string{"running", "queued at Sume"} {
		s.Enqueue(id)
		s.Await(id, sumeq.Submitted)
	}
	s.Cancel("running")
	s.AwaitRecord("running", "too late", func(r sumeq.Record) bool { return r.Cancel == sumeq.CancelTooLate })
	stop()
	s.Enqueue("unsent")
	require.Contains(t, s.Run("sumeqctl", "cancel", "--all", "--yes").OK(t), "1 canceled, 1 requested, 1 too late, 0 refused")
	require.JSONEq(t, `{"selected":2,"changed":2,"refused":0,"canceled":0,"requested":1,"too_late":1}`,
		s.Run("sumeqctl", "cancel", "--all", "--yes", "--json").OK(t))
}

func TestSumeqctlStatusShowsTheWorkersOwnCeilings(t *testing.T) {
	s := newRealStack(t, sume{SlidingWindow: true}) // so that the first answer names the whole minute
	s.Spawn("SUMEQ_MAX_JOBS=3", "SUMEQ_MAX_WRITES_PER_MINUTE=50")
	s.Enqueue("a")
	s.Await("a", sumeq.Completed)
	require.Regexp(t, `aiming for 3;(?s).*writes +1 of 50`, s.Run("sumeqctl", "status").OK(t))
}

func TestSumeqctlSpendByTwoThingsAtOnce(t *testing.T) {
	s := mixedStack(t)
	day := s.Await("done3", sumeq.Completed).EndedAt.Format(time.DateOnly)
	require.Regexp(t, `^LABEL:TEAM +DAY +JOBS.*\nads +`+day+` +1 +10 `, s.Run("sumeqctl", "spend", "--by", "label:team,day").OK(t))
	require.Contains(t, s.Run("sumeqctl", "spend", "--by", "label:taem").Err, `no request has the label "taem"`)
	require.Equal(t, 2, s.Run("sumeqctl", "spend", "--by", "day,colour").Code)
}
