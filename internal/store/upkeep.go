package store

import (
	"context"
	"time"

	"github.com/sumeq/sumeq/request"
)

// Expire ends the waiting requests whose expires_at has passed, until none is left or the deadline comes.
func (s *Store) Expire(ctx context.Context, deadline time.Time) error {
	return s.changeUntil(ctx, expiringIndex, s.Now(), deadline, func(e *Entry) error {
		if e.Sending() || !e.PastExpiry() || e.State != request.Queued {
			return ErrUnchanged
		}
		return nil // every write settles the record
	})
}

// Forget deletes the records that ended before a time, and leaves their receipts.
// Archived ones stay until a person acts.
func (s *Store) Forget(ctx context.Context, before, deadline time.Time) error {
	for _, state := range receiptStates {
		err := s.changeUntil(ctx, stateIndex(state), before, deadline, func(e *Entry) error {
			if e.State != state || !e.UpdatedAt.Before(before) {
				return ErrUnchanged
			}
			*e = Entry{}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (s *Store) changeUntil(ctx context.Context, index string, until, deadline time.Time, change Change) error {
	for ids, err := range s.pages(ctx, index, time.Time{}, until) {
		if err != nil {
			return err
		}
		if err := FirstUnavailable(s.UpdateMany(ctx, ids, change)); err != nil {
			return err
		}
		if time.Now().After(deadline) {
			break
		}
	}
	return nil
}

// Queued returns up to n queued requests of a priority after a cursor, and the next cursor.
// That is empty at the start and at the end.
func (s *Store) Queued(ctx context.Context, p request.Priority, cursor string, n int) (entries []*Entry, next string, err error) {
	ids, next, err := s.page(ctx, queuedIndex(p), cursor, time.Time{}, n)
	return s.loadReadable(ctx, ids), next, err
}
