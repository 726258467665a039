package store

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/sumeq/sumeq/internal/admission"
	"github.com/sumeq/sumeq/request"
)

const (
	// pausedKey is the set of pauses, by pauseName. A pause is one write, however many requests it holds.
	pausedKey = "sumeq:paused"
	// maxPauses bounds that set, which every replica reads often. A caller's token may fill only half of it.
	maxPauses = 2000
)

// teamSuffix marks a team's own pause. No name has a tab.
const teamSuffix = "\t\tteam"

func pauseName(r Row) string {
	if r.ByTeam {
		return accountName(r.Account) + teamSuffix
	}
	return accountName(r.Account)
}

func parsePause(name string) Row {
	name, byTeam := strings.CutSuffix(name, teamSuffix)
	return Row{parseAccount(name), byTeam}
}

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
func (s *Store) checkPauseRoom(ctx context.Context, r Row) error {
	paused, err := s.rdb.SMembers(ctx, pausedKey).Result()
	if err != nil || slices.Contains(paused, pauseName(r)) {
		return Unavailable(err)
	}
	free, has := maxPauses-len(paused), 0
	if r.ByTeam {
		free -= maxPauses / 2
	}
	for _, name := range paused {
		if parsePause(name).sharer() == r.sharer() {
			has++
		}
	}
	switch {
	case free <= 0:
		return fmt.Errorf("%w: %d batches and callers are paused already; resume some", request.ErrState, len(paused))
	case r.Batch != "" && !mayTake(float64(has), float64(free)) && s.hasCallers(ctx):
		return s.refuse(ctx, r.sharer(), pauseRoom)
	}
	return nil
}

// Pause is PauseAs for an operator.
func (s *Store) Pause(ctx context.Context, a admission.Account) error {
	return s.PauseAs(ctx, Actor{}, a)
}

// PauseAs stops the sends of a caller, a batch, or one caller's part of a batch.
func (s *Store) PauseAs(ctx context.Context, by Actor, a admission.Account) error {
	row := by.Row(a)
	if err := cmp.Or(by.mayChange(row), row.checkBinds()); err != nil {
		return err
	}
	if err := s.checkExists(ctx, a); err != nil {
		return err
	}
	if err := s.checkPauseRoom(ctx, row); err != nil {
		return err
	}
	var w Writes
	w.Add("SADD", pausedKey, pauseName(row))
	w.stop(a.Scope(), s.Now().Add(admission.DispatcherLag))
	return s.writeConfirmed(ctx, w)
}

// Resume is ResumeAs for an operator.
func (s *Store) Resume(ctx context.Context, a admission.Account) error {
	return s.ResumeAs(ctx, Actor{}, a)
}

// ResumeAs ends the pauses on an account that the actor may change, and for a whole batch those on its parts too.
// A batch that was held for its refusals is tried again.
func (s *Store) ResumeAs(ctx context.Context, by Actor, a admission.Account) error {
	if err := by.mayChange(by.Row(a)); err != nil {
		return err
	}
	paused, err := s.rdb.SMembers(ctx, pausedKey).Result()
	if err != nil {
		return Unavailable(err)
	}
	var w Writes
	for _, name := range paused {
		row := parsePause(name)
		named := row.Account == a || (a.Caller == "" && a.Batch != "" && row.Batch == a.Batch)
		if named && by.mayChange(row) == nil {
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

// PausesOver says in sentences which pauses of an operator's stop an account's work, such as after a resume.
func (s *Store) PausesOver(ctx context.Context, a admission.Account) (stay []string, _ error) {
	over := slices.Compact([]admission.Account{{Caller: a.Caller}, a, {Batch: a.Batch}})
	names := make([]any, len(over))
	for i, account := range over {
		names[i] = pauseName(Row{Account: account})
	}
	paused, err := s.rdb.SMIsMember(ctx, pausedKey, names...).Result()
	for i, is := range paused {
		if is {
			stay = append(stay, fmt.Sprintf("An operator's pause on %s stays.", over[i]))
		}
	}
	return stay, Unavailable(err)
}
