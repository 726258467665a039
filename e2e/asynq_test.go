package e2e

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/hibiken/asynq"
	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/sumeq/sumeq"
	"github.com/sumeq/sumeq/internal/admission"
	"github.com/sumeq/sumeq/internal/store"
	"github.com/sumeq/sumeq/internal/store/queue"
	"github.com/sumeq/sumeq/internal/testing/testkit"
	"github.com/sumeq/sumeq/sumetest"
)

// These tests use asynq's Inspector, which is all that a stock asynqmon or the asynq CLI does.

const defaultQueue, defaultGroup = "sume-default", "image:m"

// startPaused runs a worker that sends nothing until resume is called.
func startPaused(s *testkit.Stack) (resume func()) {
	require.NoError(s.T, s.Inspector.PauseQueue(defaultQueue))
	s.Start()
	return func() { require.NoError(s.T, s.Inspector.UnpauseQueue(defaultQueue)) }
}

func TestStockDeleteCancelsAndStockArchiveParks(t *testing.T) {
	s := newStack(t, sume{Writes: 100_000})
	s.EnqueueMany("a", 400, sumeq.Default)
	resume := startPaused(s)
	require.NoError(t, s.Inspector.DeleteTask(defaultQueue, s.Entry("a399").TaskID))
	parked := s.Entry("a398").TaskID
	require.NoError(t, s.Inspector.ArchiveTask(defaultQueue, parked))
	s.Await("a399", sumeq.Canceled)
	require.Equal(t, "parked", s.Await("a398", sumeq.Archived).Error.Code)

	resume()
	s.AwaitCount(sumeq.Completed, 398)
	settle()
	require.Len(t, s.Sends(), 398, "the sweep revives neither")
	require.NoError(t, s.Inspector.RunTask(defaultQueue, parked))
	s.Await("a398", sumeq.Completed)
}

func TestStockRunOnAnArchivedTaskIsARedrive(t *testing.T) {
	s := newStack(t, sume{BalanceCents: new(int64(0))})
	s.Enqueue("a")
	s.Start()
	task := s.AwaitTask("a", "archived")
	topUp(s, 100)
	require.NoError(t, s.Inspector.RunTask(task.Queue, task.ID))
	require.Equal(t, 2, s.Await("a", sumeq.Completed).Attempts, "the old key, and then a new one")

	// A stale tab can run the completed task too.
	task = s.AwaitTask("a", "completed")
	require.NoError(t, s.Inspector.RunTask(task.Queue, task.ID))
	s.AwaitTask("a", "completed")
	require.Len(t, s.Sends(), 3)
	s.RequireCharges(1)
}

func TestATaskThatAsynqRevivesByItselfIsNoRedrive(t *testing.T) {
	s := newStack(t, sume{Plan: failingJobs})
	s.Enqueue("a")
	s.Start()
	task := s.AwaitTask("a", "archived")
	// As asynq's recoverer leaves a task whose worker died before archiving it.
	message := s.Redis.HGet(t.Context(), asynqKey(task.Queue, "t:"+task.ID), "msg").Val()
	message = strings.Replace(message, task.LastErr, fmt.Sprintf("%-*s", len(task.LastErr), asynq.ErrLeaseExpired), 1)
	_, err := s.Redis.TxPipelined(t.Context(), func(tx redis.Pipeliner) error {
		tx.ZRem(t.Context(), asynqKey(task.Queue, "archived"), task.ID)
		tx.ZAdd(t.Context(), asynqKey(task.Queue, "retry"), redis.Z{Member: task.ID})
		return tx.HSet(t.Context(), asynqKey(task.Queue, "t:"+task.ID), "state", "retry", "msg", message).Err()
	})
	require.NoError(t, err)
	s.AwaitTask("a", "archived")
	require.Equal(t, sumeq.Failed, s.Entry("a").State)
	require.Len(t, s.Sends(), 1)
}

func TestNoStockButtonAbandonsAPaidJob(t *testing.T) {
	t.Parallel()
	for name, press := range map[string]func(*asynq.Inspector, string, string) error{
		"delete": (*asynq.Inspector).DeleteTask, "archive": (*asynq.Inspector).ArchiveTask,
	} {
		t.Run(name, func(t *testing.T) {
			s := newStack(t, sume{JobTime: time.Second, PollHint: 3 * time.Second})
			s.Enqueue("a")
			s.Start()
			s.Await("a", sumeq.Submitted) // the record names its poll's task before that is added
			s.Until("the task takes the press", func() bool { return press(s.Inspector, queue.Poll, s.Entry("a").TaskID) == nil })
			s.Await("a", sumeq.Completed)
			require.Len(t, s.Sends(), 1)
		})
	}
}

func TestStockCancelOfAnActiveTask(t *testing.T) {
	t.Parallel()
	for op, want := range map[sumetest.Op]sumeq.State{sumetest.Submit: sumeq.Canceled, sumetest.Status: sumeq.Completed} {
		t.Run(string(op), func(t *testing.T) {
			s := newStack(t, sume{StartDelay: 8 * time.Second})
			s.Sume.Inject(op, fault{Delay: 3 * time.Second})
			s.Enqueue("a")
			s.Start()
			s.Until("the call is in flight", func() bool { return len(s.Sume.Calls(op)) == 1 })
			require.NoError(t, s.Inspector.CancelProcessing(s.Entry("a").TaskID))
			require.NotEmpty(t, s.Await("a", want).JobID)
			require.Len(t, s.Sends(), 1)
		})
	}
}

func TestAnArchivedRequestOutlivesItsTask(t *testing.T) {
	s := newStack(t, sume{})
	s.Sume.Inject(sumetest.Submit, refusal(400, "invalid_request"))
	s.Enqueue("a")
	s.Start()
	task := s.AwaitTask("a", "archived")
	require.NoError(t, s.Inspector.DeleteTask(task.Queue, task.ID)) // as asynq's trimming does
	settle()
	require.Equal(t, sumeq.Archived, s.Entry("a").State)
	s.Redrive("a")
	s.Await("a", sumeq.Completed)
}

func TestWhatCannotBeDecodedHarmsOnlyItself(t *testing.T) {
	s := newStack(t, sume{})
	for _, id := range []string{"bad message", "bad record", "good"} {
		s.Enqueue(id)
	}
	require.NoError(t, s.Redis.HSet(t.Context(), asynqKey(defaultQueue, "t:"+s.Entry("bad message").TaskID), "msg", "\xff\xff").Err())
	badTask := s.Entry("bad record").TaskID
	require.NoError(t, s.Inspector.RunTask(defaultQueue, badTask))
	require.NoError(t, s.Redis.HSet(t.Context(), "sumeq:r:bad record", "doc", "{").Err())
	junk, err := asynq.NewClientFromRedisClient(s.Redis).Enqueue(asynq.NewTask(queue.TypeSubmit, []byte("\xffjunk")), asynq.Queue(defaultQueue))
	require.NoError(t, err)
	s.Start()

	s.Await("good", sumeq.Completed)
	s.Await("bad message", sumeq.Completed)
	for _, id := range []string{badTask, junk.ID} {
		info, err := s.Inspector.GetTaskInfo(defaultQueue, id)
		require.NoError(t, err)
		require.Equal(t, asynq.TaskStateArchived, info.State)
		require.Contains(t, info.LastErr, "cannot be decoded")
	}
	require.Equal(t, "{", s.Redis.HGet(t.Context(), "sumeq:r:bad record", "doc").Val())
	require.Zero(t, s.Status().Slots.Held)
	list := s.Run("sumeqctl", "list")
	require.Contains(t, list.Out, "good")
	require.Contains(t, list.Err, "bad record")
}

func TestDataOfANewerReleaseWaitsUntouched(t *testing.T) {
	s := newStack(t, sume{})
	s.Enqueue("newer")
	require.NoError(t, s.Redis.HSet(t.Context(), "sumeq:r:newer", "v", "3").Err())
	before := s.Redis.HGetAll(t.Context(), "sumeq:r:newer").Val()
	task, err := asynq.NewClientFromRedisClient(s.Redis).Enqueue(
		asynq.NewTask("sume:new-thing", []byte(`{"v":3,"id":{"new":"shape"}}`)), asynq.Queue(defaultQueue))
	require.NoError(t, err)
	s.Enqueue("ours")
	s.Start()
	s.Await("ours", sumeq.Completed)
	settle()

	_, err = s.Client.Cancel(t.Context(), "newer")
	require.ErrorIs(t, err, store.ErrNewer)
	require.Equal(t, before, s.Redis.HGetAll(t.Context(), "sumeq:r:newer").Val())
	info, err := s.Inspector.GetTaskInfo(defaultQueue, task.ID)
	require.NoError(t, err)
	require.Contains(t, info.LastErr, "newer worker")
	require.NotEqual(t, asynq.TaskStateArchived, info.State)
	require.Zero(t, info.Retried)

	require.NoError(t, s.Redis.HSet(t.Context(), "sumeq:r:newer", "v", "2").Err()) // as if this worker were now the newer one
	s.Await("newer", sumeq.Completed)
}

func TestAnotherAsynqApplicationCanShareTheRedis(t *testing.T) {
	s := newStack(t, sume{})
	s.Start()
	done := make(chan string, 1)
	other := asynq.NewServerFromRedisClient(s.Redis, asynq.Config{TaskCheckInterval: 50 * time.Millisecond, ShutdownTimeout: time.Millisecond, LogLevel: asynq.FatalLevel})
	_, err := asynq.NewClientFromRedisClient(s.Redis).Enqueue(asynq.NewTask("email", []byte("hello")))
	require.NoError(t, err)
	s.Enqueue("a")
	s.Await("a", sumeq.Completed)
	require.NoError(t, other.Start(asynq.HandlerFunc(func(_ context.Context, t *asynq.Task) error { done <- string(t.Payload()); return nil })))
	defer other.Shutdown()
	require.Equal(t, "hello", <-done)
	require.Len(t, s.Status().Replicas, 1)
	require.NotContains(t, s.Logs(), "email")
}

func TestStockButtonsCountWhileRedisIsFull(t *testing.T) {
	s := newRealStack(t, sume{})
	s.EnqueueMany("a", 3, sumeq.Default)
	require.NoError(t, s.Redis.ConfigSet(t.Context(), "maxmemory", "1").Err())
	require.NoError(t, s.Inspector.DeleteTask(defaultQueue, s.Entry("a0").TaskID))
	require.NoError(t, s.Inspector.ArchiveTask(defaultQueue, s.Entry("a1").TaskID))
	s.Start()
	s.Await("a0", sumeq.Canceled)
	s.Await("a1", sumeq.Archived)
	s.Await("a2", sumeq.Completed)
	s.RequireCharges(1)
}

func TestAnArchiveThatCrossesAReleaseIsNoRedrive(t *testing.T) {
	s := newStack(t, sume{})
	s.Enqueue("a")
	task := s.Entry("a").TaskID
	s.Edit("a", func(e *store.Entry) { e.Grant(admission.Pick{}) })
	require.NoError(t, s.Inspector.ArchiveTask(defaultQueue, task))
	s.Edit("a", func(e *store.Entry) { require.NoError(t, e.ParkWithTask()) })
	_ = s.Inspector.RunTask(defaultQueue, task) // as the dispatcher would, a moment late
	s.Start()
	require.Contains(t, s.AwaitTask("a", "archived").LastErr, "parked")
	require.Empty(t, s.Sends())
}

func TestATaskThatItsRecordNoLongerNamesLeavesItsGroup(t *testing.T) {
	s := newStack(t, sume{})
	s.Enqueue("waits")
	for i := range 25 {
		payload := fmt.Sprintf(`{"v":2,"id":%q}`, []string{"waits", "forgotten"}[i%2])
		stray := queue.Task{ID: fmt.Sprint("stray", i), Queue: defaultQueue, Type: queue.TypeSubmit, Group: defaultGroup, Payload: []byte(payload)}
		require.NoError(t, s.Store.Tasks.Add(t.Context(), stray))
	}
	resume := startPaused(s)
	s.Until("only the record's own task is left", func() bool { return queueInfo(s, defaultQueue).Aggregating == 1 })
	resume()
	s.Await("waits", sumeq.Completed)
}

func TestTheTaskOfAnArchivedRequestGoesFromItsGroupToTheArchive(t *testing.T) {
	s := newStack(t, sume{})
	s.Enqueue("a")
	s.Edit("a", func(e *store.Entry) { // as a handler that dies before asynq hears of it
		require.NoError(t, e.Park())
		e.InHandler()
	})
	require.Equal(t, "aggregating", s.TaskState(s.Entry("a")))
	s.Start()
	s.AwaitTask("a", "archived")
	require.Zero(t, queueInfo(s, defaultQueue).Aggregating)
	require.Empty(t, s.Sends())
}
