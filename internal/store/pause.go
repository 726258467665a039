package store

import (
	"context"
	"fmt"
	"slices"

	"github.com/sumeq/sumeq/internal/admission"
	"github.com/sumeq/sumeq/request"
)

const (
	// pausedKey is the set of paused accounts. A pause is one write, however many requests it holds.
	pausedKey = "sumeq:paused"
	// maxPauses bounds that set, which every replica reads often. A caller's token may fill only half of it.
	maxPauses = 2000
)

// checkExists refuses a caller or a batch that nothing is known of, since a slip in its name would pause nothing.
func (s *Store) checkExists(ctx context.Context, a admission.Account) error {
	if a.Batch != "" || a.Caller == "" {
		_, err := s.Batch(ctx, a.Batch, a.Caller)
		return err
	}
	pipe := s.rdb.Pipeline()
	seen, registered := pipe.Exists(ctx, accountKey(a)), pipe.HExists(ctx, callersKey, a.Caller)
	if _, err := pipe.Exec(ctx); err != nil || seen.Val() > 0 || registered.Val() || a.Caller == request.DefaultCaller {
		return Unavailable(err)
	}
	return fmt.Errorf("caller %q: %w", a.Caller, request.ErrNotFound)
}

// checkPauseRoom refuses a new pause if there are too many, or if its caller has its share of them.
func (s *Store) checkPauseRoom(ctx context.Context, a admission.Account) error {
	paused, err := s.rdb.SMembers(ctx, pausedKey).Result()
	if err != nil || slices.Contains(paused, accountName(a)) {
		return Unavailable(err)
	}
	free, has := maxPauses-len(paused), 0
	if a.Caller != "" && a.Batch != "" {
		free -= maxPauses / 2
	}
	for _, name := range paused {
		if ownerOf(parseAccount(name)) == ownerOf(a) {
			has++
		}
	}
	switch {
	case free <= 0:
		return fmt.Errorf("%w: %d batches and callers are paused already; resume some", request.ErrState, len(paused))
	case a.Batch != "" && !mayTake(float64(has), float64(free)) && s.hasCallers(ctx):
		return s.refuse(ctx, ownerOf(a), pauseRoom)
	}
	return nil
}

// Pause stops the sends of a caller, a batch, or one caller's part of a batch.
func (s *Store) Pause(ctx context.Context, a admission.Account) error {
	if err := s.checkExists(ctx, a); err != nil {
		return err
	}
	if err := s.checkPauseRoom(ctx, a); err != nil {
		return err
	}
	var w Writes
	w.Add("SADD", pausedKey, accountName(a))
	w.stop(a.Scope(), s.Now().Add(admission.DispatcherLag))
	return s.writeConfirmed(ctx, w)
}

// Resume ends a pause. For a whole batch it also ends those on its parts. A batch that was held for its refusals is tried again.
func (s *Store) Resume(ctx context.Context, a admission.Account) error {
	paused, err := s.rdb.SMembers(ctx, pausedKey).Result()
	if err != nil {
		return Unavailable(err)
	}
	var w Writes
	for _, name := range paused {
		if other := parseAccount(name); other == a || (a.Caller == "" && a.Batch != "" && other.Batch == a.Batch) {
			w.Add("SREM", pausedKey, name)
		}
	}
	if len(w) == 0 {
		if err := s.checkExists(ctx, a); err != nil {
			return err
		}
	}
	w.tell(admission.Event{Unpaused: &a})
	return s.writeConfirmed(ctx, w)
}
