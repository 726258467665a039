package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	webhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"
	"github.com/stretchr/testify/require"

	"github.com/sumeq/sumeq"
	"github.com/sumeq/sumeq/internal/config"
	"github.com/sumeq/sumeq/internal/record"
	"github.com/sumeq/sumeq/internal/testkit"
	"github.com/sumeq/sumeq/sumetest"
)

const callbackSecret = "whsec_c3VtZXEtdGVzdC1zZWNyZXQtMDEyMzQ1Njc4OQ=="

func allow(origins ...string) func(*config.Worker) {
	return func(c *config.Worker) { c.CallbackAllow, c.CallbackSecret = strings.Join(origins, ","), callbackSecret }
}

func callbackTo(url string) func(*sumeq.Request) {
	return func(r *sumeq.Request) { r.CallbackURL = url }
}

func awaitDelivery(s *testkit.Stack, id, state string) *record.Entry {
	s.T.Helper()
	return s.AwaitThat(id, "a callback that is "+state, func(e *record.Entry) bool { return e.Callback != nil && e.Callback.State == state })
}

func TestACallbackIsSignedAndRetriedUnderOneID(t *testing.T) {
	s := newStack(t, sume{CostDelay: 300 * time.Millisecond})
	elsewhere := newReceiver(t, nil)
	hook := newReceiver(t, func(n int, w http.ResponseWriter, r *http.Request) {
		if n == 0 {
			http.Redirect(w, r, elsewhere.URL, http.StatusTemporaryRedirect)
		}
	})
	s.Start(allow(hook.URL, elsewhere.URL))
	s.Enqueue("a", callbackTo(hook.URL+"/done?token=TOPSECRET"))
	awaitDelivery(s, "a", "delivered")

	verifier, err := webhooks.NewWebhook(callbackSecret)
	require.NoError(t, err)
	got := hook.deliveries()
	require.Len(t, got, 2)
	for _, d := range got {
		require.NoError(t, verifier.Verify([]byte(d.body), d.header))
		require.Equal(t, got[0].header.Get("Webhook-Id"), d.header.Get("Webhook-Id"))
		rec := testkit.Decode[sumeq.Record](t, d.body)
		require.Equal(t, sumeq.Completed, rec.State)
		require.EqualValues(t, 4, *rec.CostUSDCents)
	}
	require.Empty(t, elsewhere.deliveries())
	require.NotContains(t, s.Logs(), "TOPSECRET")
}

func TestEachEndingIsItsOwnEvent(t *testing.T) {
	s := newStack(t, sume{})
	hook := newReceiver(t, nil)
	s.Sume.Inject(sumetest.Submit, refusal(400, "invalid_request"))
	s.Start(allow(hook.URL))
	s.Enqueue("a", callbackTo(hook.URL))
	hook.await(s, 1)
	s.Redrive("a")
	got := hook.await(s, 2)
	require.Equal(t, sumeq.Archived, testkit.Decode[sumeq.Record](t, got[0].body).State)
	require.Equal(t, sumeq.Completed, testkit.Decode[sumeq.Record](t, got[1].body).State)
	require.NotEqual(t, got[0].header.Get("Webhook-Id"), got[1].header.Get("Webhook-Id"))

	s.Enqueue("b", callbackTo(hook.URL), func(r *sumeq.Request) { r.RunAt = time.Now().Add(forever) })
	s.Cancel("b")
	require.Equal(t, sumeq.Canceled, testkit.Decode[sumeq.Record](t, hook.await(s, 3)[2].body).State)
}

func TestASlowReceiverDelaysNothingElse(t *testing.T) {
	s := newStack(t, sume{})
	release := make(chan struct{})
	slow, quick := newReceiver(t, func(int, http.ResponseWriter, *http.Request) { <-release }), newReceiver(t, nil)
	s.Start(allow(slow.URL, quick.URL))
	defer close(release)
	for i := range 80 {
		s.Enqueue(fmt.Sprint("slow", i), callbackTo(slow.URL))
	}
	s.AwaitCount(sumeq.Completed, 80)
	s.Enqueue("quick", callbackTo(quick.URL))
	awaitDelivery(s, "quick", "delivered")
	require.EqualValues(t, 80, s.Status().Callbacks.Waiting)
}

func TestACallbackThatFinallyFailsIsVisible(t *testing.T) {
	s := newStack(t, sume{})
	hook := newReceiver(t, func(_ int, w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusGone) })
	s.Start(allow(hook.URL))
	s.Enqueue("a", callbackTo(hook.URL))
	e := awaitDelivery(s, "a", "failed")
	require.Equal(t, sumeq.Completed, e.State)
	require.Contains(t, e.Callback.Error, "410")
	s.Until("it is archived", func() bool { return s.Status().Callbacks.Failed == 1 })
	require.Contains(t, s.HTTP("GET", "/metrics", "").Body, "sumeq_callbacks_failed 1")
}
