package store

import (
	"context"
	"slices"
	"sync"

	"github.com/sumeq/sumeq/internal/fleet"
	"github.com/sumeq/sumeq/request"
)

// Explain sets Waiting on those entries that are queued, and clears it on the others. It skips nil ones.
func (s *Store) Explain(ctx context.Context, entries ...*Entry) {
	overview := sync.OnceValue(func() *fleet.Overview { return new(s.fleet.Recent(ctx)) })
	for _, e := range entries {
		if e != nil && e.Waits() {
			e.Waiting = e.WhyWaiting(overview().WhyWaiting(e.WaitingLine(), e.Now))
		} else if e != nil {
			e.Waiting = ""
		}
	}
}

// Get is Load for a person or a producer: it also explains the wait.
func (s *Store) Get(ctx context.Context, id string) (*Entry, error) {
	e, err := s.Load(ctx, id)
	s.Explain(ctx, e)
	return e, err
}

// WhyBacklogsWait explains, for each priority, the wait of its oldest request that is not being sent.
func (s *Store) WhyBacklogsWait(ctx context.Context) (map[request.Priority]string, error) {
	const looks = 20 // the first few may be on their way to Sume
	why := map[request.Priority]string{}
	for _, p := range request.Priorities() {
		oldest, _, err := s.Queued(ctx, p, "", looks)
		if err != nil {
			return nil, err
		}
		if i := slices.IndexFunc(oldest, func(e *Entry) bool { return !e.Granted() }); i >= 0 {
			s.Explain(ctx, oldest[i])
			why[p] = oldest[i].Waiting
		}
	}
	return why, nil
}
