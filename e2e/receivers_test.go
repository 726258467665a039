package e2e

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sumeq/sumeq"
	"github.com/sumeq/sumeq/internal/ops"
	"github.com/sumeq/sumeq/internal/store/queue"
	"github.com/sumeq/sumeq/internal/testing/testkit"
)

func farOff(r *sumeq.Request) { r.RunAt = time.Now().Add(forever) }

func awaitPublishedOrigins(s *testkit.Stack) {
	s.Until("the origins are published", func() bool {
		return strings.Contains(s.Redis.Get(s.T.Context(), "sumeq:rules").Val(), "http://")
	})
}

func TestAKeptOriginGetsOnlyItsOwnCallersRecords(t *testing.T) {
	s := newStack(t, sume{})
	hook := newReceiver(t, nil)
	s.Start(withBothTokens, allow(hook.URL))
	awaitPublishedOrigins(s)
	added := s.Run("sumeqctl", "caller", "add", "a")
	require.Contains(t, added.Err, "Any caller can have its callbacks sent to "+hook.URL)
	a, toHook := strings.TrimSpace(added.OK(t)), fmt.Sprintf(`,"callback_url":%q`, hook.URL+"/done")
	s.Enqueue("early", byCaller("a"), callbackTo(hook.URL), farOff)

	b := addCaller(s, "b", "--callback-origin", hook.URL+"/")
	require.Contains(t, s.Run("sumeqctl", "caller", "list").OK(t), "keeps "+hook.URL)
	for _, origin := range []string{hook.URL, hook.URL + "/path", "https://slip.example"} {
		require.Equal(t, 2, s.Run("sumeqctl", "caller", "set", "a", "--callback-origin", origin).Code, origin)
	}
	s.Until("b's token works", func() bool {
		return as(s, b, "POST", "/v1/requests", requestJSON("own", toHook)).Status == 201
	})
	for _, refused := range []testkit.Response{
		as(s, a, "POST", "/v1/requests", requestJSON("late", toHook)),
		as(s, a, "PUT", "/v1/requests/early", requestJSON("early", toHook)),
		as(s, "api", "POST", "/v1/requests", requestJSON("late", toHook)),
	} {
		require.Equal(t, 400, refused.Status)
		require.Contains(t, refused.Body, "kept for another caller")
	}
	s.Cancel("early")
	awaitDelivery(s, "early", "failed")
	awaitDelivery(s, "own", "delivered")
	require.Len(t, hook.deliveries(), 1)

	s.Run("sumeqctl", "caller", "set", "b", "--callback-origin", "none").OK(t)
	s.Run("sumeqctl", "caller", "set", "a", "--callback-origin", hook.URL).OK(t)
}

func TestOneCallersSlowCallbacksDelayNoOthersToTheSameReceiver(t *testing.T) {
	s := newRealStack(t, sume{})
	release := make(chan struct{})
	hook := newReceiver(t, func(_ int, _ http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/slow" {
			<-release
		}
	})
	s.Start(allow(hook.URL))
	defer close(release)
	awaitPublishedOrigins(s)
	requests := make([]sumeq.Request, 1100) // more than a worker takes in hand
	for i := range requests {
		requests[i] = testkit.Request(fmt.Sprint("a", i))
		requests[i].Caller, requests[i].Batch, requests[i].CallbackURL = "a", "many", hook.URL+"/slow"
		farOff(&requests[i])
	}
	_, err := s.Client.EnqueueMany(t.Context(), requests)
	require.NoError(t, err)
	began := time.Now()
	testkit.Do(s, ops.CancelBatch, ops.Part{Name: "many", Caller: "a"})
	s.Until("a's first ones are under way", func() bool { return len(hook.deliveries()) >= 32 })

	s.Enqueue("b", byCaller("b"), callbackTo(hook.URL+"/quick"))
	awaitDelivery(s, "b", "delivered")
	tried := len(hook.deliveries())
	rounds := 1 + int(time.Since(began)/(15*time.Second)) // on a slow machine, some of a's time out meanwhile
	require.LessOrEqual(t, tried, 32*rounds+1)
	require.Less(t, tried, len(requests)/2, "b's passed a's backlog")
}

func TestCallbacksThatWaitedForTheirTurnAreAllDelivered(t *testing.T) {
	s := newRealStack(t, sume{})
	release := make(chan struct{})
	hook := newReceiver(t, func(int, http.ResponseWriter, *http.Request) { <-release })
	s.Start(allow(hook.URL))
	awaitPublishedOrigins(s)
	enqueueN(s, "a", 600, inBatch("many"), callbackTo(hook.URL), farOff)
	require.NoError(t, s.Client.CancelBatch(t.Context(), "many"))
	s.Until("some are given back", func() bool { return queueInfo(s, queue.Callback(hook.URL)).Retry > 0 })
	close(release)
	s.Until("none waits", func() bool { return s.Status().Callbacks.Waiting == 0 })
	var ids []string
	for _, d := range hook.deliveries() {
		ids = append(ids, d.header.Get("Webhook-Id"))
	}
	require.Len(t, slices.Compact(slices.Sorted(slices.Values(ids))), 600)
}
