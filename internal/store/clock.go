package store

import (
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
func (s *Store) Now() time.Time {
	return time.Now().Add(time.Duration(s.skew.Load()) + time.Millisecond).Truncate(time.Millisecond).UTC()
}

// Moment is the present, as a request's methods take it.
func (s *Store) Moment() lifecycle.Moment {
	return lifecycle.Moment{Now: s.Now(), Chance: rand.Float64(), Haste: s.Haste}
}

// correctClock takes in Redis's time, as read between two of our own, and corrects by the least that agrees with it.
func (s *Store) correctClock(before, redisTime, after time.Time) {
	skew := max(redisTime.Sub(after), min(0, redisTime.Sub(before)))
	if skew.Abs() > maxSkew {
		skew = 0
	}
	s.skew.Store(int64(skew))
}

var lastArrival atomic.Int64

// nextArrival is now in microseconds, made greater than any that this process has given before.
func nextArrival(now time.Time) int64 {
	for {
		last := lastArrival.Load()
		if next := max(last+1, now.UnixMicro()); lastArrival.CompareAndSwap(last, next) {
			return next
		}
	}
}
