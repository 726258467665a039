package e2e

import (
	"fmt"
	"net/http"
	"path"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sumeq/sumeq"
	"github.com/sumeq/sumeq/internal/admission"
	"github.com/sumeq/sumeq/internal/db"
	"github.com/sumeq/sumeq/internal/ops"
	"github.com/sumeq/sumeq/internal/store"
	"github.com/sumeq/sumeq/internal/store/queue"
	"github.com/sumeq/sumeq/internal/testing/rig"
	"github.com/sumeq/sumeq/internal/testing/testkit"
	"github.com/sumeq/sumeq/sumetest"
)

// private starts each text that an erasure must remove.
const private = "PRIVATE-"

// keysWith lists the keys of Redis whose name or content has one of the texts.
// It decodes the records, which are compressed.
func keysWith(s *testkit.Stack, texts ...string) (keys []string) {
	ctx := s.T.Context()
	readers := map[string][]any{
		"string": {"GET"}, "hash": {"HGETALL"}, "set": {"SMEMBERS"},
		"list": {"LRANGE", 0, -1}, "zset": {"ZRANGE", 0, -1}, "stream": {"XRANGE", "-", "+"},
	}
	all, err := s.Redis.Keys(ctx, "*").Result()
	require.NoError(s.T, err)
	for _, key := range all {
		kind := s.Redis.Type(ctx, key).Val()
		if kind == "none" { // it has just gone
			continue
		}
		require.Contains(s.T, readers, kind)
		content := key + fmt.Sprint(s.Redis.Do(ctx, slices.Insert(slices.Clone(readers[kind]), 1, any(key))...).Val())
		if id, isRecord := strings.CutPrefix(key, store.RecordKey("")); isRecord {
			e := s.Entry(id)
			content += string(db.JSON(e)) + string(e.SmallInput())
		}
		if slices.ContainsFunc(texts, func(text string) bool { return strings.Contains(content, text) }) {
			keys = append(keys, key)
		}
	}
	return keys
}

// requireGone waits until Redis has none of the texts. A task that is running is deleted a moment after the others.
func requireGone(s *testkit.Stack, texts ...string) {
	s.T.Helper()
	var keys []string
	rig.Until(testkit.Patience, func() bool { keys = keysWith(s, texts...); return keys == nil })
	require.Empty(s.T, keys)
}

func shoppers(r *sumeq.Request) {
	r.Input = raw(fmt.Sprintf(`{"model":"m","prompt":%q,"image_urls":["https://example.com/%s.png"]}`, private+r.ID, private))
	r.Labels = map[string]string{"shopper": private + "123"}
}

func awaitErased(s *testkit.Stack, id string) *store.Entry {
	s.T.Helper()
	return s.AwaitThat(id, "erased", func(e *store.Entry) bool { return e.Erasure == sumeq.ErasureDone })
}

func TestAnErasureLeavesNoTextInAnyStateAndTheBooksAsTheyWere(t *testing.T) {
	s := newMoneyStack(t, sume{Plan: func(_, prompt string) sumetest.Plan {
		return sumetest.Plan{Cents: 4, Fail: prompt == private+"failed"}
	}})
	ctx, dir := t.Context(), t.TempDir()
	hook := newReceiver(t, func(_ int, w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Retry-After", "3600")
		w.WriteHeader(map[string]int{"away": 503, "gone": 410}[path.Base(r.URL.Path)])
	})
	shop, other := addCaller(s, "shop", "--usd-per-day", "1"), addCaller(s, "other")
	setCap(s, "capped", "", new(int64(0)))
	s.Start(withBothTokens, saveTo(dir), allow(hook.URL))
	s.Enqueue("kept", byCaller("shop"), inBatch("b"), func(r *sumeq.Request) { r.Labels = map[string]string{"shopper": "456"} })
	awaitSaved(s, "kept")
	polled := map[string]bool{}
	s.Sume.Script(func(c sumetest.Call) *fault {
		switch {
		case c.Op == sumetest.Submit && c.Prompt == private+"archived":
			return &fault{Status: 400, Code: "invalid_request", Message: "no such word: " + c.Prompt}
		case c.Op == sumetest.Status && !polled[c.JobID]: // the poll's task keeps this as its last error
			polled[c.JobID] = true
			return &fault{Status: 404, Code: "job_not_found", Message: private + "poll", RetryAfter: "3"}
		}
		return nil
	})

	away, gone := callbackTo(hook.URL+"/"+private+"/away"), callbackTo(hook.URL+"/"+private+"/gone")
	var rows ops.Rows
	for id, changes := range map[string][]func(*sumeq.Request){
		"completed": {away}, "failed": {gone}, "archived": {gone}, "canceled": {away, forLater}, "scheduled": {away, forLater},
		"capped":  {away, inBatch("capped")},
		"expired": {func(r *sumeq.Request) { r.ExpiresAt = time.Now().Add(-time.Minute) }},
		"large":   {func(r *sumeq.Request) { r.Input = raw(`{"model":"m","prompt":"` + strings.Repeat(private, 400) + `"}`) }},
	} {
		r := sumeq.Request{ID: id, Kind: "image", Batch: "b"}
		for _, change := range slices.Insert(changes, 0, shoppers) {
			change(&r)
		}
		rows.Requests.Requests, rows.Likenesses = append(rows.Requests.Requests, r), append(rows.Likenesses, private+"likeness")
	}
	enqueueAll := func() {
		stored, err := ops.StoreRows.Call(ctx, dial(s, shop), ops.RowsInput{Body: rows})
		require.NoError(t, err)
		for _, r := range stored.Results {
			require.NoError(t, r.Error.Err())
		}
	}
	enqueueAll()
	s.Cancel("canceled")
	awaitDelivery(s, "archived", "failed")
	s.Redrive("archived") // so it has two failed callbacks
	s.AwaitThat("archived", "refused again", func(e *store.Entry) bool { return e.Endings == 2 && e.CallbackFailed() })
	awaitDelivery(s, "failed", "failed")
	s.AwaitThat("completed", "called back in vain", func(e *store.Entry) bool {
		return e.Callback != nil && e.Callback.Error != ""
	})
	texts := []string{private, s.Entry("archived").Error.RequestID}
	for _, id := range []string{"completed", "large"} {
		texts = append(texts, awaitSaved(s, id).Artifacts[0].URL)
	}
	s.AwaitTask("large", "completed")
	s.AwaitTask("archived", "archived")
	awaitCap(s, admission.Account{Batch: "capped"})

	// The search sees into records, inputs, indexes, and the tasks' payloads, errors and results.
	archived, large := s.Entry("archived"), s.Entry("large")
	require.Subset(t, keysWith(s, texts...), []string{
		store.RecordKey("expired"), store.RecordKey("large"), "sumeq:alike:" + private + "likeness",
		asynqKey(archived.TaskQueue, "t:"+archived.TaskID), asynqKey(queue.Save, "t:"+large.TaskID),
		asynqKey(queue.Callback(hook.URL), "t:"+archived.EarlierCallbacks[0].ID),
	})
	require.Contains(t, keysWith(s, private+"poll"), store.RecordKey("large"))
	require.Len(t, filesIn(t, dir), 3)
	spent := spendOf(s, "--by", "caller,batch")

	erase := []string{"erase", "--label", "shopper=" + private + "123"}
	require.Contains(t, withToken(s, other, "y\n", "sumeqctl", erase...).OK(t), "erase: 0 done, 0 refused")
	theirs, unknown := as(s, other, "DELETE", "/v1/requests/large", ""), as(s, other, "DELETE", "/v1/requests/nobody", "")
	require.Equal(t, 404, theirs.Status)
	require.Equal(t, unknown.Body, strings.ReplaceAll(theirs.Body, "large", "nobody"))
	require.Contains(t, withToken(s, shop, "n\n", "sumeqctl", erase...).Err, "Erase 8 request(s)?")
	require.Equal(t, large.Rev(), s.Entry("large").Rev())

	withToken(s, shop, "y\n", "sumeqctl", erase...).OK(t)
	states := map[string]sumeq.State{}
	for _, r := range rows.Requests.Requests {
		states[r.ID] = awaitErased(s, r.ID).State
	}
	require.Equal(t, map[string]sumeq.State{
		"completed": sumeq.Completed, "large": sumeq.Completed, "failed": sumeq.Failed, "expired": sumeq.Expired,
		"archived": sumeq.Canceled, "canceled": sumeq.Canceled, "scheduled": sumeq.Canceled, "capped": sumeq.Canceled,
	}, states)
	requireGone(s, texts...)
	require.Equal(t, []string{"kept.png"}, filesIn(t, dir))
	require.Equal(t, []string{"kept"}, listed(s, "--label", "shopper=456"))
	entry := testkit.Do(s, ops.Audit, ops.AuditInput{}).Entries[0]
	require.Equal(t, `shop erase requests: caller "shop", 1 label(s)`, entry.Who+" "+entry.What+" "+entry.Target)

	// Nothing brings the text back, or buys again.
	sends := len(s.Sends())
	enqueueAll()
	for id := range states {
		_, err := s.Client.Redrive(ctx, id)
		require.ErrorContains(t, err, "it was erased")
		_, err = s.Client.Replace(ctx, sumeq.Request{ID: id, Input: raw(`{"prompt":"` + private + `"}`)})
		require.ErrorContains(t, err, "it was erased")
		_, err = s.Client.Input(ctx, id)
		require.ErrorContains(t, err, "it was erased")
	}
	again := s.Enqueue("completed", shoppers)
	require.Equal(t, []any{sumeq.ErasureDone, "erased", int64(4)}, []any{again.Erasure, again.Error.Code, *again.CostUSDCents})
	require.Contains(t, s.Run("sumeqctl", "redrive", "--state", "failed,canceled", "--yes").OK(t), "0 done, 0 refused")
	require.Contains(t, s.Run("sumeqctl", "download", "--batch", "b", "--to", t.TempDir()).OK(t), "7 erased")
	require.Empty(t, keysWith(s, texts...))

	require.Equal(t, spent.Groups, spendOf(s, "--by", "caller,batch").Groups)
	b := batchOf(s, "b")
	require.Equal(t, []int64{8, 3, 0, 12}, []int64{b.Total, b.Counts[sumeq.Completed], b.Flawed, b.SpendUSDCents})
	require.Contains(t, as(s, shop, "GET", "/v1/me", "").Body, `"used_usd_cents":12`)
	s.Run("sumeqctl", "reconcile").OK(t)
	expireRecords(s)
	enqueueAll()
	require.Empty(t, keysWith(s, texts...))
	require.Len(t, s.Sends(), sends)
	requireCharged(s, 12)
}

func forLater(r *sumeq.Request) { r.RunAt = time.Now().Add(forever) }

func TestAnErasureCrossesACopyASendAJobAndAHold(t *testing.T) {
	s := newMoneyStack(t, sume{})
	dir, hook := t.TempDir(), newReceiver(t, nil)
	var unreadable atomic.Bool
	s.Sume.Script(func(c sumetest.Call) *fault {
		switch id := strings.TrimPrefix(c.Prompt, private); {
		case id == "copying" && c.Op == sumetest.Download:
			return &fault{Delay: 2 * time.Second}
		case id == "sending" && c.Op == sumetest.Submit:
			return &fault{Accept: true, Delay: time.Second, Status: 502, Code: "bad_gateway", Message: c.Prompt}
		case c.JobID != "" && c.Op != sumetest.Submit && unreadable.Load():
			return &fault{Status: 500, Code: "internal_error", Message: private, RetryAfter: "1"}
		}
		return nil
	})
	s.Start(saveTo(dir), allow(hook.URL), fleetCap("1"))
	call := documented(s)
	erase := func(id string) {
		rec, err := s.Client.Erase(t.Context(), id)
		require.NoError(t, err)
		require.Empty(t, rec.Labels)
	}

	s.Enqueue("copying", shoppers)
	s.Await("copying", sumeq.Completed)
	s.AwaitThat("copying", "being copied", func(e *store.Entry) bool { return e.Save == nil || s.TaskState(e) == "active" })
	erase("copying")
	awaitErased(s, "copying")

	s.Enqueue("sending", shoppers)
	s.Until("its job is made", func() bool { return len(s.Sume.Ledger()) == 2 })
	erase("sending")
	require.Equal(t, sumeq.Completed, awaitErased(s, "sending").State)

	unreadable.Store(true)
	s.Enqueue("running", shoppers, callbackTo(hook.URL))
	s.AwaitThat("running", "polled in vain", func(e *store.Entry) bool { return e.JobID != "" && e.Error != nil })
	for range 2 {
		answer := call(202, "DELETE", "/v1/requests/running", "")
		require.Contains(t, answer, `"erasure":"requested"`)
		require.NotContains(t, answer, private)
	}
	require.Contains(t, s.Run("sumeqctl", "erase", "running", "--yes").OK(t), "0 done, 1 once their jobs end")
	unreadable.Store(false)
	require.Equal(t, sumeq.CancelTooLate, awaitErased(s, "running").Cancel)
	call(200, "DELETE", "/v1/requests/running", "")

	s.Sume.Script(func(sumetest.Call) *fault { return &fault{Status: 401, Code: "unauthorized", Message: private} })
	s.Enqueue("refused", shoppers)
	s.Until("the key is held", func() bool {
		return slices.ContainsFunc(s.Status().Holds, func(h admission.HoldStatus) bool { return h.Reason == admission.Key })
	})
	s.Enqueue("held", shoppers)
	for _, id := range []string{"held", "refused"} {
		erase(id)
		require.Equal(t, sumeq.Canceled, awaitErased(s, id).State)
	}

	requireGone(s, private, "artf_")
	require.Empty(t, filesIn(t, dir))
	require.Empty(t, hook.deliveries())
	audit := string(db.JSON(testkit.Do(s, ops.Audit, ops.AuditInput{})))
	require.Equal(t, 5, strings.Count(audit, `"what":"erase"`), "a repeat is no change")
	requireCharged(s, 12)
	s.Until("all is billed", func() bool { return s.Status().SpendUSDCents == 12 })
}

func TestAnErasureAfterARestoreReachesTheJobAndTheCopyThatRedisHadLost(t *testing.T) {
	s, dir := withHistory(t, forgetful), t.TempDir()
	s.Enqueue("a", shoppers)
	restore := backUp(s)
	stop := s.Start(saveTo(dir))
	link := awaitSaved(s, "a").Artifacts[0].URL
	stop()
	restore()
	require.Contains(t, s.Run("sumeqctl", "erase", "a", "--yes").OK(t), "1 done")
	require.Empty(t, keysWith(s, private), "no worker is needed")

	s.Run("sumeqctl", "reconcile", "--adopt").OK(t)
	s.Start(saveTo(dir))
	s.Await("a", sumeq.Completed)
	awaitErased(s, "a")
	requireGone(s, private, link)
	require.Empty(t, filesIn(t, dir))
	s.Run("sumeqctl", "reconcile").OK(t)
	s.RequireCharges(2)
}
