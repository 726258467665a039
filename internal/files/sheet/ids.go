package sheet

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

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

// OwnID is the id under which a row that has none is bought again on purpose, for its own caller and batch.
func (row *Row) OwnID() string { return RowID(row.OwnContent(), row.Copy) }

// OwnContent stands for the row's content, caller and batch.
func (row *Row) OwnContent() string {
	return shortHash(row.Content, []byte(row.Caller+"\x00"+row.Batch))
}

func shortHash(prefix string, text []byte) string {
	sum := sha256.Sum256(append([]byte(prefix+"\x00"), text...))
	return hex.EncodeToString(sum[:12])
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
		reason := fmt.Sprintf("%q conflicts with row %d, which has the same id and another kind or input", row.ID, first.Number)
		r.fail(row.Number, &request.InvalidError{Field: "id", Reason: reason})
	}
	return cmp.Or(errA, errB)
}

// signature matches a parameter that a store adds to a URL to sign it, with the ? or & before it.
var signature = regexp.MustCompile(`(?i)(\?|&|\\u0026)(x-(amz|goog|oss)-[\w-]+|sig|signature|expires|exp|token|hmac|policy|key-pair-id|awsaccesskeyid|googleaccessid)=[^&"\\]*`)

// azureSignature matches the rest of Azure's, whose names are too short to mean anything in a URL that has no sig.
var azureSignature = regexp.MustCompile(`(\?|&|\\u0026)(s[etpvr]|spr|sk(oid|tid|[tesv]))=[^&"\\]*`)

// contentNames returns a request's Content and Likeness, and changes input. Content ignores nulls, and how numbers
// and text are spelled. A JSON file that is written again with 4.0 for 4 then conflicts with itself, and buys nothing.
func contentNames(kind string, input fields) (content, likeness string) {
	for name, value := range input {
		if value.Kind() == 'n' {
			delete(input, name)
		} else if value.Kind() == '"' && !plainAndTidy(value) {
			text, _ := jsontext.AppendUnquote(nil, value) // it has been checked
			input[name], _ = jsontext.AppendQuote(nil, validate.Tidy(string(text)))
		}
	}
	text, _ := json.Marshal(input, json.Deterministic(true), jsontext.CanonicalizeRawFloats(true))
	content = shortHash(kind, text)
	if !bytes.Contains(text, []byte("?")) {
		return content, content
	}
	if bytes.Contains(text, []byte("sig=")) {
		text = azureSignature.ReplaceAll(text, nil)
	}
	return content, shortHash(kind, signature.ReplaceAll(text, nil))
}

// plainAndTidy reports whether a JSON string is ASCII with no escape and no space at its ends, as most are.
func plainAndTidy(quoted []byte) bool {
	return quoted[1] != ' ' && quoted[len(quoted)-2] != ' ' && !slices.ContainsFunc(quoted, func(b byte) bool { return b > '~' || b == '\\' })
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
