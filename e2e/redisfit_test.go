package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sumeq/sumeq"
	"github.com/sumeq/sumeq/internal/store"
	"github.com/sumeq/sumeq/internal/testing/testkit"
)

// These tests are about Redis servers that are not a plain, unrestricted primary.

// documentedUser creates the ACL user that the docs give, with more rules after those, and returns its URL.
func documentedUser(s *testkit.Stack, more ...any) string {
	s.T.Helper()
	docs, err := os.ReadFile("../docs/redis.md")
	require.NoError(s.T, err)
	var command []any
	for word := range strings.FieldsSeq(regexp.MustCompile(`ACL SETUSER sumeq .*`).FindString(string(docs))) {
		command = append(command, word)
	}
	require.NoError(s.T, s.Redis.Do(s.T.Context(), append(command, more...)...).Err())
	return "redis://sumeq:PASSWORD@" + s.Server.Addr
}

func TestTheDocumentedACLUserCanDoEverything(t *testing.T) {
	s := newRealStack(t, sume{})
	// This is Redis 6.2's default, under which a new user's channels must be reset before any can be named.
	require.NoError(t, s.Redis.ConfigSet(t.Context(), "acl-pubsub-default", "allchannels").Err())
	env := []string{"REDIS_URL=" + documentedUser(s)}
	s.RunWith("", env, "sumeqctl", "check").OK(t)
	worker := s.Spawn(env...)
	s.RunWith("", env, "enqueue", "--kind", "image", "--model", "m", "--prompt", "p", "--wait").OK(t)
	for _, path := range []string{"/readyz", "/v1/status", "/dashboard/api/queues", "/dashboard/api/redis_info"} {
		require.Equal(t, 200, s.HTTP("GET", path, "").Status, path)
	}
	require.NotContains(t, worker.Log(), `"level":"warn"`)
	require.Empty(t, s.Redis.ACLLog(t.Context(), 10).Val())
}

func TestARedisOnWhichWorkCannotBeDoneIsNamedAndTakesNothing(t *testing.T) {
	t.Parallel()
	for rule, cause := range map[string]string{
		"resetchannels": "sumeq:", "-time": "TIME", "-subscribe": "SUBSCRIBE", "-zadd": "ZADD", "-lrem": "LREM", "-evalsha": "EVALSHA",
	} {
		t.Run(rule, func(t *testing.T) {
			s := newRealStack(t, sume{})
			env := []string{"REDIS_URL=" + documentedUser(s, rule)}
			check := s.RunWith("", env, "sumeqctl", "check")
			require.Equal(t, 1, check.Code)
			require.Contains(t, check.Out, cause)
			require.Contains(t, requireRefusesToStart(s, env...), cause)
			if exit := s.RunWith("", env, "enqueue", "--id", "a", "--kind", "image", "--prompt", "p"); exit.Code != 0 {
				_, err := s.Client.Get(t.Context(), "a")
				require.ErrorIs(t, err, sumeq.ErrNotFound, "a refused enqueue stores nothing")
			}
		})
	}
	t.Run("a replica", func(t *testing.T) {
		s := newRealStack(t, sume{})
		env := []string{"REDIS_URL=" + startReplica(s).URL}
		check := s.RunWith("", env, "sumeqctl", "check")
		require.Equal(t, 1, check.Code)
		require.Contains(t, check.Out, "read-only replica")
		require.Contains(t, requireRefusesToStart(s, env...), "read-only replica")
	})
}

func TestARightThatIsTakenAwayLaterShowsInReadyzAndTheLog(t *testing.T) {
	s := newRealStack(t, sume{})
	worker := s.Spawn("REDIS_URL=" + documentedUser(s))
	require.NoError(t, s.Redis.Do(t.Context(), "ACL", "SETUSER", "sumeq", "-publish").Err())
	s.Until("it is not ready", func() bool { return s.HTTP("GET", "/readyz", "").Status == 503 })
	require.Contains(t, s.HTTP("GET", "/readyz", "").Body, "PUBLISH")
	s.Until("it says why", func() bool { return strings.Contains(worker.Log(), "PUBLISH") })
	require.Equal(t, 503, s.HTTP("POST", "/v1/requests", body("a")).Status)
	require.Zero(t, s.Status().States[sumeq.Queued])
}

func TestAWaitThatStartsWhileRedisIsAwayOutlastsIt(t *testing.T) {
	s := newStack(t, sume{})
	s.Enqueue("a")
	s.Cancel("a")
	link := s.Link()
	link.Down.Store(true)
	client, err := sumeq.Open("redis://" + link.Addr + "?max_retries=-1")
	require.NoError(t, err)
	defer client.Close()
	ended := make(chan error, 1)
	go func() { _, err := client.Wait(t.Context(), "a"); ended <- err }()
	s.Until("a read has failed", func() bool { return link.Dials.Load() > 1 })
	link.Down.Store(false)
	require.NoError(t, <-ended)
}

func TestEnqueueWaitFailsForACompletedRequestWithAnError(t *testing.T) {
	s := newStack(t, sume{})
	s.Start()
	args := []string{"--id", "a", "--kind", "image", "--model", "m", "--prompt", "p", "--wait"}
	s.Run("enqueue", args...).OK(t)
	s.Edit("a", func(e *store.Entry) { e.Error = &sumeq.Failure{Code: "odd", Message: "it has no artifacts"} })
	exit := s.Run("enqueue", args...)
	require.Equal(t, 5, exit.Code)
	require.Contains(t, exit.Err, "it has no artifacts")
}

func TestAManagedRedis(t *testing.T) {
	t.Parallel()
	banned := []string{"--rename-command", "CONFIG", "", "--rename-command", "MEMORY", ""}
	t.Run("that evicts is told the provider's setting", func(t *testing.T) {
		s := newRealStack(t, sume{}, append([]string{"--maxmemory-policy", "volatile-lru"}, banned...)...)
		said := requireRefusesToStart(s, "SUMEQ_REDIS_NOEVICTION=true") // no word counts against what Redis reports
		require.Contains(t, said, "parameter group")
		require.NotContains(t, said, "CONFIG SET")
	})
	t.Run("that reports no policy can be vouched for", func(t *testing.T) {
		s := newRealStack(t, sume{}, banned...)
		link := s.Link()
		link.Rewrite.Store(strings.NewReplacer("maxmemory", "xxxxxxxxx"))
		env := []string{"REDIS_URL=redis://" + link.Addr}
		require.Contains(t, requireRefusesToStart(s, env...), "SUMEQ_REDIS_NOEVICTION=true")

		env = append(env, "SUMEQ_REDIS_NOEVICTION=true")
		require.Contains(t, s.RunWith("", env, "sumeqctl", "check").OK(t), "reports no maxmemory")
		s.Spawn(env...)
		s.Enqueue("a")
		s.Await("a", sumeq.Completed)
	})
	t.Run("has a dashboard", func(t *testing.T) {
		s := newRealStack(t, sume{}, banned...)
		s.Enqueue("a", func(r *sumeq.Request) { r.RunAt = time.Now().Add(forever) })
		s.Spawn()
		for _, path := range []string{"queues", "queues/sume-default", "queues/sume-default/scheduled_tasks", "redis_info"} {
			resp := s.HTTP("GET", "/dashboard/api/"+path, "")
			require.Equal(t, 200, resp.Status, resp.Body)
		}
	})
}

func TestAnAlertAndTheStatusNeedNoRoomInRedis(t *testing.T) {
	s := newRealStack(t, sume{Key: "sume_live_other"})
	pager := newReceiver(t, nil)
	s.Enqueue("a")
	require.NoError(t, s.Redis.ConfigSet(t.Context(), "maxmemory", "1").Err())
	s.Spawn("SUMEQ_ALERT_URL=" + pager.URL)
	s.Until("the dead key is reported", func() bool {
		return slices.ContainsFunc(pager.deliveries(), func(d delivery) bool { return strings.Contains(d.body, "unauthorized") })
	})
	status := s.Run("sumeqctl", "status").OK(t)
	require.NotContains(t, status, "NO WORKER")
	require.Contains(t, status, "REDIS FULL")
}

func withInputOf(size int) func(*sumeq.Request) {
	const frame = `{"model":"m","prompt":""}`
	return func(r *sumeq.Request) {
		r.Input = raw(`{"model":"m","prompt":"` + strings.Repeat("x", size-len(frame)) + `"}`)
	}
}

func usedMemory(s *testkit.Stack) int {
	used, err := strconv.Atoi(s.Redis.InfoMap(s.T.Context(), "memory").Item("Memory", "used_memory_dataset"))
	require.NoError(s.T, err)
	return used
}

func TestAStoppedRequestFreesALargeInputAndCanBeEnqueuedAgain(t *testing.T) {
	s := newRealStack(t, sume{})
	large := withInputOf(1 << 20)
	for i := range 20 {
		s.Enqueue(fmt.Sprint("canceled", i), large)
		s.Cancel(fmt.Sprint("canceled", i))
		s.Enqueue(fmt.Sprint("expired", i), large, func(r *sumeq.Request) { r.ExpiresAt = time.Now() })
	}
	s.Enqueue("small", withInputOf(64<<10))
	s.Cancel("small")
	s.Until("the inputs are freed", func() bool { return usedMemory(s) < 10<<20 })

	s.Start()
	redrive := func(id string) testkit.Exit { return s.Run("sumeqctl", "redrive", id, "--state", "canceled", "--yes") }
	redrive("small").OK(t)
	require.Contains(t, redrive("canceled0").Err, "enqueue it again")
	require.Equal(t, sumeq.Canceled, s.Enqueue("canceled0", large).State, "a repeated enqueue undoes no cancel")
	redrive("canceled0").OK(t)
	file, _ := json.Marshal(sumeq.Request{ID: "expired0", Kind: "image", Input: raw(`{"model":"m","prompt":"` + strings.Repeat("x", 1<<20-25) + `"}`)})
	s.RunWith(string(file), nil, "enqueue", "--file", "-").OK(t)
	s.AwaitCount(sumeq.Completed, 3)
	var sizes []int
	for _, send := range s.Sends() {
		sizes = append(sizes, len(send.Body))
	}
	require.ElementsMatch(t, []int{64 << 10, 1 << 20, 1 << 20}, sizes)
}
