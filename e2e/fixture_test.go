package e2e

import (
	"cmp"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"slices"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/sumeq/sumeq"
	"github.com/sumeq/sumeq/internal/config"
	"github.com/sumeq/sumeq/internal/store"
	"github.com/sumeq/sumeq/internal/testing/testkit"
	"github.com/sumeq/sumeq/request"
	"github.com/sumeq/sumeq/sumetest"
)

var writeFixture = flag.String("write-fixture", "", "store today's format in this new file; never replace an old one")

// A fixture is all that a release left in Redis, and the records that it read from that.
type fixture struct {
	Records []sumeq.Record
	Keys    []storedKey
}

type storedKey struct {
	Name   string
	String string            `json:",omitempty"`
	Hash   map[string]string `json:",omitempty"`
	// Message is asynq's task, and Binary a hash's other fields that are not text.
	Message []byte            `json:",omitempty"`
	Binary  map[string][]byte `json:",omitempty"`
	List    []string          `json:",omitempty"`
	Set     []string          `json:",omitempty"`
	Sorted  []redis.Z         `json:",omitempty"`
}

const fixtureOrigin = "http://127.0.0.1:9"

func TestEveryStoredFormatOpensWholeAndWorkGoesOn(t *testing.T) {
	t.Parallel()
	for format := 1; format <= store.Format; format++ {
		t.Run(fmt.Sprint("format ", format), func(t *testing.T) { openFixture(t, format) })
	}
}

func openFixture(t *testing.T, format int) {
	s := newLightStack(t, sume{})
	text, err := os.ReadFile(fmt.Sprintf("testdata/format-%d.json", format))
	require.NoError(t, err)
	stored := testkit.Decode[fixture](t, string(text))
	restore(s, stored.Keys)

	states := map[sumeq.State]int64{}
	byID := map[string]sumeq.Record{}
	for _, want := range stored.Records {
		want.Caller = cmp.Or(want.Caller, request.DefaultCaller) // format 1 had no callers
		wantJSON, _ := json.Marshal(want)
		gotJSON, _ := json.Marshal(s.Entry(want.ID).Record)
		require.JSONEq(t, string(wantJSON), string(gotJSON))
		require.Equal(t, want.IdempotencyKey, s.Enqueue(want.ID).IdempotencyKey, "a repeat is still a repeat")
		states[want.State]++
		byID[want.ID] = want
	}
	require.Len(t, states, len(request.States()))
	require.Equal(t, states, s.Status().States)
	require.Len(t, listed(s), len(stored.Records))
	batch, err := s.Client.Batch(t.Context(), "spring")
	require.NoError(t, err)
	require.Equal(t, states, batch.Counts)
	require.EqualValues(t, 1, s.Status().Callbacks.Waiting)

	// This simulator never knew the fixture's jobs.
	s.Sume.Script(func(c sumetest.Call) *fault {
		if c.JobID == byID["submitted"].JobID || c.JobID == byID["costing"].JobID {
			return &fault{Status: 200, Body: `{"data":{"job":{"status":"completed","result":{"artifacts":[]},"usage_summary":{"final":true,"captured_usd_cents":7}}}}`}
		}
		return nil
	})
	require.NoError(t, s.Inspector.UnpauseQueue("sume-low"))
	s.Start(func(c *config.Worker) { c.Retention = 100 * 365 * 24 * time.Hour })
	s.Redrive("archived")
	for _, id := range []string{"queued", "retrying", "sending", "archived"} {
		require.Equal(t, byID[id].IdempotencyKey, s.Await(id, sumeq.Completed).IdempotencyKey)
	}
	for _, id := range []string{"submitted", "costing"} {
		s.AwaitThat(id, "priced", func(e *store.Entry) bool { return e.CostUSDCents != nil && *e.CostUSDCents == 7 })
	}
	require.Len(t, s.Sends(), 4)

	// What had ended is the same after any conversion.
	s.Until("every record is converted", func() bool { return s.Redis.Get(t.Context(), "sumeq:migrated-to-2").Val() == "done" })
	for _, id := range []string{"completed", "failed", "canceled", "expired", "scheduled"} {
		wantJSON, _ := json.Marshal(byID[id])
		gotJSON, _ := json.Marshal(s.Entry(id).Record)
		require.JSONEq(t, string(wantJSON), string(gotJSON))
		require.Equal(t, fmt.Sprint(store.Format), s.Redis.HGet(t.Context(), "sumeq:r:"+id, "v").Val())
	}
	require.EqualValues(t, 1, s.Status().Callbacks.Waiting)

	// The books have what was spent before the conversion, and after it.
	expireRecords(s)
	require.EqualValues(t, 4+4*4+2*7, spendOf(s).TotalUSDCents)
	require.Equal(t, sumeq.Completed, s.Enqueue("completed").State)
}

func restore(s *testkit.Stack, keys []storedKey) {
	ctx := s.T.Context()
	_, err := s.Redis.Pipelined(ctx, func(p redis.Pipeliner) error {
		for _, k := range keys {
			switch {
			case k.Hash != nil:
				p.HSet(ctx, k.Name, k.Hash)
			case k.List != nil:
				p.RPush(ctx, k.Name, k.List)
			case k.Set != nil:
				p.SAdd(ctx, k.Name, k.Set)
			case k.Sorted != nil:
				p.ZAdd(ctx, k.Name, k.Sorted...)
			case k.Binary == nil:
				p.Set(ctx, k.Name, k.String, 0)
			}
			for name, value := range k.Binary {
				p.HSet(ctx, k.Name, name, value)
			}
			if k.Message != nil {
				p.HSet(ctx, k.Name, "msg", k.Message)
			}
		}
		// An upgrade stops the workers. Old data with a live dispatcher, in a new Redis, is held as a restored backup.
		p.HDel(ctx, "sumeq:dispatcher", "leader", "term", "token")
		return nil
	})
	require.NoError(s.T, err)
}

func TestWriteFixture(t *testing.T) {
	if *writeFixture == "" {
		t.Skip("it runs only with -write-fixture")
	}
	s := newRealStack(t, sume{})
	require.NoError(t, s.Inspector.PauseQueue("sume-low"))
	worker := s.Spawn("SUMEQ_CALLBACK_ALLOW="+fixtureOrigin, "SUMEQ_CALLBACK_SECRET="+callbackSecret)
	require.NoError(t, s.Inspector.PauseQueue("sume-callback-127.0.0.1-9"))
	var ids []string
	add := func(id string, state sumeq.State, changes ...func(*sumeq.Request)) {
		ids = append(ids, id)
		s.Enqueue(id, append(changes, func(r *sumeq.Request) { r.Batch, r.Labels = "spring", map[string]string{"team": "é"} })...)
		s.Await(id, state)
	}
	far := func(r *sumeq.Request) { r.RunAt = time.Date(2199, 1, 1, 0, 0, 0, 0, time.UTC) }
	add("completed", sumeq.Completed, callbackTo(fixtureOrigin))
	add("queued", sumeq.Queued, func(r *sumeq.Request) { r.Priority = sumeq.Low })
	add("scheduled", sumeq.Queued, far)
	add("expired", sumeq.Expired, func(r *sumeq.Request) { r.ExpiresAt = time.Now() })
	add("canceled", sumeq.Queued, far)
	s.Cancel("canceled")
	s.Sume.Inject(sumetest.Submit, refusal(400, "invalid_request"))
	add("archived", sumeq.Archived)
	s.Sume.Update(func(c *sume) { c.Plan = failingJobs })
	add("failed", sumeq.Failed)
	s.Redrive("failed") // so that one key has changed
	s.Await("failed", sumeq.Failed)
	s.Sume.Update(func(c *sume) { c.Plan, c.CostDelay = nil, forever })
	add("costing", sumeq.Completed)
	s.Sume.Update(func(c *sume) { c.JobTime = forever })
	add("submitted", sumeq.Submitted)
	s.Sume.Inject(sumetest.Submit, fault{Status: 500, Code: "internal_error", RetryAfter: "3"}, fault{Delay: forever})
	add("retrying", sumeq.Queued)
	s.AwaitTask("retrying", "retry")
	add("sending", sumeq.Queued)
	s.AwaitThat("sending", "sent", (*store.Entry).Sending)
	worker.Kill()

	var f fixture
	for _, id := range ids {
		f.Records = append(f.Records, s.Entry(id).Record)
	}
	ctx := t.Context()
	for _, name := range slices.Sorted(slices.Values(s.Redis.Keys(ctx, "*").Val())) {
		if s.Redis.TTL(ctx, name).Val() >= 0 || name == "sumeq:workspace" {
			continue // it would be gone by the time of an upgrade, or names this test's simulator
		}
		k := storedKey{
			Name: name, String: s.Redis.Get(ctx, name).Val(), Hash: s.Redis.HGetAll(ctx, name).Val(), List: s.Redis.LRange(ctx, name, 0, -1).Val(),
			Set: s.Redis.SMembers(ctx, name).Val(), Sorted: s.Redis.ZRangeWithScores(ctx, name, 0, -1).Val(),
		}
		k.Message = []byte(k.Hash["msg"])
		delete(k.Hash, "msg")
		k.Binary = map[string][]byte{}
		for name, value := range k.Hash {
			if !utf8.ValidString(value) {
				k.Binary[name] = []byte(value)
				delete(k.Hash, name)
			}
		}
		f.Keys = append(f.Keys, k)
	}
	text, err := json.MarshalIndent(f, "", " ")
	require.NoError(t, err)
	require.NoFileExists(t, *writeFixture)
	require.NoError(t, os.WriteFile(*writeFixture, append(text, '\n'), 0o600))
}
