package e2e

import (
	"encoding/csv"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sumeq/sumeq"
	"github.com/sumeq/sumeq/internal/config"
	"github.com/sumeq/sumeq/internal/testing/testkit"
	"github.com/sumeq/sumeq/sumetest"
)

func TestAJobThatEndsOddlyIsBookedExplainedAndAlertedOnce(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		plan       sumetest.Plan
		code, kept string
	}{
		"a null result": {sumetest.Plan{Result: "null"}, "no_result", ""},
		"no artifacts":  {sumetest.Plan{Result: `{"artifacts":[],"text":"a caption"}`}, "no_artifacts", `"result":{"text":"a caption"}`},
		"only a poster": {sumetest.Plan{Result: `{"artifacts":[{"type":"image","url":"https://m.example/p","stage":"poster"}]}`}, "no_artifacts", "m.example/p"},
		"a new state":   {sumetest.Plan{State: "delivered"}, "unknown_job_state", "image.png"},
	} {
		for _, bare := range []bool{false, true} {
			t.Run(fmt.Sprint(name, ", bare status ", bare), func(t *testing.T) {
				c := c
				c.plan.Cents = 7
				s := newStack(t, sume{BareStatus: bare, CostDelay: time.Second, Plan: func(string, string) sumetest.Plan { return c.plan }})
				pager := newReceiver(t, nil)
				s.Start(func(c *config.Worker) { c.AlertURL = pager.URL })
				s.EnqueueMany("a", 3, sumeq.Default)
				s.Until("all is booked", func() bool { return s.Status().SpendUSDCents == 21 })

				rec := s.Await("a0", sumeq.Completed)
				require.NotNil(t, rec.Error)
				require.Equal(t, c.code, rec.Error.Code)
				require.Contains(t, s.HTTP("GET", "/v1/requests/a0", "").Body, c.kept)
				requireAlerts(s, pager, "alert")
				require.Zero(t, s.Status().Slots.Held)
				require.Equal(t, 5, s.Run("enqueue", "--id", "a0", "--kind", "image", "--model", "m", "--prompt", "a0", "--wait").Code)
			})
		}
	}
}

func TestA4xxThatThePolicyDoesNotNameIsTheRequestsOwnFault(t *testing.T) {
	s := newStack(t, sume{})
	for range 12 {
		s.Sume.Inject(sumetest.Submit, refusal(410, "draft_expired"))
	}
	s.EnqueueMany("draft", 12, sumeq.Default)
	s.Start()
	require.Equal(t, "fix", s.Await("draft0", sumeq.Archived).Error.Action)
	s.AwaitCount(sumeq.Archived, 12)
	require.Empty(t, s.Status().Holds)
	s.Enqueue("healthy")
	s.Await("healthy", sumeq.Completed)
	require.NotContains(t, s.Logs(), `"alert":true`)
}

func TestAFailedJobInsideAnErrorDecidesWhetherToRetry(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		envelope, job string
		want          sumeq.State
		sends         int
	}{
		"the job is final":       {"", "false", sumeq.Archived, 1},
		"the envelope says null": {"null", "false", sumeq.Archived, 1},
		"the job is retryable":   {"", "true", sumeq.Completed, 2},
		"the envelope decides":   {"true", "false", sumeq.Completed, 2},
	} {
		t.Run(name, func(t *testing.T) {
			s := newStack(t, sume{})
			f := fault{Status: 502, Code: "provider_submission_failed", Details: raw(`{"job":{"id":"job_1","status":"failed","error":{"retryable":` + c.job + `}}}`)}
			if c.envelope != "" {
				f.Retryable = raw(c.envelope)
			}
			s.Sume.Inject(sumetest.Submit, f)
			s.Enqueue("a")
			s.Start()
			require.Equal(t, c.want, s.AwaitRecord("a", "ended", func(r sumeq.Record) bool { return r.State.Ended() }).State)
			require.Len(t, s.Sends(), c.sends)
		})
	}
}

// exportedURLs returns the urls column of the only request.
func exportedURLs(s *testkit.Stack) string {
	rows, err := csv.NewReader(strings.NewReader(s.Run("sumeqctl", "export").OK(s.T))).ReadAll()
	require.NoError(s.T, err)
	return rows[1][slices.Index(rows[0], "urls")]
}

func TestAPosterIsKeptInTheRecordAndLeftOutOfExports(t *testing.T) {
	t.Parallel()
	for name, result := range map[string]string{
		"with its stage": "",
		"with no stage":  `{"artifacts":[{"type":"image","url":"https://m.example/poster.jpg"},{"type":"video","url":"https://m.example/video.mp4"}]}`,
	} {
		t.Run(name, func(t *testing.T) {
			s := newStack(t, sume{Posters: true, Plan: func(string, string) sumetest.Plan { return sumetest.Plan{Result: result} }})
			s.Enqueue("a", asVideo)
			s.Start()
			require.Len(t, s.Await("a", sumeq.Completed).Artifacts, 2)
			require.Equal(t, result == "", strings.Contains(s.HTTP("GET", "/v1/requests/a", "").Body, `"stage":"poster"`))
			require.Regexp(t, `^\S+/video.mp4$`, exportedURLs(s))
			require.Len(t, testkit.Decode[sumeq.Record](t, s.Run("sumeqctl", "export", "--json").OK(t)).Artifacts, 1)
		})
	}
}

func TestAnEscapeCodeFromSumeNeverReachesATerminal(t *testing.T) {
	const result = `{"artifacts":[{"type":"image","url":"https://m.example/a\u001b[2J\u009b b.png"}]}`
	s := newStack(t, sume{Plan: func(string, string) sumetest.Plan { return sumetest.Plan{Result: result} }})
	s.Enqueue("a")
	s.Start()
	s.Await("a", sumeq.Completed)
	require.Equal(t, "https://m.example/a%1B[2J%C2%9B%20b.png", exportedURLs(s))
	for _, args := range [][]string{{"get", "a"}, {"get", "a", "--json"}, {"export", "--json"}, {"list"}} {
		require.NotRegexp(t, "[\x1b\u009b]", s.Run("sumeqctl", args...).OK(t), args)
	}
}
