// Package e2e tests sumeq whole: real workers, Redis, HTTP and processes, against the simulator.
package e2e

import (
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hibiken/asynq"
	"github.com/stretchr/testify/require"

	"github.com/sumeq/sumeq"
	"github.com/sumeq/sumeq/internal/admission"
	"github.com/sumeq/sumeq/internal/config"
	"github.com/sumeq/sumeq/internal/fleet"
	"github.com/sumeq/sumeq/internal/ops/status"
	"github.com/sumeq/sumeq/internal/store"
	"github.com/sumeq/sumeq/internal/testing/rig"
	"github.com/sumeq/sumeq/internal/testing/testkit"
	"github.com/sumeq/sumeq/sumetest"
)

func TestMain(m *testing.M) { testkit.Main(m) }

type (
	sume  = sumetest.Config
	fault = sumetest.Fault
)

// haste shortens the workers' long waits.
const haste = testkit.Haste

// inRealTime is for a test that must be done before one of those waits is over.
func inRealTime(c *config.Worker) { c.Haste = 0 }

// forever is a time that no test waits out.
const forever = time.Hour

var allEmbedded = flag.Bool("all-embedded", false, "with no redis-server, run all that the embedded Redis can")

// newStack skips its test when there is no redis-server, since the embedded Redis takes several times the CPU.
func newStack(t *testing.T, cfg sume) *testkit.Stack {
	t.Helper()
	if !*allEmbedded {
		testkit.NeedProgram(t, "redis-server")
	}
	return newLightStack(t, cfg)
}

// newLightStack is for a test that is light enough to run on the embedded Redis too.
func newLightStack(t *testing.T, cfg sume) *testkit.Stack {
	t.Helper()
	t.Parallel()
	return testkit.New(t, cfg)
}

func newRealStack(t *testing.T, cfg sume, redisArgs ...string) *testkit.Stack {
	t.Helper()
	t.Parallel()
	return testkit.NewReal(t, cfg, redisArgs...)
}

func raw(text string) json.RawMessage { return json.RawMessage(text) }

func refusal(status int, code string) fault { return fault{Status: status, Code: code} }

func asVideo(r *sumeq.Request) { r.Kind = "video" }

func hasError(e *store.Entry) bool { return e.Error != nil }

func refusedOnce(r sumeq.Record) bool { return r.Error != nil }

// settle gives the workers time to do something that they must not do. It covers two rounds of their chores.
func settle() { time.Sleep(2500 * time.Millisecond) }

// A receiver records the callbacks or alerts that it is sent.
type receiver struct {
	URL string
	mu  sync.Mutex
	got []delivery
	// markers counts the alerts that a test raised itself. They are not among got.
	markers atomic.Int64
}

type delivery struct {
	header http.Header
	body   string
	at     time.Time
}

// newReceiver answers with reply, which is told how many came before.
func newReceiver(t *testing.T, reply func(n int, w http.ResponseWriter, r *http.Request)) *receiver {
	t.Helper()
	rec := &receiver{}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		if strings.Contains(string(body), markerCode) {
			rec.markers.Add(1)
			return
		}
		rec.mu.Lock()
		n := len(rec.got)
		rec.got = append(rec.got, delivery{r.Header, string(body), time.Now()})
		rec.mu.Unlock()
		if reply != nil {
			reply(n, w, r)
		}
	}))
	t.Cleanup(server.Close)
	rec.URL = server.URL
	return rec
}

func (r *receiver) deliveries() []delivery {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.got)
}

func (r *receiver) await(s *testkit.Stack, n int) []delivery {
	s.T.Helper()
	s.Until("the receiver is called", func() bool { return len(r.deliveries()) >= n })
	return r.deliveries()
}

// asynqKey names one of asynq's own structures, for the tests that damage or age a task behind its back.
func asynqKey(queue, part string) string { return "asynq:{" + queue + "}:" + part }

func queueInfo(s *testkit.Stack, name string) *asynq.QueueInfo {
	s.T.Helper()
	info, err := s.Inspector.GetQueueInfo(name)
	require.NoError(s.T, err)
	return info
}

// awaitWaiting waits for a request's record to give a reason for its wait.
func awaitWaiting(s *testkit.Stack, id, reason string) {
	s.T.Helper()
	var rec sumeq.Record
	ok := rig.Until(testkit.Patience, func() bool { rec, _ = s.Client.Get(s.T.Context(), id); return strings.Contains(rec.Waiting, reason) })
	require.True(s.T, ok, "%s never waited for %q: %+v", id, reason, rec)
}

// awaitFirstSearch waits until the first dispatcher has searched Sume's job list. Nothing is sent before that.
func awaitFirstSearch(s *testkit.Stack) {
	s.T.Helper()
	s.Until("Sume's list has been searched", func() bool {
		fleet, err := s.Fleet.Overview(s.T.Context())
		return err == nil && !fleet.State.SavedAt.IsZero() && fleet.State.Gap == admission.Gap{}
	})
}

// pastFirstSearch runs a worker for that long, for a test whose Sume would fail the search.
func pastFirstSearch(s *testkit.Stack) {
	s.T.Helper()
	stop := s.Start()
	awaitFirstSearch(s)
	s.Until("the last save is clearly later than Redis's start", func() bool { // which Redis gives in whole seconds
		fleet, err := s.Fleet.Overview(s.T.Context())
		started, startErr := s.DB.RedisSince(s.T.Context())
		return err == nil && startErr == nil && fleet.State.SavedAt.Sub(started) > time.Second
	})
	stop()
}

const markerCode = "test_marker"

// flush raises an alert of the test's own and waits for it. Alerts arrive in order, so all earlier ones then have.
func (r *receiver) flush(s *testkit.Stack) {
	s.T.Helper()
	before := r.markers.Load()
	notice := admission.Notice{Cause: admission.Cause{Code: fmt.Sprint(markerCode, before)}}
	require.NoError(s.T, s.Fleet.Report(s.T.Context(), fleet.Report{Event: admission.Event{Notice: &notice}}))
	s.Until("the marker arrives", func() bool { return r.markers.Load() > before })
}

// avoidMidnight waits for the next UTC day if this one would end within d, since daily caps
// and totals then start afresh.
func avoidMidnight(d time.Duration) {
	if left := time.Until(time.Now().Truncate(24 * time.Hour).Add(24 * time.Hour)); left < d {
		time.Sleep(left + time.Second)
	}
}

func holdsCap(f status.Fleet, a admission.Account) bool {
	return slices.ContainsFunc(f.Holds, func(h admission.HoldStatus) bool {
		return h.Reason == admission.Cap && h.Caller == a.Caller && h.Batch == a.Batch
	})
}

// codes lists the codes of the alerts so far, in order, without the all-clears.
func (r *receiver) codes(s *testkit.Stack) (codes []string) {
	s.T.Helper()
	r.flush(s)
	for _, d := range r.deliveries() {
		if alert := testkit.Decode[struct{ Event, Code string }](s.T, d.body); alert.Event != admission.Ended {
			codes = append(codes, alert.Code)
		}
	}
	return codes
}
