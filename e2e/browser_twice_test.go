//go:build browser

package e2e

import (
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/require"

	"github.com/sumeq/sumeq"
	"github.com/sumeq/sumeq/internal/ops"
	"github.com/sumeq/sumeq/internal/testing/testkit"
)

// slowLink returns another address of the worker. There the answer to a change waits until the change has been sent
// again, and that to /arrived until a change has been made.
func slowLink(s *testkit.Stack) (address string, changes *atomic.Int64) {
	worker, err := url.Parse(s.URL)
	require.NoError(s.T, err)
	proxy, changes := httputil.NewSingleHostReverseProxy(worker), new(atomic.Int64)
	link := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		wait := func(waits func() bool) {
			for waits() && r.Context().Err() == nil {
				time.Sleep(10 * time.Millisecond)
			}
		}
		if r.URL.Path == "/arrived" {
			wait(func() bool { return changes.Load() == 0 })
			return
		} else if r.Method == http.MethodGet || strings.Contains(r.URL.Path, "/sumeq/ask/") {
			proxy.ServeHTTP(w, r)
			return
		}
		answer := httptest.NewRecorder()
		proxy.ServeHTTP(answer, r)
		changes.Add(1)
		wait(func() bool { return changes.Load() == 1 })
		maps.Copy(w.Header(), answer.Header())
		w.WriteHeader(answer.Code)
		_, _ = answer.Body.WriteTo(w)
	}))
	s.T.Cleanup(func() { link.CloseClientConnections(); link.Close() })
	return link.URL, changes
}

func TestBrowserClicksEachActionTwiceOnASlowLink(t *testing.T) {
	s, hook := newStack(t, sume{Plan: failsOrIsEmpty}), newGoneReceiver(t)
	s.Start(allow(hook.URL))
	mend := refuseSends(s, "refused", refusal(400, "invalid_request"))
	enqueueN(s, "refused", 2, inBatch("b"))
	s.Enqueue("fails", inBatch("b"))
	enqueueN(s, "unheard", 2, callbackTo(hook.URL))
	s.AwaitCount(sumeq.Archived, 2)
	s.Await("fails", sumeq.Failed)
	awaitDelivery(s, "unheard0", "failed")
	awaitDelivery(s, "unheard1", "failed")
	mend()
	enqueueN(s, "waits", 49, inBatch("many"), neverDue)
	b := openBrowser(s)
	link, changes := slowLink(s)
	audited := func() int { return len(testkit.Do(s, ops.Audit, ops.AuditInput{}).Entries) }

	for _, c := range [][2]string{
		{"pause?batch=many", `The batch "many" is paused`},
		{"cap?batch=many&usd=5", "now has a cap of $5.00."},
		{"resume?batch=many", "has ended."},
		{"cancel?batch=many", "49 requests canceled at no cost."},
		{"redrive?batch=b", "2 requests redriven."},
		{"dismiss?batch=b", "1 request dismissed."},
		{"dismiss-callback?id=unheard0", "1 callback dismissed."},
		{"resend", "1 callback will be tried again."},
	} {
		entries := audited()
		b.do(chromedp.Navigate(link + "/console/actions/" + c[0]))
		// The browser takes no command while it waits for a page, so a script makes the second click.
		b.run(`const yes = document.querySelector("main button.primary");
			fetch("/arrived").then(() => yes.click());
			setTimeout(() => yes.click())`)
		b.Until("both clicks have arrived", func() bool { return changes.Load() == 2 })
		b.see(c[1])
		require.Equal(t, entries+1, audited(), c[0])
		changes.Store(0)
	}
}

func TestBrowserClicksAHoldsResumeTwiceOnASlowLink(t *testing.T) {
	s := newStack(t, sume{})
	refuseSends(s, "wrong", refusal(400, "invalid_request"))
	s.Start()
	enqueueN(s, "wrong", 60, inBatch("b"))
	awaitBatch(s, "b", sumeq.BatchNeedsPerson)
	s.Until("no send is under way", func() bool { return s.Status().Slots.Held == 0 })
	hold := awaitHolds(s, 1)[0]
	b := openBrowser(s)
	link, changes := slowLink(s)
	b.do(chromedp.Navigate(link + "/console/actions/resume?hold=" + hold.ID))
	b.clickTwice(changes, "Yes, resume")
	b.see("1 hold lifted.")
	require.Len(t, testkit.Do(s, ops.Audit, ops.AuditInput{}).Entries, 1)
}

func TestBrowserClicksEachOfTheDashboardsButtonsTwiceOnASlowLink(t *testing.T) {
	s := newStack(t, sume{})
	s.Start()
	enqueueN(s, "later", 2, neverDue)
	rows := defaultQueue + "/scheduled_tasks/"
	first, second := s.AwaitTask("later0", "scheduled").ID, s.AwaitTask("later1", "scheduled").ID
	b := openBrowser(s)
	b.agree.Store(true)
	link, changes := slowLink(s)
	b.do(chromedp.Navigate(link + "/dashboard/queues/sume-default?status=scheduled"))
	b.until(`document.getElementById("sumeq-banner")`)
	// asynqmon disables a button while its call is under way, so a second click gets there only before that shows.
	twice := func(method, path string) string {
		t.Helper()
		changes.Store(0)
		b.run(fmt.Sprintf(`window.answers = [];
			for (const _ of [1, 2]) {
				const call = new XMLHttpRequest();
				call.open(%q, %q);
				call.onload = () => answers.push(call.status + " " + call.getResponseHeader("Sumeq-Outcome") + call.responseText);
				call.send();
			}`, method, path))
		b.until(`answers.length === 2`)
		answers := eval[[]string](b, "answers")
		require.Equal(t, answers[0], answers[1])
		return answers[0]
	}

	twice("POST", queuesAPI+rows+first+":run")
	b.see("1 request(s) will go on in turn.")
	s.Await("later0", sumeq.Completed)
	twice("POST", queuesAPI+rows+second+":archive")
	b.see("1 request(s) archived.")
	require.Equal(t, "204 null", twice("POST", queuesAPI+defaultQueue+":pause"))
	require.Equal(t, []string{defaultQueue}, s.Status().Paused)
	require.NoError(t, s.Client.PauseCaller(t.Context(), "default")) // so that no task leaves its line, even for a moment
	enqueueN(s, "lined", 3)
	for i := range 3 {
		s.AwaitTask(fmt.Sprint("lined", i), "aggregating")
	}
	require.Contains(t, twice("DELETE", lineAPI+":delete_all"), `"deleted":3`)
	b.see("3 request(s) canceled.")
	require.Equal(t, "204 null", twice("POST", queuesAPI+defaultQueue+":resume"))
	require.Empty(t, s.Status().Paused)
	s.RequireCharges(1)

	twice("DELETE", queuesAPI+defaultQueue+"/archived_tasks:delete_all")
	b.see("1 request(s) canceled.")
	b.do(chromedp.Click(chromedp.CSS(`a[href$="/servers"]`)))
	b.until(`!document.getElementById("sumeq-message")`)
}
