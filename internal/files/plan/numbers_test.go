package plan

import (
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sumeq/sumeq/internal/files/sheet"
	"github.com/sumeq/sumeq/request"
)

func TestKnownRowsKeepTheirNumbersWhereverNewOnesSortIn(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 500 {
		requests, records := make([]request.Request, 1+random.IntN(8)), []numberedRecord{}
		known := random.IntN(len(requests) + 1)
		for i := range requests {
			requests[i] = request.Request{Batch: strconv.Itoa(random.IntN(2)), Labels: map[string]string{"n": strconv.Itoa(random.IntN(3))}}
			if i < known {
				records = append(records, numberedRecord{i + 1, marksOf(requests[i]), random.IntN(2) == 0})
			}
		}
		var rows []*sheet.Row
		for n, i := range random.Perm(len(requests)) {
			rows = append(rows, &sheet.Row{Request: requests[i], Content: "c", Copy: n + 1})
			rows[n].ID = sheet.RowID("c", n+1)
		}
		renumber(rows, records)

		slices.SortFunc(rows, func(a, b *sheet.Row) int { return a.Copy - b.Copy })
		for i, row := range rows {
			require.Equal(t, sheet.RowID("c", i+1), row.ID, "each number is dealt once")
			if i < known {
				require.Equal(t, records[i].marks, marksOf(row.Request))
			}
		}
	}
}
