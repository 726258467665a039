package console

import (
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sumeq/sumeq/internal/ops"
	"github.com/sumeq/sumeq/internal/store"
	"github.com/sumeq/sumeq/request"
)

func TestAPriceIsNeverGuessed(t *testing.T) {
	for want, s := range map[string]ops.Stake{
		"$0.00":                           {},
		"$0.12":                           {Count: 3, Priced: 3, USDCents: 12},
		"an amount that is not known yet": {Count: 3},
		"more than $40.00, which is the price of only 1,000 of them": {Count: 5000, Priced: 1000, USDCents: 4000},
	} {
		assert.Equal(t, want, price(s))
	}
}

func TestAQuestionSaysWhatIsAtStake(t *testing.T) {
	const pointless = "There is nothing for this to act on."
	s := newSite(t, request.Queued, request.Submitted, request.Completed, request.Failed, request.Archived)
	s.Add("unfollowed", "c", request.Submitted)
	s.Edit("unfollowed", func(e *store.Entry) { require.NoError(t, e.Unfollow()) })
	s.Edit("failed", func(e *store.Entry) { e.Callback = &request.Delivery{State: "failed"} })
	for action, want := range map[string]string{
		"cancel?batch=b": "It cancels 1 waiting request, which would cost $0.04. " +
			"It asks Sume to drop 1 job, worth $0.04. A job that has started runs on and is charged. " +
			"It cancels 1 archived request. No, go back",
		"cancel?code=parked":           `"parked"? It cancels 1 archived request. No, go back`,
		"cancel?id=unfollowed":         "A job may exist already; if it has started, it is charged.",
		"cancel?id=completed":          pointless,
		"cancel?caller=default":        "name one request, one batch or one cause",
		"cancel":                       "name one request, one batch or one cause",
		"redrive?batch=b":              "It sends 1 archived request again, for $0.04. None is paid for twice",
		"redrive?batch=b&state=failed": "It sends 1 failed request again, for $0.04. Each buys a new job.",
		"redrive?id=failed":            "Each buys a new job.",
		"redrive?id=completed":         pointless,
		"pause?batch=b":                "It holds back 1 waiting request, and any that come later.",
		"pause?caller=default":         `Pause the caller "default"? It holds back 1 waiting request`,
		"resume?batch=b":               "It lets 1 waiting request be sent, for $0.04.",
		"resume":                       pointless,
		"cap?batch=b&usd=+2.5":         "It will have a cap of $2.50. So far $0.08 is charged or in flight.",
		"cap?batch=b&usd=none":         "It will have no cap.",
		"cap?batch=b&usd=1,5":          "That cannot be done",
		"resend":                       "It tries 1 failed callback again",
		"resend?id=failed":             "It tries 1 failed callback again",
		"resend?id=completed":          pointless,
		"dismiss?batch=b":              "It accepts 1 failed request, which will no longer need a person.",
		"dismiss?id=archived":          pointless,
		"dismiss-callback":             "It leaves 1 failed callback undelivered.",
		"resend?id=nobody":             "Not Found",
	} {
		assert.Contains(t, textOf(s.get("actions/"+action)), want, action)
	}
	assert.Equal(t, []string{"queued"}, s.IDs(request.Queued), "a question changes nothing")
}

func TestAnOutcomeSaysWhatHappened(t *testing.T) {
	for _, c := range []struct {
		action, want string
		waiting      []string
	}{
		{"cancel?batch=b", "2 requests canceled at no cost. Go on", nil},
		{"cancel?code=parked", "1 request canceled at no cost. Go on", []string{"queued"}},
		{"cancel?id=failed", "0 requests canceled at no cost. 1 refused.", []string{"queued"}},
		{"cancel", "That cannot be done", []string{"queued"}},
		{"redrive?batch=b", "1 request redriven.", []string{"queued", "archived"}},
		{"redrive?batch=b&state=failed", "1 request redriven.", []string{"queued", "failed"}},
		{"redrive?id=canceled", "1 request redriven.", []string{"queued", "canceled"}},
		{"redrive?caller=default", "That cannot be done", []string{"queued"}},
		{"resend?id=failed", "0 callbacks will be tried again. 1 refused.", []string{"queued"}},
		{"pause?batch=b", `The batch "b" is paused`, []string{"queued"}},
		{"pause", "Not Found", []string{"queued"}},
		{"cap?batch=b&usd=3", `The batch "b" now has a cap of $3.00.`, []string{"queued"}},
		{"cap?batch=b", "That cannot be done", []string{"queued"}},
	} {
		t.Run(c.action, func(t *testing.T) {
			s := newSite(t, request.Queued, request.Failed, request.Canceled, request.Archived)
			assert.Contains(t, textOf(s.call("POST", "actions/"+c.action, "")), c.want)
			assert.ElementsMatch(t, c.waiting, s.IDs(request.Queued))
		})
	}
}

func TestWhatCameOrStoppedAfterTheQuestionIsLeftAlone(t *testing.T) {
	s := newSite(t, request.Queued, request.Archived)
	earlier := fmt.Sprint("asked_at=", s.DB.Now().Add(-time.Minute).UnixMilli())
	confirm := func(action string) string { return textOf(s.call("POST", "actions/"+action, earlier)) }
	assert.Contains(t, confirm("cancel?batch=b"), "0 requests canceled at no cost. 2 refused.")
	assert.Contains(t, confirm("redrive?batch=b"), "has come or changed since the question.")
	assert.Equal(t, []string{"queued"}, s.IDs(request.Queued))
}

func TestARepeatReportsTheFirstOutcomeAndUndoesNoLaterChange(t *testing.T) {
	s := newSite(t, request.Queued, request.Submitted, request.Failed)
	s.Add("second", "b", request.Queued)
	asked := fmt.Sprint("asked_at=", s.DB.Now().UnixMilli())
	time.Sleep(2 * time.Millisecond)
	s.Move("submitted", request.Completed)
	for action, want := range map[string]string{
		"cancel?batch=b":    "2 requests canceled at no cost. 1 job completed after the question, and cost $0.04. Go on",
		"dismiss?batch=b":   "1 request dismissed. Go on",
		"cap?batch=b&usd=3": "now has a cap of $3.00.",
	} {
		var clicks sync.WaitGroup
		for range 3 {
			clicks.Go(func() { assert.Contains(t, textOf(s.call("POST", "actions/"+action, asked)), want) })
		}
		clicks.Wait()
	}
	s.call("POST", "actions/cap?batch=b&usd=1", "")
	assert.Contains(t, textOf(s.call("POST", "actions/cap?batch=b&usd=3", asked)), "now has a cap of $3.00.")
	assert.Contains(t, textOf(s.get("batches/b")), "of a cap of $1.00")
	assert.Contains(t, textOf(s.call("POST", "actions/pause?batch=b", "asked_at=1")), "over a day old")
}

func TestAMistypedCapLeadsBackToItsBatch(t *testing.T) {
	s := newSite(t, request.Queued)
	assert.Contains(t, s.get("actions/cap?batch=b&usd=1,5").Body.String(), `href="/console/batches/b">Go back`)
}
