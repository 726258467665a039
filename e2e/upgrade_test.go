package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/google/uuid"
	"github.com/hibiken/asynq"
	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/sumeq/sumeq"
	"github.com/sumeq/sumeq/internal/config"
	"github.com/sumeq/sumeq/internal/store/queue"
	"github.com/sumeq/sumeq/internal/testing/testkit"
	"github.com/sumeq/sumeq/internal/validate"
	"github.com/sumeq/sumeq/sumetest"
)

// storeInFormat1 enqueues as a producer of format 1 does. testdata/format-1.json shows that layout.
func storeInFormat1(s *testkit.Stack, requests ...sumeq.Request) {
	ctx, client := s.T.Context(), asynq.NewClientFromRedisClient(s.Redis)
	for page := range slices.Chunk(requests, 1000) {
		pipe, tasks := s.Redis.Pipeline(), make([]*asynq.Task, len(page))
		for i, r := range page {
			c, err := validate.Rules{}.Check(r)
			require.NoError(s.T, err)
			now, taskID, name := time.Now().UTC().Truncate(time.Millisecond), uuid.NewString(), queue.Submit(c.Priority)
			id, _ := json.Marshal(c.ID)
			doc := fmt.Sprintf(`{"id":%s,"kind":%q,"model":%q,"state":"queued","priority":%q,"idempotency_key":%q,`+
				`"created_at":%[6]q,"updated_at":%[6]q,"task_id":%q,"task_queue":%q}`,
				id, c.Kind, c.Model, c.Priority, c.Key, now.Format(time.RFC3339Nano), taskID, name)
			pipe.HSet(ctx, "sumeq:r:"+c.ID, "v", "1", "rev", taskID, "doc", doc, "task", asynqKey(name, "t:"+taskID), "scope", c.Kind+"/"+c.Model, "body", string(c.Input))
			member := redis.Z{Member: fmt.Sprintf("%013d%s", now.UnixMilli(), c.ID)}
			pipe.ZAdd(ctx, "sumeq:index:all", member)
			pipe.ZAdd(ctx, "sumeq:index:queued:"+string(c.Priority), member)
			tasks[i] = asynq.NewTask(queue.TypeSubmit, fmt.Appendf(nil, `{"v":1,"id":%s,"idempotency_key":%q}`, id, c.Key),
				asynq.TaskID(taskID), asynq.Queue(name), asynq.MaxRetry(1<<30))
		}
		_, err := pipe.Exec(ctx)
		require.NoError(s.T, err)
		require.NoError(s.T, queue.Each(len(tasks), func(i int) error { _, err := client.Enqueue(tasks[i]); return err }))
	}
}

func TestAnUpgradeKeepsHoldsParkedWorkAndUnsentAlerts(t *testing.T) {
	s := newStack(t, sume{BalanceCents: new(int64(20))})
	ctx, pager, video := t.Context(), newReceiver(t, nil), testkit.Request("video")
	asVideo(&video)
	storeInFormat1(s, video, testkit.Request("image"))
	// Format 1 set the work behind a narrow hold aside, as a task scheduled for the next day.
	task := s.Entry("video").Task
	info, err := s.Inspector.GetTaskInfo(task.TaskQueue, task.TaskID)
	require.NoError(t, err)
	require.NoError(t, s.Inspector.DeleteTask(task.TaskQueue, task.TaskID))
	client := asynq.NewClientFromRedisClient(s.Redis)
	_, err = client.Enqueue(asynq.NewTask(info.Type, info.Payload), asynq.TaskID(info.ID), asynq.Queue(info.Queue), asynq.ProcessIn(24*time.Hour))
	require.NoError(t, err)
	since := time.Now().Add(-time.Hour).Truncate(time.Second)
	require.NoError(t, s.Redis.HSet(ctx, "sumeq:gate:holds", "funds video/m", fmt.Sprintf(
		`{"name":"funds video/m","reason":"funds","scope":"video\/m","status":402,"code":"insufficient_funds","request_id":"req_old",`+
			`"since":%d,"need_usd":0.4,"have_usd":0.2,"interval":600000,"growth":3,"max_interval":600000}`, since.UnixMilli())).Err())
	_, err = client.Enqueue(asynq.NewTask("sume:alert", fmt.Appendf(nil, `{"text":"sumeq is holding","event":"started","at":%q}`,
		since.Format(time.RFC3339))), asynq.Queue("sume-alert"))
	require.NoError(t, err)

	// On a slow machine the hold's first trial falls due. This answer keeps that from archiving the video.
	mend := refuseSends(s, "video", fault{Status: 503, Code: "overloaded", RetryAfter: "0"})
	firstTrial := time.Now().Add(4 * time.Second)
	s.Start(func(c *config.Worker) { c.AlertURL = pager.URL })
	hold := awaitHolds(s, 1)[0]
	require.Equal(t, []string{"video/m", "req_old"}, []string{hold.Scope, hold.RequestID})
	require.True(t, hold.Since.Equal(since))
	s.Await("image", sumeq.Completed)
	early := func(c sumetest.Call) bool { return c.Kind == "video" && c.At.Before(firstTrial) }
	require.False(t, slices.ContainsFunc(s.Sends(), early))
	mend()

	topUp(s, 1000)
	s.Await("video", sumeq.Completed)
	got := pager.await(s, 2)
	require.True(t, strings.Contains(got[0].body, `"started"`) && strings.Contains(got[1].body, `"ended"`), got)
}

func TestNothingIsGrantedWhileAWorkerOfFormat1Runs(t *testing.T) {
	s := newStack(t, sume{})
	sweep := func() {
		require.NoError(t, s.Redis.HSet(t.Context(), "sumeq:swept", "at", time.Now().UnixMilli()).Err())
	}
	sweep()
	s.Enqueue("a")
	storeInFormat1(s, testkit.Request("old"))
	_, err := s.Client.Get(t.Context(), "old")
	require.ErrorIs(t, err, sumeq.ErrUnavailable)
	require.Equal(t, "1", s.Redis.HGet(t.Context(), "sumeq:r:old", "v").Val(), "the old worker can still read it")
	s.Start()
	s.Until("it says why", func() bool { sweep(); return strings.Contains(s.Logs(), "an earlier release is still running") })
	require.Empty(t, s.Sends())
	s.Await("a", sumeq.Completed)
	s.Await("old", sumeq.Completed)
}
