package e2e

import (
	"fmt"
	"html"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sumeq/sumeq"
	"github.com/sumeq/sumeq/internal/config"
	"github.com/sumeq/sumeq/internal/ops"
	"github.com/sumeq/sumeq/internal/store"
	"github.com/sumeq/sumeq/internal/testing/testkit"
	"github.com/sumeq/sumeq/sumetest"
)

var tags = regexp.MustCompile(`(\s|<[^>]*>)+`)

func textOf(reply testkit.Response) string {
	return html.UnescapeString(tags.ReplaceAllString(reply.Body, " "))
}

// shown returns the text of a page of the console.
func shown(s *testkit.Stack, path string) string {
	s.T.Helper()
	reply := s.HTTP("GET", "/console/"+path, "")
	require.Equal(s.T, 200, reply.Status, reply.Body)
	return textOf(reply)
}

// ask opens an action's question. confirm presses its button, and returns the text of the outcome.
func ask(s *testkit.Stack, action string) (question string, confirm func() string) {
	s.T.Helper()
	reply := s.HTTP("GET", "/console/actions/"+action, "")
	form := regexp.MustCompile(`method="post" action="([^"]*)">\s*<input type="hidden" name="asked_at" value="(\d+)"`).FindStringSubmatch(reply.Body)
	require.NotNil(s.T, form, reply.Body)
	return textOf(reply), func() string {
		return textOf(s.HTTP("POST", html.UnescapeString(form[1]), "asked_at="+form[2], "Content-Type", "application/x-www-form-urlencoded"))
	}
}

func TestTheOverviewSaysWhatNeedsAPersonAndAlertsLinkToIt(t *testing.T) {
	s := newMoneyStack(t, sume{BalanceCents: new(int64(5000))})
	pager := newReceiver(t, nil)
	s.Start(alertsTo(pager), fleetCap("20"), func(c *config.Worker) { c.PublicURL = "https://sumeq.example/" })
	s.Enqueue("done", inBatch("b"), byCaller("shop"))
	s.Await("done", sumeq.Completed)
	require.Regexp(t, `Nothing needs a person\..*shop 100%.*\$0\.04 of \$20\.00.*last 24 hours 1 .*last 24 hours \$0\.04 .*1 running`, textOf(s.HTTP("GET", "/", "")))

	s.Sume.Inject(sumetest.Submit, refusal(503, "provider_not_configured"))
	s.Enqueue("a/1?")
	require.Contains(t, pager.await(s, 1)[0].body, `"url":"https://sumeq.example/console/requests/a%2F1%3F"`)
	s.Sume.Update(func(c *sume) { c.Key = "another" })
	s.Enqueue("refused")
	hold := awaitHolds(s, 1)[0]
	require.Contains(t, pager.await(s, 2)[1].body, ` https://sumeq.example/console/"`)
	s.Enqueue("waits", inBatch("b"))
	awaitWaiting(s, "waits", "hold:")
	text := shown(s, "")
	for _, want := range []string{
		"A person is needed: Sume does not accept an API key and 2 requests stopped.", "key all sends with the key of", hold.RequestID, hold.Remedy,
		"archived 1 request provider_not_configured", "m · default priority All sends with one API key are held",
	} {
		require.Contains(t, text, want)
	}
	require.Contains(t, s.HTTP("GET", "/dashboard/sumeq/banner", "").Body, "holding all sends")
}

func TestARequestIsFoundByAnyOfItsNamesAndItsPageTellsItsStory(t *testing.T) {
	s := newStack(t, sume{})
	hook := newReceiver(t, func(n int, w http.ResponseWriter, _ *http.Request) {
		if n == 0 {
			w.WriteHeader(http.StatusBadGateway)
		}
	})
	const id, markup = "sku/ü 7?50% off/../x", `<script>alert("x")</script>`
	s.Sume.Inject(sumetest.Submit, fault{Status: 429, Code: "rate_limited", RetryAfter: "1", Message: markup})
	s.Start(allow(hook.URL))
	s.Enqueue(id, callbackTo(hook.URL+"/TOPSECRET"), func(r *sumeq.Request) {
		r.Labels, r.Input = map[string]string{markup: markup}, raw(fmt.Sprintf(`{"model":"m","prompt":%q}`, markup+strings.Repeat(" and more", 99)+" the end"))
	})
	e := awaitDelivery(s, id, "delivered")
	wait := e.History[0].Until.Sub(e.History[0].At) // it counts from the send, so it includes the time of the call
	require.GreaterOrEqual(t, wait, time.Second)
	seconds := fmt.Sprint(int(wait.Seconds()))
	for _, name := range []string{id, e.JobID, " " + s.Sends()[0].RequestID} {
		require.Regexp(t, `Enqueued .*Sent, and not accepted rate_limited HTTP 429 .*Not to be repeated for `+seconds+` s.*has it as the job `+e.JobID+
			` .*Ended as completed .*Callback not taken.*HTTP 502.*Callback delivered .* the end .*\$0\.04`, shown(s, "requests?q="+url.QueryEscape(name)))
	}
	require.Contains(t, shown(s, "requests?q=nothing"), "No request matches")
	require.Contains(t, shown(s, "requests?state=completed&batch=&model=m"), id)
	require.NotContains(t, shown(s, "requests?state=queued"), id)
	require.Equal(t, 400, s.HTTP("GET", "/console/requests?since=soon", "").Status)

	s.Edit(id, func(e *store.Entry) {
		e.Artifacts = append(e.Artifacts, sumeq.Artifact{Type: "image", URL: "javascript:alert(1)"})
	})
	reply := s.HTTP("GET", "/console/requests/"+url.PathEscape(id), "")
	require.Contains(t, reply.Body, `<img src="`+e.Artifacts[0].URL+`"`)
	require.NotRegexp(t, `<script>|TOPSECRET|="javascript|ZgotmplZ`, reply.Body)
	require.Regexp(t, `^default-src 'none'; script-src 'self'; style-src 'self';.* img-src 'self' https://media.sume.com `+s.Sume.URL+`;`, reply.Header.Get("Content-Security-Policy"))

	expireRecords(s)
	require.Empty(t, s.Redis.Keys(t.Context(), "sumeq:alias:*").Val())
}

func TestAnActionSaysWhatItWillTouchAndThenWhatHappened(t *testing.T) {
	s := newMoneyStack(t, sume{})
	s.Start()
	s.Enqueue("priced", inBatch("b"))
	s.Await("priced", sumeq.Completed)
	mend := refuseSends(s, "refused", refusal(400, "invalid_request"))
	enqueueN(s, "refused", 3, inBatch("b"))
	s.AwaitCount(sumeq.Archived, 3)

	question, confirm := ask(s, "redrive?code=invalid_request")
	require.Contains(t, question, "It sends 3 archived requests again, for $0.12.")
	s.Enqueue("refused later")
	s.AwaitCount(sumeq.Archived, 4)
	mend()
	require.Contains(t, confirm(), "3 requests redriven. 1 refused.")
	s.AwaitCount(sumeq.Completed, 4)
	require.Regexp(t, `Ended as archived .*Redriven .*Ended as completed`, shown(s, "requests/refused0"))

	_, confirm = ask(s, "pause?batch=b")
	require.Contains(t, confirm(), `The batch "b" is paused`)
	enqueueN(s, "waiting", 5, inBatch("b"))
	s.Run("sumeqctl", "cap", "--batch", "b", "--caller", "shop", "3").OK(t)
	question, confirm = ask(s, "cap?batch=b&usd=0.24")
	require.Contains(t, question, `An operator's cap of $3.00 for the batch "b" of the caller "shop" stays`)
	require.Contains(t, question, "a cap of $0.24. So far $0.16 is charged or in flight. It has 5 waiting requests, for $0.20.")
	confirm()
	question, confirm = ask(s, "resume?batch=b")
	require.Contains(t, question, "It lets 5 waiting requests be sent, for $0.20.")
	confirm()
	s.AwaitCount(sumeq.Completed, 6)
	awaitHolds(s, 1)
	require.Regexp(t, `b capped .*cap_reached .*6 of 9 done.*\$0\.24 of a cap of \$0\.24.*Review .*priced .*refused0 `, shown(s, "batches/b"))
	require.Regexp(t, `b capped 6 of 9 done`, shown(s, "batches"))

	question, confirm = ask(s, "cancel?batch=b")
	require.Contains(t, question, "It cancels 3 waiting requests, which would cost $0.12.")
	require.Contains(t, confirm(), "3 requests canceled at no cost.")
	require.Contains(t, s.Logs(), `"action":"cancel","on":"the batch \"b\""`)
	export := s.HTTP("GET", "/console/batches/b/export.csv", "")
	require.Equal(t, s.Run("sumeqctl", "export", "--batch", "b").OK(t), export.Body)
	require.Equal(t, "attachment; filename=b.csv", export.Header.Get("Content-Disposition"))

	require.Equal(t, 409, s.HTTP("POST", "/console/actions/cancel", "").Status, "no action takes everything by default")
	require.Equal(t, 403, s.HTTP("POST", "/console/actions/redrive?id=waiting4", "", "Sec-Fetch-Site", "cross-site").Status)
	require.Equal(t, 400, s.HTTP("GET", "/console/actions/cap?batch=b&usd=1,5", "").Status)
	s.RequireCharges(6)
}

func TestTheConsoleResendsFailedCallbacks(t *testing.T) {
	s := newStack(t, sume{})
	hook := newReceiver(t, func(n int, w http.ResponseWriter, _ *http.Request) {
		if n == 0 {
			w.WriteHeader(http.StatusGone)
		}
	})
	s.Start(allow(hook.URL))
	s.Enqueue("a", callbackTo(hook.URL))
	awaitDelivery(s, "a", "failed")
	require.Contains(t, shown(s, ""), "A person is needed: 1 callback failed.")
	_, confirm := ask(s, "resend")
	require.Contains(t, confirm(), "1 callback will be tried again.")
	awaitDelivery(s, "a", "delivered")
}

func TestOneTasksMissingDataBreaksNoPage(t *testing.T) {
	s := newRealStack(t, sume{})
	s.Sume.Inject(sumetest.Submit, refusal(400, "invalid_request"), refusal(400, "invalid_request"))
	s.Start()
	enqueueN(s, "a", 2)
	s.AwaitTask("a1", "archived")
	require.NoError(t, s.Redis.Del(t.Context(), asynqKey(defaultQueue, "t:"+s.AwaitTask("a0", "archived").ID)).Err())
	for _, path := range []string{"/dashboard/api/queues", queuesAPI + defaultQueue, queuesAPI + defaultQueue + "/archived_tasks", "/console/"} {
		require.Equal(t, 200, s.HTTP("GET", path, "").Status, path)
	}
}

func TestAQuestionGuessesNoPriceAndACancelLeavesWhatWasRedrivenSince(t *testing.T) {
	s := newMoneyStack(t, sume{Plan: failingJobs})
	s.Start()
	s.Enqueue("failed", inBatch("b"))
	s.Await("failed", sumeq.Failed)
	require.NoError(t, s.Client.PauseBatch(t.Context(), "b"))
	s.Enqueue("video", inBatch("b"), dearVideo)
	s.Enqueue("image", inBatch("b"))
	question, confirm := ask(s, "cancel?batch=b")
	require.Contains(t, question, "2 waiting requests, which would cost more than $0.04, which is the price of only 1 of them.")
	time.Sleep(2 * time.Millisecond) // records keep their times in milliseconds
	s.Redrive("failed")
	require.Contains(t, confirm(), "2 requests canceled at no cost. 1 refused.")
}

func TestTheDashboardAsksNoQuestionThatItCannotAnswer(t *testing.T) {
	s := newStack(t, sume{})
	link := s.Link()
	s.Start(through(link))
	link.Down.Store(true)
	link.Cut()
	for _, click := range []string{"archived_tasks:run_all", "archived_tasks/any:run"} {
		require.Equal(t, 503, s.HTTP("POST", "/dashboard/sumeq/ask/api/queues/sume-poll/"+click+"?method=POST", "").Status)
	}
}

func TestANarrowFilterGoesOnByItselfAndSpendIsShownAgainstTheCaps(t *testing.T) {
	s := newRealStack(t, sume{})
	testkit.Do(s, ops.AddCaller, ops.CallerInput{
		ByName: ops.ByName{Name: "shop"}, Body: ops.CallerSettings{PerMonth: &ops.Amount{USDCents: new(int64(150_000))}},
	})
	s.Start()
	s.Enqueue("oldest", byCaller("shop"))
	billed := s.AwaitThat("oldest", "billed", func(e *store.Entry) bool { return e.CostUSDCents != nil })
	month := billed.EndedAt.UTC().Format("2006-01")
	require.Regexp(t, `shop · 1 job \$0\.04 of a cap of \$1,500\.00 a month .* m 1 \$0\.04`, shown(s, "spend?month="+month))
	require.Equal(t, "month,caller,model,jobs,usd_cents,usd\n"+month+",shop,m,1,4,0.04\n",
		s.HTTP("GET", "/console/spend/export.csv?month="+month, "").Body)

	require.NoError(t, s.Inspector.PauseQueue(defaultQueue))
	s.EnqueueMany("newer", 3100, sumeq.Default)
	first := s.HTTP("GET", "/console/requests?label=no=match", "")
	require.Contains(t, textOf(first), "Looked at 3,000 requests, newest first, back to ")
	require.Equal(t, "0; url=/console/requests?further=true&label=no%3Dmatch", first.Header.Get("Refresh"))
	require.Contains(t, shown(s, "requests?further=true&label=no%3Dmatch"), "This page does not refresh itself.")
}
