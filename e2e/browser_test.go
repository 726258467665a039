//go:build browser

package e2e

import (
	"context"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/chromedp/cdproto/page"
	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/require"

	"github.com/sumeq/sumeq"
	"github.com/sumeq/sumeq/internal/testing/testkit"
	"github.com/sumeq/sumeq/sumetest"
)

var screenshots = flag.String("screenshots", "", "a folder in which to save what the browser saw")

type browser struct {
	*testkit.Stack
	ctx context.Context
	// agree is the answer to the next question that the page asks.
	agree atomic.Bool
	// question is the last that the page has asked.
	question atomic.Pointer[string]
	// pageErrors fail the test, unless it takes them.
	pageErrors pageErrors
}

// openBrowsers bounds the browsers that run at once. More would only slow each other down.
var openBrowsers = make(chan struct{}, 3)

func openBrowser(s *testkit.Stack) *browser {
	testkit.NeedProgram(s.T, "chromium")
	openBrowsers <- struct{}{}
	s.T.Cleanup(func() { <-openBrowsers })
	opts := slices.Concat(chromedp.DefaultExecAllocatorOptions[:], []chromedp.ExecAllocatorOption{
		chromedp.ExecPath("chromium"), chromedp.WindowSize(1600, 950), chromedp.WSURLReadTimeout(testkit.Patience),
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true), chromedp.Flag("no-sandbox", os.Geteuid() == 0),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"),
	})
	ctx, stopBrowser := chromedp.NewExecAllocator(context.Background(), opts...)
	ctx, closeTab := chromedp.NewContext(ctx)
	ctx, cancel := context.WithTimeout(ctx, 3*testkit.Patience)
	s.T.Cleanup(func() { cancel(); closeTab(); stopBrowser() })
	b := &browser{Stack: s, ctx: ctx}
	b.do(chromedp.Navigate("about:blank"))
	b.failOnPageErrors()
	dialogs := chromedp.Events(ctx, page.JavascriptDialogOpening)
	go func() {
		for dialog, err := range dialogs {
			if err == nil {
				_, _ = chromedp.Call(ctx, page.HandleJavaScriptDialog, page.HandleJavaScriptDialogParams{Accept: b.agree.Load()})
				b.question.Store(&dialog.Message)
			}
		}
	}()
	return b
}

func (b *browser) do(actions ...chromedp.Action[chromedp.Void]) {
	b.T.Helper()
	require.NoError(b.T, chromedp.Do(b.ctx, actions...))
}

func (b *browser) visit(queue, tab string) {
	b.do(chromedp.Navigate(b.URL + "/dashboard/queues/" + queue + "?status=" + tab))
}

// until waits for a JavaScript condition, even across a navigation.
func (b *browser) until(condition string) {
	b.T.Helper()
	b.Until(condition, func() bool {
		b.requireNoPageError()
		met, err := chromedp.Run(b.ctx, chromedp.Evaluate[bool]("Boolean("+condition+")"))
		return err == nil && met
	})
}

func (b *browser) see(texts ...string) {
	b.T.Helper()
	for _, text := range texts {
		b.until(fmt.Sprintf("document.body.innerText.includes(%q)", text))
	}
}

func (b *browser) awaitQuestion(text string) {
	b.T.Helper()
	b.Until("the page asks "+text, func() bool { q := b.question.Load(); return q != nil && strings.Contains(*q, text) })
}

// eval returns the value of a JavaScript expression.
func eval[T any](b *browser, expression string) T {
	b.T.Helper()
	value, err := chromedp.Run(b.ctx, chromedp.Evaluate[T](expression))
	require.NoError(b.T, err)
	return value
}

// centre is the middle of the first element that an XPath finds, or zero.
func (b *browser) centre(xpath string) [2]float64 {
	return eval[[2]float64](b, fmt.Sprintf(`(() => {
		const box = document.evaluate(%q, document, null, XPathResult.FIRST_ORDERED_NODE_TYPE).singleNodeValue?.getBoundingClientRect();
		return box ? [box.x + box.width / 2, box.y + box.height / 2] : [0, 0];
	})()`, xpath))
}

// clickInRow hovers over a request's row until that shows its buttons, and clicks one.
func (b *browser) clickInRow(id, title string) {
	b.T.Helper()
	row := fmt.Sprintf(`//tr[contains(., %q)]`, id)
	button := fmt.Sprintf(`%s//button[@title=%q]`, row, title)
	b.Until("the row shows its buttons", func() bool {
		cell := b.centre(row + "/td[last()]")
		b.do(chromedp.MouseEvent("mouseMoved", 0, 0), chromedp.MouseEvent("mouseMoved", cell[0], cell[1]), chromedp.Sleep(200*time.Millisecond))
		return b.centre(button)[0] > 0
	})
	b.do(chromedp.Click(chromedp.Search(button)))
}

func (b *browser) screenshot(name string) {
	if *screenshots == "" {
		return
	}
	b.do(chromedp.Sleep(time.Second)) // for animations to end
	png, err := chromedp.Run(b.ctx, chromedp.CaptureScreenshot())
	require.NoError(b.T, err)
	require.NoError(b.T, os.WriteFile(filepath.Join(*screenshots, name+".png"), png, 0o600))
}

func TestBrowserOnTheDashboard(t *testing.T) {
	s := newStack(t, sume{})
	s.Start()
	enqueue := func(id, model, prompt string) {
		s.Enqueue(id, func(r *sumeq.Request) { r.Input = raw(fmt.Sprintf(`{"model":%q,"prompt":%q}`, model, prompt)) })
	}
	archive := func(id, model, prompt string, f fault) {
		s.Sume.Inject(sumetest.Submit, f)
		enqueue(id, model, prompt)
		s.AwaitTask(id, "archived")
	}
	archive("sku-1042-hero", "imagen-3", "a red kite over dunes at dusk", fault{Status: 404, Code: "model_not_found", Message: "No such model."})
	archive("sku-1043-side", "gpt-image-2", "linen jacket, soft light from the left", fault{Status: 400, Code: "invalid_request", Message: "aspect_ratio 7:2 is not supported."})
	archive("sku-1044-back", "gpt-image-2", "walnut desk, seen from above", fault{Status: 503, Code: "provider_not_configured", Message: "The provider is not configured."})
	b := openBrowser(s)

	b.visit(defaultQueue, "archived")
	b.see("sku-1042-hero", "imagen-3", "a red kite", "model_not_found", s.Sends()[0].RequestID, "Correct the input")
	b.screenshot("archived")
	b.clickInRow("sku-1044-back", "Run")
	s.AwaitTask("sku-1044-back", "completed")
	b.visit(defaultQueue, "archived") // so that no row moves under the mouse
	b.clickInRow("sku-1043-side", "Delete")
	s.Await("sku-1043-side", sumeq.Canceled)

	b.visit("sume-poll", "completed")
	b.see("sku-1044-back", "$0.04", s.Sume.URL+"/media/")
	b.screenshot("completed")

	require.NoError(t, s.Inspector.PauseQueue(defaultQueue))
	const markup = `<img src=x onerror="document.title='run'">`
	enqueue("waiting", "gpt-image-2", markup)
	b.visit(defaultQueue, "aggregating")
	b.do(chromedp.Click(chromedp.CSS(`#task-group-selector`)), chromedp.Click(chromedp.Search(`//li[contains(., "image:gpt-image-2")]`)))
	b.see(markup)
	choose := func(item string) {
		b.do(chromedp.Click(chromedp.CSS(`button[aria-label="actions"]`)), chromedp.Sleep(500*time.Millisecond),
			chromedp.Click(chromedp.Search(fmt.Sprintf(`//li[contains(., %q)]`, item))), chromedp.Sleep(500*time.Millisecond))
	}
	choose("Archive All")
	b.expectPageError("archiveAllAggregatingTasksAsync") // asynqmon logs each click that is refused or declined
	b.see("Refused: ", "asynq's archive lists only")
	b.screenshot("refused")

	choose("Delete All")
	b.expectPageError("deleteAllAggregatingTasksAsync")
	b.awaitQuestion("delete 1 task(s)")
	require.Equal(t, sumeq.Queued, s.Entry("waiting").State)
	b.agree.Store(true)
	choose("Delete All")
	s.Await("waiting", sumeq.Canceled)
	s.RequireCharges(1)
}

func TestBrowserMeetsNoTrapOnTheDashboard(t *testing.T) {
	s := newStack(t, sume{Plan: failingJobs})
	stop := s.Start()
	const oddID = "sku/ü 7?50% off"
	s.Enqueue("failed")
	failedQueue := s.AwaitTask("failed", "archived").Queue
	s.Sume.Inject(sumetest.Submit, refusal(400, "invalid_request"))
	s.Enqueue(oddID, func(r *sumeq.Request) { r.RunAt = time.Now().Add(forever) })
	b := openBrowser(s)

	b.visit(defaultQueue, "scheduled")
	b.see(oddID)
	dots := b.centre(`//tbody/tr/td[last()]/button`)
	b.do(chromedp.MouseEvent("mouseMoved", dots[0], dots[1]))
	b.until(`document.querySelector('button[title="Archive"]')`)
	require.Equal(t, "TD", eval[string](b, fmt.Sprintf("document.elementFromPoint(%f, %f).nodeName", dots[0], dots[1])), "no button appears under the pointer")
	b.screenshot("scheduled")
	b.do(chromedp.Click(chromedp.CSS(".sumeq-link")))
	b.see("Timeline", oddID)
	b.visit(defaultQueue, "scheduled")
	b.do(chromedp.SendKeys(chromedp.CSS(`input[placeholder="Search by ID"]`), oddID+"\r"))
	b.see("Timeline", oddID)

	b.visit(failedQueue, "archived")
	b.clickInRow("failed", "Run")
	b.expectPageError("runArchivedTaskAsync")
	b.awaitQuestion("this buys a new one")
	require.Len(t, s.Sends(), 1)

	s.Sume.Update(func(c *sume) { c.Key = "another" })
	s.Enqueue("held")
	b.see("sumeq is holding all sends")
	b.screenshot("held")
	b.do(chromedp.Navigate(s.URL + "/dashboard/q/metrics"))
	b.see("A person is needed")

	b.visit(failedQueue, "archived")
	b.see("failed")
	stop()
	b.clickInRow("failed", "Delete")
	b.expectPageError("deleteArchivedTaskAsync")
	b.see("nothing was done")
}
