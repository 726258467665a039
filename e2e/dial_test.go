package e2e

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/sumeq/sumeq"
	"github.com/sumeq/sumeq/internal/config"
	"github.com/sumeq/sumeq/internal/testing/rig"
	"github.com/sumeq/sumeq/internal/testing/testkit"
)

func dialClient(t *testing.T, address, token string) *sumeq.Client {
	t.Helper()
	client, err := sumeq.Dial(address, token)
	require.NoError(t, err)
	t.Cleanup(func() { _ = client.Close() })
	return client
}

func TestADialedClientOutlastsARestartOfItsWorker(t *testing.T) {
	s, ctx, address := newStack(t, sume{}), t.Context(), rig.FreeAddr()
	here := func(c *config.Worker) { c.Listen = address }
	stop := s.Start(withBothTokens, here)
	client := dialClient(t, s.URL, addCaller(s, "shop"))
	_, err := client.Enqueue(ctx, later("before"))
	require.NoError(t, err)
	var calls errgroup.Group
	calls.Go(func() error { _, err := client.Wait(ctx, "before"); return err })
	stop()
	calls.Go(func() error { _, err := client.Enqueue(ctx, testkit.Request("during")); return err })
	s.Cancel("before")
	s.Start(withBothTokens, here)
	require.NoError(t, calls.Wait())
	rec, err := client.Wait(ctx, "during")
	require.NoError(t, err)
	require.Equal(t, []any{sumeq.Completed, "shop"}, []any{rec.State, rec.Caller})
}

func TestADialedClientRepeatsOnlyWhatIsSafeAndNoSoonerThanAsked(t *testing.T) {
	s, ctx := newStack(t, sume{}), t.Context()
	s.Start(withBothTokens)
	worker, _ := url.Parse(s.URL)
	pass := httputil.NewSingleHostReverseProxy(worker)
	pass.Transport = &http.Transport{DisableKeepAlives: true}
	var mu sync.Mutex
	var times []time.Time
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		mu.Lock()
		defer mu.Unlock()
		switch times = append(times, time.Now()); len(times) {
		case 1:
			w.Header().Set("Retry-After", "2")
			w.WriteHeader(http.StatusTooManyRequests)
		case 4: // as from a balancer that has no worker just now
			http.NotFound(w, r)
		case 2, 6: // the worker does it, and its answer is lost
			pass.ServeHTTP(httptest.NewRecorder(), r)
			panic(http.ErrAbortHandler)
		default:
			pass.ServeHTTP(w, r)
		}
	}))
	defer proxy.Close()
	client := dialClient(t, proxy.URL, "api")

	_, err := client.Enqueue(ctx, later("a"))
	require.NoError(t, err)
	_, err = client.Cancel(ctx, "a")
	require.NoError(t, err)
	_, err = client.Redrive(ctx, "a")
	require.ErrorIs(t, err, sumeq.ErrUnavailable)
	require.ErrorContains(t, err, "it may have been done")
	mu.Lock()
	defer mu.Unlock()
	require.Len(t, times, 6)
	require.GreaterOrEqual(t, times[1].Sub(times[0]), 2*time.Second)
	require.Len(t, listed(s), 1)
}

func TestDialAndOpenRefuseTheSameRequests(t *testing.T) {
	s, ctx := newLightStack(t, sume{}), t.Context()
	s.Start()
	client := dialClient(t, s.URL, "")
	var requests []sumeq.Request
	for _, spoil := range []func(*sumeq.Request){
		func(r *sumeq.Request) { r.ID = "a\xff" }, func(r *sumeq.Request) { r.Input = raw(`{"a":`) }, func(r *sumeq.Request) { r.Input = nil },
		func(r *sumeq.Request) { r.Input = raw(`{"a":1,"a":2}`) }, func(r *sumeq.Request) { r.Input = raw(`[]`) },
		func(r *sumeq.Request) { r.Input = raw(`"` + strings.Repeat("x", 6<<20) + `"`) }, func(r *sumeq.Request) { r.Kind = "song" },
		func(r *sumeq.Request) { r.RunAt = time.Unix(1<<40, 0) }, func(r *sumeq.Request) { r.Labels = map[string]string{"a": "\xff"} },
	} {
		r := later("a", spoil)
		_, direct := s.Client.Enqueue(ctx, r)
		_, dialed := client.Enqueue(ctx, r)
		want, _ := errors.AsType[*sumeq.InvalidError](direct)
		got, _ := errors.AsType[*sumeq.InvalidError](dialed)
		require.NotNil(t, want, direct)
		require.Equal(t, want, got)
		requests = append(requests, r)
	}
	outcomes, err := client.EnqueueMany(ctx, append(requests, later("good")))
	require.ErrorIs(t, err, sumeq.ErrInvalid)
	require.True(t, outcomes[len(requests)].Created)
	require.Len(t, listed(s), 1)
	for _, id := range []string{"", "..", "nobody", "\xff"} {
		_, err := client.Get(ctx, id)
		require.ErrorIs(t, err, sumeq.ErrNotFound)
		_, err = client.Wait(ctx, id)
		require.ErrorIs(t, err, sumeq.ErrNotFound)
	}
	brief, stop := context.WithTimeout(ctx, 100*time.Millisecond)
	defer stop()
	_, err = client.Wait(brief, "good")
	require.ErrorIs(t, err, context.DeadlineExceeded)

	_, err = sumeq.Dial("http://sumeq.invalid", "token")
	require.ErrorContains(t, err, "must use https")
	allowed, err := sumeq.Dial("http://sumeq.invalid", "token", sumeq.AllowHTTP())
	require.NoError(t, err)
	require.NoError(t, allowed.Close())
}

func TestManyWaitersOfADialedClientShareAFewConnections(t *testing.T) {
	const n = 1200
	s, ctx := newStack(t, sume{}), t.Context()
	s.Start()
	link, err := rig.StartLink(strings.TrimPrefix(s.URL, "http://"))
	require.NoError(t, err)
	defer link.Close()
	client := dialClient(t, "http://"+link.Addr, "")
	requests := make([]sumeq.Request, n)
	for i := range requests {
		requests[i] = later(fmt.Sprint("a", i), inBatch("b"))
	}
	_, err = client.EnqueueMany(ctx, requests)
	require.NoError(t, err)
	var waiters errgroup.Group
	for _, r := range requests {
		waiters.Go(func() error {
			rec, err := client.Wait(ctx, r.ID)
			assert.Equal(t, []any{r.ID, sumeq.Canceled}, []any{rec.ID, rec.State})
			return err
		})
	}
	require.NoError(t, s.Client.CancelBatch(ctx, "b"))
	require.NoError(t, waiters.Wait())
	require.LessOrEqual(t, link.Dials.Load(), int64(8))
}

func TestAnAnswerThatLacksAResultStoresNothingInSilence(t *testing.T) {
	t.Parallel()
	other := newReceiver(t, func(_ int, w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, `{"results":[],"found":[{"id":"a"}]}`)
	})
	client := dialClient(t, other.URL, "token")
	_, err := client.EnqueueMany(t.Context(), []sumeq.Request{later("a")})
	require.ErrorContains(t, err, "is not a sumeq worker")
	_, err = client.Wait(t.Context(), "a")
	require.ErrorContains(t, err, "is not a sumeq worker")
}
