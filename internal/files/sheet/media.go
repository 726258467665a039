package sheet

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/sumeq/sumeq/internal/base/loopback"
	"github.com/sumeq/sumeq/internal/base/redact"
	"github.com/sumeq/sumeq/internal/sumeclient/router"
	"github.com/sumeq/sumeq/internal/validate"
)

var (
	// An address is a URL, or the reference to an upload. Any other text in a media field is a path.
	address = regexp.MustCompile(`^(?i:https?://\S|data:|sumeq-file:)`)

	beforeAddress = regexp.MustCompile(`[\s,;|]+(https?://|sumeq-file:)`)
	// A URL may have commas, and a path may have commas and spaces, so neither ends at each of them.
	afterURL  = regexp.MustCompile(`()\s*(?:[,;|]\s|\n)\s*`)
	afterPath = regexp.MustCompile(`(?:(\.[A-Za-z]\w{1,3}|^sumeq-file:\w+)\s*[,;]|\s*[|\n])\s*`)
	// attachment is how Airtable exports a file: its name, and then its URL in brackets.
	attachment = regexp.MustCompile(`\s\((https?://\S+?)\)(?:,|$)`)
)

// splitMedia returns the addresses and paths in a cell.
func splitMedia(text string) (entries []string) {
	if strings.HasPrefix(text, "data:") {
		return []string{text}
	}
	if !address.MatchString(text) && strings.HasSuffix(text, ")") {
		for _, m := range attachment.FindAllStringSubmatch(text, -1) {
			entries = append(entries, m[1])
		}
		if len(entries) == strings.Count(text, "://") && len(entries) > 0 {
			return entries
		}
		entries = nil
	}
	for part := range strings.SplitSeq(beforeAddress.ReplaceAllString(text, "\x00$1"), "\x00") {
		end := afterPath
		if address.MatchString(part) && !strings.HasPrefix(part, validate.RefPrefix) {
			end = afterURL
		}
		entries = append(entries, strings.Split(end.ReplaceAllString(part, "$1\x00"), "\x00")...)
	}
	return slices.DeleteFunc(entries, func(entry string) bool { return entry == "" })
}

// asLinked returns the target of a link such as "View photo", and any other cell as it is.
func (c cell) asLinked() cell {
	if address.MatchString(c.link) && !address.MatchString(c.text) {
		c.text = c.link
	}
	return c
}

func asMediaList(c cell) (jsontext.Value, error) {
	if c.text[0] == '[' {
		return asJSON(c)
	}
	return json.Marshal(splitMedia(c.text))
}

// resolveMedia passes every value in an input's media fields through resolve.
func (r *reader) resolveMedia(kind string, input fields) (err error) {
	if !router.Serves(kind) && r.LocalFile == nil { // the fields of other kinds are Sume's to judge
		return nil
	}
	for _, name := range slices.Sorted(maps.Keys(input)) {
		if !router.FieldNamed(name).Type.IsMedia() {
			continue
		}
		if input[name], err = replaceMedia(input[name], r.resolve); err != nil {
			return inColumn(name, err)
		}
	}
	return nil
}

// resolve checks one value of a media field, and returns what the input has in its place.
func (r *reader) resolve(text string) (string, error) {
	refuse := func(reason string) (string, error) { return "", fmt.Errorf("%.60q %s", redact.Message(text), reason) }
	if entries := splitMedia(text); len(entries) > 1 {
		return "", fmt.Errorf("has %d files, and takes one: image_urls takes several, or a video's reference_image_urls",
			len(entries))
	} else if len(entries) == 1 {
		text = entries[0]
	}
	switch lower := strings.ToLower(text[:min(len(text), len(validate.RefPrefix))]); {
	case lower == validate.RefPrefix && !validate.IsSHA256(strings.TrimPrefix(text, validate.RefPrefix)):
		return refuse("is no reference to an upload, which is sumeq-file: and 64 hex digits in lower case")
	case strings.HasPrefix(lower, "http://") && !mayBeSimulator(text):
		return refuse("is not https://, and Sume fetches nothing else")
	case address.MatchString(text):
		return text, nil
	case r.LocalFile == nil:
		return refuse("is not a URL; if it is a file on this machine, name its folder with --files")
	}
	return r.LocalFile(text)
}

// mayBeSimulator reports whether a URL leads to this machine, or to a bare name such as a container's.
func mayBeSimulator(rawURL string) bool {
	u, err := url.Parse(rawURL)
	return err == nil && (loopback.Is(u.Host) || !strings.ContainsAny(u.Hostname(), ".:"))
}

// replaceMedia replaces the media in a field's value: the strings that stand alone, in a list, or under a name that
// ends in url. A value in which nothing changes keeps its bytes, since a row's id comes from them.
func replaceMedia(value jsontext.Value, replace func(string) (string, error)) (jsontext.Value, error) {
	var out []byte
	dec, copied := jsontext.NewDecoder(bytes.NewBuffer(value)), 0
	for {
		if dec.PeekKind() != '"' {
			if _, err := dec.ReadToken(); errors.Is(err, io.EOF) {
				return append(out, value[copied:]...), nil
			} else if err != nil {
				return nil, err
			}
			continue
		}
		quoted, _ := dec.ReadValue()
		end := int(dec.InputOffset())
		parent, tokens := dec.StackIndex(dec.StackDepth())
		if isName := tokens%2 == 1; parent == '{' && (isName || !strings.HasSuffix(dec.StackPointer().LastToken(), "url")) {
			continue
		}
		old, _ := jsontext.AppendUnquote(nil, quoted)
		text, err := replace(string(old))
		if err != nil {
			return nil, err
		}
		if text != string(old) {
			out, _ = jsontext.AppendQuote(append(out, value[copied:end-len(quoted)]...), text)
			copied = end
		}
	}
}

// WithLocalFiles does for a single request's input what Options.LocalFile does for a row's.
func WithLocalFiles(object []byte, localFile func(path string) (ref string, err error)) ([]byte, error) {
	var input fields
	if err := json.Unmarshal(object, &input); err != nil {
		return nil, err
	} else if err := (&reader{Options: Options{LocalFile: localFile}}).resolveMedia("", input); err != nil {
		return nil, err
	}
	return json.Marshal(input)
}
