package reconcile

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/sumeq/sumeq/internal/base/when"
	"github.com/sumeq/sumeq/internal/lifecycle/loss"
	"github.com/sumeq/sumeq/internal/store"
	"github.com/sumeq/sumeq/request"
)

// losses sums up once all records have been matched. It leaves out the jobs whose records have expired.
func losses(ctx context.Context, m *loss.Matcher, records Data, since time.Time) (loss.Losses, error) {
	forgotten, err := records.ForgottenUntil(ctx)
	return m.Losses(when.Later(since, forgotten.Add(time.Nanosecond))), err
}

// withoutOrphans leaves out the jobs that are kept as orphans already.
func withoutOrphans(ctx context.Context, records Data, jobs []*loss.Job) ([]*loss.Job, error) {
	keys := make([]string, len(jobs))
	for i, job := range jobs {
		keys[i] = job.Key
	}
	orphans, err := records.Ledger.Orphans(ctx, keys)
	return slices.DeleteFunc(jobs, orphans.Has), err
}

// Adopt binds each unbound job to its record, and keeps each of sumeq's unrecorded jobs for its request.
// It is safe to repeat.
func Adopt(ctx context.Context, records Data, l loss.Losses) error {
	for page := range slices.Chunk(l.Unbound, 500) {
		if err := bind(ctx, records, page); err != nil {
			return err
		}
	}
	for key, orphan := range l.Orphans(records.Now()) {
		if err := records.Ledger.KeepOrphan(ctx, key, orphan); err != nil {
			return err
		}
	}
	return nil
}

func bind(ctx context.Context, records Data, unbound []loss.Unbound) error {
	jobs, keys := map[string]loss.Unbound{}, []string{}
	for _, job := range unbound {
		jobs[job.RequestID], keys = job, append(keys, job.Key)
	}
	for _, r := range records.UpdateMany(ctx, slices.Collect(maps.Keys(jobs)), func(e *store.Entry) error {
		return store.ChangedIf(jobs[e.ID].Bind(&e.Request, e.PriceKey()))
	}) {
		if r.Err != nil && !errors.Is(r.Err, request.ErrNotFound) {
			return r.Err
		}
	}
	// Some may have been kept as orphans before their records came back.
	orphans, err := records.Ledger.Orphans(ctx, keys)
	for key, orphan := range orphans {
		err = cmp.Or(err, records.Ledger.ForgetOrphan(ctx, key, orphan))
	}
	return err
}
