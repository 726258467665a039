// Package status gathers the state of the whole fleet from Redis, for the API,
// sumeqctl and the metrics. It only reads, and takes the same time for any backlog.
package status

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/hibiken/asynq"
	"github.com/redis/go-redis/v9"

	"github.com/sumeq/sumeq/internal/gate"
	"github.com/sumeq/sumeq/internal/queue"
	"github.com/sumeq/sumeq/internal/record"
)

// Fleet is the answer to GET /v1/status.
type Fleet struct {
	record.Counts
	gate.Status
	Callbacks Callbacks `json:"callbacks"`
	// Paused lists the queues that an operator has paused.
	Paused   []string  `json:"paused"`
	Replicas []Replica `json:"replicas"`
	// RedisMemoryShare is used over maxmemory, or 0 when there is no limit.
	RedisMemoryShare float64 `json:"redis_memory_share"`
}

// Callbacks counts the deliveries that are still being tried, and those given up.
type Callbacks struct {
	Waiting int64 `json:"waiting"`
	Failed  int64 `json:"failed"`
}

// A Replica is a worker that has been heard from in the last ten seconds.
type Replica struct {
	Host    string    `json:"host"`
	PID     int       `json:"pid"`
	Started time.Time `json:"started"`
}

// A Reader reads the fleet's state.
type Reader struct {
	Redis redis.UniversalClient
	Store *record.Store
	Gate  *gate.Gate
}

// Read returns the fleet's state now.
func (r Reader) Read(ctx context.Context) (f Fleet, err error) {
	if f.Counts, err = r.Store.Counts(ctx); err != nil {
		return f, err
	}
	if f.Status, err = r.Gate.Status(ctx); err != nil {
		return f, err
	}
	used, limit, err := r.Store.Memory(ctx)
	if err != nil {
		return f, err
	}
	if limit > 0 {
		f.RedisMemoryShare = used / limit
	}
	servers, err := asynq.NewInspectorFromRedisClient(r.Redis).Servers()
	if err != nil {
		return f, record.Unavailable(err)
	}
	for _, s := range servers {
		if s.Queues[queue.Poll] > 0 { // the others belong to another application
			f.Replicas = append(f.Replicas, Replica{Host: s.Host, PID: s.PID, Started: s.Started})
		}
	}
	return f, record.Unavailable(r.readQueues(ctx, &f))
}

func (r Reader) readQueues(ctx context.Context, f *Fleet) error {
	names, err := r.Redis.SMembers(ctx, "asynq:queues").Result()
	if err != nil {
		return err
	}
	names = slices.DeleteFunc(names, func(name string) bool { return !strings.HasPrefix(name, queue.Prefix) })
	slices.Sort(names)
	pipe := r.Redis.Pipeline()
	var paused, waiting, failed []*redis.IntCmd
	for _, q := range names {
		paused = append(paused, pipe.Exists(ctx, queue.Key(q, "paused")))
		if strings.HasPrefix(q, queue.CallbackPrefix) {
			waiting = append(waiting, pipe.LLen(ctx, queue.Key(q, "pending")), pipe.LLen(ctx, queue.Key(q, "active")), pipe.ZCard(ctx, queue.Key(q, "retry")))
			failed = append(failed, pipe.ZCard(ctx, queue.Key(q, "archived")))
		}
	}
	_, err = pipe.Exec(ctx)
	for i, q := range names {
		if paused[i].Val() == 1 {
			f.Paused = append(f.Paused, q)
		}
	}
	f.Callbacks = Callbacks{Waiting: queue.Sum(waiting), Failed: queue.Sum(failed)}
	return err
}
