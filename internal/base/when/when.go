// Package when reads times and durations as people type them, and compares times. It reads no clock.
package when

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"
)

var (
	isoLike     = regexp.MustCompile(`^(\d{4})[-/](\d\d)[-/](\d\d)(?:[Tt ](\d\d?:\d\d)(:\d\d(?:\.\d+)?)?)? ?(Z|UTC|[+-]\d\d:?\d\d)?$`)
	dayAndMonth = regexp.MustCompile(`^\d\d?[-/.]\d\d?[-/.]\d\d`)
)

// Time reads a time that starts with its year. One that names no zone is in zone, and is refused when that is nil.
func Time(text string, zone *time.Location) (time.Time, error) {
	const form = "write it as 2027-03-01T09:00:00Z"
	m := isoLike.FindStringSubmatch(text)
	switch {
	case m == nil && dayAndMonth.MatchString(text):
		return time.Time{}, fmt.Errorf("%.40q is ambiguous, since day and month swap between countries: %s", text, form)
	case m == nil:
		return time.Time{}, fmt.Errorf("%.40q is not a time: %s", text, form)
	case m[6] == "" && zone == nil:
		return time.Time{}, fmt.Errorf("%q is ambiguous without a time zone: %s, or pass --timezone", text, form)
	}
	layout, clean := time.DateTime, m[1]+"-"+m[2]+"-"+m[3]+" "+cmp.Or(m[4], "00:00")+cmp.Or(m[5], ":00")
	if m[6] != "" {
		layout, clean, zone = layout+"Z0700", clean+strings.NewReplacer("UTC", "Z", ":", "").Replace(m[6]), time.UTC
	}
	t, err := time.ParseInLocation(layout, clean, zone)
	if err != nil {
		return time.Time{}, errors.New(text + " is not a real date and time")
	}
	return t.UTC(), nil
}

var leadingDays = regexp.MustCompile(`^(\d{1,5}(?:\.\d+)?)d(.*)$`)

// Duration is time.ParseDuration, but also takes days of 24 hours, as in 30d or 1d12h.
func Duration(text string) (time.Duration, error) {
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

// Moment reads a time, which is in UTC unless it names a zone, the start of a month, or a duration before now.
func Moment(text string, now time.Time) (time.Time, error) {
	if ago, err := Duration(text); err == nil {
		return now.Add(-ago), nil
	}
	if month, err := time.Parse("2006-01", text); err == nil {
		return month, nil
	}
	return Time(text, time.UTC)
}

// Later returns the later of two times.
func Later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}
