//go:build browser

package e2e

import (
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/sumeq/sumeq"
)

func TestBrowserGoesFromTheDashboardToTheConsoleUnderAPath(t *testing.T) {
	s := newStack(t, sume{})
	startUnderAPath(s)
	s.Enqueue("poster")
	s.Await("poster", sumeq.Completed)
	b := openBrowser(s)
	b.do(chromedp.Navigate(s.URL + publicPath + "/dashboard/queues/sume-poll?status=completed"))
	const link = `document.querySelector("a[href$='/console/requests/poster']")`
	b.until(link)
	eval[bool](b, link+".click(), true")
	b.until(`location.pathname === "` + publicPath + `/console/requests/poster"`)
	b.see("poster", "Overview")
}
