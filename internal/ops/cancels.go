package ops

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/sumeq/sumeq/internal/base/repeat"
	"github.com/sumeq/sumeq/internal/db"
	"github.com/sumeq/sumeq/internal/store"
	"github.com/sumeq/sumeq/request"
)

// CancelCounts says how far some cancels have come.
type CancelCounts struct {
	// Canceled ones cost nothing, Requested ones wait for Sume's answer, and TooLate ones have a job that had started.
	Canceled  int   `json:"canceled"`
	Requested int   `json:"requested"`
	TooLate   int   `json:"too_late"`
	Completed Stake `json:"completed,omitzero" doc:"Those that completed between the question and the cancel, and so are charged"`
}

func (s Session) countCancels(ctx context.Context, answer Answer, changedIDs []string) (*CancelCounts, error) {
	completed, err := s.completedSince(ctx, answer, changedIDs)
	counts := s.awaitCancels(ctx, changedIDs)
	counts.Completed = completed
	return &counts, err
}

// completedSince sums up the requests that the question counted, and that completed before the cancel reached them.
func (s Session) completedSince(ctx context.Context, answer Answer, changedIDs []string) (stake Stake, _ error) {
	f := store.Filter(answer.Filter)
	if len(f.States) > 0 && !slices.ContainsFunc(f.States, func(state request.State) bool { return !state.Ended() }) {
		return stake, nil
	}
	f.States, f.Since = []request.State{request.Completed}, answer.AskedAt
	s.Who.narrow(&f.Caller)
	reached := slices.Sorted(slices.Values(changedIDs))
	for e, err := range s.entries(ctx, answer.IDs, f) {
		if errors.Is(err, request.ErrUnavailable) {
			return stake, err
		} else if err != nil || !f.Match(e) || e.OpenedAt().After(answer.AskedAt) {
			continue
		}
		if _, wasReached := slices.BinarySearch(reached, e.ID); !wasReached {
			stake.Count++
			stake.addPrice(cmp.Or(e.CostUSDCents, e.PriceCents))
		}
	}
	return stake, nil
}

// awaitCancels gives the workers a moment to bring Sume's answers to these requests' cancels, and counts them.
func (s Session) awaitCancels(ctx context.Context, ids []string) (counts CancelCounts) {
	const patience, looks = 2 * time.Second, 10
	for look := 0; len(ids) > 0 && look <= looks && (look == 0 || repeat.Sleep(ctx, patience/looks)); look++ {
		var open []string
		for page := range slices.Chunk(ids, db.PageSize) {
			for i, read := range s.Store.LoadMany(ctx, page) {
				switch {
				case read.Err == nil && read.Entry.Cancel == request.CancelDone:
					counts.Canceled++
				case read.Err == nil && read.Entry.Cancel == request.CancelTooLate:
					counts.TooLate++
				default:
					open = append(open, page[i])
				}
			}
		}
		ids = open
	}
	counts.Requested = len(ids)
	return counts
}
