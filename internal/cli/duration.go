package cli

import (
	"reflect"
	"time"

	"github.com/alecthomas/kong"

	"github.com/sumeq/sumeq/internal/base/when"
)

// durations makes kong read every duration with when.Duration.
var durations = kong.TypeMapper(reflect.TypeFor[time.Duration](), kong.MapperFunc(func(ctx *kong.DecodeContext, target reflect.Value) error {
	var text string
	if err := ctx.Scan.PopValueInto("duration", &text); err != nil {
		return err
	}
	d, err := when.Duration(text)
	target.SetInt(int64(d))
	return err
}))
