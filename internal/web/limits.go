package web

import (
	"context"
	"net/http"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/sumeq/sumeq/internal/ops"
)

// These bound the memory of the calls in progress to about 200 MB. docs/http.md lists them.
const (
	// bulkBodyBytes is more than one largest body, so that one slow upload cannot take it all.
	bulkBodyBytes = ops.MaxBulkBytes + 16<<20
	// singleBodyBytes is smaller, because such a body is copied about four times on its way to Redis.
	singleBodyBytes  = 12 << 20
	webhookBodyBytes = 8 << 20
	// maxBulkCalls bounds what a body's size does not show: a small call can return 1,000 large records.
	maxBulkCalls = 4
	// maxReports bounds the replies that read the whole fleet: status, metrics and the dashboard.
	maxReports = 16
	// maxScans bounds the calls that read many records: lists, and changes to a whole batch.
	maxScans = 6
	// longPollPercent leaves the rest of the connections to enqueues and health checks.
	longPollPercent = 80
	// maxQueueTime lets a burst wait its turn, and is well within the usual client's timeout.
	maxQueueTime = 5 * time.Second
)

// limits are what one replica's calls share. Each kind of call has its own, so that it cannot starve another.
type limits struct {
	bulkBodies, singleBodies, webhookBodies *semaphore.Weighted // bytes
	calls                                   map[ops.Load]*semaphore.Weighted
	longPolls                               *semaphore.Weighted
}

func newLimits(connections int) limits {
	return limits{
		bulkBodies: semaphore.NewWeighted(bulkBodyBytes), singleBodies: semaphore.NewWeighted(singleBodyBytes),
		webhookBodies: semaphore.NewWeighted(webhookBodyBytes),
		calls: map[ops.Load]*semaphore.Weighted{
			ops.Bulk: semaphore.NewWeighted(maxBulkCalls), ops.Report: semaphore.NewWeighted(maxReports), ops.Scan: semaphore.NewWeighted(maxScans),
		},
		longPolls: semaphore.NewWeighted(int64(connections * longPollPercent / 100)),
	}
}

// acquire takes n from a limit, or fails with 503 after maxQueueTime.
func acquire(ctx context.Context, limit *semaphore.Weighted, n int64) error {
	ctx, cancel := context.WithTimeout(ctx, maxQueueTime)
	defer cancel()
	if limit.Acquire(ctx, n) != nil {
		return ops.NewProblem(http.StatusServiceUnavailable, "this replica is busy with other calls like this one, and did nothing; repeat the call")
	}
	return nil
}

// asReport counts a handler's calls against maxReports.
func (s *Server) asReport(next handler) handler {
	return func(w http.ResponseWriter, r *http.Request) error {
		calls := s.limits.calls[ops.Report]
		if err := acquire(r.Context(), calls, 1); err != nil {
			return err
		}
		defer calls.Release(1)
		return next(w, r)
	}
}
