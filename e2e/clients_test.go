package e2e

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sumeq/sumeq"
	"github.com/sumeq/sumeq/internal/store/queue"
	"github.com/sumeq/sumeq/internal/testing/rig"
	"github.com/sumeq/sumeq/internal/testing/testkit"
)

const producerAuth = "Authorization: Bearer producer\r\n"

var tokenSettings = []string{"SUMEQ_API_TOKEN=producer", "SUMEQ_ADMIN_TOKEN=operator"}

// A wire is one TCP connection, on which a test writes HTTP by hand.
type wire struct{ net.Conn }

func dialWire(s *testkit.Stack, text string) wire {
	s.T.Helper()
	conn, err := net.Dial("tcp", strings.TrimPrefix(s.URL, "http://"))
	require.NoError(s.T, err)
	s.T.Cleanup(func() { _ = conn.Close() })
	require.NoError(s.T, conn.SetDeadline(time.Now().Add(testkit.Patience)))
	_, err = io.WriteString(conn, text)
	require.NoError(s.T, err)
	return wire{conn}
}

func callHead(call, headers string) string {
	return call + " HTTP/1.1\r\nHost: localhost\r\n" + headers + "\r\n"
}

// reply reads one whole reply. When none comes, the status is 0 and the body says why.
func (w wire) reply() testkit.Response {
	resp, err := http.ReadResponse(bufio.NewReader(w), nil)
	if err != nil {
		return testkit.Response{Body: err.Error()}
	}
	defer resp.Body.Close()
	var start strings.Builder
	_, _ = io.CopyN(&start, resp.Body, 1000)
	if _, err := io.Copy(io.Discard, resp.Body); err != nil {
		return testkit.Response{Body: err.Error()}
	}
	return testkit.Response{Status: resp.StatusCode, Header: resp.Header, Body: start.String()}
}

// bulkOf is n requests at low priority. The fields complete each one.
func bulkOf(n int, fields string) string {
	items := make([]string, n)
	for i := range items {
		items[i] = fmt.Sprintf(`{"id":"bulk%d","kind":"image","priority":"low",%s}`, i, fields)
	}
	return "[" + strings.Join(items, ",") + "]"
}

func promptOf(size int) string {
	return `"input":{"model":"m","prompt":"` + strings.Repeat("x", size) + `"}`
}

func manyHeaders(n int) (text string) {
	for i := range n {
		text += fmt.Sprintf("h%d:\r\n", i)
	}
	return text
}

func TestAStalledClientIsDroppedOnEveryRoute(t *testing.T) {
	s := newRealStack(t, sume{})
	require.NoError(t, s.Inspector.PauseQueue(queue.Submit(sumeq.Default)))
	s.Enqueue("a")
	worker := s.Spawn(tokenSettings...)
	const longPoll = "GET /v1/requests/a?wait=5m"
	waiters := []wire{dialWire(s, callHead(longPoll, producerAuth)), dialWire(s, callHead(longPoll, producerAuth+"Content-Length: 2\r\n")+"{}")}

	const operatorAuth, length = "Authorization: Bearer operator\r\n", "Content-Length: 100\r\n"
	var wg sync.WaitGroup
	for head, status := range map[string]int{
		callHead("POST /v1/requests", length):                                                           401,
		callHead("POST /dashboard/", length):                                                            401,
		callHead("GET /healthz", length):                                                                408,
		callHead("GET /", length):                                                                       408,
		callHead("POST /nothing", length):                                                               408,
		callHead("POST /v1/requests", producerAuth+length):                                              408,
		callHead("POST /v1/requests/a/cancel", producerAuth+length):                                     408,
		callHead("POST /v1/requests/bulk", producerAuth+"Transfer-Encoding: chunked\r\n") + "9\r\n":     408,
		callHead("POST /dashboard/api/queues/sume-low/pending_tasks:batch_delete", operatorAuth+length): 408,
		callHead("GET /healthz", "Cookie: "+strings.Repeat("x", 40<<10)+"\r\n"):                         431,
		callHead("GET /healthz", manyHeaders(150)):                                                      431,
		callHead("GET /healthz", manyHeaders(2000)):                                                     400,
	} {
		w := dialWire(s, head+"{")
		wg.Go(func() {
			assert.Equal(t, status, w.reply().Status, "%.80s", head)
			_, err := io.ReadAll(w)
			assert.NoError(t, err, "the connection stays open: %.80s", head)
		})
	}

	// Two uploads that trickle take all the room for bulk bodies, and lose it again.
	for _, size := range []int{32 << 20, 16 << 20} {
		w := dialWire(s, callHead("POST /v1/requests/bulk", fmt.Sprintf("%sContent-Length: %d\r\n", producerAuth, size))+strings.Repeat(" ", 20_000))
		wg.Go(func() {
			assert.True(t, rig.Until(testkit.Patience/2, func() bool { _, err := io.WriteString(w, " "); return err != nil }), "a trickle goes on")
		})
	}
	// This client asks for more than the sockets can buffer, and reads none of it.
	deaf := dialWire(s, strings.Repeat(callHead("GET /openapi.yaml", ""), 2000))
	assert.True(t, rig.Until(testkit.Patience/2, func() bool { _, err := io.WriteString(deaf, "\r\n"); return err != nil }), "a client that never reads stays")
	wg.Wait()
	require.Equal(t, 200, s.HTTP("POST", "/v1/requests/bulk", bulkOf(1, promptOf(1<<20)), "Authorization", "Bearer producer").Status)

	require.NoError(t, s.Inspector.UnpauseQueue(queue.Submit(sumeq.Default)))
	for _, w := range waiters {
		require.Contains(t, w.reply().Body, `"state":"completed"`, "a long poll outlasts the deadlines")
	}

	s.Server.Kill()
	for range 20 {
		require.Equal(t, 503, s.HTTP("GET", "/readyz", "").Status)
	}
	require.Contains(t, worker.Log(), `"route":"GET /readyz"`)
	require.Less(t, strings.Count(worker.Log(), `"route":"GET /readyz"`), 20)
}

func TestTheDashboardRefusesAnUnboundedPage(t *testing.T) {
	s := newRealStack(t, sume{})
	s.Enqueue("a")
	s.Spawn()
	const list = "/dashboard/api/queues/sume-default/pending_tasks?size="
	for size, status := range map[string]int{"100": 200, "1000000": 400, "0": 400, "-1": 400} {
		require.Equal(t, status, s.HTTP("GET", list+size, "").Status, size)
	}
}
