package lifecycle

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sumeq/sumeq/internal/sumeclient"
	"github.com/sumeq/sumeq/request"
)

func second(n int64) time.Time { return time.Unix(1e9+n, 0) }

// polled returns a request that was enqueued at second 0, sent at 10, accepted at 14 and last seen queued at 16.
// It is now second 60.
func polled() *Request {
	r := New(request.Record{ID: "a"}, "", "", Moment{Now: second(0)})
	r.Now, r.FirstSentAt = second(14), second(10)
	r.Accept("job_1")
	r.Now, r.JobQueuedAt = second(60), second(16)
	return &r
}

func timedJob(status string, created, started int64) sumeclient.Job {
	return sumeclient.Job{
		Status: status, Result: &sumeclient.Result{},
		CreatedAt: sumeclient.Timestamp{Time: second(created)}, StartedAt: sumeclient.Timestamp{Time: second(started)},
	}
}

func TestAJobsStartIsByOurClock(t *testing.T) {
	untimed := sumeclient.Job{Status: sumeclient.Completed, Result: &sumeclient.Result{}}
	for name, c := range map[string]struct {
		job  sumeclient.Job
		want time.Time
	}{
		"the clocks agree":      {timedJob(sumeclient.Completed, 11, 18), second(18)},
		"Sume's is ahead":       {timedJob(sumeclient.Completed, 1011, 1018), second(21)},
		"Sume's is behind":      {timedJob(sumeclient.Failed, -1011, -1004), second(17)},
		"it starts in a day":    {timedJob(sumeclient.Completed, 11, 86400), second(60)},
		"it starts before made": {timedJob(sumeclient.Completed, 11, 2), second(11)},
		"Sume gives no times":   {untimed, second(16)},
		"it never ran":          {sumeclient.Job{Status: sumeclient.Canceled}, time.Time{}},
	} {
		r := polled()
		r.JobEnded(c.job, sumeclient.Reply{}, true)
		require.True(t, r.State.Ended(), name)
		require.Equal(t, c.want, r.JobStartedAt, name)
	}
}

func TestAWaitBeginsWhenTheRequestIsDue(t *testing.T) {
	r := polled()
	requireWait := func(from, until int64) {
		t.Helper()
		gotFrom, gotUntil := r.Wait()
		require.Equal(t, []time.Time{second(from), second(until)}, []time.Time{gotFrom, gotUntil})
	}
	r.JobEnded(timedJob(sumeclient.Failed, 11, 18), sumeclient.Reply{}, true)
	requireWait(0, 18)
	r.RunAt = second(-5)
	requireWait(0, 18)
	r.RunAt = second(5)
	requireWait(5, 18)
	require.False(t, r.HadEarlierJob())

	failed := *r
	r.Now = second(100)
	require.NoError(t, r.Redrive())
	r.NoteChanges(&failed)
	require.True(t, r.HadEarlierJob())
	r.Now = second(130)
	r.RequestCancel()
	r.Settle()
	requireWait(100, 130)
	r.RunAt = second(500) // it was canceled before it was due
	requireWait(130, 130)
}
