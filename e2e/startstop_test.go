package e2e

import (
	"net/http"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sumeq/sumeq"
)

// statusOf makes a call on a new connection. It is 0 if there is no answer.
func statusOf(method, url, body string) int {
	req, _ := http.NewRequest(method, url, strings.NewReader(body)) // the tests give valid URLs
	req.Close = true
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return 0
	}
	_ = resp.Body.Close()
	return resp.StatusCode
}

func TestAfterSIGTERMAWorkerIsNotReadyAndStillTakesCalls(t *testing.T) {
	s := newRealStack(t, sume{})
	// A busy machine can miss the second in which a test's worker lingers. Another worker then gets its turn.
	s.Until("a worker that is not ready takes a request", func() bool {
		w := s.Spawn()
		ready := func() bool { return statusOf("GET", w.URL+"/readyz", "") == 200 }
		s.Until("it is ready", ready)
		w.Signal(syscall.SIGTERM)
		s.Until("it is not ready", func() bool { return !ready() })
		lingers := statusOf("GET", w.URL+"/readyz", "") == 503 && statusOf("GET", w.URL+"/healthz", "") == 200 &&
			statusOf("POST", w.URL+"/v1/requests", body("a"))/100 == 2
		require.Zero(t, awaitExit(s, w), w.Log())
		return lingers
	})
	s.Spawn()
	s.Await("a", sumeq.Completed)
}

func TestAWorkerWaitsForARedisThatIsAwayAtItsStart(t *testing.T) {
	s := newRealStack(t, sume{}, "--appendfsync", "always")
	s.Enqueue("a")
	s.Server.Kill()
	impatient := s.Spawn()
	impatient.Signal(syscall.SIGTERM)
	require.Zero(t, awaitExit(s, impatient), impatient.Log())

	w := s.Spawn()
	require.Equal(t, 503, s.HTTP("GET", "/readyz", "").Status)
	s.Until("it says why", func() bool { return strings.Contains(w.Log(), "start it, or set REDIS_URL") })
	require.NoError(t, s.Server.Restart())
	s.Until("it is ready", func() bool { return statusOf("GET", w.URL+"/readyz", "") == 200 })
	s.Await("a", sumeq.Completed)
}

func TestAWrongRedisPasswordIsNotWaitedOut(t *testing.T) {
	s := newRealStack(t, sume{})
	require.Contains(t, requireRefusesToStart(s, "REDIS_URL=redis://nobody:wrong@"+s.Server.Addr), "WRONGPASS")
}

func TestARedisURLMayEndInANewline(t *testing.T) {
	s := newRealStack(t, sume{})
	s.Spawn("REDIS_URL=" + s.RedisURL + "\n")
	s.Enqueue("a")
	s.Await("a", sumeq.Completed)
}
