package console

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/sumeq/sumeq/internal/ledger"
)

func TestFormats(t *testing.T) {
	for _, c := range []struct{ got, want string }{
		{count(0, "job"), "0 jobs"},
		{count(1, "job"), "1 job"},
		{count(1234567, "job"), "1,234,567 jobs"},
		{money(5), "$0.05"},
		{money(123456700), "$1,234,567.00"},
		{amounts("order 12345: $999.00 of $25000.50."), "order 12345: $999.00 of $25,000.50."},
		{span(-time.Minute), "under 1 s"},
		{span(time.Second), "1 s"},
		{span(119 * time.Second), "119 s"},
		{span(2 * time.Minute), "2 min"},
		{span(2 * time.Hour), "2 h"},
		{span(47 * time.Hour), "47 h"},
		{span(48 * time.Hour), "2 days"},
		{sentence(""), ""},
		{sentence("état"), "État."},
		{sentence("Done."), "Done."},
	} {
		assert.Equal(t, c.want, c.got)
	}
}

func TestAChartScalesToItsHighestHour(t *testing.T) {
	noon := time.Date(2027, 3, 1, 12, 0, 0, 0, time.UTC)
	hours := []ledger.Hour{{Start: noon}, {Start: noon.Add(time.Hour)}}
	hours[1].Jobs = 1500
	charts := chartsOf(hours)
	assert.Equal(t, chart{"Completed jobs", "1,500", []bar{
		{0, chartHeight - 1, 1, "12:00 UTC: 0"}, {10, 0, chartHeight, "13:00 UTC: 1,500"},
	}}, charts[0])
	assert.Equal(t, "$0.00", charts[1].Total)
	assert.EqualValues(t, 1, charts[1].Bars[1].Height, "a day with nothing is a flat line")
}
