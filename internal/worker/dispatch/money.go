package dispatch

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/sumeq/sumeq/internal/admission"
	"github.com/sumeq/sumeq/internal/base/usd"
	"github.com/sumeq/sumeq/internal/db"
	"github.com/sumeq/sumeq/internal/ledger"
)

// standings reads accounts. Only this dispatcher's grants add to what they have reserved, so a
// reading serves until its next ones.
func (t *term) standings(ctx context.Context, accounts []admission.Account) (admission.Standings, error) {
	standings, err := t.Ledger.Standings(ctx, accounts...)
	fleet := standings[admission.Account{}]
	fleet.Limits = t.fleet.Load().limits
	standings[admission.Account{}] = fleet
	return standings, err
}

// reviewCaps lets admission see what has changed about the money, and adds to writes what must be remembered of that.
func (t *term) reviewCaps(ctx context.Context, writes *db.Writes, now time.Time) error {
	accounts := t.admission.AccountsToReview(now)
	if len(accounts) == 0 {
		return nil
	}
	standings, err := t.standings(ctx, accounts)
	if err != nil {
		return err
	}
	for account, alerts := range t.admission.Review(standings, now) {
		ledger.NoteAlerted(writes, account, alerts)
	}
	return nil
}

// topSpenders names the caller and the batch that have spent most today. It is empty if the books cannot say.
func (t *term) topSpenders(ctx context.Context, now time.Time) (text string) {
	book, _ := t.Ledger.Book(ctx, admission.Day(now))
	callers, batches := map[string]int64{}, map[string]int64{}
	for line, b := range book {
		callers[line.Caller] += b.Cents
		if line.Batch != "" {
			batches[line.Batch] += b.Cents
		}
	}
	most := func(cents map[string]int64) string {
		name := slices.MaxFunc(slices.Sorted(maps.Keys(cents)), func(a, b string) int { return cmp.Compare(cents[a], cents[b]) })
		return fmt.Sprintf("%q (%s)", name, usd.Format(cents[name]))
	}
	if len(callers) > 0 {
		text = ". The caller that has spent most today is " + most(callers)
	}
	if len(batches) > 0 {
		text += ", and the batch " + most(batches)
	}
	return text
}
