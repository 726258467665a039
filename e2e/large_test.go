//go:build long

package e2e

import (
	"errors"
	"flag"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sumeq/sumeq"
	"github.com/sumeq/sumeq/internal/store"
	"github.com/sumeq/sumeq/internal/testing/rig"
	"github.com/sumeq/sumeq/internal/testing/testkit"
	"github.com/sumeq/sumeq/internal/validate"
)

var upgradeRequests = flag.Int("upgrade.requests", 10_000, "waiting requests in the test of an upgrade")

// This test runs alone, since it fills the machine.
func TestAnUpgradeOfALargeBacklogSurvivesAKill(t *testing.T) {
	n := *upgradeRequests
	s := testkit.NewReal(t, sume{JobTime: forever, PollHint: time.Minute}, "--appendfsync", "no")
	requests := make([]sumeq.Request, n)
	for i := range requests {
		requests[i] = testkit.Request(fmt.Sprint("a", i))
	}
	storeInFormat1(s, requests...)
	inLine := func() int { return int(s.Redis.ZCard(t.Context(), "sumeq:line:default\tdefault\t\timage\tm").Val()) }

	victim := s.Spawn()
	s.Until("a part is converted", func() bool { return inLine() > n/10 })
	victim.Kill()
	require.Less(t, inLine(), n*9/10, "the kill came half way")
	s.Spawn()
	storeInFormat1(s, testkit.Request("during"))
	require.Eventually(t, func() bool {
		status := s.Status()
		return s.Redis.Get(t.Context(), "sumeq:migrated-to-2").Val() == "done" && inLine() == int(status.States[sumeq.Queued])
	}, 5*testkit.Patience, 100*time.Millisecond)

	late := testkit.Request("after")
	late.Priority = sumeq.High
	storeInFormat1(s, late)
	s.Await("after", sumeq.Submitted)

	seen := 0
	for e, err := range s.Store.List(t.Context(), store.Filter{}) {
		require.NoError(t, err)
		c, _ := validate.Rules{}.Check(testkit.Request(e.ID))
		require.Equal(t, c.Key, e.IdempotencyKey)
		require.False(t, e.State.Ended(), "%+v", e)
		seen++
	}
	require.Equal(t, n+2, seen)
	s.Until("the accounts count each request once", func() bool {
		f := s.Status()
		return f.Callers[0].Backlog == f.States[sumeq.Queued] && f.Today.ReservedUSDCents == 4*f.States[sumeq.Submitted]
	})
	s.Until("each waiting request has one task, and each job its record", func() bool {
		return inLine() == queueInfo(s, defaultQueue).Aggregating && len(s.Sume.Ledger()) == int(s.Status().States[sumeq.Submitted])
	})
}

func TestRequestsThatExpireTogetherDelayNothingBehindThem(t *testing.T) {
	const n = 20_000
	s := testkit.NewReal(t, sume{}, "--appendfsync", "no")
	at := time.Now().Add(time.Second)
	for again := true; again; again = s.Status().States[sumeq.Queued] < n { // until a machine of any speed has stored them in time
		require.NoError(t, s.Redis.FlushAll(t.Context()).Err())
		at = time.Now().Add(3*time.Since(at).Abs() + time.Second)
		enqueueLine(s, "old", "m", "", n, func(r *sumeq.Request) { r.ExpiresAt = at })
	}
	s.Enqueue("behind")
	time.Sleep(time.Until(at))
	s.Spawn()
	s.Await("behind", sumeq.Submitted)
	require.Greater(t, s.Status().States[sumeq.Queued], int64(n/4), "it did not wait for them to be ended")
	s.AwaitCount(sumeq.Expired, n)
	require.Equal(t, []string{"behind"}, prompts(s.Sends()))
}

func TestResendReachesEveryFailedCallback(t *testing.T) {
	const n = 10_200 // more than asynq's archive lists
	s := testkit.NewReal(t, sume{})
	var mended atomic.Bool
	hook := newReceiver(t, func(_ int, w http.ResponseWriter, _ *http.Request) {
		if !mended.Load() {
			w.WriteHeader(http.StatusGone)
		}
	})
	s.Spawn("SUMEQ_CALLBACK_ALLOW="+hook.URL, "SUMEQ_CALLBACK_SECRET="+callbackSecret, "SUMEQ_LOG_LEVEL=error")
	requests := make([]sumeq.Request, n)
	for i := range requests {
		requests[i] = testkit.Request(fmt.Sprint("a", i))
		requests[i].CallbackURL, requests[i].ExpiresAt = hook.URL, time.Now() // so each ends at once
	}
	_, err := s.Client.EnqueueMany(t.Context(), requests)
	require.NoError(t, err)
	s.Until("all have failed", func() bool { return s.Status().Callbacks.Failed == n })

	mended.Store(true)
	require.Contains(t, s.Run("sumeqctl", "resend", "--all", "--yes").OK(t), fmt.Sprint(n, " done"))
	s.Until("all are delivered", func() bool { return len(hook.deliveries()) >= 2*n && s.Status().Callbacks.Waiting == 0 })
	require.Zero(t, s.Status().Callbacks.Failed)
	events := map[string]bool{}
	for _, d := range hook.deliveries() {
		events[d.header.Get("Webhook-Id")] = true
	}
	require.Len(t, events, n, "a resent event keeps its id")
}

func TestStockArchiveAllStrandsNothing(t *testing.T) {
	const n = 10_500
	s := newRealStack(t, sume{})
	s.EnqueueMany("a", n, sumeq.Default)
	_, err := s.Inspector.ArchiveAllAggregatingTasks(defaultQueue, defaultGroup)
	require.NoError(t, err)
	require.NoError(t, s.Inspector.PauseQueue(defaultQueue))
	s.Spawn()
	s.AwaitCount(sumeq.Archived, n)
	require.Contains(t, s.Run("sumeqctl", "redrive", "--all", "--yes").OK(t), "10500 done")
	info, err := s.Inspector.GetQueueInfo(defaultQueue)
	require.NoError(t, err)
	require.Equal(t, [2]int{n, 0}, [2]int{info.Aggregating, info.Archived})
}

func TestAnInterruptedFileIsFinishedByARepeat(t *testing.T) {
	const n = 8000
	s := newRealStack(t, sume{})
	text := []byte("prompt\n")
	for i := range n {
		text = fmt.Appendf(text, "picture %d\n", i)
	}
	path := filepath.Join(t.TempDir(), "rows.csv")
	require.NoError(t, os.WriteFile(path, text, 0o600))
	link := s.Link()
	link.Delay.Store(int64(100 * time.Millisecond))
	args := []string{"--file", path, "--kind", "image", "--model", "m"}
	first, err := rig.Start(t.TempDir(), s.Env("REDIS_URL=redis://"+link.Addr), testkit.Program(t, "enqueue"), args...)
	require.NoError(t, err)
	s.Until("some rows are stored", func() bool { return s.Status().States[sumeq.Queued] > 0 })
	first.Kill()
	require.Less(t, s.Status().States[sumeq.Queued], int64(n))

	s.Run("enqueue", args...).OK(t)
	require.EqualValues(t, n, s.Status().States[sumeq.Queued])
	startPaused(s)
	s.Until("the tasks that the killed program left in the outbox are added", func() bool { return queueInfo(s, defaultQueue).Aggregating == n })
}

func TestAReceiptTakesUnder100BytesAndStaysFor400Days(t *testing.T) {
	t.Parallel()
	for name, args := range map[string][]string{"small hashes": nil, "large hashes": {"--hash-max-ziplist-entries", "0"}} {
		t.Run(name, func(t *testing.T) {
			const n = 8000
			s, ctx := newRealStack(t, sume{}, args...), t.Context()
			requests := make([]sumeq.Request, n)
			for i := range requests {
				requests[i] = testkit.Request(fmt.Sprint(strings.Repeat("x", 150), i))
				requests[i].ExpiresAt = time.Unix(1, 0)
			}
			_, err := s.Client.EnqueueMany(ctx, requests)
			require.NoError(t, err)
			require.NoError(t, s.Store.Forget(ctx, time.Now().Add(time.Second), time.Now().Add(testkit.Patience)))
			var bytes int64
			for _, key := range s.Redis.Keys(ctx, "sumeq:receipts:*").Val() {
				bytes += s.Redis.MemoryUsage(ctx, key, 0).Val()
			}
			t.Logf("%d bytes a receipt", bytes/n)
			require.InDelta(t, 60, bytes/n, 40)

			hasReceiptAfter := func(days time.Duration) bool {
				var walk store.ReceiptWalk
				for range 256 {
					require.NoError(t, s.Store.ForgetReceipts(ctx, &walk, time.Now().Add(days*24*time.Hour-store.ReceiptLife)))
				}
				_, err := s.Store.Load(ctx, requests[0].ID)
				_, has := errors.AsType[store.Receipt](err)
				return has
			}
			require.True(t, hasReceiptAfter(399))
			require.False(t, hasReceiptAfter(401))
			require.Empty(t, s.Redis.Keys(ctx, "sumeq:receipts:*").Val())
		})
	}
}

// This test runs alone. In its short window, a send that a busy machine delays by 30 ms can be refused.
func TestAFleetKeepsToTheWriteBudget(t *testing.T) {
	for name, sliding := range map[string]bool{"fixed": false, "sliding": true} {
		t.Run(name, func(t *testing.T) {
			s := newStack(t, sume{Writes: 30, Reads: 100_000, Window: 3 * time.Second, SlidingWindow: sliding, CountRefused: true})
			s.EnqueueMany("a", 100, sumeq.Default)
			startFleet(s)
			s.AwaitCount(sumeq.Completed, 100)
			require.LessOrEqual(t, len(refused(s)), 1)
			require.EqualValues(t, 30, *s.Status().Writes.Limit)
		})
	}
}
