package sheet

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/sumeq/sumeq/internal/validate"
	"github.com/sumeq/sumeq/request"
)

// RowID is the id of a row that has none: the nth with this content.
func RowID(content string, n int) string { return "row-" + content + "-" + strconv.Itoa(n) }

// SplitRowID undoes RowID. n is 0 for any other id.
func SplitRowID(id string) (content string, n int) {
	content, number, _ := strings.Cut(strings.TrimPrefix(id, "row-"), "-")
	n, _ = strconv.Atoi(number)
	if n < 1 || id != RowID(content, n) {
		return "", 0
	}
	return content, n
}

// HasID is false if the row's ID is only made from its content.
func (row *Row) HasID() bool { return row.Copy == 0 }

// OwnContent stands for the row's content, caller and batch.
// It makes the row's id where another batch or caller has the usual one.
func (row *Row) OwnContent() string {
	return validate.ShortHash(row.Content, []byte(row.Caller+"\x00"+row.Batch))
}

// nameRows gives each row without an id one that comes from its kind and input,
// so that neither its place, the file's name nor a new label buys it again. Then
// it makes sure that no id stands for two different requests.
func (r *reader) nameRows() error {
	rows, alike := r.file.Rows, map[string][]int{}
	for _, i := range r.unnamed {
		alike[rows[i].Content] = append(alike[rows[i].Content], i)
	}
	for content, group := range alike {
		// Rows that differ only in what is not bought keep their numbers when the file is sorted.
		slices.SortStableFunc(group, func(a, b int) int { return compareExtras(rows[a], rows[b]) })
		for n, i := range group {
			rows[i].ID, rows[i].Copy = RowID(content, n+1), n+1
		}
	}

	first := make(map[string]int, len(rows))
	for i := range rows {
		id := validate.FoldID(rows[i].ID)
		if j, seen := first[id]; !seen {
			first[id] = i
		} else if err := r.checkSame(rows[j], rows[i]); err != nil || r.givenUp() {
			return err
		}
	}
	return nil
}

func (r *reader) checkSame(first, row *Row) error {
	a, errA := r.file.Request(first)
	b, errB := r.file.Request(row)
	if a.Kind != b.Kind || !bytes.Equal(a.Input, b.Input) {
		reason := fmt.Sprintf("%q conflicts with row %d, which has the same id and another kind or input; "+
			"if it only continues that row, skip it with --require COLUMN", row.ID, first.Number)
		r.fail(row.Number, &request.InvalidError{Field: "id", Reason: reason})
	}
	return cmp.Or(errA, errB)
}

// compareExtras orders rows of the same content. The ids of stored rows depend on this order, so it must not change.
func compareExtras(a, b *Row) int {
	byLabels := 0
	if !maps.Equal(a.Labels, b.Labels) {
		byLabels = strings.Compare(fmt.Sprint(a.Labels), fmt.Sprint(b.Labels))
	}
	return cmp.Or(
		cmp.Compare(a.Priority, b.Priority), strings.Compare(a.Batch, b.Batch), strings.Compare(a.CallbackURL, b.CallbackURL),
		a.RunAt.Compare(b.RunAt), a.ExpiresAt.Compare(b.ExpiresAt), byLabels, strings.Compare(a.Caller, b.Caller),
	)
}
