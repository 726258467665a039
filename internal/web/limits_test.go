package web

import (
	"context"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sumeq/sumeq/internal/ops"
	"github.com/sumeq/sumeq/internal/validate"
)

func TestOneTeamLeavesRoomOfEveryLimitToTheOthers(t *testing.T) {
	team := func(name string) *http.Request {
		ctx := context.WithValue(t.Context(), visitorKey{}, ops.Principal{Name: name, Role: validate.Team})
		return httptest.NewRequestWithContext(ctx, "GET", "/", nil)
	}
	all := newLimits(1000)
	for name, c := range map[string]struct {
		*limit
		step, othersNeed int64
	}{
		"bulk bodies": {all.bulkBodies, 1 << 20, 16 << 20}, "single bodies": {all.singleBodies, 1 << 20, validate.MaxRequestBytes},
		"bulk calls": {all.calls[ops.Bulk], 1, 1}, "reports": {all.calls[ops.Report], 1, 1}, "scans": {all.calls[ops.Scan], 1, 3},
		"long polls": {all.longPolls, 1, 1 + ops.MaxIDs/idsPerLongPoll},
	} {
		var taken int64
		for c.of(team("a")).tryTake(c.step) {
			taken += c.step
		}
		require.True(t, c.of(team("b")).tryTake(c.othersNeed), name)
		c.of(team("a")).release(taken)
		require.True(t, c.of(team("a")).tryTake(taken), name)
	}
}
