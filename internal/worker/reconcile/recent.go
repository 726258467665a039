package reconcile

import (
	"context"
	"errors"
	"iter"
	"slices"
	"time"

	"github.com/sumeq/sumeq/internal/lifecycle/loss"
	"github.com/sumeq/sumeq/internal/store"
	"github.com/sumeq/sumeq/request"
)

// Recent finds the losses among jobs that were listed from loss.ClockSlack before a time on. It reads
// only the records that have changed since then, and the backlog only while some job is unexplained.
func Recent(ctx context.Context, records Data, jobs []*loss.Job, since time.Time) (loss.Losses, error) {
	m := loss.NewMatcher(slices.DeleteFunc(jobs, func(j *loss.Job) bool { return !j.Ours() || !j.Matters() }))
	inFlight, err := records.InFlight(ctx)
	if err != nil {
		return loss.Losses{}, err
	}
	for _, e := range inFlight {
		m.Match(&e.Request)
	}
	sent := records.SentSince(ctx, since.Add(-2*loss.ClockSlack))
	waiting := records.List(ctx, store.Filter{States: []request.State{request.Queued, request.Archived}})
	// A request may leave the backlog while that is read, so the sent ones are read again.
	for _, entries := range []iter.Seq2[*store.Entry, error]{sent, waiting, sent} {
		if err := matchUntilDone(m, entries); err != nil {
			return loss.Losses{}, err
		}
	}
	return losses(ctx, m, records, since)
}

func matchUntilDone(m *loss.Matcher, entries iter.Seq2[*store.Entry, error]) error {
	if m.Done() {
		return nil
	}
	for e, err := range entries {
		if errors.Is(err, request.ErrUnavailable) {
			return err
		} else if err != nil {
			continue
		}
		m.Match(&e.Request)
		if m.Done() {
			break
		}
	}
	return nil
}
