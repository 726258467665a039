package fleet

import (
	"context"
	"time"

	"github.com/sumeq/sumeq/internal/admission"
	"github.com/sumeq/sumeq/internal/base/repeat"
	"github.com/sumeq/sumeq/internal/db"
)

// turnKey exists for a few seconds once an upload may go.
func turnKey(id string) string { return "sumeq:turn:" + id }

// GiveTurns adds the writes that let these uploads go.
func GiveTurns(w *db.Writes, ids []string) {
	for _, id := range ids {
		w.Add("HSET", turnKey(id), "go", "1")
		w.Add("EXPIRE", turnKey(id), "15")
	}
}

// AwaitTurn returns once the dispatcher has counted one of a caller's uploads against Sume's write budget.
func (f *Fleet) AwaitTurn(ctx context.Context, caller string) error {
	turn := admission.Turn{ID: db.NewRev(), Caller: caller}
	var askedAt time.Time
	for pause := 4 * time.Millisecond; ; pause = min(pause*3/2, 100*time.Millisecond) {
		if time.Since(askedAt) >= admission.TurnRepeat {
			if err := f.Report(ctx, Report{Event: admission.Event{Turn: &turn}}); err != nil {
				return err
			}
			askedAt = time.Now()
		}
		if !repeat.Sleep(ctx, pause) {
			return ctx.Err()
		}
		if given, err := f.db.Redis.Exists(ctx, turnKey(turn.ID)).Result(); given > 0 || err != nil {
			return db.Unavailable(err)
		}
	}
}
