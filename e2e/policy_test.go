package e2e

import (
	"fmt"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/stretchr/testify/require"

	"github.com/sumeq/sumeq"
	"github.com/sumeq/sumeq/internal/config"
	"github.com/sumeq/sumeq/internal/store"
	"github.com/sumeq/sumeq/internal/store/queue"
	"github.com/sumeq/sumeq/internal/testing/testkit"
	"github.com/sumeq/sumeq/sumetest"
)

func TestRetryRowsResendTheSameKeyAndBytesAndNeverEarly(t *testing.T) {
	t.Parallel()
	const backoff = time.Second // the least for a first attempt
	fullWait := haste.Of(30 * time.Second)
	type row struct {
		fault   fault
		wait    time.Duration
		unknown bool
	}
	rows := map[string]row{
		"queue_full waits 30 s":     {fault{Status: 429, Code: "queue_full", RetryAfter: "1"}, fullWait, false},
		"concurrency_limit_reached": {fault{Status: 400, Code: "concurrency_limit_reached", Retryable: raw("false")}, fullWait, false},
		"dropped":                   {fault{Drop: true}, backoff, true},
		"408":                       {fault{Status: 408}, backoff, true},
		"HTML 502":                  {fault{Status: 502, Body: "<html>"}, backoff, true},
		"internal_error":            {refusal(500, "internal_error"), backoff, true},
		"1.9 s header":              {fault{Status: 429, Code: "rate_limited", RetryAfter: "1.9"}, 1900 * time.Millisecond, false},
		"header beats body":         {fault{Status: 429, Code: "rate_limited", RetryAfter: "2.5", BodyHint: raw("500")}, 2500 * time.Millisecond, false},
		"date falls to body":        {fault{Status: 429, Code: "rate_limited", RetryAfter: "Fri, 01 Jan 2100 00:00:00 GMT", BodyHint: raw("2.9")}, 2900 * time.Millisecond, false},
		"junk falls to backoff":     {fault{Status: 429, Code: "rate_limited", RetryAfter: "NaN", BodyHint: raw(`{"a":1}`)}, backoff, false},
		"bare 429":                  {fault{Status: 429, RetryAfter: "2.2"}, 2200 * time.Millisecond, false},
		"provider_submission":       {fault{Status: 502, Code: "provider_submission_failed", Retryable: raw("true")}, backoff, false},
	}
	for code := range strings.FieldsSeq("provider_capacity_exceeded overloaded database_busy deploy_draining replica_not_ready api_key_auth_unavailable") {
		rows[code] = row{fault{Status: 503, Code: code, RetryAfter: "1.9"}, 1900 * time.Millisecond, false}
	}
	for name, row := range rows {
		t.Run(name, func(t *testing.T) {
			s := newStack(t, sume{})
			s.Sume.Inject(sumetest.Submit, row.fault)
			key := s.Enqueue("a").IdempotencyKey
			s.Start()
			s.Await("a", sumeq.Completed)

			sends := s.Sends()
			require.Len(t, sends, 2)
			require.Equal(t, []string{key, key}, []string{sends[0].IdempotencyKey, sends[1].IdempotencyKey})
			require.Equal(t, sends[0].Body, sends[1].Body)
			require.GreaterOrEqual(t, sends[1].At.Sub(sends[0].At), row.wait)
			require.Equal(t, 2, s.Entry("a").Attempts)
			require.Nil(t, s.Entry("a").Error)
			require.Contains(t, s.Logs(), `"action":"retry"`)
			if !row.fault.Drop {
				require.Contains(t, s.Logs(), `"request_id":"`+sends[0].RequestID+`"`)
			}
			s.RequireCharges(1)

			// The same answer with one try allowed shows what the record says of it.
			if row.wait < fullWait {
				s := testkit.New(t, sume{})
				s.Sume.Inject(sumetest.Submit, row.fault)
				s.Enqueue("b")
				s.Start(func(c *config.Worker) { c.MaxAttempts = 1 })
				require.Equal(t, row.unknown, s.Await("b", sumeq.Archived).Error.OutcomeUnknown)
			}
		})
	}
}

func TestFixAndAlertRowsArchiveWithTheRequestID(t *testing.T) {
	t.Parallel()
	for _, row := range []struct {
		fault  fault
		action string
		hold   string
	}{
		{refusal(401, "unauthorized"), "fix", "key"},
		{refusal(402, "insufficient_funds"), "fix", "funds"},
		{refusal(403, "api_key_spend_limit_exceeded"), "fix", "funds"},
		{refusal(403, "insufficient_scope"), "fix", "forbidden"},
		{refusal(400, "invalid_request"), "fix", ""},
		{refusal(404, "model_not_found"), "fix", ""},
		{refusal(409, "idempotency_conflict"), "fix", ""},
		{refusal(413, "payload_too_large"), "fix", ""},
		{refusal(415, "unsupported_media_type"), "fix", ""},
		{refusal(422, "provider_refused"), "fix", ""},
		{refusal(503, "provider_not_configured"), "alert", ""},
		{refusal(503, "brand_new"), "alert", ""},
		{refusal(418, "teapot"), "fix", ""},
		{fault{Status: 502, Code: "provider_submission_failed", Retryable: raw("false")}, "alert", ""},
		{refusal(409, "job_not_completed"), "alert", ""}, // no job is named, and none is listed
	} {
		t.Run(fmt.Sprint(row.fault.Status, row.fault.Code), func(t *testing.T) {
			s := newStack(t, sume{})
			s.Sume.Inject(sumetest.Submit, row.fault)
			s.Enqueue("a")
			s.Start()
			e := s.Await("a", sumeq.Archived)
			var holds string
			s.Until("the dispatcher has heard of it", func() bool {
				for _, h := range s.Status().Holds {
					holds += string(h.Reason)
				}
				return holds != "" || row.hold == ""
			})
			require.Equal(t, row.hold, holds)

			requestID := s.Sends()[0].RequestID
			got := *e.Error
			got.Message = ""
			require.Equal(t, sumeq.Failure{Action: row.action, Status: row.fault.Status, Code: row.fault.Code, RequestID: requestID}, got)
			task := s.AwaitTask("a", "archived")
			require.Contains(t, task.LastErr, requestID)
			require.Contains(t, task.LastErr, row.fault.Code)
			require.Contains(t, string(task.Payload), e.IdempotencyKey)
			require.Regexp(t, `"level":"error".*"code":"`+row.fault.Code+`","request_id":"`+requestID+`".*request archived`, s.Logs())
			if row.hold != "" || row.action == "alert" {
				s.Until("a person is paged", func() bool { return strings.Contains(s.Logs(), `"alert":true`) })
			}
			settle()
			require.Len(t, s.Sends(), 1)
			require.Equal(t, row.hold != "" || row.action == "alert", strings.Contains(s.Logs(), `"alert":true`))
		})
	}
}

func TestJobErrorsOnSubmitPollAndNeverResubmit(t *testing.T) {
	t.Parallel()
	for _, code := range []string{"job_not_completed", "job_generation_already_started"} {
		for _, named := range []bool{true, false} {
			t.Run(fmt.Sprint(code, " named ", named), func(t *testing.T) {
				s := newStack(t, sume{})
				s.Sume.Inject(sumetest.Submit, fault{Accept: true, Status: 409, Code: code, NameJob: named, RetryAfter: "1.5"})
				s.Enqueue("a")
				s.Start()
				require.Equal(t, s.Await("a", sumeq.Completed).JobID, s.Sume.Ledger()[0].ID)
				require.Len(t, s.Sends(), 1)
				lists := s.Sume.Calls(sumetest.List)
				require.Equal(t, !named, lists[len(lists)-1].At.After(s.Sends()[0].At), "its job is looked for")
				require.GreaterOrEqual(t, s.Sume.Calls(sumetest.Status)[0].At.Sub(s.Sends()[0].At), 1500*time.Millisecond)
			})
		}
	}
}

func TestAnUnreadableReplyToAnAcceptedJobIsPaidOnce(t *testing.T) {
	t.Parallel()
	for name, f := range map[string]fault{
		"lost":     {Accept: true, Drop: true},
		"cut":      {Accept: true, Cut: true},
		"empty":    {Accept: true, Status: 200},
		"HTML 200": {Accept: true, Status: 200, Body: "<html>ok</html>"},
		"HTML 504": {Accept: true, Status: 504, Body: "<html>timeout</html>"},
		"no job":   {Accept: true, Status: 202, Body: `{"data":{}}`},
	} {
		t.Run(name, func(t *testing.T) {
			s := newStack(t, sume{Replay200: len(name)%2 == 0})
			s.Enqueue("warm") // so that the fault meets a reused connection, on which net/http would resend by itself
			s.Start()
			s.Await("warm", sumeq.Completed)
			s.Sume.Inject(sumetest.Submit, f)
			s.Enqueue("a")
			e := s.Await("a", sumeq.Completed)
			sends := 2
			if f.Drop || f.Status == 504 { // Sume may still be at work, so the job list is asked first
				sends = 1
			}
			require.Equal(t, sends, e.Attempts)
			require.Len(t, s.Sends(), 1+sends)
			require.Len(t, e.Artifacts, 1)
			s.RequireCharges(2)
		})
	}
}

func TestTriesHaveAHardLimit(t *testing.T) {
	s := newStack(t, sume{})
	s.Start()
	awaitFirstSearch(s)
	s.Sume.Script(func(sumetest.Call) *fault { return &fault{Status: 503, Code: "overloaded", RetryAfter: "0"} })
	s.Enqueue("a")
	e := s.Await("a", sumeq.Archived)
	require.Len(t, s.Sends(), 8)
	require.Equal(t, s.Sends()[7].RequestID, e.Error.RequestID)
	require.Contains(t, s.AwaitTask("a", "archived").LastErr, "out of tries")
}

func TestAFullQueueHasItsOwnLimit(t *testing.T) {
	t.Parallel()
	for before, want := range map[int]sumeq.State{58: sumeq.Queued, 59: sumeq.Archived} {
		s := testkit.New(t, sume{})
		s.Sume.Inject(sumetest.Submit, refusal(429, "queue_full"))
		s.Enqueue("a")
		s.Edit("a", func(e *store.Entry) { e.Attempts, e.FullAttempts = before, before })
		s.Start()
		require.Equal(t, want, s.AwaitThat("a", "refused", hasError).State)
	}
}

func TestAWaitingRetryShowsInAsynqAndIgnoresRun(t *testing.T) {
	s := newStack(t, sume{})
	s.Sume.Inject(sumetest.Submit, fault{Status: 503, Code: "overloaded", RetryAfter: "90.5"})
	s.Enqueue("a")
	s.Start()
	task := s.AwaitTask("a", "retry")
	wait := task.NextProcessAt.Sub(s.Sends()[0].At)
	require.True(t, wait > 89500*time.Millisecond && wait < 100*time.Second, "RetryDelayFunc gave %s, after asynq rounded it down", wait)

	require.NoError(t, s.Inspector.RunTask(task.Queue, task.ID))
	s.Until("it has run", func() bool {
		info, err := s.Inspector.GetTaskInfo(task.Queue, task.ID)
		return err == nil && info.Retried > task.Retried
	})
	require.WithinDuration(t, task.NextProcessAt, s.AwaitTask("a", "retry").NextProcessAt, time.Second)
	require.Len(t, s.Sends(), 1)
}

func TestSumeBeingUnreachableIsRetriedAndLeavesNoDoubt(t *testing.T) {
	s := newStack(t, sume{})
	s.Start()
	awaitFirstSearch(s)
	s.Sume.Close()
	s.Enqueue("a")
	e := s.AwaitThat("a", "refused", hasError)
	require.Equal(t, sumeq.Failure{Action: "retry", Code: "unreachable", Message: e.Error.Message}, *e.Error)
	s.Cancel("a")
	s.Await("a", sumeq.Canceled)
}

func TestAnyErrorTextStillArchives(t *testing.T) {
	t.Parallel()
	for name, message := range map[string]string{
		"long":    "x" + strings.Repeat("é世", 50_000),
		"invalid": "broken \xff\xc3 bytes \x00\x1b[2J",
		"secrets": "cannot fetch https://cdn.example/a.png?sig=TOPSECRET with " + sumetest.DefaultKey,
	} {
		t.Run(name, func(t *testing.T) {
			s := newStack(t, sume{})
			s.Sume.Inject(sumetest.Submit, fault{Status: 400, Body: `{"error":{"code":"invalid_request","message":"` +
				strings.NewReplacer("\x00", `\u0000`, "\x1b", `\u001b`).Replace(message) + `"}}`})
			s.Enqueue("a")
			s.Start()
			shown := s.AwaitTask("a", "archived").LastErr + s.Logs() + s.Entry("a").Error.Message
			require.True(t, utf8.ValidString(shown))
			require.Contains(t, shown, "invalid_request")
			require.Less(t, len(shown), 10_000)
			for _, secret := range []string{"TOPSECRET", sumetest.DefaultKey, "\x1b"} {
				require.NotContains(t, shown, secret)
			}
		})
	}
}

func TestPollsFollowTheHintAndSurviveReadErrors(t *testing.T) {
	s := newStack(t, sume{JobTime: 300 * time.Millisecond, PollHint: 700 * time.Millisecond, BareStatus: true})
	s.Sume.Inject(sumetest.Status,
		fault{Status: 409, Code: "job_not_completed", RetryAfter: "1.2"}, refusal(409, "job_generation_already_started"),
		fault{Status: 404, Code: "job_not_found", RetryAfter: "0"})
	for range 10 { // more than the tries of a submit, and after the job has completed
		s.Sume.Inject(sumetest.GetJob, fault{Status: 500, Code: "internal_error", RetryAfter: "0"}, fault{Status: 200, Body: "<html>", RetryAfter: "0"})
	}
	s.Enqueue("a")
	s.Start()
	e := s.Await("a", sumeq.Completed)
	require.Equal(t, 1, e.Attempts)
	require.Nil(t, e.Error)
	require.EqualValues(t, 4, *e.CostUSDCents)
	require.Contains(t, string(e.Artifacts[0].Raw), `"checksum_sha256":`)

	polls := s.Sume.Calls(sumetest.Status)
	require.GreaterOrEqual(t, polls[0].At.Sub(s.Sends()[0].At), 700*time.Millisecond)
	require.GreaterOrEqual(t, polls[1].At.Sub(polls[0].At), 1200*time.Millisecond)
	require.GreaterOrEqual(t, polls[2].At.Sub(polls[1].At), 5*time.Second)
	task := s.AwaitTask("a", "completed")
	require.Equal(t, queue.Poll, task.Queue)
	require.Equal(t, "$0.04 "+e.Artifacts[0].URL, string(task.Result))
}

func TestAJobWithNoResultInItIsReadFromResult(t *testing.T) {
	s := newStack(t, sume{BareStatus: true})
	s.Sume.Inject(sumetest.GetJob, fault{Status: 200, Body: `{"data":{"job":{"status":"completed","usage_summary":{"final":true,"captured_credits":3}}}}`})
	s.Enqueue("a")
	s.Start()
	e := s.Await("a", sumeq.Completed)
	require.Len(t, e.Artifacts, 1)
	require.Nil(t, e.CostUSDCents, "credits have no published rate")
	s.AwaitTask("a", "completed")
}

func TestTheCostIsNullUntilFinal(t *testing.T) {
	s := newStack(t, sume{CostDelay: forever})
	s.Enqueue("a")
	s.Start()
	require.Nil(t, s.Await("a", sumeq.Completed).CostUSDCents)
	require.Zero(t, s.Status().Slots.Held)
	s.Sume.Inject(sumetest.GetJob, fault{Status: 404, Code: "job_not_found", RetryAfter: "0"})
	s.Sume.Update(func(c *sume) { c.CostDelay = 0 })
	e := s.AwaitThat("a", "priced", func(e *store.Entry) bool { return e.CostUSDCents != nil })
	require.Equal(t, sumeq.Completed, e.State)
	require.EqualValues(t, 4, s.Status().SpendUSDCents)
}

func failingJobs(string, string) sumetest.Plan { return sumetest.Plan{Cents: 4, Fail: true} }

func TestAFailedJobArchivesItsPollTask(t *testing.T) {
	s := newStack(t, sume{Plan: failingJobs})
	s.Enqueue("a")
	s.Start()
	require.Zero(t, *s.Await("a", sumeq.Failed).CostUSDCents)
	task := s.AwaitTask("a", "archived")
	require.Equal(t, queue.Poll, task.Queue)
	require.Contains(t, task.LastErr, "content_policy_rejected")
	require.Contains(t, task.LastErr, "request_id req_")
	require.Len(t, s.Sends(), 1)
}

func TestA404ThatPersistsIsArchivedAndARedriveOnlyPolls(t *testing.T) {
	s := newStack(t, sume{JobTime: time.Millisecond})
	for range 5 {
		s.Sume.Inject(sumetest.Status, fault{Status: 404, Code: "job_not_found", RetryAfter: "0"})
	}
	s.Enqueue("a")
	s.Start()
	require.Equal(t, "job_not_found", s.Await("a", sumeq.Archived).Error.Code)
	require.Zero(t, s.Status().Slots.Held)
	s.Redrive("a")
	s.Await("a", sumeq.Completed)
	require.Len(t, s.Sends(), 1)
}

func TestExtraKindsComeFromTheWorkersRoutes(t *testing.T) {
	s := newStack(t, sume{})
	music := func(r *sumeq.Request) { r.Kind = "music" }
	stop := s.Start(func(c *config.Worker) { c.Routes = "music=/v1/music-router/generate" })
	s.Enqueue("a", music)
	s.Await("a", sumeq.Completed)
	require.Equal(t, "music", s.Sends()[0].Kind)

	stop()
	s.Enqueue("b", music)
	s.Start()
	s.Start()
	s.Enqueue("image")
	s.Await("image", sumeq.Completed)
	awaitWaiting(s, "b", `no running worker has the kind "music"`)

	// In a rolling deploy, the old replicas leave the kind to the new one.
	s.Start(func(c *config.Worker) { c.Routes = "music=/v1/music-router/generate" })
	require.Equal(t, 1, s.Await("b", sumeq.Completed).Attempts)
}
