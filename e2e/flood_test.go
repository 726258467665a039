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
	"github.com/sumeq/sumeq/internal/config"
	"github.com/sumeq/sumeq/internal/store/queue"
	"github.com/sumeq/sumeq/internal/testing/rig"
	"github.com/sumeq/sumeq/internal/testing/testkit"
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

func TestAThousandWaitersShareFewConnectionsAndDoNotPoll(t *testing.T) {
	s := newRealStack(t, sume{})
	link := s.Link()
	require.NoError(t, s.Inspector.PauseQueue(queue.Submit(sumeq.Default)))
	s.EnqueueMany("a", 10, sumeq.Default)
	s.Start(func(c *config.Worker) { c.RedisURL = "redis://" + link.Addr + "?pool_size=10" })
	require.Contains(t, s.HTTP("GET", "/v1/requests/a0?wait=100ms", "").Body, `"state":"queued"`)

	var wg sync.WaitGroup
	for i := range 1000 {
		wg.Go(func() {
			assert.Contains(t, s.HTTP("GET", fmt.Sprintf("/v1/requests/a%d?wait=2m", i%10), "").Body, `"state":"completed"`)
		})
	}
	scripts := func() (n int) {
		_, _ = fmt.Sscanf(s.Redis.InfoMap(t.Context(), "commandstats").Item("Commandstats", "cmdstat_evalsha"), "calls=%d", &n)
		return n
	}
	s.Until("all are waiting", func() bool { return scripts() > 1000 })
	settle()
	before := scripts()
	settle()
	require.Less(t, scripts()-before, 1500, "polling once a second would be 2,500")
	require.NoError(t, s.Inspector.UnpauseQueue(queue.Submit(sumeq.Default)))
	wg.Wait()
	require.Less(t, link.Dials.Load(), int64(40))
}

func TestConnectionsCannotUseUpTheWorkersFiles(t *testing.T) {
	const files, longPolls = 400, 160 // half of the files for connections, and 80% of those
	s := newRealStack(t, sume{})
	require.NoError(t, s.Inspector.PauseQueue(queue.Submit(sumeq.Low)))
	s.EnqueueMany("slow", 1, sumeq.Low)
	worker, err := rig.StartWorker(t.TempDir(), s.Env(tokenSettings...),
		"sh", "-c", fmt.Sprintf(`ulimit -n %d && exec "$0"`, files), testkit.Program(t, "worker"))
	require.NoError(t, err)
	t.Cleanup(worker.Kill)
	s.URL = worker.URL

	const extra = 10
	replies := make(chan testkit.Response, longPolls+extra)
	for range longPolls + extra {
		w := dialWire(s, callHead("GET /v1/requests/slow0?wait=50s", producerAuth))
		go func() { replies <- w.reply() }()
	}
	for range extra {
		reply := <-replies
		require.Equal(t, 429, reply.Status, reply.Body)
		require.NotEmpty(t, reply.Header.Get("Retry-After"))
	}

	stalls := []string{"", "GET /hea", callHead("GET /healthz", ""), callHead("GET /healthz", "Content-Length: 9\r\n")}
	for i := range files {
		dialWire(s, stalls[i%len(stalls)])
	}
	require.Equal(t, 201, s.HTTP("POST", "/v1/requests", body("a"), "Authorization", "Bearer producer").Status)
	s.Await("a", sumeq.Completed)

	require.NoError(t, s.Inspector.UnpauseQueue(queue.Submit(sumeq.Low)))
	for range longPolls {
		require.Contains(t, (<-replies).Body, `"state":"completed"`)
	}
	require.NotContains(t, worker.Log(), "too many open files")
}

func TestTheProxyCarriesManyLongPollsAndNoScrape(t *testing.T) {
	testkit.NeedProgram(t, "nginx")
	s := newRealStack(t, sume{})
	require.NoError(t, s.Inspector.PauseQueue(queue.Submit(sumeq.Low)))
	s.EnqueueMany("slow/", 1, sumeq.Low)
	s.Spawn()
	require.Equal(t, 200, s.HTTP("GET", "/metrics", "").Status)
	behindNginx(s)

	waiters := make([]wire, 1100)
	for i := range waiters {
		waiters[i] = dialWire(s, callHead("GET /v1/requests/slow%2F0?wait=50s", ""))
	}
	require.Equal(t, 201, s.HTTP("POST", "/v1/requests", body("a"), "Origin", s.URL).Status)
	require.Equal(t, 200, s.HTTP("POST", "/v1/requests/bulk", bulkOf(1, promptOf(2<<20))).Status)
	require.NoError(t, s.Inspector.UnpauseQueue(queue.Submit(sumeq.Low)))
	for _, w := range waiters {
		require.Contains(t, w.reply().Body, `"state":"completed"`)
	}

	for _, path := range []string{"/metrics", "/metrics?x=1", "/%6detrics"} {
		require.Equal(t, 404, s.HTTP("GET", path, "").Status, path)
	}
}
