// Package usd reads and writes amounts of US dollars. Everywhere else an amount is whole cents.
package usd

import (
	"fmt"
	"regexp"
	"strconv"
)

// MaxCents is the largest amount that a person may set: a billion dollars.
const MaxCents = 100_000_000_000

var amount = regexp.MustCompile(`^\$?(\d{1,9})(?:\.(\d{1,2}))?$`)

// Parse reads dollars as a person types them, such as 25, 0.5 or $12.50, and returns cents.
func Parse(text string) (cents int64, err error) {
	m := amount.FindStringSubmatch(text)
	if m == nil {
		return 0, fmt.Errorf("%.40q is not an amount of dollars such as 25 or 12.50: use no sign, no comma and at most two decimals", text)
	}
	return strconv.ParseInt(m[1]+(m[2] + "00")[:2], 10, 64)
}

// ParseCap is Parse for a cap, which is nil for the word "none".
func ParseCap(text string) (*int64, error) {
	if text == "none" {
		return nil, nil
	}
	cents, err := Parse(text)
	return &cents, err
}

// Format writes cents as $1.05.
func Format(cents int64) string { return fmt.Sprintf("$%d.%02d", cents/100, cents%100) }
