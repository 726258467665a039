package sheet

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/sumeq/sumeq/internal/validate"
	"github.com/sumeq/sumeq/request"
)

// nameRows gives each row without an id one that comes from its kind and input,
// so that neither its place, the file's name nor a new label buys it again. Then
// it makes sure that no id stands for two different requests.
func (r *reader) nameRows() {
	alike := map[string][]int{}
	for _, i := range r.unnamed {
		name := contentName(r.rows[i].Request)
		alike[name] = append(alike[name], i)
	}
	for name, group := range alike {
		// Rows that differ only in what is not bought keep their numbers when the file is sorted.
		slices.SortStableFunc(group, func(a, b int) int { return compareExtras(r.rows[a].Request, r.rows[b].Request) })
		for n, i := range group {
			row := &r.rows[i]
			row.Checked = row.WithID(fmt.Sprintf("row-%s-%d", name, n+1))
			if len(group) > 1 {
				row.Alike = name
			}
		}
	}

	first := make(map[string]int, len(r.rows))
	for i, row := range r.rows {
		id := validate.FoldID(row.ID)
		if j, seen := first[id]; !seen {
			first[id] = i
		} else if r.rows[j].Key != row.WithID(r.rows[j].ID).Key && !r.givenUp() {
			reason := fmt.Sprintf("%q conflicts with row %d, which has the same id and another kind or input", row.ID, r.rows[j].Number)
			r.fail(row.Number, &request.InvalidError{Field: "id", Reason: reason})
		}
	}
}

// contentName also ignores nulls, and how numbers and text are spelled. A JSON file
// that is written again with 4.0 for 4 then conflicts with itself, and buys nothing.
func contentName(r request.Request) string {
	var members fields
	_ = json.Unmarshal(r.Input, &members) // it has been checked
	for name, value := range members {
		if text, err := jsontext.AppendUnquote(nil, value); err == nil {
			members[name], _ = jsontext.AppendQuote(nil, validate.Tidy(string(text)))
		} else if value.Kind() == 'n' {
			delete(members, name)
		}
	}
	input, _ := json.Marshal(members, json.Deterministic(true), jsontext.CanonicalizeRawFloats(true))
	sum := sha256.Sum256(append([]byte(r.Kind+"\x00"), input...))
	return hex.EncodeToString(sum[:12])
}

func compareExtras(a, b request.Request) int {
	return cmp.Or(
		cmp.Compare(a.Priority, b.Priority), cmp.Compare(a.Batch, b.Batch), cmp.Compare(a.CallbackURL, b.CallbackURL),
		a.RunAt.Compare(b.RunAt), a.ExpiresAt.Compare(b.ExpiresAt), cmp.Compare(fmt.Sprint(a.Labels), fmt.Sprint(b.Labels)),
		cmp.Compare(a.Caller, b.Caller),
	)
}
