// Package status gathers the state of the whole fleet from Redis, for the API, sumeqctl
// and the metrics. It writes nothing, and a read takes the same time for any backlog.
package status

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/sumeq/sumeq/internal/admission"
	"github.com/sumeq/sumeq/internal/db"
	"github.com/sumeq/sumeq/internal/fleet"
	"github.com/sumeq/sumeq/internal/ledger"
	"github.com/sumeq/sumeq/internal/store"
	"github.com/sumeq/sumeq/internal/store/queue"
	"github.com/sumeq/sumeq/request"
)

// Fleet is the answer to GET /v1/status.
type Fleet struct {
	// Needs is empty while nothing needs a person.
	Needs request.Needs `json:"needs"`
	store.Counts
	admission.Status
	Spending
	// Others sums up the callers that requests name but that nobody has registered, since there could be any number.
	Others Use `json:"other_callers"`
	// Waiting says, for each priority that has a backlog, why that is not being sent.
	Waiting   map[request.Priority]string `json:"waiting"`
	Callbacks Callbacks                   `json:"callbacks"`
	// WebhooksArrive means that Sume's webhooks are being relied on, so polls are rare.
	WebhooksArrive bool `json:"webhooks_arrive"`
	// Stalled means that requests wait and nothing has moved for five minutes, with no hold or pause to explain it.
	Stalled bool `json:"stalled"`
	// Paused lists the queues that an operator has paused.
	Paused []string `json:"paused"`
	// Pauses lists the batches and callers that are paused.
	Pauses []admission.Account `json:"pauses"`
	// CopiesWaiting counts the requests whose artifacts are yet to be copied to SUMEQ_SAVE_URL.
	CopiesWaiting int64     `json:"copies_waiting"`
	Replicas      []Replica `json:"replicas"`
	// RedisMemoryShare is used over maxmemory, or 0 when there is no limit.
	RedisMemoryShare float64 `json:"redis_memory_share"`
	// RedisFull means that Redis is too near its maxmemory to take new requests.
	RedisFull bool `json:"redis_full"`

	// Senders has each caller's recent sends, and OthersWrites the writes of other applications.
	// Only the console shows them.
	Senders      map[string]float64 `json:"-"`
	OthersWrites int64              `json:"-"`
	// WorkPaused means that work waits behind one of the pauses.
	WorkPaused bool `json:"-"`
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
	Store  *store.Store
	Fleet  *fleet.Fleet
	Ledger *ledger.Ledger
	// Settings are assumed while no replica is alive to give its own.
	Settings admission.Settings
}

// Read returns the fleet's state now.
func (r Reader) Read(ctx context.Context) (f Fleet, err error) {
	if f.Counts, err = r.Store.Counts(ctx); err != nil {
		return f, err
	}
	overview, err := r.Fleet.Overview(ctx)
	if err != nil {
		return f, err
	}
	settings := r.Settings
	for _, h := range overview.Heartbeats { // the newest replica has the settings that a deploy is bringing in
		f.Replicas, settings = append(f.Replicas, Replica{h.Host, h.PID, h.Started}), h.Settings
	}
	f.Status, f.Stalled = overview.State.Status(settings, overview.Held, r.Store.Now()), overview.State.StallAlerted
	f.Senders, f.OthersWrites = overview.State.Senders, int64(overview.State.Writes.Foreign)
	f.WebhooksArrive = overview.Webhooks.Arrive(r.Store.Now())
	if f.Spending, err = ReadSpending(ctx, r.Ledger, overview.FleetLimits(settings), r.Store.Now()); err != nil {
		return f, err
	}
	if f.Waiting, err = r.Store.WhyBacklogsWait(ctx); err != nil {
		return f, err
	}
	used, limit, err := r.Ledger.Memory(ctx)
	if err != nil {
		return f, err
	}
	if limit > 0 {
		f.RedisMemoryShare = used / limit
	}
	f.RedisFull = f.RedisMemoryShare > ledger.MemoryShare
	failed, err := r.Store.FailedCallbacks(ctx, admission.Account{})
	if f.Callbacks.Failed = failed[0]; err != nil {
		return f, err
	}
	queues, err := r.Store.Tasks.Info(ctx, func(string) bool { return true })
	for _, name := range slices.Sorted(maps.Keys(queues)) {
		if queues[name].Paused {
			f.Paused = append(f.Paused, name)
			f.WorkPaused = f.WorkPaused || queue.Unfinished(queues[name]) > 0 || queues[name].Aggregating > 0
		}
	}
	f.Pauses = slices.SortedFunc(maps.Keys(overview.Paused), func(a, b admission.Account) int { return strings.Compare(a.String(), b.String()) })
	f.CopiesWaiting = queue.Unfinished(queues[queue.Save])
	f.Callbacks.Waiting = queue.CallbacksWaiting(queues)
	if err == nil && !f.WorkPaused {
		f.WorkPaused, err = r.Store.AnyWaits(ctx, f.Pauses)
	}
	f.Needs, f.Others = f.facts().Needs(), f.others(f.States[request.Queued])
	return f, db.Unavailable(err)
}
