package validate

import (
	"bytes"
	"regexp"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/sumeq/sumeq/internal/base/redact"
)

// An uploaded file is named by its content: RefPrefix, and then its SHA-256. That reference stays in the stored
// input, so a request's key does not depend on the address that Sume happens to give the file.

// RefPrefix starts a reference to an uploaded file.
const RefPrefix = "sumeq-file:"

// maxRefs is more than Sume's longest lists of media add up to.
const maxRefs = 100

var sha256Hex = regexp.MustCompile(`^[0-9a-f]{64}$`)

// IsSHA256 reports whether text is a file's sum, as a reference has it.
func IsSHA256(text string) bool { return sha256Hex.MatchString(text) }

// A Ref is one reference in an input.
type Ref struct {
	SHA256 string
	// Field is the path to it, such as input.image_urls.0.
	Field string
	// start and end enclose its JSON string.
	start, end int
}

// RefsIn lists the references in a valid JSON object. The prompt and the metadata are text, whatever they say.
func RefsIn(input []byte) (refs []Ref) {
	if !bytes.Contains(input, []byte(RefPrefix)) {
		return nil
	}
	dec := jsontext.NewDecoder(bytes.NewBuffer(input))
	for len(refs) <= maxRefs {
		if dec.PeekKind() != '"' {
			if _, err := dec.ReadToken(); err != nil {
				break
			}
			continue
		}
		quoted, err := dec.ReadValue()
		if err != nil {
			break
		}
		sum, isRef := bytes.CutPrefix(quoted[1:len(quoted)-1], []byte(RefPrefix))
		if parent, read := dec.StackIndex(dec.StackDepth()); !isRef || (parent == '{' && read%2 == 1) { // a member's name
			continue
		}
		path, end := dec.StackPointer(), int(dec.InputOffset())
		if !jsontext.Pointer("/prompt").Contains(path) && !jsontext.Pointer("/metadata").Contains(path) {
			refs = append(refs, Ref{string(sum), "input" + strings.ReplaceAll(string(path), "/", "."), end - len(quoted), end})
		}
	}
	return refs
}

func checkRefs(refs []Ref) error {
	if len(refs) > maxRefs {
		return invalid("input", "names more than %d files", maxRefs)
	}
	for _, ref := range refs {
		if !IsSHA256(ref.SHA256) {
			return ref.Invalid("must be " + RefPrefix + " and 64 lower-case hex digits, as an upload gives it")
		}
	}
	return nil
}

// Invalid returns an error that names the reference's field.
func (r Ref) Invalid(reason string) error { return invalid(redact.Text(r.Field, 100), "%s", reason) }

// WithAddresses returns an input with an address in place of each reference.
func WithAddresses(input []byte, addressOf func(sum string) string) []byte {
	refs := RefsIn(input)
	if len(refs) == 0 {
		return input
	}
	var out []byte
	done := 0
	for _, ref := range refs {
		out, _ = jsontext.AppendQuote(append(out, input[done:ref.start]...), addressOf(ref.SHA256)) // it was read from JSON
		done = ref.end
	}
	return append(out, input[done:]...)
}

// PicturesIn lists the pictures that an input starts from, as it names them. Masks are left out.
func PicturesIn(input []byte) (pictures []string) {
	var fields map[string]jsontext.Value
	_ = json.Unmarshal(input, &fields) // a freed input has none
	for _, name := range pictureFields {
		var one text
		var many []text
		var object struct {
			URL text `json:"url"`
		}
		for _, shape := range []any{&one, &many, &object} {
			_ = json.Unmarshal(fields[name], shape) // one of them fits
		}
		for _, picture := range append(many, one, object.URL) {
			if picture != "" && !strings.HasPrefix(name, "mask") {
				pictures = append(pictures, string(picture))
			}
		}
	}
	return pictures
}
