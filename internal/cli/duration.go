package cli

import (
	"fmt"
	"reflect"
	"regexp"
	"time"

	"github.com/alecthomas/kong"
)

var leadingDays = regexp.MustCompile(`^(\d{1,5}(?:\.\d+)?)d(.*)$`)

// ParseDuration is time.ParseDuration, but also takes days of 24 hours, as in 30d or 1d12h.
func ParseDuration(text string) (time.Duration, error) {
	days, rest := "0", text
	if m := leadingDays.FindStringSubmatch(text); m != nil {
		days, rest = m[1], "0s"+m[2]
	}
	asHours, _ := time.ParseDuration(days + "h") // the pattern has checked it
	d, err := time.ParseDuration(rest)
	if err != nil {
		return 0, fmt.Errorf("%.40q is not a duration such as 90s, 12h or 30d", text)
	}
	return 24*asHours + d, nil
}

// durations makes kong read every duration with ParseDuration.
var durations = kong.TypeMapper(reflect.TypeFor[time.Duration](), kong.MapperFunc(func(ctx *kong.DecodeContext, target reflect.Value) error {
	var text string
	if err := ctx.Scan.PopValueInto("duration", &text); err != nil {
		return err
	}
	d, err := ParseDuration(text)
	target.SetInt(int64(d))
	return err
}))
