package notify

import (
	"errors"
	"testing"
	"time"

	"github.com/hibiken/asynq"
	"github.com/stretchr/testify/require"

	"github.com/sumeq/sumeq/internal/store/queue"
)

func TestDeliveriesAreRetriedForHoursAndThenArchived(t *testing.T) {
	var total time.Duration
	for tries := 0; ; tries++ {
		next := redeliver(errors.New("refused"), tries)
		again, more := errors.AsType[queue.Again](next)
		if !more {
			require.ErrorIs(t, next, asynq.SkipRetry)
			break
		}
		total += again.Wait
	}
	require.InDelta(t, 13.5, total.Hours(), 2)
}
