package fleet

import (
	"context"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/sumeq/sumeq/internal/admission"
	"github.com/sumeq/sumeq/internal/db"
)

// stopsKey holds the scope of each admission.Stop, by its end.
const stopsKey = "sumeq:stops"

// A Report is an event for the dispatcher. It may also write a stop.
type Report struct {
	admission.Event
	Stop admission.Stop
}

// Report stores a report.
func (f *Fleet) Report(ctx context.Context, r Report) error {
	var w db.Writes
	if !r.Stop.Until.IsZero() {
		Stop(&w, r.Stop.Scope, r.Stop.Until)
	}
	w.Tell(r.Event)
	return f.reports.Do(w, func(all []db.Writes) error { return f.db.Write(context.WithoutCancel(ctx), slices.Concat(all...)) })
}

// Stop adds the write that voids the grants in a scope until a time.
func Stop(w *db.Writes, scope admission.Scope, until time.Time) {
	w.Add("ZADD", stopsKey, "GT", db.Millis(until), string(db.JSON(scope)))
}

// StoppedUntil returns the time before which grants are void in any of these scopes.
func (f *Fleet) StoppedUntil(ctx context.Context, scopes ...admission.Scope) (time.Time, error) {
	stops := f.stopReads.Do(struct{}{}, func([]struct{}) stopsRead {
		all, err := f.db.Redis.ZRangeWithScores(context.WithoutCancel(ctx), stopsKey, 0, -1).Result()
		return stopsRead{all, db.Unavailable(err)}
	})
	var until time.Time
	for _, stop := range stops.all { // the latest comes last
		if slices.ContainsFunc(scopes, func(scope admission.Scope) bool { return stop.Member == string(db.JSON(scope)) }) {
			until = time.UnixMilli(int64(stop.Score))
		}
	}
	return until, stops.err
}

type stopsRead struct {
	all []redis.Z
	err error
}

// ForgetStops deletes the stops that are older than any grant can be.
func (f *Fleet) ForgetStops(ctx context.Context) error {
	return db.Unavailable(f.db.Redis.ZRemRangeByScore(ctx, stopsKey, "-inf", db.Millis(f.db.Now().Add(-time.Minute))).Err())
}
