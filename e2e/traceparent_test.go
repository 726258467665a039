package e2e

import (
	"context"
	"fmt"
	"net/http"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/propagation"

	"github.com/sumeq/sumeq"
	"github.com/sumeq/sumeq/internal/testing/testkit"
	"github.com/sumeq/sumeq/sumetest"
)

const (
	traceID, parentID = "4bf92f3577b34da6a3ce929d0e0e4736", "00f067aa0ba902b7"
	producersSpan     = "00-" + traceID + "-" + parentID + "-01"
	anotherSpan       = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"
)

// inSpan returns the context that a producer has within a span.
func inSpan(t *testing.T, header string) context.Context {
	return propagation.TraceContext{}.Extract(t.Context(), propagation.MapCarrier{"traceparent": header})
}

func enqueueInSpan(s *testkit.Stack, header, id string, changes ...func(*sumeq.Request)) {
	s.T.Helper()
	r := testkit.Request(id)
	for _, change := range changes {
		change(&r)
	}
	_, err := s.Client.Enqueue(inSpan(s.T, header), r)
	require.NoError(s.T, err)
}

func TestEveryWayToEnqueueStoresTheTraceparent(t *testing.T) {
	s := newStack(t, sume{})
	s.Start()
	s.Enqueue("original")
	for _, c := range []struct{ id, method, path, body string }{
		{"one", "POST", "/v1/requests", requestJSON("one", "")},
		{"bulk", "POST", "/v1/requests/bulk", "[" + requestJSON("bulk", "") + "]"},
		{"row", "POST", "/v1/rows", `{"likenesses":[""],"requests":[` + requestJSON("row", "") + "]}"},
		{"original@2", "PUT", "/v1/requests/original/takes/2", ""},
	} {
		reply := s.HTTP(c.method, c.path, c.body, "traceparent", producersSpan)
		require.Less(t, reply.Status, 300, reply.Body)
		require.EqualValues(t, producersSpan, s.Entry(c.id).Traceparent, c.id)
	}
	require.Empty(t, s.Entry("original").Traceparent)

	ctx := inSpan(t, producersSpan)
	for name, client := range map[string]*sumeq.Client{"opened": s.Client, "dialed": dialClient(t, s.URL, "")} {
		_, err := client.Enqueue(ctx, later(name))
		require.NoError(t, err)
		_, err = client.EnqueueMany(ctx, []sumeq.Request{later(name + "-many")})
		require.NoError(t, err)
		_, err = client.Take(ctx, name, 2)
		require.NoError(t, err)
		for _, id := range []string{name, name + "-many", name + "@2"} {
			require.EqualValues(t, producersSpan, s.Entry(id).Traceparent, id)
		}
	}

	for i, invalid := range []string{
		"junk", producersSpan + "-more", strings.ToUpper(producersSpan), "ff" + producersSpan[2:],
		"00-" + strings.Repeat("0", 32) + "-" + parentID + "-01", strings.Repeat("0", 20_000),
	} {
		id := fmt.Sprint("invalid", i)
		require.Equal(t, 201, s.HTTP("POST", "/v1/requests", requestJSON(id, ""), "traceparent", invalid).Status)
		require.Empty(t, s.Entry(id).Traceparent, invalid)
	}
}

func TestATraceparentIsNoPartOfTheWorkAndStaysUntilAnErasure(t *testing.T) {
	s, untraced := newStack(t, sume{}), testkit.New(t, sume{})
	enqueueInSpan(s, producersSpan, "a")
	require.Equal(t, untraced.Enqueue("a").IdempotencyKey, s.Entry("a").IdempotencyKey)
	enqueueInSpan(s, anotherSpan, "a")
	s.Enqueue("a")
	for i, ctx := range []context.Context{t.Context(), inSpan(t, anotherSpan)} {
		_, err := s.Client.Replace(ctx, sumeq.Request{ID: "a", Input: testkit.Request(fmt.Sprint(i)).Input})
		require.NoError(t, err)
	}
	s.Cancel("a")
	s.Redrive("a")
	require.EqualValues(t, producersSpan, s.Entry("a").Traceparent)
	_, err := s.Client.Erase(t.Context(), "a")
	require.NoError(t, err)
	require.Empty(t, s.Entry("a").Traceparent)
}

func TestTheTraceIsInARequestsLogLinesAndItsCallback(t *testing.T) {
	s := newStack(t, sume{})
	hook := newReceiver(t, func(n int, w http.ResponseWriter, _ *http.Request) {
		if n == 0 {
			w.WriteHeader(http.StatusInternalServerError)
		}
	})
	s.Sume.Inject(sumetest.Submit, fault{Status: 503, Code: "overloaded", RetryAfter: "0"})
	stop := s.Start(allow(hook.URL))
	enqueueInSpan(s, producersSpan, "traced", callbackTo(hook.URL))
	awaitDelivery(s, "traced", "delivered")
	s.Enqueue("plain", callbackTo(hook.URL))
	awaitDelivery(s, "plain", "delivered")
	stop()

	for _, d := range hook.deliveries() {
		want := map[string][]string{"traced": {producersSpan}}[testkit.Decode[sumeq.Record](t, d.body).ID]
		require.Equal(t, want, d.header.Values("traceparent"))
	}
	var messages []string
	for line := range strings.Lines(s.Logs()) {
		fields := testkit.Decode[map[string]any](t, line)
		if fields["id"] == "traced" {
			require.Equal(t, traceID, fields["trace_id"], line)
			messages = append(messages, fmt.Sprint(fields["message"]))
		} else {
			require.NotContains(t, fields, "trace_id")
		}
	}
	require.Subset(t, messages, []string{"Sume refused", "request completed", "callback retried"})
}

func TestOnlyTheWorkerCarriesTheSpanExporter(t *testing.T) {
	t.Parallel()
	for program, unwanted := range map[string]string{
		"..":              `otel/sdk|otlp|prometheus`,
		"../cmd/enqueue":  `opentelemetry`,
		"../cmd/sumesim":  `opentelemetry`,
		"../cmd/sumeqctl": `otlp`,
	} {
		imported, err := exec.Command("go", "list", "-deps", program).Output()
		require.NoError(t, err)
		require.NotRegexp(t, unwanted, string(imported), program)
	}
}
