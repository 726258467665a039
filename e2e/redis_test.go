package e2e

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/alicebob/miniredis/v2"
	"github.com/stretchr/testify/require"

	"github.com/sumeq/sumeq"
	"github.com/sumeq/sumeq/internal/admission"
	"github.com/sumeq/sumeq/internal/config"
	"github.com/sumeq/sumeq/internal/store"
	"github.com/sumeq/sumeq/internal/testing/rig"
	"github.com/sumeq/sumeq/internal/testing/testkit"
	"github.com/sumeq/sumeq/sumetest"
)

func through(link *rig.Link) func(*config.Worker) {
	return func(c *config.Worker) { c.RedisURL = "redis://" + link.Addr }
}

func TestWithRedisAwayNothingIsAcknowledgedNothingIsSentAndNothingSpins(t *testing.T) {
	s := newStack(t, sume{})
	link := s.Link()
	s.Start(through(link))
	link.Down.Store(true)
	link.Cut()

	resp := s.HTTP("POST", "/v1/requests", body("a"))
	require.Equal(t, 503, resp.Status, resp.Body)
	require.Equal(t, 503, s.HTTP("GET", "/readyz", "").Status)
	require.Equal(t, 200, s.HTTP("GET", "/healthz", "").Status)
	require.Contains(t, s.HTTP("GET", "/metrics", "").Body, "sumeq_redis_up 0")
	exit := s.Run("enqueue", "--redis-url", "redis://"+link.Addr, "--id", "a", "--kind", "image", "--prompt", "p")
	require.Equal(t, testkit.Exit{Err: exit.Err, Code: 3}, exit)
	require.Contains(t, exit.Err, "Redis")

	away, err := sumeq.Open("redis://" + link.Addr)
	require.NoError(t, err)
	defer away.Close()
	_, err = away.Enqueue(t.Context(), sumeq.Request{ID: "a", Kind: "a-kind-that-only-the-workers-know", Input: raw("{}")})
	require.ErrorIs(t, err, sumeq.ErrUnavailable)

	s.Enqueue("b")
	dials := link.Dials.Load()
	settle()
	require.Less(t, link.Dials.Load()-dials, int64(400))
	require.Empty(t, s.Sends())
	link.Down.Store(false)
	s.Await("b", sumeq.Completed)
}

func TestAnAnswerThatArrivesWhileRedisIsAwayIsKept(t *testing.T) {
	s := newStack(t, sume{SubmitTime: time.Second})
	link := s.Link()
	s.Start(through(link))
	s.Enqueue("a")
	s.AwaitSends(1)
	link.Down.Store(true)
	link.Cut()
	settle()
	link.Down.Store(false)
	s.Await("a", sumeq.Completed)
	s.RequireCharges(1)
}

func TestAnEnqueueWhoseReplyIsLostCanBeRepeated(t *testing.T) {
	s := newStack(t, sume{})
	link := s.Link()
	client, err := sumeq.Open("redis://" + link.Addr + "?pool_size=1")
	require.NoError(t, err)
	defer client.Close()
	_, err = client.Enqueue(t.Context(), testkit.Request("warm"))
	require.NoError(t, err)

	link.LoseReplies.Store(true)
	_, err = client.Enqueue(t.Context(), testkit.Request("a"))
	require.ErrorIs(t, err, sumeq.ErrUnavailable)
	link.LoseReplies.Store(false)
	_, err = client.Enqueue(t.Context(), testkit.Request("a"))
	require.NoError(t, err)
	s.Start()
	s.AwaitCount(sumeq.Completed, 2)
	require.Len(t, s.Sends(), 2)
}

func TestWorkGoesOnThroughRedisFaults(t *testing.T) {
	t.Parallel()
	for name, harm := range map[string]func(*testkit.Stack, *rig.Link){
		"restart":      func(s *testkit.Stack, _ *rig.Link) { require.NoError(s.T, s.Server.Restart()) },
		"script flush": func(s *testkit.Stack, _ *rig.Link) { require.NoError(s.T, s.Redis.ScriptFlush(s.T.Context()).Err()) },
		"slow link":    func(_ *testkit.Stack, l *rig.Link) { l.Delay.Store(int64(60 * time.Millisecond)) },
		"lost replies": func(_ *testkit.Stack, l *rig.Link) { l.LoseReplies.Store(true); settle(); l.LoseReplies.Store(false) },
	} {
		t.Run(name, func(t *testing.T) {
			s := newRealStack(t, sume{Running: 10, JobTime: 100 * time.Millisecond}, "--appendfsync", "always")
			link := s.Link()
			s.EnqueueMany("a", 100, sumeq.Default)
			s.Start(through(link))
			s.AwaitSends(20)
			harm(s, link)
			s.EnqueueMany("b", 5, sumeq.Default)
			s.AwaitCount(sumeq.Completed, 105)
			s.RequireCharges(105)
			require.Zero(t, s.Status().Slots.Held)
		})
	}
}

func TestAStaleGrantIsNotUsed(t *testing.T) {
	s := newStack(t, sume{})
	link := s.Link()
	s.Start(through(link))
	s.Enqueue("warm") // so that the worker has its connections
	s.Await("warm", sumeq.Completed)
	link.Delay.Store(int64(2100 * time.Millisecond))
	// A dispatcher could grant nothing in time over such a link, so the test does.
	s.Enqueue("a")
	s.Edit("a", func(e *store.Entry) { e.Grant(admission.Pick{}); e.GrantedAt = e.Now.Add(time.Minute) })
	require.NoError(t, s.Inspector.RunTask(defaultQueue, s.Entry("a").TaskID))
	s.AwaitThat("a", "claimed", (*store.Entry).Sending)
	s.AwaitThat("a", "given back", func(e *store.Entry) bool { return !e.Sending() })
	require.Len(t, s.Sends(), 1)
	link.Delay.Store(0)
	s.Await("a", sumeq.Completed)
}

func TestAnACLUserAndASecondDatabaseWork(t *testing.T) {
	s := newRealStack(t, sume{})
	require.NoError(t, s.Redis.Do(t.Context(), "ACL", "SETUSER", "app", "on", ">p@ss", "~sumeq:*", "~asynq:*", "&sumeq:*", "&asynq:*", "+@all", "-@admin", "-keys", "-flushall").Err())
	url := "redis://app:p%40ss@" + s.Server.Addr + "/3"
	s.Spawn("REDIS_URL=" + url)
	require.Contains(t, s.Run("enqueue", "--redis-url", url, "--kind", "image", "--model", "m", "--prompt", "p", "--wait").OK(t), `"state":"completed"`)
	require.Equal(t, 200, s.HTTP("GET", "/dashboard/api/queues", "").Status)
	require.Zero(t, s.Redis.DBSize(t.Context()).Val())
}

func TestEnqueueStopsWellBeforeMaxmemoryAndAFullRedisStillDrains(t *testing.T) {
	s := newRealStack(t, sume{Writes: 100_000}, "--maxmemory", "8mb")
	stored := 0
	for ; ; stored++ {
		r := testkit.Request(fmt.Sprint("a", stored))
		r.Input = raw(`{"model":"m","prompt":"` + strings.Repeat("x", 10_000) + `"}`)
		if _, err := s.Client.Enqueue(t.Context(), r); err != nil {
			require.ErrorIs(t, err, sumeq.ErrUnavailable)
			require.ErrorContains(t, err, "maxmemory")
			break
		}
	}
	require.Greater(t, stored, 50)
	require.Less(t, s.Status().RedisMemoryShare, 0.85)

	require.NoError(t, s.Redis.ConfigSet(t.Context(), "maxmemory", "1").Err())
	s.Start()
	require.Equal(t, 503, s.HTTP("GET", "/readyz", "").Status)
	s.AwaitCount(sumeq.Completed, int64(stored))
	require.Len(t, s.Sends(), stored)
}

func TestEndedRecordsAndTheirIndexesExpireButArchivedOnesStay(t *testing.T) {
	s := newStack(t, sume{Plan: func(_, prompt string) sumetest.Plan { return sumetest.Plan{Cents: 4, Fail: prompt == "fails"} }})
	inBatch := func(r *sumeq.Request) { r.Batch = "b" }
	s.Sume.Inject(sumetest.Submit, refusal(400, "invalid_request"))
	for _, id := range []string{"archived", "fails", "completes", "canceled"} {
		s.Enqueue(id, inBatch)
	}
	s.Cancel("canceled")
	s.Start(func(c *config.Worker) { c.Retention = time.Second })
	s.Until("only the archived one is left", func() bool { b, _ := s.Client.Batch(t.Context(), "b"); return b.Total == 1 })
	settle()
	require.Equal(t, sumeq.Archived, s.Entry("archived").State)

	s.Cancel("archived")
	s.Until("nothing of the requests is left", func() bool {
		for _, pattern := range []string{"sumeq:r:*", "sumeq:index:*", "sumeq:batch:*", "sumeq:line:*", "sumeq:held", "sumeq:checks", "sumeq:outbox", asynqKey("*", "t:*")} {
			if len(s.Redis.Keys(t.Context(), pattern).Val()) > 0 {
				return false
			}
		}
		return true
	})
	require.EqualValues(t, 4, s.Status().SpendUSDCents)
}

func TestTheWorkerRefusesARedisThatWouldLoseWork(t *testing.T) {
	s := newRealStack(t, sume{}, "--appendonly", "no", "--maxmemory-policy", "allkeys-lru")
	exit := s.Run("worker")
	require.NotZero(t, exit.Code)
	require.Contains(t, exit.Err, "CONFIG SET appendonly yes")
	require.Contains(t, exit.Err, "CONFIG SET maxmemory-policy noeviction")
	const waiver = "SUMEQ_REDIS_DURABLE_WITHOUT_AOF=true"
	require.NotZero(t, s.RunWith("", []string{waiver}, "worker").Code)
	require.NoError(t, s.Redis.ConfigSet(t.Context(), "maxmemory-policy", "noeviction").Err())
	s.Spawn(waiver)
}

func TestCloseEndsAWait(t *testing.T) {
	s := newStack(t, sume{})
	s.Enqueue("a")
	ended := make(chan error, 1)
	go func() { _, err := s.Client.Wait(t.Context(), "a"); ended <- err }()
	s.Until("it waits", func() bool { return s.Redis.PubSubNumSub(t.Context(), "sumeq:ended").Val()["sumeq:ended"] == 1 })
	require.NoError(t, s.Client.Close())
	require.ErrorIs(t, <-ended, sumeq.ErrUnavailable)
}

func TestAWaiterOutlastsARedisRestart(t *testing.T) {
	s := newRealStack(t, sume{}, "--appendfsync", "always")
	s.Enqueue("a")
	ctx, cancel := context.WithTimeout(t.Context(), testkit.Patience)
	defer cancel()
	ended := make(chan sumeq.Record, 1)
	go func() { rec, _ := s.Client.Wait(ctx, "a"); ended <- rec }()
	s.Until("it waits", func() bool { return s.Redis.PubSubNumSub(ctx, "sumeq:ended").Val()["sumeq:ended"] == 1 })
	require.NoError(t, s.Server.Restart())
	s.Start()
	require.Equal(t, sumeq.Completed, (<-ended).State)
}

func TestWorkGoesOnWhenRedissClockStepsBack(t *testing.T) {
	t.Parallel()
	embedded := miniredis.RunT(t) // no real Redis lets a test set its clock
	s := testkit.New(t, sume{JobTime: time.Second})
	s.UseRedis("redis://" + embedded.Addr())
	s.EnqueueMany("a", 5, sumeq.Default)
	s.Start()
	s.AwaitSends(5)
	embedded.SetTime(time.Now().Add(-10 * time.Minute))
	s.EnqueueMany("b", 5, sumeq.Default)
	s.AwaitCount(sumeq.Completed, 10)
	s.Enqueue("later", func(r *sumeq.Request) { r.RunAt = time.Now().Add(2 * time.Second) })
	s.Await("later", sumeq.Completed)
}
