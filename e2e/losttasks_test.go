package e2e

import (
	"context"
	"fmt"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/sumeq/sumeq"
	"github.com/sumeq/sumeq/internal/base/redisconn"
	"github.com/sumeq/sumeq/internal/ops"
	"github.com/sumeq/sumeq/internal/store"
	"github.com/sumeq/sumeq/internal/testing/rig"
	"github.com/sumeq/sumeq/internal/testing/testkit"
	"github.com/sumeq/sumeq/internal/validate"
	"github.com/sumeq/sumeq/sumetest"
)

func TestAKilledWorkersCopyIsTakenOver(t *testing.T) {
	s, dir := newRealStack(t, sume{}), t.TempDir()
	s.Sume.Inject(sumetest.Download, fault{Delay: forever})
	s.Start() // the dispatcher, which copies nothing
	s.Until("it leads", func() bool { l, _ := s.Fleet.Leader(t.Context()); return l.HasSaved })
	s.Enqueue("a")
	s.AwaitThat("a", "billed", func(e *store.Entry) bool { return e.CostUSDCents != nil })
	doomed := s.Spawn("SUMEQ_SAVE_URL=file://" + dir)
	s.Edit("a", func(e *store.Entry) { e.WantSaved() })
	s.AwaitTask("a", "active")
	s.Until("the copy has begun", func() bool { return len(s.Sume.Calls(sumetest.Download)) == 1 })
	doomed.Kill()
	s.Start(saveTo(dir))
	saved := awaitSaved(s, "a").Artifacts[0]
	requireSameFile(s, saved, filepath.Join(dir, saved.Saved))
	require.Contains(t, s.Logs(), "took over a request from a silent replica")
}

// twoPrimaries routes a client's commands as its pool of connections may during a failover.
type twoPrimaries struct {
	route func(aboutTask bool) *redis.Client
}

func (twoPrimaries) DialHook(next redis.DialHook) redis.DialHook { return next }

func (p twoPrimaries) ProcessHook(redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, cmd redis.Cmder) error {
		return p.route(strings.Contains(fmt.Sprint(cmd.Args()), "asynq:")).Process(ctx, cmd)
	}
}

func (p twoPrimaries) ProcessPipelineHook(redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return func(ctx context.Context, cmds []redis.Cmder) error {
		pipe := p.route(false).Pipeline()
		_ = pipe.BatchProcess(ctx, cmds...) // it only queues them
		_, err := pipe.Exec(ctx)
		return err
	}
}

func storeOnTwoPrimaries(s *testkit.Stack, route func(aboutTask bool) *redis.Client) *store.Store {
	rdb, err := redisconn.Open(s.RedisURL)
	require.NoError(s.T, err)
	s.T.Cleanup(func() { _ = rdb.Close() })
	rdb.AddHook(twoPrimaries{route})
	return ops.New(rdb, validate.Rules{}).Store
}

// replicated is a stack whose Redis has a replica, and in which asynq's queue for requests is registered.
func replicated(t *testing.T) (s *testkit.Stack, old *redis.Client, replica *rig.Redis, promote func()) {
	s = newRealStack(t, sume{})
	s.Enqueue("later", farOff)
	replica = startReplica(s)
	s.Until("the replica knows that it is noted", func() bool {
		return s.DB.Prove(t.Context()) == nil && len(replica.Client.Keys(t.Context(), "sumeq:replicas:*").Val()) == 1
	})
	promote = func() { require.NoError(t, replica.Client.Do(t.Context(), "REPLICAOF", "NO", "ONE").Err()) }
	return s, s.Redis, replica, promote
}

func TestATaskThatAFailoverLosesIsNotTakenForACancel(t *testing.T) {
	t.Parallel()
	for _, when := range []string{"after the record's write", "before the enqueue"} {
		t.Run(when, func(t *testing.T) {
			s, old, replica, promote := replicated(t)
			var promoted atomic.Bool
			if when == "before the enqueue" {
				promote()
				promoted.Store(true)
			}
			producer := storeOnTwoPrimaries(s, func(aboutTask bool) *redis.Client {
				if aboutTask && !promoted.Swap(true) {
					promote()
				}
				if aboutTask || !promoted.Load() {
					return old
				}
				return replica.Client
			})
			require.NoError(t, producer.Enqueue(t.Context(), validate.Rules{}, []sumeq.Request{testkit.Request("a")}, nil)[0].Err)
			producer.Close()

			s.UseRedis(replica.URL)
			require.Equal(t, "missing", s.TaskState(s.Entry("a")))
			s.Start()
			ended := s.AwaitThat("a", "ended", func(e *store.Entry) bool { return e.State.Ended() })
			require.Equal(t, sumeq.Completed, ended.State)
		})
	}
}

func TestAReplacedPrimarysOutboxDoesNotShowThatATaskWasDeleted(t *testing.T) {
	s, old, replica, promote := replicated(t)
	promote()
	s.Until("the old primary is alone", func() bool {
		return old.InfoMap(t.Context(), "replication").Item("Replication", "connected_slaves") == "0"
	})
	s.UseRedis(replica.URL)
	s.Enqueue("a")
	// The old primary has neither the task nor its chore.
	_, err := storeOnTwoPrimaries(s, func(bool) *redis.Client { return old }).TaskState(t.Context(), s.Entry("a"))
	require.ErrorIs(t, err, sumeq.ErrUnavailable)
}

func TestACallbackJustAfterAFailoverLeavesTheOutboxOnceItIsTried(t *testing.T) {
	s, _, replica, promote := replicated(t)
	promote()
	s.UseRedis(replica.URL)
	hook := newReceiver(t, nil)
	s.Start(allow(hook.URL))
	toHook := fmt.Sprintf(`,"callback_url":%q`, hook.URL)
	require.Equal(t, 201, s.HTTP("POST", "/v1/requests", requestJSON("a", toHook)).Status)
	task := awaitDelivery(s, "a", "delivered").CallbackTask
	require.False(t, s.Redis.HExists(t.Context(), "sumeq:outbox", "+"+task).Val(), "it would be sent again each second")
}
