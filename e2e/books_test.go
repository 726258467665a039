package e2e

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sumeq/sumeq"
	"github.com/sumeq/sumeq/internal/config"
	"github.com/sumeq/sumeq/internal/ops/spend"
	"github.com/sumeq/sumeq/internal/testing/testkit"
)

func spendOf(s *testkit.Stack, args ...string) spend.Report {
	s.T.Helper()
	return testkit.Decode[spend.Report](s.T, s.Run("sumeqctl", append([]string{"spend", "--json"}, args...)...).OK(s.T))
}

// expireRecords deletes every ended record, as its retention would.
func expireRecords(s *testkit.Stack) {
	s.T.Helper()
	require.NoError(s.T, s.Store.Forget(s.T.Context(), time.Now().Add(time.Second), time.Now().Add(testkit.Patience)))
}

func TestTheBooksOutliveTheRecordsAndSayWhatTheyLeaveOut(t *testing.T) {
	s := newMoneyStack(t, sume{})
	s.Start()
	team := func(r *sumeq.Request) { r.Labels = map[string]string{"team": "web"} }
	enqueueN(s, "old", 3, byCaller("shop"), inBatch("spring"), team)
	s.Enqueue("video", dearVideo)
	s.AwaitCount(sumeq.Completed, 4)
	expireRecords(s)
	s.Enqueue("kept", byCaller("shop"), inBatch("spring"), team)
	s.Enqueue("unlabeled")
	s.AwaitCount(sumeq.Completed, 2)
	s.Sume.Update(func(c *sume) { c.CostDelay = forever })
	s.Enqueue("pending", inBatch("spring"))
	s.AwaitCount(sumeq.Completed, 3)

	month := time.Now().UTC().Format("2006-01")
	report := spendOf(s, "--by", "month,caller")
	require.Equal(t, []spend.Group{
		{Name: month + ",default", Names: []string{month, "default"}, Jobs: 2, USDCents: 44},
		{Name: month + ",shop", Names: []string{month, "shop"}, Jobs: 4, USDCents: 16},
	}, report.Groups)
	require.Regexp(t, `^`+month+` is only partly covered, because it is not over. 1 job\(s\) have no final cost yet.* pending.* rounds each job up to the cent`, strings.Join(report.Notes, " "))
	require.EqualValues(t, 40, spendOf(s, "--by", "batch", "--model", "v").TotalUSDCents)
	require.EqualValues(t, 16, spendOf(s, "--by", "model", "--batch", "spring", "--since", "3d").TotalUSDCents)
	require.Zero(t, spendOf(s, "--until", "2020-01-01").TotalUSDCents)

	byLabel := s.Run("sumeqctl", "spend", "--by", "label:team").OK(t)
	require.Regexp(t, `web +1 +4 (?s).*partly covered: 4 job\(s\) for \$0.52 .*"team" only partly covers this: 1 job`, byLabel)
	lastMinute := s.Run("sumeqctl", "spend", "--until", time.Now().Add(time.Second).Format(time.RFC3339)).OK(t)
	require.Regexp(t, `have no record any more(?s).*--until cuts it`, lastMinute)
}

func TestABatchsTotalSaysWhatItLeavesOut(t *testing.T) {
	s := newMoneyStack(t, sume{})
	s.Start()
	s.Enqueue("waits", inBatch("b"), func(r *sumeq.Request) { r.RunAt = time.Now().Add(forever) })
	s.Enqueue("old", inBatch("b"))
	s.Await("old", sumeq.Completed)
	expireRecords(s)
	s.Sume.Update(func(c *sume) { c.CostDelay = forever })
	s.Enqueue("pending", inBatch("b"))
	s.Await("pending", sumeq.Completed)
	require.Regexp(t, `spend +\$0.04\n.*1 job\(s\) have no final cost yet.*pending.*\n.*rounds each job up.*\n.*1 record\(s\) have expired`, s.Run("sumeqctl", "status", "--batch", "b").OK(t))
}

func TestAnExpiredIDBuysNothingAndBooksNothing(t *testing.T) {
	s := newMoneyStack(t, sume{KeyLifetime: time.Nanosecond})
	shop, ads := addCaller(s, "shop"), addCaller(s, "ads")
	s.Enqueue("canceled")
	s.Cancel("canceled")
	s.Enqueue("done", byCaller("shop"))
	s.Start(func(c *config.Worker) { c.Retention = time.Second })
	s.Until("the records expire", func() bool { return len(s.Sends()) == 1 && len(listed(s)) == 0 })

	again := s.Enqueue("done")
	require.Equal(t, []any{sumeq.Completed, int64(4), "record_expired"}, []any{again.State, *again.CostUSDCents, again.Error.Code})
	require.Equal(t, sumeq.Canceled, s.Enqueue("canceled").State)
	require.Equal(t, 200, as(s, shop, "POST", "/v1/requests", requestJSON("done", "")).Status)
	require.Equal(t, 409, as(s, ads, "POST", "/v1/requests", requestJSON("done", "")).Status)
	require.Contains(t, as(s, shop, "GET", "/v1/requests/done", "").Body, "it ended as completed on")
	require.NotContains(t, as(s, ads, "GET", "/v1/requests/done", "").Body, "ended")
	for _, other := range []sumeq.Request{testkit.Request(" done"), {ID: "done", Kind: "video", Input: raw(`{}`)}} {
		_, err := s.Client.Enqueue(t.Context(), other)
		require.ErrorIs(t, err, sumeq.ErrConflict)
	}
	file := s.RunWith("id,model,prompt\ndone,m,done\nnew,m,new\n", nil, "enqueue", "--kind", "image", "--file", "-", "--wait")
	require.Regexp(t, `records have expired(?s).*1 new, 1 already known`, file.Err)
	require.Equal(t, 5, file.Code)
	require.Len(t, s.Sends(), 2)
	require.EqualValues(t, 8, spendOf(s).TotalUSDCents)
}
