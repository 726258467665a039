package e2e

import (
	"encoding/hex"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/rs/zerolog"
	"github.com/stretchr/testify/require"

	"github.com/sumeq/sumeq"
	"github.com/sumeq/sumeq/internal/lifecycle"
	"github.com/sumeq/sumeq/internal/testing/rig"
	"github.com/sumeq/sumeq/internal/testing/testkit"
	"github.com/sumeq/sumeq/internal/worker/tracing"
	"github.com/sumeq/sumeq/sumetest"
)

// spawnTracing runs a worker that sends its spans without delay.
func spawnTracing(s *testkit.Stack, endpoint string, env ...string) *rig.Worker {
	s.T.Helper()
	return s.Spawn(append(env, "OTEL_EXPORTER_OTLP_ENDPOINT="+endpoint, "OTEL_BSP_SCHEDULE_DELAY=20")...)
}

func TestARequestsLifeIsSpansUnderItsProducers(t *testing.T) {
	const prompt, link = "a PRIVATE coat", "https://shop.example.com/a.png?sig=PRIVATE"
	s, spans := newRealStack(t, sume{}), newCollector(t)
	hook := newReceiver(t, func(n int, w http.ResponseWriter, _ *http.Request) {
		if n == 0 {
			w.WriteHeader(http.StatusInternalServerError)
		}
	})
	spawnTracing(s, spans.URL, "OTEL_EXPORTER_OTLP_HEADERS=x-team=shop", "OTEL_SERVICE_NAME=pictures",
		"SUMEQ_SAVE_URL=file://"+t.TempDir(), "SUMEQ_CALLBACK_ALLOW="+hook.URL, "SUMEQ_CALLBACK_SECRET="+callbackSecret)
	private := func(r *sumeq.Request) {
		r.Input = raw(fmt.Sprintf(`{"model":"m","prompt":%q,"image_urls":[%q]}`, prompt, link))
		r.Labels = map[string]string{"shopper": "PRIVATE"}
	}
	s.Enqueue("untraced")
	enqueueInSpan(s, strings.TrimSuffix(producersSpan, "1")+"0", "unsampled")
	s.AwaitCount(sumeq.Completed, 2)
	awaitSaved(s, "untraced")
	awaitSaved(s, "unsampled")

	s.Sume.Inject(sumetest.Submit, fault{Status: 400, Code: prompt, Message: link})
	enqueueInSpan(s, anotherSpan, "refused", private)
	s.Await("refused", sumeq.Archived)
	s.Sume.Inject(sumetest.Submit, fault{Status: 503, Code: "overloaded", Message: prompt + link, RetryAfter: "0"})
	s.Sume.Inject(sumetest.Download, fault{Status: 503})
	enqueueInSpan(s, producersSpan, "a", private, callbackTo(hook.URL+"/PRIVATE?token=PRIVATE"))
	want := []string{
		"sumeq.wait", "sumeq.send: overloaded", "sumeq.send", "sumeq.job", "sumeq.copy: media", "sumeq.copy",
		"sumeq.callback: not_delivered", "sumeq.callback",
	}
	s.Until("the spans arrive", func() bool { return len(spans.spansOf("a")) >= len(want) })

	got, e := spans.spansOf("a"), s.Entry("a")
	require.ElementsMatch(t, want, outline(got))
	var waitedUntil uint64
	for _, span := range got {
		require.Equal(t, traceID+parentID, hex.EncodeToString(span.TraceId)+hex.EncodeToString(span.ParentSpanId))
		require.LessOrEqual(t, span.StartTimeUnixNano, span.EndTimeUnixNano)
		switch span.Name {
		case "sumeq.wait":
			require.EqualValues(t, e.CreatedAt.UnixNano(), span.StartTimeUnixNano)
			waitedUntil = span.EndTimeUnixNano
		case "sumeq.job":
			require.Equal(t, waitedUntil, span.StartTimeUnixNano, "the job starts when the wait ends")
			require.EqualValues(t, e.EndedAt.UnixNano(), span.EndTimeUnixNano)
			require.Equal(t, e.JobID, attribute(span, "sume.job_id"))
		}
	}
	require.ElementsMatch(t, []string{"sumeq.wait: other", "sumeq.send: other"}, outline(spans.spansOf("refused")))
	require.Empty(t, spans.spansOf("untraced"))
	require.Empty(t, spans.spansOf("unsampled"))
	text, header := spans.received()
	require.NotContains(t, text, "PRIVATE")
	require.NotRegexp(t, `127\.0\.0\.1|example\.com|file:`, text, "no artifact, receiver or store is named")
	require.Contains(t, text, "pictures")
	require.Equal(t, "shop", header.Get("x-team"))
}

func TestACollectorThatHangsHoldsUpNoRequestAndNoShutdown(t *testing.T) {
	s := newRealStack(t, sume{})
	var called atomic.Bool
	hanging := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body) // only then does the server notice that the worker has gone
		called.Store(true)
		<-r.Context().Done()
	}))
	t.Cleanup(hanging.Close)
	// The exporter never gives up, and its queue is soon full.
	never := fmt.Sprint(forever.Milliseconds())
	worker := spawnTracing(s, hanging.URL, "OTEL_EXPORTER_OTLP_TIMEOUT="+never, "OTEL_BSP_EXPORT_TIMEOUT="+never,
		"OTEL_BSP_MAX_QUEUE_SIZE=4", "OTEL_BSP_MAX_EXPORT_BATCH_SIZE=2")
	enqueueInSpan(s, producersSpan, "first")
	s.Until("the collector is called", called.Load)
	for i := range 10 {
		enqueueInSpan(s, producersSpan, fmt.Sprint(i))
	}
	s.AwaitCount(sumeq.Completed, 11)
	worker.Signal(syscall.SIGTERM)
	select {
	case <-worker.Exited():
		require.Zero(t, worker.Cmd.ProcessState.ExitCode(), worker.Log())
	case <-time.After(testkit.Patience):
		t.Fatal("the worker waits for the collector")
	}
}

func TestACollectorThatIsDownIsOnlyLogged(t *testing.T) {
	s := newRealStack(t, sume{})
	worker := spawnTracing(s, "http://"+rig.FreeAddr(), "OTEL_EXPORTER_OTLP_HEADERS=Bearer PRIVATE")
	enqueueInSpan(s, producersSpan, "a")
	s.Await("a", sumeq.Completed)
	s.Until("it is logged", func() bool { return strings.Contains(worker.Log(), "connection refused") })
	require.Contains(t, worker.Log(), "parse headers")
	require.NotContains(t, worker.Log(), "PRIVATE")
}

// It is not parallel, since it sets this process's environment.
func TestTheSpansThatWaitAreSentAtAStop(t *testing.T) {
	spans := newCollector(t)
	t.Setenv("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", spans.URL+"/v1/traces")
	t.Setenv("OTEL_BSP_SCHEDULE_DELAY", fmt.Sprint(forever.Milliseconds()))
	tracer, err := tracing.Start(t.Context(), zerolog.Nop())
	require.NoError(t, err)
	r := lifecycle.Request{Record: sumeq.Record{ID: "a"}, Traceparent: producersSpan}
	tracer.Copied(&r, "", time.Now(), time.Now())
	tracer.Stop(testkit.Patience)
	require.Equal(t, []string{"sumeq.copy"}, outline(spans.spansOf("a")))
}
