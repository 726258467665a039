package db

import (
	"crypto/sha256"
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/sumeq/sumeq/internal/admission"
	"github.com/sumeq/sumeq/request"
)

// Integer reads a counter of Redis's. One that was never written is 0.
func Integer(s string) int64 {
	n, _ := strconv.ParseInt(s, 10, 64)
	return n
}

// Texts reads a list in one of Redis's replies. An item that is missing is empty.
func Texts(list any) (all []string) {
	items, _ := list.([]any)
	for _, item := range items {
		text, _ := item.(string)
		all = append(all, text)
	}
	return all
}

// Millis writes a time as a score or a field.
func Millis(t time.Time) string { return strconv.FormatInt(t.UnixMilli(), 10) }

// NewRev makes a value by which a writer can tell that something has been written since.
func NewRev() string { return strconv.FormatUint(rand.Uint64(), 36) }

// Digest is a text's SHA-256.
func Digest(text string) []byte {
	sum := sha256.Sum256([]byte(text))
	return sum[:]
}

// JSON encodes our own types, whose text is valid UTF-8 or is made so here. The result has no newline.
func JSON[T any](v T, opts ...json.Options) []byte {
	data, err := json.Marshal(v, append(opts, jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true))...)
	if err != nil {
		panic(err)
	}
	return data
}

const stampLen = 13

// Stamp writes a time so that it sorts as text. A member of an index is a Stamp and then an id.
func Stamp(t time.Time) string { return fmt.Sprintf("%0*d", stampLen, max(0, t.UnixMilli())) }

// SplitMember returns the time and the id of a member of an index.
func SplitMember(member string) (time.Time, string) {
	ms, _ := strconv.ParseInt(member[:stampLen], 10, 64)
	return time.UnixMilli(ms).UTC(), member[stampLen:]
}

// dearMark follows the priority in the name of a line of requests that are dearer than a cap.
const dearMark = "-dear"

// LineName joins a line's parts with tabs. Only the model could hold one, so it comes last.
func LineName(l admission.Line) string {
	if l.Dear {
		l.Priority += dearMark
	}
	return string(l.Priority) + "\t" + l.Caller + "\t" + l.Batch + "\t" + l.Kind + "\t" + l.Model
}

// ParseLine is the reverse of LineName.
func ParseLine(name string) admission.Line {
	parts := append(strings.SplitN(name, "\t", 5), "", "", "", "")
	priority, dear := strings.CutSuffix(parts[0], dearMark)
	return admission.Line{Priority: request.Priority(priority), Dear: dear, Caller: parts[1], Batch: parts[2], Kind: parts[3], Model: parts[4]}
}

// AccountName joins an account's parts with a tab.
func AccountName(a admission.Account) string { return a.Caller + "\t" + a.Batch }

// ParseAccount is the reverse of AccountName.
func ParseAccount(name string) (a admission.Account) {
	a.Caller, a.Batch, _ = strings.Cut(name, "\t")
	return a
}
