package e2e

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sumeq/sumeq"
	"github.com/sumeq/sumeq/internal/config"
	"github.com/sumeq/sumeq/internal/testing/testkit"
	"github.com/sumeq/sumeq/sumetest"
)

const (
	queuesAPI = "/dashboard/api/queues/"
	lineAPI   = queuesAPI + defaultQueue + "/groups/" + defaultGroup + "/aggregating_tasks"
)

// press clicks a row's button while the given tab is open.
func press(s *testkit.Stack, id, tab, verb string) testkit.Response {
	e := s.Entry(id)
	path := fmt.Sprintf("%s%s/%s_tasks/%s", queuesAPI, e.TaskQueue, tab, e.TaskID)
	if tab == "aggregating" {
		path = strings.Replace(path, "/aggregating_", "/groups/"+defaultGroup+"/aggregating_", 1)
	}
	if verb == "delete" {
		return s.HTTP("DELETE", path, "")
	}
	return s.HTTP("POST", path+":"+verb, "")
}

func requireRefused(t *testing.T, resp testkit.Response, reason string) {
	t.Helper()
	require.Equal(t, 409, resp.Status, resp.Body)
	require.Contains(t, resp.Body, reason)
}

func TestDashboardRowsShowWhatAPersonNeedsAndNoSignedQuery(t *testing.T) {
	s := newStack(t, sume{BareStatus: true})
	hook := newReceiver(t, nil)
	s.Sume.Inject(sumetest.Submit, refusal(404, "model_not_found"))
	s.Sume.Inject(sumetest.GetJob, fault{Status: 200, Body: `{"data":{"job":{"status":"completed",
		"result":{"artifacts":[{"url":"https://media.example/a.png?sig=TOPSECRET"}]},"usage_summary":{"final":true,"captured_usd_cents":105}}}}`})
	s.Start(allow(hook.URL))
	require.NoError(t, s.Inspector.PauseQueue("sume-callback-127.0.0.1-"+hook.URL[len("http://127.0.0.1:"):]))
	s.Enqueue("shop/1", func(r *sumeq.Request) {
		r.Input = raw(`{"model":"old-model","prompt":"like https://cdn.example/x?sig=TOPSECRET but red"}`)
	})
	s.AwaitTask("shop/1", "archived")
	s.Enqueue("done", callbackTo(hook.URL+"/TOPSECRET?token=TOPSECRET"))
	s.AwaitTask("done", "completed")

	rows := s.HTTP("GET", queuesAPI+"sume-default/archived_tasks", "").Body + s.HTTP("GET", queuesAPI+"sume-poll/completed_tasks", "").Body +
		s.HTTP("GET", queuesAPI+s.Status().Paused[0]+"/pending_tasks", "").Body
	for _, want := range []string{
		"shop/1", "old-model", "like https://cdn.example/x but red", "model_not_found", s.Sends()[0].RequestID, "Correct the input",
		"$1.05 https://media.example/a.png", "to " + hook.URL,
	} {
		require.Contains(t, rows, want)
	}
	require.NotContains(t, rows, "TOPSECRET")
	require.Contains(t, s.Entry("done").Artifacts[0].URL, "TOPSECRET", "the record has the whole URL")
}

func TestDashboardButtonsOnWaitingRequests(t *testing.T) {
	s := newStack(t, sume{})
	s.EnqueueMany("a", 6, sumeq.Default)
	s.Enqueue("later", func(r *sumeq.Request) { r.RunAt = time.Now().Add(forever) })
	require.NoError(t, s.Inspector.PauseQueue(defaultQueue))
	s.Start()

	requireRefused(t, s.HTTP("DELETE", queuesAPI+defaultQueue, ""), "needs this queue")
	requireRefused(t, press(s, "a0", "aggregating", "run"), "waiting for its turn")
	require.Equal(t, 204, press(s, "a0", "aggregating", "delete").Status)
	require.Equal(t, sumeq.Canceled, s.Entry("a0").State)
	require.Equal(t, 204, press(s, "a1", "aggregating", "archive").Status)
	require.Equal(t, sumeq.Archived, s.Entry("a1").State)
	requireRefused(t, press(s, "a1", "aggregating", "delete"), "no longer waiting in this line")
	requireRefused(t, press(s, "a2", "archived", "delete"), "no longer archived")
	requireRefused(t, s.HTTP("POST", lineAPI+":archive_all", ""), "9,999")

	batch := s.HTTP("POST", lineAPI+":batch_archive", fmt.Sprintf(`{"task_ids":[%q,"gone"]}`, s.Entry("a2").TaskID))
	require.Contains(t, batch.Body, "1 done, 1 refused")
	require.Contains(t, s.HTTP("DELETE", lineAPI+":delete_all", "").Body, `"deleted":3`)
	require.Equal(t, 204, press(s, "a2", "archived", "delete").Status)
	require.Equal(t, 200, s.HTTP("POST", queuesAPI+"sume-default/archived_tasks:run_all", "").Status)
	require.Equal(t, 204, press(s, "later", "scheduled", "run").Status)
	require.Empty(t, s.Sends(), "Pause holds")

	require.Equal(t, 204, s.HTTP("POST", queuesAPI+"sume-default:resume", "").Status)
	s.AwaitCount(sumeq.Completed, 2)
	require.Equal(t, []string{"a1", "later"}, prompts(s.Sends()))
	require.EqualValues(t, 5, s.Status().States[sumeq.Canceled])
}

func TestDashboardRunGivesFreshTriesButNeverCutsAWaitShort(t *testing.T) {
	s := newStack(t, sume{})
	busy := fault{Status: 503, Code: "overloaded", RetryAfter: "0"}
	s.Sume.Inject(sumetest.Submit, busy, busy, fault{Status: 503, Code: "overloaded", RetryAfter: "500"})
	s.Enqueue("a")
	s.Start(func(c *config.Worker) { c.MaxAttempts = 2 })
	s.AwaitTask("a", "archived")
	require.Equal(t, 204, press(s, "a", "archived", "run").Status)
	s.AwaitSends(3)
	s.AwaitTask("a", "retry")
	requireRefused(t, press(s, "a", "retry", "run"), "as long as Sume asked")

	require.Equal(t, 204, press(s, "a", "retry", "archive").Status)
	require.Equal(t, 204, press(s, "a", "archived", "run").Status)
	settle()
	require.Len(t, s.Sends(), 3, "nor does a detour through the archive")
}

func TestDashboardGuardsJobs(t *testing.T) {
	s := newStack(t, sume{Plan: func(_, prompt string) sumetest.Plan {
		if prompt == "fails" {
			return sumetest.Plan{Fail: true}
		}
		return sumetest.Plan{Time: forever}
	}})
	s.Enqueue("fails")
	s.Start()
	s.AwaitTask("fails", "archived")
	s.Sume.Update(func(c *sume) { c.PollHint = 5 * time.Minute })
	s.Enqueue("paid")
	s.AwaitTask("paid", "scheduled")
	s.Sume.Update(func(c *sume) { c.PollHint = 50 * time.Millisecond })
	requireRefused(t, press(s, "paid", "scheduled", "delete"), "is paid for")
	requireRefused(t, press(s, "paid", "scheduled", "archive"), "is paid for")
	requireRefused(t, s.HTTP("DELETE", queuesAPI+"sume-poll/scheduled_tasks:delete_all", ""), "is paid for")
	requireRefused(t, s.HTTP("POST", queuesAPI+"sume-poll/archived_tasks:run_all", ""), "buys a new one")
	require.Equal(t, "scheduled", s.TaskState(s.Entry("paid")))

	require.Equal(t, 204, press(s, "fails", "archived", "run").Status)
	s.AwaitSends(3)
	s.AwaitTask("fails", "archived")
	require.Equal(t, 204, press(s, "fails", "archived", "delete").Status)
	require.Equal(t, sumeq.Failed, s.Entry("fails").State)
}

func TestDashboardCancelOfASendInFlight(t *testing.T) {
	s := newStack(t, sume{StartDelay: forever, SubmitTime: 3 * time.Second})
	s.Enqueue("a")
	s.Start()
	s.AwaitSends(1)
	require.Equal(t, 204, press(s, "a", "active", "cancel").Status)
	s.Await("a", sumeq.Canceled)
	require.Equal(t, "canceled", s.Sume.Ledger()[0].Status)
}

func TestAClickInAQueueThatIsGoneIsRefusedAsStale(t *testing.T) {
	s := newStack(t, sume{})
	s.Start()
	requireRefused(t, s.HTTP("POST", queuesAPI+"sume-callback-gone/retry_tasks/x:run", ""), "reload the page")
}
