package dispatch

import (
	"context"
	"errors"
	"reflect"
	"time"

	"github.com/sumeq/sumeq/internal/base/repeat"
	"github.com/sumeq/sumeq/internal/db"
	"github.com/sumeq/sumeq/internal/fleet"
	"github.com/sumeq/sumeq/internal/ledger"
	"github.com/sumeq/sumeq/internal/store"
	"github.com/sumeq/sumeq/request"
)

const (
	// idleRound is the longest pause between rounds. Each round shows the followers that the leader lives.
	idleRound = 500 * time.Millisecond
	// leastRound lets a busy fleet's events gather, so that a round's cost is shared.
	leastRound = 5 * time.Millisecond
	// idleSave is the longest time between saves of the state.
	idleSave = 5 * time.Second
)

// release runs rounds until ctx ends or one fails.
func (t *term) release(ctx context.Context) error {
	for savedAt := (time.Time{}); ; {
		began := time.Now()
		saved, err := t.round(ctx, time.Since(savedAt) > idleSave)
		if err != nil {
			return err
		}
		pause := idleRound
		if now := t.Store.Now(); saved { // events that came meanwhile have sent no wake
			savedAt, pause = began, 0
		} else if at := t.admission.NextAt(now); !at.IsZero() {
			pause = min(pause, at.Sub(now))
		}
		if !t.wakeRelease.Wait(ctx, pause) || !repeat.Sleep(ctx, leastRound-time.Since(began)) {
			return nil
		}
	}
}

// round takes in what has changed, lets admission decide, saves its state, and then acts.
// Saving comes first so that a successor counts every write that may have been made.
func (t *term) round(ctx context.Context, mustSave bool) (saved bool, err error) {
	feed, err := t.lead.Read(ctx)
	if err != nil {
		return false, err
	}
	a, now := t.admission, t.Store.Now()
	before := a.Shown()
	a.TakeIn(t.fleet.Load().Fleet, feed.Feed, now)
	var writes db.Writes
	if err := t.reviewCaps(ctx, &writes, now); err != nil {
		return false, err
	}
	// Records of an earlier format count against the fleet's cap only once they are converted.
	feed.More = feed.More || (!t.migrated.Load() && len(t.fleet.Load().limits) > 0)
	decision := a.Decide(feed.Feed, now)
	cancels, grants := decision.Cancels, decision.Grants
	fleet.GiveTurns(&writes, decision.Uploads)
	ledger.KeepPrices(&writes, a.Prices.TakeChanges())
	raised := t.raiseAlerts(ctx, &writes)
	saved = mustSave || feed.MoreLines || len(feed.Events)+len(cancels)+len(grants)+len(writes)+raised > 0 || !reflect.DeepEqual(before, a.Shown())
	if saved {
		if err := t.lead.Save(ctx, &a.State, len(feed.Events), writes); err != nil {
			return false, err
		}
		t.gap.Store(new(a.Gap))
	}
	err = errors.Join(t.grantCancels(ctx, cancels), t.grantSends(ctx, grants, feed.HasOrphans, now))
	t.startEstimates(ctx, now)
	return saved, err
}

// raiseAlerts logs the alerts that have come up, adds them to writes, and counts them.
func (t *term) raiseAlerts(ctx context.Context, writes *db.Writes) int {
	alerts := t.admission.TakeAlerts()
	for _, alert := range alerts {
		if alert.NameSpenders {
			alert.Summary += t.topSpenders(ctx, alert.At)
		}
		t.Alerts.Raise(writes, alert)
	}
	return len(alerts)
}

func (t *term) grantCancels(ctx context.Context, ids []string) error {
	var unreadable db.Writes
	for i, r := range t.Store.UpdateMany(ctx, ids, func(e *store.Entry) error {
		return store.ChangedIf(e.GrantCancel())
	}) {
		if errors.Is(r.Err, request.ErrUnavailable) {
			return r.Err
		} else if r.Err != nil {
			store.ForgetCancel(&unreadable, ids[i])
		}
	}
	return t.DB.Write(ctx, unreadable)
}
