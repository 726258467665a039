package store

import (
	"context"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/sumeq/sumeq/internal/admission"
)

// stopsKey holds the scope of each admission.Stop, by its end.
const stopsKey = "sumeq:stops"

// A Report is an event for the dispatcher. It may also write a stop.
type Report struct {
	admission.Event
	Stop admission.Stop
}

// Report stores a report.
func (s *Store) Report(ctx context.Context, r Report) error {
	var w Writes
	if !r.Stop.Until.IsZero() {
		w.stop(r.Stop.Scope, r.Stop.Until)
	}
	w.tell(r.Event)
	return s.reports.Do(w, func(all []Writes) error { return s.Write(context.WithoutCancel(ctx), slices.Concat(all...)) })
}

func (w *Writes) stop(scope admission.Scope, until time.Time) {
	w.Add("ZADD", stopsKey, "GT", millis(until), string(mustJSON(scope)))
}

// StoppedUntil returns the time before which grants are void in any of these scopes.
func (s *Store) StoppedUntil(ctx context.Context, scopes ...admission.Scope) (time.Time, error) {
	stops := s.stopReads.Do(struct{}{}, func([]struct{}) stopsRead {
		all, err := s.rdb.ZRangeWithScores(context.WithoutCancel(ctx), stopsKey, 0, -1).Result()
		return stopsRead{all, Unavailable(err)}
	})
	var until time.Time
	for _, stop := range stops.all { // the latest comes last
		if slices.ContainsFunc(scopes, func(scope admission.Scope) bool { return stop.Member == string(mustJSON(scope)) }) {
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
func (s *Store) ForgetStops(ctx context.Context) error {
	return Unavailable(s.rdb.ZRemRangeByScore(ctx, stopsKey, "-inf", millis(s.Now().Add(-time.Minute))).Err())
}
