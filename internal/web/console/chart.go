package console

import "github.com/sumeq/sumeq/internal/ledger"

// A chart has a bar for each hour, in an SVG that is 240 wide and chartHeight high.
type chart struct {
	Title, Total string
	Bars         []bar
}

const chartHeight = 60

type bar struct {
	X, Y, Height int64
	Label        string
}

func chartsOf(hours []ledger.Hour) []chart {
	return []chart{
		chartOf("Completed jobs", hours, func(h ledger.Hour) int64 { return h.Jobs }, number),
		chartOf("Spend", hours, func(h ledger.Hour) int64 { return h.Cents }, money),
	}
}

func chartOf(title string, hours []ledger.Hour, value func(ledger.Hour) int64, format func(int64) string) chart {
	var total, highest int64
	for _, h := range hours {
		total, highest = total+value(h), max(highest, value(h))
	}
	c := chart{Title: title, Total: format(total)}
	for i, h := range hours {
		height := 1 + (chartHeight-1)*value(h)/max(1, highest)
		c.Bars = append(c.Bars, bar{int64(10 * i), chartHeight - height, height, h.Start.Format("15:04 UTC: ") + format(value(h))})
	}
	return c
}
