package db

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestTheClockFollowsRedisOnlyAsFarAsItMust(t *testing.T) {
	s, now := &DB{}, time.Now()
	for redisAhead, want := range map[time.Duration]time.Duration{
		50 * time.Millisecond: 0, 3 * time.Second: 2900 * time.Millisecond, -3 * time.Second: -3 * time.Second, -10 * time.Minute: 0,
	} {
		s.correctClock(now, now.Add(redisAhead), now.Add(100*time.Millisecond))
		require.Equal(t, want, time.Duration(s.skew.Load()), redisAhead)
	}
}
