package web

import (
	"context"
	"net/http"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/sumeq/sumeq/internal/ops"
	"github.com/sumeq/sumeq/internal/validate"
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
	// maxDownloads bounds the files that are being sent from the console, which can take minutes each.
	maxDownloads = 12
	// maxUploads bounds the files that pass through at once. Each takes about 200 KB.
	maxUploads = 256
	// longPollPercent leaves the rest of the connections to enqueues and health checks.
	longPollPercent = 80
	// idsPerLongPoll is how many ids of one wait take the memory of a long poll's connection.
	idsPerLongPoll = 20
	// maxQueueTime lets a burst wait its turn, and is well within the usual client's timeout.
	maxQueueTime = 5 * time.Second
)

// limits are what one replica's calls share. Each kind of call has its own, so that it cannot starve another.
type limits struct {
	bulkBodies, singleBodies, webhookBodies *limit // bytes
	calls                                   map[ops.Load]*limit
	longPolls                               *limit
}

func newLimits(connections int) limits {
	longPolls := int64(connections * longPollPercent / 100)
	return limits{
		bulkBodies:    newLimit(bulkBodyBytes, ops.MaxBulkBytes),
		singleBodies:  newLimit(singleBodyBytes, singleBodyBytes-validate.MaxRequestBytes),
		webhookBodies: newLimit(webhookBodyBytes, 0),
		calls: map[ops.Load]*limit{
			ops.Bulk: newLimit(maxBulkCalls, maxBulkCalls-1), ops.Report: newLimit(maxReports, maxReports*3/4), ops.Scan: newLimit(maxScans, maxScans/2),
			ops.Download: newLimit(maxDownloads, maxDownloads/3),
			ops.Streamed: newLimit(maxUploads, maxUploads*7/8),
		},
		longPolls: newLimit(longPolls, longPolls*9/10),
	}
}

// A limit is room of which one team may take only a share, so that it cannot keep the others out.
type limit struct {
	all   *semaphore.Weighted
	share int64
	teams sync.Map // by name
}

func newLimit(size, share int64) *limit {
	return &limit{all: semaphore.NewWeighted(size), share: share}
}

// of returns the room that a call must take from.
func (l *limit) of(r *http.Request) room {
	who := visitorOf(r)
	if who.Role != validate.Team {
		return room{l.all}
	}
	own, _ := l.teams.LoadOrStore(who.Name, semaphore.NewWeighted(l.share))
	return room{own.(*semaphore.Weighted), l.all}
}

// A room is a team's share, if the caller is a team, and then the whole.
type room []*semaphore.Weighted

// take takes n, or fails with 503 after maxQueueTime.
func (parts room) take(ctx context.Context, n int64) error {
	ctx, cancel := context.WithTimeout(ctx, maxQueueTime)
	defer cancel()
	if !parts.takeEach(n, func(part *semaphore.Weighted) bool { return part.Acquire(ctx, n) == nil }) {
		return ops.Busy("this replica is busy with other calls like this one, and did nothing; repeat the call")
	}
	return nil
}

// tryTake takes n if that needs no wait.
func (parts room) tryTake(n int64) bool {
	return parts.takeEach(n, func(part *semaphore.Weighted) bool { return part.TryAcquire(n) })
}

func (parts room) takeEach(n int64, take func(*semaphore.Weighted) bool) bool {
	for i, part := range parts {
		if !take(part) {
			parts[:i].release(n)
			return false
		}
	}
	return true
}

func (parts room) release(n int64) {
	for _, part := range parts {
		part.Release(n)
	}
}

// counted counts a handler's calls against the limit of a load, if that has one.
func (s *Server) counted(load ops.Load, next handler) handler {
	return func(w http.ResponseWriter, r *http.Request) error {
		if calls := s.limits.calls[load]; calls != nil {
			room := calls.of(r)
			if err := room.take(r.Context(), 1); err != nil {
				return err
			}
			defer room.release(1)
		}
		return next(w, r)
	}
}
