package e2e

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	webhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"
	"github.com/stretchr/testify/require"

	"github.com/sumeq/sumeq"
	"github.com/sumeq/sumeq/internal/config"
	"github.com/sumeq/sumeq/internal/ops"
	"github.com/sumeq/sumeq/internal/store"
	"github.com/sumeq/sumeq/internal/store/queue"
	"github.com/sumeq/sumeq/internal/testing/testkit"
	"github.com/sumeq/sumeq/internal/validate"
	"github.com/sumeq/sumeq/internal/worker/metrics"
	"github.com/sumeq/sumeq/internal/worker/notify"
	"github.com/sumeq/sumeq/sumetest"
)

const callbackSecret = "whsec_c3VtZXEtdGVzdC1zZWNyZXQtMDEyMzQ1Njc4OQ=="

func allow(origins ...string) func(*config.Worker) {
	return func(c *config.Worker) { c.CallbackAllow, c.CallbackSecret = strings.Join(origins, ","), callbackSecret }
}

func callbackTo(url string) func(*sumeq.Request) {
	return func(r *sumeq.Request) { r.CallbackURL = url }
}

func awaitDelivery(s *testkit.Stack, id, state string) *store.Entry {
	s.T.Helper()
	return s.AwaitThat(id, "a callback that is "+state, func(e *store.Entry) bool { return e.Callback != nil && e.Callback.State == state })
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
	s.Until("only the slow callbacks wait", func() bool { return s.Status().Callbacks.Waiting == 80 })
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

func TestAGrowingBacklogOfCallbacksAlerts(t *testing.T) {
	s := newStack(t, sume{})
	pager := newReceiver(t, nil)
	hook := newReceiver(t, func(_ int, w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusBadGateway) })
	s.Start(allow(hook.URL), func(c *config.Worker) { c.AlertURL = pager.URL })
	enqueueLine(s, "a", "m", "", 120, callbackTo(hook.URL), func(r *sumeq.Request) { r.ExpiresAt = time.Now() }) // all end at once
	require.Contains(t, pager.await(s, 1)[0].body, "120 callbacks")
}

func TestAReceiversRetryAfterIsObeyed(t *testing.T) {
	t.Parallel()
	const wait = 6 * time.Second
	for name, header := range map[string]func() string{
		"seconds": func() string { return "6" },
		"a date":  func() string { return time.Now().Add(wait + time.Second).UTC().Format(http.TimeFormat) },
	} {
		t.Run(name, func(t *testing.T) {
			s := newStack(t, sume{})
			hook := newReceiver(t, func(n int, w http.ResponseWriter, _ *http.Request) {
				if n == 0 {
					w.Header().Set("Retry-After", header())
					w.WriteHeader(http.StatusServiceUnavailable)
				}
			})
			s.Start(allow(hook.URL))
			s.Enqueue("a", callbackTo(hook.URL))
			got := hook.await(s, 2)
			require.GreaterOrEqual(t, got[1].at.Sub(got[0].at), wait)
		})
	}
}

func TestCallbackSecretsAreLongEnoughAndCanBeRotated(t *testing.T) {
	s := newRealStack(t, sume{})
	hook := newReceiver(t, nil)
	secretOf := func(size int) string {
		return "whsec_" + base64.StdEncoding.EncodeToString(bytes.Repeat([]byte{7}, size))
	}
	env := func(secret string) []string {
		return []string{"SUMEQ_CALLBACK_ALLOW=" + hook.URL, "SUMEQ_CALLBACK_SECRET=" + secret}
	}
	for _, size := range []int{1, 23, 65} {
		require.Contains(t, s.RunWith("", env(secretOf(size)), "sumeqctl", "check").Out, "24 to 64")
	}

	secrets := []string{secretOf(24), secretOf(64)}
	s.Spawn(env(strings.Join(secrets, ","))...)
	s.Enqueue("a", callbackTo(hook.URL))
	got := hook.await(s, 1)[0]
	for _, secret := range secrets {
		verifier, err := webhooks.NewWebhook(secret)
		require.NoError(t, err)
		require.NoError(t, verifier.Verify([]byte(got.body), got.header))
	}
}

func TestACallbackThatIsStoppedInTheDashboardCanBeResent(t *testing.T) {
	t.Parallel()
	for verb, c := range map[string]struct {
		method, suffix string
		failed         int64
	}{"delete": {"DELETE", "", 0}, "archive": {"POST", ":archive", 1}} {
		t.Run(verb, func(t *testing.T) {
			s := newStack(t, sume{})
			hook := newReceiver(t, func(n int, w http.ResponseWriter, _ *http.Request) {
				if n == 0 {
					w.Header().Set("Retry-After", "600")
					w.WriteHeader(http.StatusServiceUnavailable)
				}
			})
			s.Start(allow(hook.URL))
			s.Enqueue("a", callbackTo(hook.URL))
			hook.await(s, 1)
			task := queuesAPI + queue.Callback(hook.URL) + "/retry_tasks/" + s.Entry("a").CallbackTask
			s.Until("the click is taken", func() bool { return s.HTTP(c.method, task+c.suffix, "").Status == 204 })
			require.Equal(t, "failed", s.Entry("a").Callback.State)
			require.Equal(t, c.failed, s.Status().Callbacks.Failed)
			s.Run("sumeqctl", "resend", "a", "--yes").OK(t)
			awaitDelivery(s, "a", "delivered")
		})
	}
}

func TestACallbacksLastResultIsTriedAgainUntilItIsStored(t *testing.T) {
	away := redis.NewClient(&redis.Options{})
	require.NoError(t, away.Close())
	service := ops.New(away, validate.Rules{})
	counters, _ := metrics.New(service.Status)
	callbacks := notify.Callbacks{Store: service.Store, Fleet: service.Fleet, Metrics: counters}
	err := callbacks.Handle(t.Context(), t.Context(), []byte(`{"id":"a","url":"https://not-allowed.example"}`), 0)
	require.ErrorAs(t, err, new(queue.Again))
}

func TestADismissalLeavesACallbackThatFailedAfterTheQuestion(t *testing.T) {
	s := newStack(t, sume{})
	asked := make(chan struct{})
	hook := newReceiver(t, func(_ int, w http.ResponseWriter, r *http.Request) {
		select {
		case <-asked:
			w.WriteHeader(http.StatusGone)
		case <-r.Context().Done():
		}
	})
	s.Start(allow(hook.URL))
	awaitPublishedOrigins(s)
	s.Enqueue("a", callbackTo(hook.URL))
	s.Await("a", sumeq.Completed)
	dismiss := ops.Change{Action: ops.DismissingCallbacks, All: true}
	stakes := testkit.Do(s, ops.Preview, ops.PreviewInput{Body: ops.Question{Change: dismiss}})
	time.Sleep(100 * time.Millisecond) // the worker's clock may differ a little from this one's
	close(asked)
	awaitDelivery(s, "a", "failed")
	done := testkit.Do(s, ops.Apply, ops.ApplyInput{Body: ops.Answer{Change: dismiss, AskedAt: stakes.AskedAt}})
	require.Equal(t, []int64{0, 0, 1}, []int64{stakes.Count(), done.Changed, done.SinceAsked})
}
