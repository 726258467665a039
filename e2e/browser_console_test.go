//go:build browser

package e2e

import (
	"fmt"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/require"

	"github.com/sumeq/sumeq"
	"github.com/sumeq/sumeq/internal/testing/rig"
	"github.com/sumeq/sumeq/internal/testing/testkit"
)

func (b *browser) open(path string) { b.do(chromedp.Navigate(b.URL + "/console/" + path)) }

func (b *browser) emulate(width, height int64, scheme string) {
	b.T.Helper()
	b.do(chromedp.EmulateViewport(width, height))
	_, err := chromedp.Call(b.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
		Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}},
	})
	require.NoError(b.T, err)
}

// press moves the focus with the Tab key to the control that has a text, and presses Enter.
func (b *browser) press(text string) {
	b.T.Helper()
	b.see(text)
	b.Until("the focus reaches "+text, func() bool {
		b.do(chromedp.KeyEvent("\t"))
		return eval[string](b, "document.activeElement.innerText ?? ''") == text
	})
	b.do(chromedp.KeyEvent("\r"))
}

// A look is a screen: a desk's or a phone's.
type look struct {
	width, height int64
	scheme        string
}

var looks = []look{{1280, 1000, "light"}, {390, 1500, "dark"}}

// lookAt opens a page, which must fit the screen and have its colours.
func (b *browser) lookAt(l look, prefix, path string) {
	b.T.Helper()
	b.open(path)
	require.LessOrEqual(b.T, eval[int64](b, "document.documentElement.scrollWidth"), l.width, path)
	require.Equal(b.T, l.scheme == "dark", eval[string](b, "getComputedStyle(document.body).backgroundColor") == "rgb(15, 17, 23)")
	b.screenshot(fmt.Sprint(l.width, "-", prefix, strings.NewReplacer("/", "-", "?", "-").Replace(path)))
}

type box struct{ Top, Width float64 }

func (b *browser) box(selector string) box {
	b.T.Helper()
	return eval[box](b, fmt.Sprintf(`(({top, width}) => ({Top: top, Width: width}))(document.querySelector(%q).getBoundingClientRect())`, selector))
}

func TestBrowserSeesTheDemosWholeStoryAtBothWidths(t *testing.T) {
	s := testkit.New(t, sume{})             // not in parallel, since the demo shows its hold for only a few seconds
	program := testkit.Program(t, "worker") // before the browser's time begins to run
	b := openBrowser(s)
	demo, err := rig.StartWorker(t.TempDir(), s.Env(), program, "--demo")
	require.NoError(t, err)
	defer demo.Kill()
	began := time.Now()
	s.URL = demo.URL
	b.emulate(1280, 1140, "light")
	b.open("")
	b.see("image/imagen-4", "A person is needed: ", "1 request stopped", "spring-catalogue", "launch-banners")
	b.screenshot("overview-held")
	b.until(`!document.body.innerText.includes("Holds")`)
	t.Logf("the sick model has recovered %s after the start", time.Since(began))
	b.screenshot("overview")

	b.open("batches/spring-catalogue")
	b.until(`[...document.querySelectorAll(".sheet img")].filter((picture) => picture.naturalWidth > 0).length >= 12`)
	b.open("requests/demo-video")
	b.until(`document.querySelector("video").videoWidth > 0`)
	for _, look := range looks {
		b.emulate(look.width, look.height, look.scheme)
		for _, path := range []string{
			"", "requests", "requests/demo-throttled", "requests/demo-archived", "batches", "batches/spring-catalogue",
			"actions/cancel?batch=launch-banners", "spend", "audit",
		} {
			b.lookAt(look, "", path)
		}
	}
	b.do(chromedp.Navigate(s.URL + "/dashboard/redis"))
	b.see("not reported")
	require.NotContains(t, eval[string](b, "document.body.innerText"), "NaN")

	token := regexp.MustCompile(`sumeq_caller_\w+`)
	s.Until("the demo names its team's token", func() bool { return token.MatchString(demo.Log()) })
	b.signIn(token.FindString(demo.Log()))
	b.open("batches/vase-scenes")
	b.see("studio", "18 of 18 done")
	for _, look := range looks {
		b.emulate(look.width, look.height, look.scheme)
		b.open("batches/vase-scenes")
		b.until(`[...document.querySelectorAll(".sheet > li:first-child img")].filter((picture) => picture.naturalWidth > 0).length == 4`)
		source, take := b.box(".source img"), b.box(".take img")
		require.Equal(t, source.Top, take.Top, "a source stands beside its first take")
		require.Greater(t, min(source.Width, take.Width), min(250, 0.4*float64(look.width)))
		b.run(`document.querySelectorAll(".take input")[1].click()`)
		b.screenshot(fmt.Sprint(look.width, "-team-review"))
		for _, path := range []string{"", "batches/vase-scenes", "spend", "requests?q=FJORD", "requests/vase-101@2", "sign-in"} {
			b.lookAt(look, "team-", path)
		}
	}
}

func TestBrowserWithTokensWorksByKeyboardKeepsItsPlaceAndSaysWhatIsLost(t *testing.T) {
	s := newRealStack(t, sume{})
	link := s.Link()
	stop := s.Start(withBothTokens, through(link))
	const markup = `<img src=x onerror="document.title='run'">`
	s.Enqueue(markup, inBatch("b"))
	enqueueN(s, "done", 40, inBatch("b"))
	s.AwaitCount(sumeq.Completed, 41)
	s.Enqueue("later", inBatch("b"), func(r *sumeq.Request) { r.RunAt = time.Now().Add(forever) })
	b := openBrowser(s)
	b.emulate(390, 700, "light")
	b.do(chromedp.Navigate(strings.Replace(s.URL, "://", "://operator:admin@", 1) + "/console/batches/b"))
	b.see(markup, "41 of 42 done")
	b.open("batches/b") // chromedp loses track of a page that a script has led to

	b.do(chromedp.SendKeys(chromedp.CSS(`input[name="usd"]`), "12"))
	eval[bool](b, `scrollTo(0, 400), window.picture = document.querySelector(".sheet img"), true`)
	s.Enqueue("one more", inBatch("b"))
	b.see("42 of 43 done")
	require.Equal(t, "usd 12 true true", eval[string](b, `[document.activeElement.name, document.activeElement.value, scrollY > 300, picture.isConnected].join(" ")`))

	b.press("Cancel…")
	b.see("It cancels 1 waiting request, which would cost $0.04.")
	b.press("Yes, cancel")
	b.see("1 request canceled at no cost.")
	b.until(`document.readyState === "complete"`)
	b.do(chromedp.KeyEvent("/"), chromedp.KeyEvent("\bdone7\r")) // unlike a keyboard, chromedp types the slash all the same
	b.see("Timeline", "done7")

	link.Down.Store(true)
	link.Cut()
	b.see("Redis cannot be reached.", "Timeline")
	link.Down.Store(false)
	b.until(`document.getElementById("stale").hidden`)
	stop()
	b.see("The server cannot be reached.", "Timeline")
	require.NotEqual(t, "run", eval[string](b, "document.title"))
}
