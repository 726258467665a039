//go:build long

package e2e

import (
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sumeq/sumeq"
	"github.com/sumeq/sumeq/internal/queue"
	"github.com/sumeq/sumeq/internal/rig"
	"github.com/sumeq/sumeq/internal/testkit"
)

// The floods run one at a time and before the parallel tests, since each fills the machine.
func TestAFloodOfEnqueuesLeavesTheWorkerSmallAndWorking(t *testing.T) {
	const bulk, single = "POST /v1/requests/bulk", "POST /v1/requests"
	large := bulkOf(7, promptOf(4<<20-100))
	for _, flood := range []struct {
		name, call, body string
		calls, served    int
		chunked          bool
		known            string // a bulk body that is stored first
	}{
		{name: "ordinary bulk calls", call: bulk, body: bulkOf(1000, promptOf(300)), calls: 1000, served: 200},
		{name: "bulk calls of 28 MiB", call: bulk, body: large, calls: 40, served: 200},
		{name: "chunked bulk calls", call: bulk, body: large, calls: 20, served: 200, chunked: true},
		{name: "single calls of 4 MiB", call: single, body: strings.Trim(bulkOf(1, promptOf(4<<20-100)), "[]"), calls: 150, served: 200},
		{name: "millions of items", call: bulk, body: "[" + strings.Repeat("0,", 15<<20) + "0]", calls: 1, served: 400},
		{name: "millions of labels", call: bulk, body: bulkOf(7, promptOf(1)+manyLabels(400_000, 0)), calls: 2, served: 200},
		{
			name: "small calls with large replies", call: bulk, body: bulkOf(1000, promptOf(1)), calls: 30, served: 200,
			known: bulkOf(1000, promptOf(1)+manyLabels(32, 200)),
		},
	} {
		t.Run(flood.name, func(t *testing.T) {
			s := testkit.NewReal(t, sume{}, "--appendfsync", "no")
			require.NoError(t, s.Inspector.PauseQueue(queue.Submit(sumeq.Low)))
			worker := s.SpawnProgram(testkit.RealTimeProgram(t, "worker"))
			if flood.known != "" {
				require.Equal(t, 200, s.HTTP("POST", "/v1/requests/bulk", flood.known).Status)
			}
			text := fmt.Appendf(nil, "%s%s", callHead(flood.call, fmt.Sprintf("Content-Length: %d\r\n", len(flood.body))), flood.body)
			if flood.chunked {
				text = fmt.Appendf(nil, "%s%x\r\n%s\r\n0\r\n\r\n", callHead(flood.call, "Transfer-Encoding: chunked\r\n"), len(flood.body), flood.body)
			}

			// Like many clients, these write the whole body before they read.
			replies := make(chan testkit.Response, flood.calls)
			for range flood.calls {
				w := dialWire(s, "")
				go func() {
					_, err := w.Write(text)
					assert.NoError(t, err)
					replies <- w.reply()
				}()
			}
			completed := 0
			for ; completed == 0 || len(replies) < flood.calls; completed++ {
				id := fmt.Sprint("during", completed)
				require.Equal(t, 201, s.HTTP("POST", "/v1/requests", body(id)).Status)
				s.Await(id, sumeq.Completed)
			}

			statuses := map[int]int{}
			for range flood.calls {
				reply := <-replies
				statuses[reply.Status]++
				if reply.Status == 503 {
					require.NotEmpty(t, reply.Header.Get("Retry-After"))
				}
			}
			t.Logf("replies by status: %v; %d requests completed meanwhile", statuses, completed)
			requireSmall(t, worker)
			require.Positive(t, statuses[flood.served]+statuses[201])
			require.Equal(t, flood.calls, statuses[flood.served]+statuses[201]+statuses[503])
		})
	}
}

func manyLabels(n, size int) string {
	labels := make([]string, n)
	for i := range labels {
		labels[i] = fmt.Sprintf(`"%0*d":"%s"`, size, i, strings.Repeat("x", size))
	}
	return `,"labels":{` + strings.Join(labels, ",") + `}`
}

func TestAWorkerStaysSmallWhateverTheSizeOfItsCallsToSume(t *testing.T) {
	const n = 120
	padding := `"padding":"` + strings.Repeat("x", 5<<20) + `",`
	for name, reply := range map[string]func(w io.Writer, body string){
		"replies of 5 MB": func(w io.Writer, body string) { _, _ = io.WriteString(w, strings.Replace(body, `{`, `{`+padding, 1)) },
		"results of 5 MB": func(w io.Writer, body string) {
			_, _ = io.WriteString(w, strings.Replace(body, `"artifacts":[{`, padding+`"artifacts":[{`+padding, 1))
		},
		"replies that never end": func(w io.Writer, _ string) {
			for range 200 {
				if _, err := io.WriteString(w, padding); err != nil {
					return
				}
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := testkit.NewReal(t, sume{Running: 200, PollHint: 2 * time.Second})
			var first sync.Map
			host := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				honest := httptest.NewRecorder()
				proxyTo(s.Sume.URL).ServeHTTP(honest, r)
				maps.Copy(w.Header(), honest.Header())
				w.Header().Del("Content-Length")
				w.WriteHeader(honest.Code)
				if _, repeated := first.LoadOrStore(r.URL.Path, true); repeated || !strings.HasPrefix(r.URL.Path, "/v1/jobs/") {
					_, _ = honest.Body.WriteTo(w)
					return
				}
				reply(w, honest.Body.String())
			}))
			t.Cleanup(host.Close)
			s.Sume.Update(func(c *sume) { c.JobTime = time.Second })
			s.EnqueueMany("a", n, sumeq.Default)
			worker := s.SpawnProgram(testkit.RealTimeProgram(t, "worker"), "SUME_API_BASE_URL="+host.URL)
			s.AwaitCount(sumeq.Completed, n)
			require.Contains(t, s.Await("a0", sumeq.Completed).Artifacts[0].URL, "image.png")
			requireSmall(t, worker)
			require.Less(t, usedMemory(s), 50<<20)
		})
	}
	t.Run("inputs of 4 MiB", func(t *testing.T) {
		const n = 100
		s := testkit.NewReal(t, sume{Running: 200}, "--appendfsync", "no")
		slow := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.Method == http.MethodPost {
				_, _ = io.Copy(io.Discard, r.Body)
				time.Sleep(time.Second)
				r.Body, r.ContentLength = io.NopCloser(strings.NewReader(`{"model":"m","prompt":"p"}`)), -1
			}
			proxyTo(s.Sume.URL).ServeHTTP(w, r)
		}))
		t.Cleanup(slow.Close)
		for i := range n {
			s.Enqueue(fmt.Sprint("a", i), withInputOf(4<<20))
		}
		worker := s.SpawnProgram(testkit.RealTimeProgram(t, "worker"), "SUME_API_BASE_URL="+slow.URL)
		s.AwaitCount(sumeq.Completed, n)
		requireSmall(t, worker)
	})
}

// requireSmall checks that a worker has never held 512 MB.
func requireSmall(t *testing.T, w *rig.Worker) {
	t.Helper()
	peak, err := w.PeakMB()
	require.NoError(t, err)
	t.Logf("the worker's peak memory is %.0f MB", peak)
	require.Less(t, peak, 512.0)
}
