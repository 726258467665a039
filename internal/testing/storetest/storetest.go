// Package storetest gives a unit test a store on an embedded Redis, with requests in any state and no worker.
package storetest

import (
	"encoding/json"
	"fmt"
	"testing"

	"github.com/alicebob/miniredis/v2"
	"github.com/stretchr/testify/require"

	"github.com/sumeq/sumeq/internal/base/redisconn"
	"github.com/sumeq/sumeq/internal/ops"
	"github.com/sumeq/sumeq/internal/store"
	"github.com/sumeq/sumeq/internal/sumeclient"
	"github.com/sumeq/sumeq/internal/validate"
	"github.com/sumeq/sumeq/request"
)

// Cents is the price of each request that Add stores.
const Cents = 4

// A Store is one test's records.
type Store struct {
	*ops.Service
	// Door is an operator's.
	Door ops.Door
	// URL is the Redis's.
	URL   string
	t     *testing.T
	redis *miniredis.Miniredis
}

// New returns an empty store, which lasts until the test ends.
func New(t *testing.T) *Store {
	s := &Store{t: t, redis: miniredis.RunT(t)}
	s.URL = "redis://" + s.redis.Addr() + "?max_retries=-1" // so that no test waits for a broken one
	rdb, err := redisconn.Open(s.URL)
	require.NoError(t, err)
	s.Service = ops.New(rdb, validate.Rules{})
	s.Door = s.As(ops.Direct())
	t.Cleanup(func() { s.Close(); _ = rdb.Close() })
	return s
}

// Break makes Redis refuse every command.
func (s *Store) Break() { s.redis.SetError("LOADING Redis is loading the dataset in memory") }

// IsEmpty reports whether nothing at all has been stored.
func (s *Store) IsEmpty() bool { return len(s.redis.Keys()) == 0 }

// Add stores an image request whose prompt is its id, and takes it to a state. An archived one has the code parked.
func (s *Store) Add(id, batch string, state request.State) {
	s.t.Helper()
	input := json.RawMessage(fmt.Sprintf(`{"model":"m","prompt":%q}`, id))
	r := request.Request{ID: id, Kind: "image", Batch: batch, Input: input}
	_, err := ops.Enqueue.Call(s.t.Context(), s.Door, ops.NewRequest{Body: r})
	require.NoError(s.t, err)
	s.Move(id, state)
}

// Move prices a waiting request and takes it to a state, by the steps that a worker or an operator would take.
func (s *Store) Move(id string, state request.State) {
	s.t.Helper()
	s.Edit(id, func(e *store.Entry) {
		e.PriceCents = new(int64(Cents))
		switch state {
		case request.Archived:
			require.NoError(s.t, e.Park())
		case request.Canceled:
			e.RequestCancel()
		case request.Submitted:
			e.Accept("job-" + id)
		case request.Completed, request.Failed:
			e.Accept("job-" + id)
			e.JobEnded(endedJob(state), sumeclient.Reply{}, true)
		}
	})
	require.Equal(s.t, state, s.Entry(id).State)
}

func endedJob(state request.State) sumeclient.Job {
	job := sumeclient.Job{Status: string(state), Usage: &sumeclient.Usage{Final: true}}
	job.Usage.CapturedCents.OK = true
	if state == request.Completed {
		job.Usage.CapturedCents.Value = Cents
		job.Result = &sumeclient.Result{Artifacts: []request.Artifact{{Type: "image", URL: "file-of-the-job"}}}
	}
	return job
}

// Edit changes a record.
func (s *Store) Edit(id string, change func(*store.Entry)) {
	s.t.Helper()
	_, err := s.Store.Update(s.t.Context(), id, func(e *store.Entry) error { change(e); return nil })
	require.NoError(s.t, err)
}

// Entry reads a request.
func (s *Store) Entry(id string) *store.Entry {
	s.t.Helper()
	e, err := s.Store.Load(s.t.Context(), id)
	require.NoError(s.t, err)
	return e
}

// IDs lists the requests that are in a state.
func (s *Store) IDs(state request.State) (ids []string) {
	s.t.Helper()
	for e, err := range s.Store.List(s.t.Context(), store.Filter{States: []request.State{state}}) {
		require.NoError(s.t, err)
		ids = append(ids, e.ID)
	}
	return ids
}
