package ledger

import (
	"testing"

	"github.com/stretchr/testify/require"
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
