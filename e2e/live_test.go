//go:build live

package e2e

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/uuid"
	"github.com/stretchr/testify/require"

	"github.com/sumeq/sumeq/internal/sumeclient"
)

// TestLive asks the real Sume what its documents leave open, and logs the answers.
// It SPENDS MONEY: two images, or up to six if keys work less well than assumed.
// It fails where an answer breaks an assumption that sumeq rests on. See docs/guarantees.md.
func TestLive(t *testing.T) {
	key, model := os.Getenv("SUMEQ_LIVE_KEY"), os.Getenv("SUMEQ_LIVE_MODEL")
	if key == "" || model == "" {
		t.Skip("set SUMEQ_LIVE_KEY, and SUMEQ_LIVE_MODEL to a cheap image model")
	}
	ctx := t.Context()
	sume := sumeclient.New(cmp.Or(os.Getenv("SUMEQ_LIVE_URL"), "https://api.sume.com"), func() string { return key })
	defer sume.Close()
	name, _ := json.Marshal(model)
	plain := fmt.Sprintf(`{"model":%s,"prompt":"a grey square"}`, name)
	submit := func(question, key, body string) sumeclient.Reply {
		r := sume.Submit(ctx, "/v1/image-router/generate", key, []byte(body))
		t.Logf("%s: HTTP %d, job %q (%s), refusal %v, rate %v, limits %v", question, r.Status, r.Job.ID, r.Job.Status, r.Refusal, r.Rate, r.Limits)
		return r
	}
	jobsUnder := func(key string) (jobs []string) {
		for _, job := range sume.List(ctx, 100, "").Jobs {
			if job.IdempotencyKey == key {
				jobs = append(jobs, job.ID+" "+job.Status)
			}
		}
		return jobs
	}
	t.Logf("balance: %+v", sume.Balance(ctx))

	if earlier := os.Getenv("SUMEQ_LIVE_EARLIER"); earlier != "" {
		oldKey, oldJob, _ := strings.Cut(earlier, ",")
		t.Logf("key still remembered: %v", submit("replay of an earlier run", oldKey, plain).Job.ID == oldJob)
		r := sume.Job(ctx, oldJob)
		require.Nil(t, r.Refusal, "the job is no longer kept")
		resp, err := sumeclient.NewHTTPClient().Head(r.Job.Result.Artifacts[0].URL)
		require.NoError(t, err)
		t.Logf("its artifact: %s, %v", resp.Status, resp.Body.Close())
		return
	}

	k := uuid.NewString()
	var both sync.WaitGroup
	for range 2 {
		both.Go(func() { submit("two submits at once under one key", k, plain) })
	}
	both.Wait()
	first := submit("replay", k, plain)
	if f := first.Refusal; f != nil { // run it once on an empty balance or a full queue to see this
		t.Skipf("refused with %s, which left these jobs under the key: %v", f.Code, jobsUnder(k))
	}
	require.Len(t, jobsUnder(k), 1, "one key must make one job, which the list must show at once")
	submit("fields in another order", k, fmt.Sprintf(`{"prompt":"a grey square","model":%s}`, name))
	submit("with metadata", k, strings.Replace(plain, "{", `{"metadata":{"a":1},`, 1))
	submit("with webhook_url", k, strings.Replace(plain, "{", `{"webhook_url":"https://example.com/",`, 1))
	t.Logf("the key on another route: %v", sume.Submit(ctx, "/v1/video-router/generate", k, []byte(plain)).Refusal)

	dead := uuid.NewString()
	if job := submit("a job to cancel", dead, plain).Job.ID; sume.Cancel(ctx, job).Job.Dead() {
		t.Logf("a replay gives the canceled job: %v", submit("replay of a canceled job", dead, plain).Job.ID == job)
	} else {
		t.Log("it had started, so the replay of a canceled job stays open")
	}
	for _, size := range []int{1 << 20, 4 << 20} { // no model, so nothing can be bought
		submit(fmt.Sprint("a body of ", size, " bytes"), uuid.NewString(), `{"prompt":"`+strings.Repeat("x", size)+`"}`)
	}
	for range 8 { // remaining jumps back up in a fixed window, and creeps in a sliding one
		submit("a refused write, for the window and whether it counts", uuid.NewString(), `{}`)
		time.Sleep(10 * time.Second)
	}
	require.Equal(t, first.Job.ID, submit("replay of a completed job", k, plain).Job.ID)
	t.Logf("days later, run again with SUMEQ_LIVE_EARLIER=%s,%s for the lifetimes of keys, jobs and artifacts", k, first.Job.ID)
}
