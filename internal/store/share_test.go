package store

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sumeq/sumeq/request"
)

func TestEachCallerLeavesATenthOfWhatItFound(t *testing.T) {
	free := 1000.0
	for _, want := range []float64{900, 90, 9, 1, 0} {
		var has float64
		for ; mayTake(has, free); has++ {
			free--
		}
		require.InDelta(t, want, has, 0)
	}
}

func TestTheMachinesMemoryIsTheRoomOnlyForCallersWithNoMaxmemory(t *testing.T) {
	require.Zero(t, memoryUse{machine: 1000}.room(false))
	require.InDelta(t, 700, memoryUse{machine: 1000}.room(true), 0.1)
	require.InDelta(t, 70, memoryUse{max: 100, machine: 1000}.room(true), 0.1)
}

func TestACallersBytesFollowItsRecordsAndCapsBackToZero(t *testing.T) {
	s, rdb := newStore(t)
	ctx := t.Context()
	has := func() float64 {
		bytes, err := s.bytesOf(ctx, request.DefaultCaller)
		require.NoError(t, err)
		return bytes
	}
	// A record that was stored without a size has added nothing.
	enqueue(t, s, "old", "p")
	doc := rdb.HGet(ctx, recordKey("old"), "doc").Val()
	require.Contains(t, doc, `,"size":7`)
	require.NoError(t, rdb.HSet(ctx, recordKey("old"), "doc", strings.Replace(doc, `,"size":7`, "", 1)).Err())
	require.NoError(t, rdb.HDel(ctx, accountPrefix+"default\t", sizeField).Err())

	enqueue(t, s, "a", "p")
	require.InDelta(t, 2000, has(), unitBytes)
	large := request.Request{ID: "a", Input: []byte(`{"model":"m","prompt":"` + strings.Repeat("x", 50_000) + `"}`)}
	require.NoError(t, s.Replace(ctx, "", large)[0].Err)
	require.InDelta(t, 52_000, has(), unitBytes)
	for _, id := range []string{"a", "old"} {
		_, err := s.Cancel(ctx, id)
		require.NoError(t, err)
	}
	require.InDelta(t, 51_600, has(), 2*unitBytes)
	require.NoError(t, s.Forget(ctx, time.Now().Add(time.Hour), time.Now().Add(time.Hour)))
	require.Zero(t, has())

	for range 2 {
		require.NoError(t, s.CapBatch(ctx, "b", "", new(int64(5))))
	}
	require.InDelta(t, capSize*unitBytes, has(), 0)
	require.NoError(t, s.CapBatch(ctx, "b", "", nil))
	require.Zero(t, has())
}
