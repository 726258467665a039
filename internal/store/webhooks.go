package store

import (
	"context"
	"errors"

	"github.com/sumeq/sumeq/internal/base/repeat"
	"github.com/sumeq/sumeq/internal/fleet"
	"github.com/sumeq/sumeq/request"
)

// WebhookCame has a job polled now. One that no record names yet is found by its first poll, which is never put off.
func (s *Store) WebhookCame(ctx context.Context, jobID string) error {
	e, err := s.ByAlias(ctx, jobID)
	if err == nil {
		_, err = s.Apply(ctx, e, pollIf(func(e *Entry) bool { return e.WebhookCame(jobID) }))
	}
	if errors.Is(err, request.ErrUnavailable) {
		return err
	}
	return s.fleet.WebhookCame(ctx)
}

// WebhookMissed stops the fleet from relying on webhooks, and has the jobs whose polls were put off polled now.
func (s *Store) WebhookMissed(ctx context.Context) error {
	relied := s.fleet.WebhooksArrive(ctx)
	if err := s.fleet.WebhookMissed(ctx); err != nil || !relied {
		return err
	}
	repeat.Sleep(ctx, fleet.OverviewLife) // until no replica puts off another
	entries, err := s.InFlight(ctx)
	return errors.Join(err, FirstUnavailable(s.ApplyMany(ctx, entries, pollIf((*Entry).PollSoon))))
}

// pollIf gives a record a new task if a change has made its poll due.
func pollIf(madeDue func(*Entry) bool) Change {
	return func(e *Entry) error {
		if !madeDue(e) {
			return ErrUnchanged
		}
		e.ReplaceTask()
		return nil
	}
}
