package recent

import (
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestAValueIsReadOnceInItsLifeAndOutlastsAFailedRead(t *testing.T) {
	var v Value[int]
	get := func(life time.Duration, result int, failure error) int {
		got, err := v.Get(life, func(int) (int, error) { return result, failure })
		require.Equal(t, failure, err)
		return got
	}
	away := errors.New("away")
	require.Zero(t, get(time.Hour, 9, away))
	require.Equal(t, 1, get(time.Hour, 1, nil), "with no result yet, each call reads")
	require.Equal(t, 1, get(time.Hour, 2, nil))
	require.Equal(t, 1, get(-1, 3, away))
	require.Equal(t, 4, get(-1, 4, nil))

	v.readAt, v.triedAt = time.Now().Add(-90*time.Minute), time.Now() // another caller is reading
	require.Equal(t, 4, get(time.Hour, 5, nil))
	require.Equal(t, 6, get(time.Minute, 6, nil), "a result of over twice its life serves nobody")
}
