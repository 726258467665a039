package store

import (
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sumeq/sumeq/internal/admission"
	"github.com/sumeq/sumeq/internal/fleet"
	"github.com/sumeq/sumeq/internal/store/queue"
)

func TestACountThatMissesWritesOnTheirWayAdmitsNoMoreGroups(t *testing.T) {
	var g groupLimit
	now, admitted := time.Now(), 0
	for i := range 3 * queue.MaxGroups {
		if i%500 == 499 {
			g.count(fleet.Overview{Lines: int64(admitted / 2), ReadAt: g.countedAt.Add(time.Second)})
		}
		if g.admit(admission.Line{Batch: strconv.Itoa(i)}, now) {
			admitted++
		}
	}
	require.Equal(t, queue.MaxGroups, admitted)
	g.count(fleet.Overview{Lines: int64(0), ReadAt: g.countedAt.Add(time.Second)})
	require.True(t, g.admit(admission.Line{}, now.Add(2*burstLength)), "once the lines are gone there is room again")
}
