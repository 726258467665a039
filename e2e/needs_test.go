package e2e

import (
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sumeq/sumeq"
	"github.com/sumeq/sumeq/internal/admission"
	"github.com/sumeq/sumeq/internal/ops"
	"github.com/sumeq/sumeq/internal/testing/testkit"
	"github.com/sumeq/sumeq/request"
	"github.com/sumeq/sumeq/sumetest"
)

// awaitNeeds waits until the API says this sentence, and checks that the overview, sumeqctl and the metrics then do.
func awaitNeeds(s *testkit.Stack, sentence string) {
	s.T.Helper()
	var needs sumeq.Needs
	s.Until(sentence, func() bool {
		needs = testkit.Decode[struct{ Needs sumeq.Needs }](s.T, s.HTTP("GET", "/v1/status", "").Body).Needs
		return needs.String() == sentence
	})
	require.Contains(s.T, shown(s, ""), sentence)
	require.Contains(s.T, s.Run("sumeqctl", "status").OK(s.T), sentence)
	scraped := s.HTTP("GET", "/metrics", "").Body
	for _, reason := range []request.NeedReason{"key", "cap", request.NeedFailed, request.NeedFlawed, request.NeedCallback} {
		require.Contains(s.T, scraped, fmt.Sprintf("sumeq_needs_person{reason=%q} %d\n", reason, needs.Count(reason)))
	}
}

// failsOrIsEmpty makes the job of the prompt "fails" fail, and that of "empty" end with no file.
func failsOrIsEmpty(_, prompt string) sumetest.Plan {
	return sumetest.Plan{Cents: 4, Fail: prompt == "fails", Result: map[string]string{"empty": `{"artifacts":[]}`}[prompt]}
}

func newGoneReceiver(t *testing.T) *receiver {
	return newReceiver(t, func(_ int, w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusGone) })
}

func TestEveryPlaceSaysTheSameOfWhatNeedsAPerson(t *testing.T) {
	s, hook := newStack(t, sume{Plan: failsOrIsEmpty}), newGoneReceiver(t)
	s.Start(allow(hook.URL))
	s.Enqueue("fails", inBatch("b"))
	s.Enqueue("empty", inBatch("b"), byCaller("stranger"))
	s.Enqueue("unheard", callbackTo(hook.URL))
	awaitNeeds(s, "A person is needed: 1 job failed, 1 charged job may lack its file and 1 callback failed.")
	require.Contains(t, shown(s, "batches/b"), "A person is needed: 1 job failed and 1 charged job may lack its file.")
	require.Equal(t, sumeq.BatchNeedsPerson, batchOf(s, "b").State)
	require.Equal(t, []string{"fails", "empty"}, listed(s, "--needs-person"))
	require.Contains(t, shown(s, "requests?callback_failed=true"), "unheard")
	s.AwaitRecord("empty", "billed", func(r sumeq.Record) bool { return r.CostUSDCents != nil })
	require.Contains(t, shown(s, ""), "Callers that are not registered $0.04 today")

	s.Run("sumeqctl", "dismiss", "--batch", "b", "--yes").OK(t)
	_, confirm := ask(s, "dismiss-callback")
	require.Contains(t, confirm(), "1 callback dismissed.")
	awaitNeeds(s, "Nothing needs a person.")
	require.Equal(t, sumeq.BatchDone, batchOf(s, "b").State)
	s.Redrive("fails")
	awaitNeeds(s, "A person is needed: 1 job failed.")

	s.Sume.Update(func(c *sume) { c.Key = "another" }) // while nothing waits
	awaitNeeds(s, "A person is needed: Sume does not accept an API key and 1 job failed.")
	require.Contains(t, s.HTTP("GET", "/dashboard/sumeq/banner", "").Body, "SUME_API_KEY")
}

func TestAFlawedRequestOfAnEarlierReleaseNeedsAPersonToo(t *testing.T) {
	s := newStack(t, sume{Plan: failsOrIsEmpty})
	stop := s.Start()
	s.Enqueue("empty")
	s.AwaitTask("empty", "completed")
	stop()
	indexes := []string{"sumeq:index:flawed", "sumeq:index:trouble:completed:default", "sumeq:needs-indexed"}
	require.EqualValues(t, 3, s.Redis.Del(t.Context(), indexes...).Val())
	s.Start()
	s.Until("it is found", func() bool { return s.Status().Needs.Count(request.NeedFlawed) == 1 })
	require.Equal(t, []string{"empty"}, listed(s, "--needs-person", "--caller", "default"))
}

func TestABatchIsNotRunningWhileItWaitsForAWorkerOrItsTimeOrAtOneOfManyCaps(t *testing.T) {
	s := newMoneyStack(t, sume{})
	s.Enqueue("later", inBatch("later"), func(r *sumeq.Request) { r.RunAt = time.Now().Add(forever) })
	story := func() string { b := batchOf(s, "later"); return fmt.Sprint(b.State, " ", b.Waiting, " ", b.Needs) }
	require.Regexp(t, `^held no_worker: .* A person is needed: no worker is running.$`, story())
	const many = 103 // more than the dispatcher lists
	for i := range many {
		require.NoError(t, s.Client.CapBatch(t.Context(), fmt.Sprint("b", i), 1))
		s.Enqueue(fmt.Sprint("r", i), inBatch(fmt.Sprint("b", i)))
	}
	s.Start()
	for i := range many {
		awaitBatch(s, fmt.Sprint("b", i), sumeq.BatchCapped)
	}
	require.Regexp(t, `^held run_at: .* Nothing needs a person.$`, story())
	require.Contains(t, s.HTTP("GET", "/metrics", "").Body, `sumeq_backlog_waiting{priority="default",reason="cap"} 1`)
	require.NotRegexp(t, "`|sumeqctl", shown(s, "batches/b0"))
}

func TestResumeLiftsOnlyItsOwnHoldAndAPausedCallerOffersIt(t *testing.T) {
	s := newStack(t, sume{})
	refuseSends(s, "wrong", refusal(400, "invalid_request"))
	s.Start()
	for _, batch := range []string{"a", "b"} {
		enqueueN(s, "wrong"+batch, 60, inBatch(batch))
		awaitBatch(s, batch, sumeq.BatchNeedsPerson)
	}
	s.Run("sumeqctl", "pause", "--caller", "default").OK(t)
	require.NotContains(t, shown(s, ""), "Pause…")
	require.NotContains(t, s.HTTP("GET", "/console/batches/a", "").Body, `id="resume"`, "the batch has no pause of its own")
	s.Until("no send is under way", func() bool { return s.Status().Slots.Held == 0 })
	holds := awaitHolds(s, 2)
	require.Contains(t, s.HTTP("GET", "/console/", "").Body, "actions/resume?hold="+holds[0].ID)
	_, confirm := ask(s, "resume?hold="+holds[0].ID)
	require.Contains(t, confirm(), "1 hold lifted.")
	left := awaitHolds(s, 1)[0]
	require.Equal(t, holds[1].ID, left.ID)
	require.Equal(t, admission.Rejected, left.Reason)
	require.Contains(t, confirm(), "1 hold lifted.")
}

// askDashboard puts the question of a click. confirm makes the click.
func askDashboard(s *testkit.Stack, method, path string) (question string, confirm func() testkit.Response) {
	asked := s.HTTP("POST", "/dashboard/sumeq/ask/api/queues/"+path+"?method="+method, "")
	return asked.Body, func() testkit.Response {
		return s.HTTP(method, queuesAPI+path, "", "Sumeq-Asked-At", asked.Header.Get("Sumeq-Asked-At"))
	}
}

func TestAClickInTheDashboardTakesWhatItAskedAboutAndSaysWhatCameOfIt(t *testing.T) {
	s := newStack(t, sume{})
	mend := refuseSends(s, "stopped", refusal(400, "invalid_request"))
	s.Start()
	stop := func(ids ...string) {
		for _, id := range ids {
			s.Enqueue(id)
			s.AwaitTask(id, "archived")
		}
	}
	stop("stopped1", "stopped2")
	question, confirm := askDashboard(s, "POST", "sume-default/archived_tasks:run_all")
	require.Contains(t, question, "Run 2 task(s)")
	stop("stopped3")
	mend()
	for range 2 {
		require.Contains(t, confirm().Body, "2 done, 1 refused. 2 request(s) will go on in turn.")
	}
	s.AwaitCount(sumeq.Completed, 2)

	s.Run("sumeqctl", "pause", "--caller", "default").OK(t)
	s.Enqueue("spring", inBatch("Весна"))
	s.Enqueue("autumn", inBatch("Осень"))
	s.AwaitTask("spring", "aggregating")
	line := "sume-default/groups/" + url.PathEscape(s.Entry("spring").TaskGroup) + "/aggregating_tasks"
	require.Contains(t, s.HTTP("GET", queuesAPI+line, "").Body, "spring")
	question, confirm = askDashboard(s, "DELETE", line+":delete_all")
	require.Contains(t, question, "delete 1 task(s)")
	s.Enqueue("newer", inBatch("Весна"))
	require.Contains(t, confirm().Body, "1 request(s) canceled.")
	require.Equal(t, []string{"spring"}, listed(s, "--state", "canceled"))

	s.Enqueue("later", func(r *sumeq.Request) { r.RunAt = time.Now().Add(forever) })
	s.AwaitTask("later", "scheduled")
	archived := press(s, "later", "scheduled", "archive")
	require.Equal(t, 204, archived.Status, archived.Body)
	require.Contains(t, s.HTTP("GET", queuesAPI+"sume-default/archived_tasks", "").Body, "an operator archived its task")
	require.Contains(t, press(s, "later", "archived", "run").Header.Get("Sumeq-Outcome"), "run_at")
}

func TestATeamIsToldOfItsOwnNeedsAndWaitsAndOfNobodyElses(t *testing.T) {
	s, hook := newMoneyStack(t, sume{Plan: failsOrIsEmpty}), newGoneReceiver(t)
	shop, other := addCaller(s, "shop"), addCaller(s, "other")
	s.Start(withBothTokens, allow(hook.URL))
	await := func(token, needs string, waiting ...string) {
		t.Helper()
		s.Until(fmt.Sprint(needs, waiting), func() bool {
			me := testkit.Decode[ops.Identity](t, as(s, token, "GET", "/v1/me", "").Body)
			return me.Needs.String() == needs && slices.Equal(me.Waiting, waiting)
		})
		page := textOf(as(s, token, "GET", "/console/", ""))
		require.Contains(t, page, needs)
		for _, why := range waiting {
			_, words, _ := strings.Cut(why, ": ")
			require.Contains(t, page, words[1:]) // it starts with a capital
		}
	}
	awaitWait := func(id, kind string) (why string) {
		s.Until(id+" waits for a "+kind, func() bool {
			r, err := s.Client.Get(t.Context(), id)
			why = r.Waiting
			return err == nil && strings.HasPrefix(why, kind)
		})
		return why
	}
	const calm = "Nothing needs a person."

	s.Enqueue("fails", byCaller("shop"))
	s.Enqueue("empty", byCaller("shop"))
	s.Enqueue("unheard", byCaller("shop"), inBatch("b"), callbackTo(hook.URL))
	s.Enqueue("fine", byCaller("other"), inBatch("b"))
	const troubles = "A person is needed: 1 job failed, 1 charged job may lack its file and 1 callback failed."
	await(shop, troubles)
	s.Await("fine", sumeq.Completed)
	await(other, calm)
	me := s.RunWith("", []string{"SUMEQ_URL=" + s.URL, "SUMEQ_TOKEN=" + shop}, "sumeqctl", "me").OK(t)
	require.Contains(t, me, troubles)
	require.Contains(t, textOf(as(s, shop, "GET", "/console/batches/b", "")), "A person is needed: 1 callback failed.")
	require.NotContains(t, textOf(as(s, other, "GET", "/console/batches/b", "")), "callback")
	require.Equal(t, "A person is needed: 1 callback failed.", batchOf(s, "b").Needs.String())
	require.Equal(t, []string{"fails", "empty"}, listed(s, "--needs-person", "--caller", "shop"))
	require.Contains(t, textOf(as(s, shop, "GET", "/console/actions/resend", "")), "It tries 1 failed callback again")
	require.NotContains(t, as(s, other, "GET", "/console/requests?callback_failed=true&batch=b", "").Body, "unheard")

	s.Run("sumeqctl", "dismiss", "--caller", "shop", "--yes").OK(t)
	require.Contains(t, textOf(as(s, shop, "POST", "/console/actions/dismiss-callback", "")), "1 callback dismissed.")
	await(shop, calm)

	require.NoError(t, s.Client.CapBatch(t.Context(), "tight", 0))
	s.Enqueue("dear", byCaller("shop"), inBatch("tight"))
	await(shop, "A person is needed: work waits at a cap.", awaitWait("dear", "cap"))
	await(other, calm)

	require.NoError(t, s.Client.PauseCaller(t.Context(), "shop"))
	await(shop, calm, "paused: "+admission.Account{Caller: "shop"}.String()+" is paused")
	require.Equal(t, sumeq.BatchDone, batchOf(s, "b").State, "a pause holds nothing of a finished batch")

	s.Sume.Update(func(c *sume) { c.Key = "another" })
	s.Until("the key is held", func() bool { return s.Status().Needs.Count("key") == 1 })
	s.Enqueue("held", byCaller("other"))
	await(other, "A person is needed: Sume does not accept an API key.", awaitWait("held", "hold"))
}

func TestAResumeOrACapLeavesWhatWasSetAfterItsQuestion(t *testing.T) {
	s, ctx := newMoneyStack(t, sume{}), t.Context()
	addCaller(s, "shop")
	s.Start()
	s.Enqueue("later", inBatch("b"), byCaller("shop"), func(r *sumeq.Request) { r.RunAt = time.Now().Add(forever) })
	const refused = "have changed since the question"

	require.NoError(t, s.Client.PauseBatch(ctx, "b"))
	_, confirm := ask(s, "resume?batch=b")
	s.Run("sumeqctl", "pause", "--batch", "b", "--caller", "shop").OK(t)
	require.Contains(t, confirm(), refused)
	require.Len(t, s.Status().Pauses, 2)
	_, confirm = ask(s, "resume?batch=b")
	require.Contains(t, confirm(), "has ended")
	require.Empty(t, s.Status().Pauses)

	_, confirm = ask(s, "cap?batch=b&usd=50")
	require.NoError(t, s.Client.CapBatch(ctx, "b", 100))
	require.Contains(t, confirm(), refused)
	require.EqualValues(t, 100, batchOf(s, "b").Cap.USDCents)
}

func TestAClickAfterOneThatWasCutOffSaysThatItsCountIsAPart(t *testing.T) {
	s := newStack(t, sume{})
	s.Start()
	enqueueN(s, "later", 2, func(r *sumeq.Request) { r.RunAt = time.Now().Add(forever) })
	s.AwaitTask("later0", "scheduled")
	s.AwaitTask("later1", "scheduled")
	_, confirm := askDashboard(s, "DELETE", "sume-default/scheduled_tasks:delete_all")
	require.NotContains(t, confirm().Body, "cut off")
	key := s.Redis.Keys(t.Context(), "sumeq:outcomes:*").Val()[0]
	field := s.Redis.HKeys(t.Context(), key).Val()[0]
	require.NoError(t, s.Redis.HSet(t.Context(), key, field, "busy 0").Err()) // as a worker leaves it that dies meanwhile
	require.Contains(t, confirm().Body, "An earlier try was cut off")
}
