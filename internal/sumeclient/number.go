package sumeclient

import (
	"strconv"
	"strings"
)

// A Number is a finite decimal that is at least zero. Absent differs from zero.
type Number struct {
	Value float64
	OK    bool
}

// FirstNumber returns the first of its arguments that is present.
func FirstNumber(numbers ...Number) Number {
	for _, n := range numbers {
		if n.OK {
			return n
		}
	}
	return Number{}
}

func parseNumber(s string) Number {
	// ParseFloat alone would take NaN, Inf and hexadecimal.
	if s == "" || strings.Trim(s, "0123456789.eE+-") != "" {
		return Number{}
	}
	v, err := strconv.ParseFloat(s, 64)
	if err != nil || v < 0 {
		return Number{}
	}
	return Number{Value: v, OK: true}
}

// UnmarshalJSON reads a number, or money, which Sume quotes. Anything else is absent.
func (n *Number) UnmarshalJSON(data []byte) error {
	*n = parseNumber(strings.Trim(string(data), `"`))
	return nil
}

// MarshalJSON writes the value alone; tag the field omitzero.
func (n Number) MarshalJSON() ([]byte, error) {
	return strconv.AppendFloat(nil, n.Value, 'g', -1, 64), nil
}
