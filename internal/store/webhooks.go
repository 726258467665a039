package store

import (
	"context"
	"errors"
	"time"

	"github.com/sumeq/sumeq/internal/base/repeat"
	"github.com/sumeq/sumeq/internal/lifecycle"
	"github.com/sumeq/sumeq/request"
)

// webhooksKey is a hash of the times in lifecycle.Webhooks, in Unix milliseconds.
const webhooksKey, cameField, missedField = "sumeq:webhooks", "came", "missed"

func decodeWebhooks(fields map[string]string) lifecycle.Webhooks {
	return lifecycle.Webhooks{CameAt: time.UnixMilli(integer(fields[cameField])), MissedAt: time.UnixMilli(integer(fields[missedField]))}
}

func (s *Store) noteWebhook(ctx context.Context, field string) error {
	var w Writes
	w.Add("HSET", webhooksKey, field, millis(s.Now()))
	return s.Write(ctx, w)
}

// WebhooksArrive reports whether Sume's webhooks could be relied on a moment ago.
func (s *Store) WebhooksArrive(ctx context.Context) bool {
	return s.recentOverview(ctx).Webhooks.Arrive(s.Now())
}

// WebhookCame has a job polled now. One that no record names yet is found by its first poll, which is never put off.
func (s *Store) WebhookCame(ctx context.Context, jobID string) error {
	e, err := s.ByAlias(ctx, jobID)
	if err == nil {
		_, err = s.Apply(ctx, e, pollIf(func(e *Entry) bool { return e.WebhookCame(jobID) }))
	}
	if errors.Is(err, request.ErrUnavailable) {
		return err
	}
	return s.noteWebhook(ctx, cameField)
}

// WebhookMissed stops the fleet from relying on webhooks, and has the jobs whose polls were put off polled now.
func (s *Store) WebhookMissed(ctx context.Context) error {
	relied := s.WebhooksArrive(ctx)
	if err := s.noteWebhook(ctx, missedField); err != nil || !relied {
		return err
	}
	repeat.Sleep(ctx, overviewLife) // until no replica puts off another
	entries, err := s.InFlight(ctx)
	return errors.Join(err, firstUnavailable(s.ApplyMany(ctx, entries, pollIf((*Entry).PollSoon))))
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
