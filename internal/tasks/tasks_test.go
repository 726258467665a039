package tasks

import (
	"errors"
	"testing"
	"time"

	"github.com/hibiken/asynq"
	"github.com/stretchr/testify/require"

	"github.com/sumeq/sumeq/internal/lifecycle"
	"github.com/sumeq/sumeq/internal/store"
	"github.com/sumeq/sumeq/internal/store/queue"
	"github.com/sumeq/sumeq/request"
)

func TestRetryDelayIsTheHandlersWait(t *testing.T) {
	require.Equal(t, 1900*time.Millisecond, RetryDelay(3, queue.Again{Wait: 1900 * time.Millisecond}, nil))
	require.Equal(t, time.Second, RetryDelay(0, asynq.ErrLeaseExpired, nil))
}

func TestAPanicStopsAnUnsentRequestAndNoPaidJob(t *testing.T) {
	w := &Worker{}
	for job, want := range map[string]request.State{"": request.Archived, "job_1": request.Submitted} {
		e := &store.Entry{Request: lifecycle.New(request.Record{ID: "a"}, "", "", lifecycle.Moment{Now: time.Now()})}
		if job != "" {
			e.Accept(job)
		}
		w.guarded(e, func() lifecycle.Outcome { panic("a bug") }).Change(&e.Request)
		require.Equal(t, want, e.State)
		require.Equal(t, want == request.Archived, errors.Is(resultFor(e, "", e.Now), asynq.SkipRetry))
	}
}
