package sumeclient

import (
	"context"
	"encoding/json"
	"maps"
	"slices"
	"strings"
)

// Balance reads the dollars available. It is absent when the key may not read
// it, as some may not, or when the reply shows no such amount.
func (c *Client) Balance(ctx context.Context) Number {
	for _, path := range []string{"/v1/open/balance", "/v1/balance"} {
		if r := c.get(ctx, path); r.Refusal == nil {
			return findDollars(r.body, 3)
		}
	}
	return Number{}
}

// findDollars searches by name, because the reply's shape is not published.
// Sorted order puts "available" before "balance".
func findDollars(object []byte, depth int) Number {
	var fields map[string]json.RawMessage
	if depth == 0 || json.Unmarshal(object, &fields) != nil {
		return Number{}
	}
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		if n := findDollars(fields[name], depth-1); n.OK {
			return n
		}
		unit, named := strings.CutPrefix(name, "available_")
		if !named {
			unit = strings.TrimPrefix(name, "balance_")
		}
		n := parseNumber(strings.Trim(string(fields[name]), `"`))
		switch unit = strings.TrimPrefix(unit, "amount_"); {
		case n.OK && unit == "usd":
			return n
		case n.OK && unit == "usd_cents":
			return Number{Value: n.Value / 100, OK: true}
		}
	}
	return Number{}
}
