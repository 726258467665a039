//go:build browser

package e2e

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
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
	s.Start()
	require.NoError(t, s.Client.CapBatch(ctx, "b", 8))
	s.Enqueue("first", inBatch("b"), neverDue)
	first := openBrowser(s)
	tabs := map[string]*browser{}
	for _, path := range []string{"", "batches", "batches/b", "requests", "requests/first"} {
		tabs[path] = first.newTab()
		tabs[path].open(path)
		tabs[path].run("window.neverReloaded = true")
	}
	stage := func(state request.BatchState, headline string) {
		t.Helper()
		awaitBatch(s, "b", state)
		for _, path := range []string{"", "batches", "batches/b", "requests", "requests/first"} {
			tab := tabs[path]
			tab.run(`Object.defineProperty(document, "hidden", { value: false, configurable: true })`) // as if each had its own window
			if path == "" {
				tab.refreshUntilSeen(headline)
			} else if strings.HasPrefix(path, "batches") {
				tab.refreshUntil(fmt.Sprintf(`document.querySelector(".badge.%s")`, state))
			}
			tab.awaitFresh()
			require.True(t, eval[bool](tab, "window.neverReloaded === true"), path)
		}
	}

	s.Enqueue("second", inBatch("b"))
	s.Await("second", sumeq.Submitted)
	stage(sumeq.BatchRunning, "1 job in flight")
	s.Sume.Update(func(c *sume) { c.StartDelay = 0 })
	s.Await("second", sumeq.Completed)

	topUp(s, 0)
	enqueueN(s, "more", 12, inBatch("b"))
	awaitHolds(s, 1)
	stage(sumeq.BatchHeld, "the money at Sume does not cover the work")

	topUp(s, 10_000)
	stage(sumeq.BatchCapped, "work waits at a cap")

	s.Run("sumeqctl", "cancel", "--batch", "b", "--yes").OK(t)
	stage(sumeq.BatchDone, "Nothing needs a person.")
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
