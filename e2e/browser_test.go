//go:build browser

package e2e

import (
	"context"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/chromedp/cdproto/page"
	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/require"

	"github.com/sumeq/sumeq"
	"github.com/sumeq/sumeq/internal/testkit"
	"github.com/sumeq/sumeq/sumetest"
)

var screenshots = flag.String("screenshots", "", "a folder in which to save what the browser saw")

type browser struct {
	*testkit.Stack
	ctx context.Context
	// agree is the answer to the next question that the page asks.
	agree atomic.Bool
	asked atomic.Int32
}

func openBrowser(s *testkit.Stack) *browser {
	testkit.NeedProgram(s.T, "chromium")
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
	dialogs := chromedp.Events(ctx, page.JavascriptDialogOpening)
	go func() {
		for _, err := range dialogs {
			if err == nil {
				_, _ = chromedp.Call(ctx, page.HandleJavaScriptDialog, page.HandleJavaScriptDialogParams{Accept: b.agree.Load()})
				b.asked.Add(1)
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

func (b *browser) see(texts ...string) {
	b.T.Helper()
	for _, text := range texts {
		_, err := chromedp.Run(b.ctx, chromedp.Poll[bool](fmt.Sprintf("document.body.innerText.includes(%q)", text), chromedp.WithPollingTimeout(testkit.Patience)))
		require.NoError(b.T, err, "the page never showed %q", text)
	}
}

// clickInRow hovers over a request's row until that shows its buttons, and clicks one.
func (b *browser) clickInRow(id, title string) {
	b.T.Helper()
	row := fmt.Sprintf(`//tr[contains(., %q)]`, id)
	button := fmt.Sprintf(`%s//button[@title=%q]`, row, title)
	centre := func(xpath string) [2]float64 {
		at, err := chromedp.Run(b.ctx, chromedp.Evaluate[[2]float64](fmt.Sprintf(`(() => {
			const box = document.evaluate(%q, document, null, XPathResult.FIRST_ORDERED_NODE_TYPE).singleNodeValue?.getBoundingClientRect();
			return box ? [box.x + box.width / 2, box.y + box.height / 2] : [0, 0];
		})()`, xpath)))
		require.NoError(b.T, err)
		return at
	}
	b.Until("the row shows its buttons", func() bool {
		cell := centre(row + "/td[last()]")
		b.do(chromedp.MouseEvent("mouseMoved", 0, 0), chromedp.MouseEvent("mouseMoved", cell[0], cell[1]), chromedp.Sleep(200*time.Millisecond))
		return centre(button)[0] > 0
	})
	b.do(chromedp.Click(chromedp.Search(button)))
}

func (b *browser) screenshot(name string) {
	b.do(chromedp.Sleep(500 * time.Millisecond))
	png, err := chromedp.Run(b.ctx, chromedp.CaptureScreenshot())
	require.NoError(b.T, err)
	if *screenshots != "" {
		require.NoError(b.T, os.WriteFile(filepath.Join(*screenshots, name+".png"), png, 0o600))
	}
}

func TestBrowser(t *testing.T) {
	s := testkit.New(t, sume{})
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
	b.see("Refused: asynq's archive lists only")
	b.screenshot("refused")

	choose("Delete All")
	s.Until("the page has asked", func() bool { return b.asked.Load() == 1 })
	require.Equal(t, sumeq.Queued, s.Entry("waiting").State)
	b.agree.Store(true)
	choose("Delete All")
	s.Await("waiting", sumeq.Canceled)
	s.RequireCharges(1)
}
