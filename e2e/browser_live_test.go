//go:build browser

package e2e

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/require"

	"github.com/sumeq/sumeq"
	"github.com/sumeq/sumeq/internal/testing/testkit"
	"github.com/sumeq/sumeq/request"
	"github.com/sumeq/sumeq/sumetest"
)

// run runs JavaScript statements.
func (b *browser) run(script string) {
	b.T.Helper()
	eval[bool](b, script+"; true")
}

// refreshUntil is until without the wait for the next refresh, since a page refreshes when its tab is shown.
func (b *browser) refreshUntil(condition string) {
	b.T.Helper()
	b.until(`document.dispatchEvent(new Event("visibilitychange")) && ` + condition)
}

func (b *browser) refreshUntilSeen(text string) {
	b.T.Helper()
	b.refreshUntil(fmt.Sprintf("document.body.innerText.includes(%q)", text))
}

// awaitFresh waits until the page is just what the server now sends for its address, and claims to be live.
func (b *browser) awaitFresh() {
	b.T.Helper()
	b.refreshUntil(`(() => {
		const load = new XMLHttpRequest();
		load.open("GET", location.href, false);
		load.send();
		const fresh = new DOMParser().parseFromString(load.responseText, "text/html");
		const ids = [...document.querySelectorAll("[id]")].map((element) => element.id);
		if (new Set(ids).size < ids.length) console.error("an id is repeated: " + ids);
		return fresh.querySelector("main").isEqualNode(document.querySelector("main")) &&
			document.querySelector("[role=alert]").hidden;
	})()`)
}

// enqueuePaused stores a request in a new batch, which is paused.
func enqueuePaused(s *testkit.Stack, id, batch string) {
	s.T.Helper()
	s.Enqueue(id+" founder", inBatch(batch), neverDue)
	require.NoError(s.T, s.Client.PauseBatch(s.T.Context(), batch))
	s.Enqueue(id, inBatch(batch))
}

func neverDue(r *sumeq.Request) { r.RunAt = time.Now().Add(forever) }

func TestBrowserLivePagesEqualAFreshLoadWhileElementsComeAndGo(t *testing.T) {
	s := newStack(t, sume{})
	s.Start()
	b := openBrowser(s)
	for i, path := range []string{"", "requests?state=queued", "requests", "batches", "batches/b4", "requests/r5"} {
		id, batch := fmt.Sprint("r", i), fmt.Sprint("b", i)
		enqueuePaused(s, id, batch)
		b.open(path)
		b.run("window.neverReloaded = true")

		s.Enqueue(id+` "odd" ü`, inBatch(batch), neverDue)
		b.awaitFresh()

		s.Sume.Inject(sumetest.Submit, refusal(400, "invalid_request"))
		require.NoError(t, s.Client.ResumeBatch(t.Context(), batch))
		s.Await(id, sumeq.Archived)
		b.awaitFresh()

		s.Cancel(id + ` "odd" ü`)
		s.Redrive(id)
		s.Await(id, sumeq.Completed)
		b.awaitFresh()
		require.True(t, eval[bool](b, "window.neverReloaded === true"), path)
	}
}

func TestBrowserLivePagesEqualAFreshLoadWhileWorkRunsIsHeldIsCappedAndEnds(t *testing.T) {
	s, ctx := newMoneyStack(t, sume{StartDelay: forever, BalanceCents: new(int64(500))}), t.Context()
	admin := addCaller(s, "admin", "--role", "operator")
	shop, watcher := addCaller(s, "shop"), addCaller(s, "watcher", "--role", "metrics")
	s.Start(withBothTokens)
	require.NoError(t, s.Client.CapBatch(ctx, "b", 8))
	inShopsBatch := func(r *sumeq.Request) { r.Caller, r.Batch = "shop", "b" }
	s.Enqueue("first", inShopsBatch, neverDue)
	pages := []struct {
		token, path string
		tab         *browser
	}{
		{token: admin}, {token: shop}, {token: watcher}, {token: admin, path: "batches"}, {token: shop, path: "batches/b"},
		{token: admin, path: "requests"}, {token: admin, path: "requests/first"}, {token: admin, path: "spend"},
		{token: admin, path: "audit"},
	}
	first := openBrowser(s)
	for i, p := range pages {
		tab := first.newTab()
		tab.sendToken(p.token)
		tab.open(p.path)
		tab.run("window.neverReloaded = true")
		// as if each had its own window
		tab.run(`Object.defineProperty(document, "hidden", { value: false, configurable: true })`)
		pages[i].tab = tab
	}
	stage := func(state request.BatchState, headline string) {
		t.Helper()
		awaitBatch(s, "b", state)
		for _, p := range pages {
			if p.path == "" {
				p.tab.refreshUntilSeen(headline)
			} else if strings.HasPrefix(p.path, "batches") {
				p.tab.refreshUntil(fmt.Sprintf(`document.querySelector(".badge.%s")`, state))
			}
			p.tab.awaitFresh()
			require.True(t, eval[bool](p.tab, "window.neverReloaded === true"), p.path)
		}
	}

	s.Enqueue("second", inShopsBatch)
	s.Await("second", sumeq.Submitted)
	pages[0].tab.refreshUntilSeen("1 job in flight")
	stage(sumeq.BatchRunning, "Nothing needs a person.")
	s.Sume.Update(func(c *sume) { c.StartDelay = 0 })
	s.Await("second", sumeq.Completed)

	topUp(s, 0)
	enqueueN(s, "more", 12, inShopsBatch)
	awaitHolds(s, 1)
	stage(sumeq.BatchHeld, "the money at Sume does not cover the work")

	topUp(s, 10_000)
	stage(sumeq.BatchCapped, "work waits at a cap")

	s.Run("sumeqctl", "cancel", "--batch", "b", "--yes").OK(t)
	stage(sumeq.BatchDone, "Nothing needs a person.")
}

// sendToken makes this tab send a token, since all tabs would share a cookie.
func (b *browser) sendToken(token string) {
	headers := network.Headers{"Authorization": "Bearer " + token}
	_, err := chromedp.Call(b.ctx, network.SetExtraHTTPHeaders, network.SetExtraHTTPHeadersParams{Headers: headers})
	require.NoError(b.T, err)
}

// newTab opens another tab of the same browser.
func (b *browser) newTab() *browser {
	ctx, closeTab := chromedp.NewContext(b.ctx)
	b.T.Cleanup(closeTab)
	tab := &browser{Stack: b.Stack, ctx: ctx}
	tab.do(chromedp.Navigate("about:blank"))
	tab.failOnPageErrors()
	return tab
}

func TestBrowserOverviewTurnsRedWhenTheKeyIsRevoked(t *testing.T) {
	s := newStack(t, sume{})
	s.Start()
	enqueuePaused(s, "first", "b")
	b := openBrowser(s)
	b.open("")
	b.see("Some work is paused.")
	require.NoError(t, s.Client.ResumeBatch(t.Context(), "b"))
	b.until(`document.querySelector(".headline.good")`)
	s.Await("first", sumeq.Completed)

	s.Sume.Update(func(c *sume) { c.Key = "another" })
	enqueueN(s, "waiting", 3)
	b.until(`document.querySelector(".headline.bad")`) // by the page's own timer
	b.see("Sume does not accept an API key")
}

func TestBrowserRefreshKeepsTheFilterAndAPlayingVideo(t *testing.T) {
	s := newStack(t, sume{})
	s.Start()
	s.Enqueue("film", inBatch("b"), asVideo)
	s.Await("film", sumeq.Completed)
	b := openBrowser(s)

	b.open("requests")
	b.do(chromedp.Click(chromedp.CSS("summary")), chromedp.SendKeys(chromedp.CSS(`input[name="model"]`), "typed"))
	b.run(`document.querySelector("li a").focus()`)
	s.Enqueue("newer", inBatch("b"))
	b.refreshUntilSeen("newer")
	require.Equal(t, "true typed film", eval[string](b, `[
		document.querySelector("details").open, document.querySelector("[name=model]").value,
		document.activeElement.innerText,
	].join(" ")`))

	s.Await("newer", sumeq.Completed)
	b.open("batches/b")
	b.run(`window.video = document.querySelector("video"); video.playbackRate = 0.1; video.play()`)
	b.until("video.currentTime > 0")
	s.Enqueue("newest", inBatch("b"))
	b.refreshUntilSeen("3 of 3 done")
	b.refreshUntilSeen("newest")
	require.True(t, eval[bool](b, "video.isConnected && video.currentTime > 0 && (!video.paused || video.ended)"))
}

func TestBrowserPageSaysWhyItIsNotLive(t *testing.T) {
	s := newStack(t, sume{})
	s.Start()
	b := openBrowser(s)
	b.emulate(1280, 860, "light")
	b.open("requests")

	b.run(`getSelection().selectAllChildren(document.querySelector("h1"))`)
	b.refreshUntilSeen("Updates wait while text is selected. This page is from")
	b.screenshot("selected")
	require.Equal(t, "Requests", eval[string](b, "getSelection().toString().trim()"))
	s.Enqueue("meanwhile")
	b.run("getSelection().empty()")
	b.refreshUntilSeen("meanwhile")
	b.awaitFresh()

	b.run(`{
		const morph = Idiomorph.morph;
		Idiomorph.morph = () => { Idiomorph.morph = morph; throw new Error("broken once") };
		const bar = document.getElementById("stale");
		new MutationObserver(() => { if (!bar.hidden) window.said = bar.textContent }).observe(bar, { childList: true });
	}`)
	b.expectPageError("broken once")
	require.Contains(t, eval[string](b, "said"), "The page's script failed.")
	s.Enqueue("afterwards")
	b.refreshUntilSeen("afterwards")

	_, err := chromedp.Call(b.ctx, emulation.SetScriptExecutionDisabled,
		emulation.SetScriptExecutionDisabledParams{Value: true})
	require.NoError(t, err)
	b.open("requests")
	b.see("its script has not started")
}
