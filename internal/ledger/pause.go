package ledger

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/sumeq/sumeq/internal/db"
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
		return db.AccountName(r.Account) + teamSuffix
	}
	return db.AccountName(r.Account)
}

func parsePause(name string) Row {
	name, byTeam := strings.CutSuffix(name, teamSuffix)
	return Row{db.ParseAccount(name), byTeam}
}

// Pauses lists the pauses.
func (l *Ledger) Pauses(ctx context.Context) (rows []Row, _ error) {
	names, err := l.db.Redis.SMembers(ctx, pausedKey).Result()
	for _, name := range slices.Sorted(slices.Values(names)) {
		rows = append(rows, parsePause(name))
	}
	return rows, db.Unavailable(err)
}

// checkPauseRoom refuses a new pause if there are too many, or if its caller has its share of them.
func (l *Ledger) checkPauseRoom(ctx context.Context, r Row, paused []Row) error {
	free, has := maxPauses-len(paused), 0
	if r.ByTeam {
		free -= maxPauses / 2
	}
	for _, other := range paused {
		if other.sharer() == r.sharer() {
			has++
		}
	}
	switch {
	case free <= 0:
		return fmt.Errorf("%w: %d batches and callers are paused already; resume some", request.ErrState, len(paused))
	case r.Batch != "" && !mayTake(float64(has), float64(free)) && l.HasCallers(ctx):
		return l.refuse(ctx, r.sharer(), pauseRoom)
	}
	return nil
}

// Pause sets a pause, together with other writes.
func (l *Ledger) Pause(ctx context.Context, by Actor, r Row, with db.Writes) error {
	paused, err := l.Pauses(ctx)
	if err != nil {
		return err
	} else if slices.Contains(paused, r) {
		return l.db.WriteConfirmed(ctx, nil)
	} else if err := l.checkPauseRoom(ctx, r, paused); err != nil {
		return err
	}
	with.Add("SADD", pausedKey, pauseName(r))
	l.note(&with, by, AuditEntry{What: r.named("pause"), Target: r.String(), Before: "not paused", After: "paused"})
	return l.db.WriteConfirmed(ctx, with)
}

// Resume ends these pauses, together with other writes.
func (l *Ledger) Resume(ctx context.Context, by Actor, rows []Row, with db.Writes) error {
	for _, r := range rows {
		with.Add("SREM", pausedKey, pauseName(r))
		l.note(&with, by, AuditEntry{What: r.named("pause"), Target: r.String(), Before: "paused", After: "not paused"})
	}
	return l.db.WriteConfirmed(ctx, with)
}
