package reconcile

import (
	"context"
	"errors"
	"iter"
	"slices"
	"time"

	"github.com/sumeq/sumeq/internal/store"
	"github.com/sumeq/sumeq/request"
)

// ClockSlack takes the search after a loss this far back past the loss, in case Sume's clock is behind the fleet's.
// It is short, since sends wait for that search. A job that it misses is found again by its idempotency key.
const ClockSlack = 10 * time.Second

// Recent finds the losses among jobs that were listed from ClockSlack before a time on. It reads
// only the records that have changed since then, and the backlog only while some job is unexplained.
func Recent(ctx context.Context, records *store.Store, jobs []*Job, since time.Time) (Losses, error) {
	m := newMatcher(slices.DeleteFunc(jobs, func(j *Job) bool { return !j.Ours() || !j.matters() }))
	inFlight, err := records.InFlight(ctx)
	if err != nil {
		return Losses{}, err
	}
	for _, e := range inFlight {
		m.match(e)
	}
	sent := records.SentSince(ctx, since.Add(-2*ClockSlack))
	waiting := records.List(ctx, store.Filter{States: []request.State{request.Queued, request.Archived}})
	// A request may leave the backlog while that is read, so the sent ones are read again.
	for _, entries := range []iter.Seq2[*store.Entry, error]{sent, waiting, sent} {
		if err := m.matchUntilDone(entries); err != nil {
			return Losses{}, err
		}
	}
	return m.losses(ctx, records, since)
}

func (m *matcher) matchUntilDone(entries iter.Seq2[*store.Entry, error]) error {
	if len(m.open) == 0 {
		return nil
	}
	for e, err := range entries {
		if errors.Is(err, request.ErrUnavailable) {
			return err
		} else if err != nil {
			continue
		}
		m.match(e)
		if len(m.open) == 0 {
			break
		}
	}
	return nil
}
