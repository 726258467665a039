package db

import (
	"context"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/sumeq/sumeq/internal/lifecycle"
)

// maxSkew is the largest difference from Redis's clock that is corrected. A larger
// one is more likely a jump of Redis's clock, which must not stop the fleet.
const maxSkew = 10 * time.Second

// Now is the fleet's time, rounded up to a millisecond: this machine's clock, corrected
// towards Redis's so that a wait which one replica starts is not cut short by another.
func (d *DB) Now() time.Time {
	return time.Now().Add(time.Duration(d.skew.Load()) + time.Millisecond).Truncate(time.Millisecond).UTC()
}

// Moment is the present, as a request's methods take it.
func (d *DB) Moment() lifecycle.Moment {
	return lifecycle.Moment{Now: d.Now(), Chance: rand.Float64(), Haste: d.Haste}
}

// correctClock takes in Redis's time, as read between two of our own, and corrects by the least that agrees with it.
func (d *DB) correctClock(before, redisTime, after time.Time) {
	skew := max(redisTime.Sub(after), min(0, redisTime.Sub(before)))
	if skew.Abs() > maxSkew {
		skew = 0
	}
	d.skew.Store(int64(skew))
}

var lastMicro atomic.Int64

// NextMicro is now in microseconds, made greater than any that this process has given before.
func NextMicro(now time.Time) int64 {
	for {
		last := lastMicro.Load()
		if next := max(last+1, now.UnixMicro()); lastMicro.CompareAndSwap(last, next) {
			return next
		}
	}
}

// SyncClock makes sure that Now has been corrected a moment ago.
func (d *DB) SyncClock(ctx context.Context) error {
	_, err := d.recentProof(ctx)
	return err
}
