//go:build browser

package e2e

import (
	"archive/zip"
	"bytes"
	"fmt"
	"image"
	"image/png"
	"maps"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	cdpbrowser "github.com/chromedp/cdproto/browser"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"github.com/stretchr/testify/require"

	"github.com/sumeq/sumeq"
	"github.com/sumeq/sumeq/internal/ops"
	"github.com/sumeq/sumeq/internal/store"
	"github.com/sumeq/sumeq/internal/testing/testkit"
)

func (b *browser) signIn(token string) {
	b.T.Helper()
	b.open("sign-in")
	b.do(chromedp.SendKeys(chromedp.CSS(`input[name="token"]`), token+"\r"))
	b.until(`location.pathname != "/console/sign-in" && document.readyState == "complete"`)
}

// uploadPhoto uploads a picture of a width, and returns its reference.
func uploadPhoto(s *testkit.Stack, token string, width int) string {
	s.T.Helper()
	var photo bytes.Buffer
	require.NoError(s.T, png.Encode(&photo, image.NewGray(image.Rect(0, 0, width, width))))
	return testkit.Decode[ops.File](s.T, as(s, token, "POST", "/v1/files", photo.String()).Body).Ref
}

func fromPhoto(prompt, photo string) func(*sumeq.Request) {
	return func(r *sumeq.Request) {
		r.Input = raw(fmt.Sprintf(`{"model":"m","prompt":%q,"image_urls":[%q]}`, prompt, photo))
	}
}

// A crawled page is all that came back for one address.
type crawled struct {
	Status  int
	Text    string
	Buttons []string
}

// crawl follows every link of the console from some addresses on, with the browser's cookie.
// It sends the forms that only ask, too.
func (b *browser) crawl(from ...string) map[string]crawled {
	b.T.Helper()
	return eval[map[string]crawled](b, fmt.Sprintf(`(() => {
		const pages = {}, todo = new Set(%q.split(" "));
		for (const address of todo) {
			const load = new XMLHttpRequest();
			load.open("GET", address, false);
			load.send();
			const page = new DOMParser().parseFromString(load.responseText, "text/html");
			const buttons = page.querySelectorAll("main button, main a[href*='/actions/'], a[href='/dashboard/']");
			pages[address] = { Status: load.status, Text: load.responseText, Buttons: [...buttons].map((button) => button.textContent) };
			for (const link of page.querySelectorAll("a[href^='/console/']:not(#earlier)")) todo.add(link.getAttribute("href"));
			for (const form of page.querySelectorAll("form[action^='/console/actions/cap']:not([method])")) {
				form.elements.usd.value = "1";
				todo.add(form.getAttribute("action") + "?" + new URLSearchParams(new FormData(form)));
			}
		}
		return pages;
	})()`, strings.Join(from, " ")))
}

func TestBrowserCrawlsEachRolesPages(t *testing.T) {
	s := newMoneyStack(t, sume{})
	shop, rival := addCaller(s, "shop", "--usd-per-day", "30"), addCaller(s, "rival", "--usd-per-month", "7.77")
	s.Start(withBothTokens)
	refuseSends(s, "stopped", refusal(400, "invalid_request"))
	for width, team := range []struct{ name, token string }{{"shop", shop}, {"rival", rival}} {
		own := func(r *sumeq.Request) {
			r.Caller, r.Batch, r.Labels = team.name, "spring", map[string]string{"sku": team.name + "-label"}
		}
		s.Enqueue(team.name+"-id-done", own, fromPhoto(team.name+"-prompt", uploadPhoto(s, team.token, 1+width)))
		s.Enqueue(team.name+"-id-stopped", own, fromPhoto("stopped", "https://elsewhere.invalid/"+team.name))
		s.Enqueue(team.name+"-id-later", own, neverDue, inBatch(team.name+"-batch"))
		testkit.Do(s, ops.Take, ops.TakeInput{ByID: ops.ByID{ID: team.name + "-id-done"}, N: 2})
		s.AwaitThat(team.name+"-id-done@2", "billed", func(e *store.Entry) bool { return e.CostUSDCents != nil })
		s.Await(team.name+"-id-done", sumeq.Completed)
		s.Await(team.name+"-id-stopped", sumeq.Archived)
		testkit.Do(s, ops.PauseBatch, ops.Part{Name: team.name + "-batch"})
	}
	setCap(s, "spring", "shop", new(int64(2000)))
	setCap(s, "spring", "rival", new(int64(777)))
	theirs := s.Entry("rival-id-done")
	ofRequests := []string{"rival-id", "rival-prompt", "rival-label", theirs.JobID, theirs.Artifacts[0].URL, s.Sume.Uploads()[1].URL}
	guesses := []string{
		"/console/requests/" + theirs.ID, "/console/requests?q=" + theirs.ID, "/console/requests?q=" + theirs.JobID,
		"/console/requests?q=prompt",
		"/console/requests?q=-id-&limit=1", "/console/requests?caller=rival", "/console/requests?batch=spring&limit=1",
		"/console/requests?label=sku=rival-label", "/console/batches?caller=rival", "/console/batches/rival-batch",
		"/console/batches/rival-batch/files.zip", "/console/batches/spring/files.zip", "/console/batches/spring/export.csv",
		"/console/actions/erase?id=" + theirs.ID, "/console/actions/reroll?id=" + theirs.ID,
		"/console/audit", "/console/spend/export.csv",
	}
	b := openBrowser(s)
	for _, role := range []struct {
		name, token string
		// Of the pages that links lead to, some show each of sees, and some have each of buttons.
		sees, buttons []string
		// No page shows any of hidden, and none has one of lacks as a button.
		hidden, lacks []string
	}{
		{"team", shop, []string{"shop-prompt", "shop-label", "$30.00", s.Sume.Uploads()[0].URL},
			[]string{"Re-roll…", "Erase…", "Set the cap…"}, append(ofRequests, "rival", "7.77"), []string{"Resume…", "Change it…", "Queues"}},
		{"finance", addCaller(s, "fin", "--role", "finance"), []string{"$7.77", "monthly cap"}, nil, append(ofRequests, "shop-id"), nil},
		{"metrics", addCaller(s, "prom", "--role", "metrics"), []string{"A person is needed"}, nil, append(ofRequests, "rival"), nil},
		{"reader", addCaller(s, "eye", "--read-only"), ofRequests, []string{"Download", "Filter", "Tick all"}, nil, nil},
		{"service", "api", ofRequests, []string{"Resume…", "Change it…"}, nil, []string{"Pause…", "Queues"}},
		{"operator", "admin", ofRequests, []string{"Resume…", "Change it…", "Pause…", "Queues"}, nil, nil},
	} {
		b.signIn(role.token)
		require.Empty(t, eval[string](b, "document.cookie"), "a script cannot read it")
		all, buttons := "", map[string]bool{}
		for address, page := range b.crawl("/console/") {
			require.Equal(t, 200, page.Status, "%s is led to %s", role.name, address)
			all += page.Text
			for _, button := range page.Buttons {
				buttons[button] = true
			}
		}
		for _, text := range role.sees {
			require.True(t, strings.Contains(all, text), "%s does not see %s", role.name, text)
		}
		got := slices.Sorted(maps.Keys(buttons))
		require.Subset(t, got, role.buttons, role.name)
		if changesNothing := !slices.Contains([]string{"team", "service", "operator"}, role.name); changesNothing {
			require.ElementsMatch(t, role.buttons, got, role.name)
		}
		for _, button := range role.lacks {
			require.NotContains(t, got, button, role.name)
		}
		if role.hidden != nil {
			for address, page := range b.crawl(append(guesses, "/console/")...) {
				for _, secret := range role.hidden { // a page may repeat what it was asked for
					require.False(t, strings.Contains(page.Text, secret) && !strings.Contains(address, secret),
						"%s sees %s at %s", role.name, secret, address)
				}
				if role.name == "team" && strings.Contains(address, "rival") && page.Status == 200 {
					require.Regexp(t, `No request matches|There is no batch`, page.Text, address)
					require.NotRegexp(t, `<li id="(request|batch)-`, page.Text, address)
				}
			}
		}
	}

	b.signIn(shop)
	elsewhere := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(w, `<!doctype html><form method="post" action="%s/console/actions/cancel?id=shop-id-later"></form>`, s.URL)
	}))
	defer elsewhere.Close()
	b.do(chromedp.Navigate(elsewhere.URL))
	b.run("document.forms[0].submit()")
	b.see("Calls from another site are refused.")
	b.do(chromedp.Navigate(`data:text/html,<a href="` + s.URL + `/console/batches/spring">a link in an alert</a>`))
	b.press("a link in an alert")
	b.see("shop-prompt")
	s.Run("sumeqctl", "caller", "remove", "shop").OK(t)
	b.refreshUntilSeen("This page is from")
	b.press("Sign out")
	b.see("Your token")
	require.Equal(t, 401, b.crawl("/console/spend")["/console/spend"].Status)
}

// clickTwice clicks a button again while a slowLink, which counts these changes, holds back the first answer.
func (b *browser) clickTwice(changes *atomic.Int64, text string) {
	b.T.Helper()
	b.see(text)
	changes.Store(0)
	b.run(fmt.Sprintf(`const button = [...document.querySelectorAll("button")].find((b) => b.textContent == %q);
		fetch("/arrived").then(() => button.click());
		setTimeout(() => button.click())`, text))
	b.Until("both clicks have arrived", func() bool { return changes.Load() == 2 })
}

func TestBrowserTeamReviewsCorrectsAndErasesWithDoubleClicksOnASlowLink(t *testing.T) {
	s := newMoneyStack(t, sume{})
	shop := addCaller(s, "shop")
	s.Start(withBothTokens)
	refuseSends(s, "typo", refusal(400, "invalid_request"))
	for _, r := range [][3]string{
		{"a", "a vase", uploadPhoto(s, shop, 33)}, {"b", "a jug", "https://elsewhere.invalid/jug.png"},
		{"c/ü", "a cup", uploadPhoto(s, shop, 34)},
	} {
		s.Enqueue(r[0], byCaller("shop"), inBatch("spring"), fromPhoto(r[1], r[2]))
		s.Await(r[0], sumeq.Completed)
	}
	s.Enqueue("typo", byCaller("shop"))
	b := openBrowser(s)
	address, changes := slowLink(s)
	changes.Store(2) // so that it holds nothing back yet
	s.URL = address
	downloads := t.TempDir()
	_, err := chromedp.Call(b.ctx, cdpbrowser.SetDownloadBehavior, cdpbrowser.SetDownloadBehaviorParams{
		Behavior: "allow", DownloadPath: downloads,
	})
	require.NoError(t, err)
	zipped := func(name string) (names []string) {
		var archive *zip.ReadCloser
		s.Until(name+" is downloaded", func() bool { archive, err = zip.OpenReader(filepath.Join(downloads, name)); return err == nil })
		defer archive.Close()
		for _, f := range archive.File {
			names = append(names, f.Name)
		}
		return names
	}

	b.open("batches/spring")
	b.do(chromedp.SendKeys(chromedp.CSS(`input[name="token"]`), shop+"\r"))
	b.see("Review", "Open it at https://elsewhere.invalid")
	b.until(`document.readyState == "complete" && document.querySelector(".source img").naturalWidth == 33`)
	require.False(t, eval[bool](b, `[...document.images].some((picture) => picture.src.includes("elsewhere"))`))
	b.Until("the focus reaches a tick", func() bool {
		b.do(chromedp.KeyEvent("\t"))
		return eval[bool](b, `document.activeElement.type == "checkbox"`)
	})
	b.do(chromedp.KeyEvent(" " + kb.ArrowRight + kb.ArrowDown + " "))
	s.Enqueue("d", byCaller("shop"), inBatch("spring"))
	b.refreshUntilSeen("4 of 4 done")
	b.press("Re-roll…")
	b.see("It buys 2 new takes, one for each request, for $0.08.")
	b.press("No, go back")
	b.see("2 ticked")
	b.press("Re-roll…")
	b.clickTwice(changes, "Yes, re-roll")
	b.see("2 new takes enqueued.")
	b.press("Go on")
	b.see("0 ticked", "6 of 6 done")
	b.awaitFresh()

	b.run(`for (const id of ["a@2", "b"]) document.querySelector("[value='" + id + "']").closest("figure").querySelector("img").click()`)
	b.clickTwice(changes, "Download")
	require.Equal(t, []string{"a@2.png", "b.png"}, zipped("spring-ticked.zip"))
	b.press("Download all as a zip")
	require.ElementsMatch(t, []string{"a.png", "a@2.png", "b.png", "c%2Fü.png", "c%2Fü@2.png", "d.png"}, zipped("spring.zip"))

	s.Await("typo", sumeq.Archived)
	b.open("requests/typo")
	b.run(`document.getElementById("correct").value = '{"model":"m","prompt":"mended",}'`)
	b.press("Send it with this input…")
	b.until(`document.querySelector(".correction [role=alert]") && document.readyState == "complete"`)
	b.screenshot("correction-refused")
	b.run(`document.getElementById("correct").value = document.getElementById("correct").value.replace(",}", "}")`)
	b.press("Send it with this input…")
	b.clickTwice(changes, "Yes, correct")
	b.see("1 request corrected")
	b.press("Go on")
	b.see("Ended as completed", "mended")

	b.press("Erase…")
	b.clickTwice(changes, "Yes, erase")
	b.see("1 request erased.")
	b.press("Go on")
	b.see("It was erased.")
	s.RequireCharges(7)
}
