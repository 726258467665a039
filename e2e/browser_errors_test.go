//go:build browser

package e2e

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/chromedp/cdproto/log"
	"github.com/chromedp/cdproto/runtime"
	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/require"
)

// pageErrors collects uncaught exceptions, unhandled rejections, calls of console.error, and what the CSP refuses.
type pageErrors struct {
	mu    sync.Mutex
	texts []string
}

func (p *pageErrors) note(event any) {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch e := event.(type) {
	case *runtime.EventExceptionThrown:
		p.texts = append(p.texts, e.ExceptionDetails.Text+describe(e.ExceptionDetails.Exception))
	case *runtime.EventConsoleAPICalled:
		if e.Type == "error" || e.Type == "assert" {
			p.texts = append(p.texts, "console.error"+describe(e.Args...))
		}
	case *log.EventEntryAdded:
		if e.Entry.Level == "error" && e.Entry.Source != "network" { // tests stop servers, and provoke refusals
			p.texts = append(p.texts, e.Entry.Text)
		}
	}
}

func describe(values ...*runtime.RemoteObject) (text string) {
	for _, v := range values {
		if v != nil {
			text += fmt.Sprintf(" %s%s", v.Description, v.Value)
		}
	}
	return text
}

// take removes and returns the errors that contain a text.
func (p *pageErrors) take(text string) (taken []string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.texts = slices.DeleteFunc(p.texts, func(e string) bool {
		if strings.Contains(e, text) {
			taken = append(taken, e)
			return true
		}
		return false
	})
	return taken
}

func (b *browser) failOnPageErrors() {
	require.NoError(b.T, chromedp.Listen(b.ctx, b.pageErrors.note))
	b.T.Cleanup(b.requireNoPageError)
}

func (b *browser) requireNoPageError() {
	b.T.Helper()
	require.Empty(b.T, b.pageErrors.take(""), "the page had errors")
}

// expectPageError waits for an error that the test has caused, which then does not fail it.
func (b *browser) expectPageError(text string) {
	b.T.Helper()
	b.Until("the page has the error "+text, func() bool { return len(b.pageErrors.take(text)) > 0 })
}

func TestBrowserTestsNoticeEveryKindOfPageError(t *testing.T) {
	s := newStack(t, sume{})
	s.Start()
	b := openBrowser(s)
	b.open("")
	for script, text := range map[string]string{
		`setTimeout(() => { throw new Error("thrown") })`:       "thrown",
		`Promise.reject(new Error("rejected"))`:                 "rejected",
		`console.error("logged")`:                               "logged",
		`document.body.setAttribute("style", "display: block")`: "Content Security Policy",
	} {
		b.run(script)
		b.expectPageError(text)
	}
}
