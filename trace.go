package sumeq

import (
	"context"

	"github.com/sumeq/sumeq/internal/base/traceparent"
	"github.com/sumeq/sumeq/internal/base/traceparent/w3c"
	"github.com/sumeq/sumeq/internal/ops"
)

// A tracedDoor passes on the OpenTelemetry span of each call's context.
type tracedDoor struct{ ops.Door }

func (d tracedDoor) Run(ctx context.Context, op *ops.Operation, in, out any) error {
	return d.Door.Run(traceparent.With(ctx, w3c.OfSpan(ctx)), op, in, out)
}
