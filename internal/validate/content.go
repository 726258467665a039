package validate

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"regexp"
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// ShortHash names a text under a prefix. The ids of a file's rows are made with it, so it must not change.
func ShortHash(prefix string, text []byte) string {
	sum := sha256.Sum256(append([]byte(prefix+"\x00"), text...))
	return hex.EncodeToString(sum[:12])
}

// signature matches a parameter that a store adds to a URL to sign it, with the ? or & before it.
var signature = regexp.MustCompile(`(?i)(\?|&|\\u0026)(x-(amz|goog|oss)-[\w-]+|sig|signature|expires|exp|token|hmac|policy|key-pair-id|awsaccesskeyid|googleaccessid)=[^&"\\]*`)

// azureSignature matches the rest of Azure's, whose names are too short to mean anything in a URL that has no sig.
var azureSignature = regexp.MustCompile(`(\?|&|\\u0026)(s[etpvr]|spr|sk(oid|tid|[tesv]))=[^&"\\]*`)

// ContentNames names a kind and an input, and changes input. content ignores nulls, and how numbers and text
// are spelled, so a JSON file that is written again with 4.0 for 4 buys nothing. likeness also ignores the
// signatures on URLs.
func ContentNames(kind string, input map[string]jsontext.Value) (content, likeness string) {
	for name, value := range input {
		if value.Kind() == 'n' {
			delete(input, name)
		} else if value.Kind() == '"' && !plainAndTidy(value) {
			text, _ := jsontext.AppendUnquote(nil, value) // it has been checked
			input[name], _ = jsontext.AppendQuote(nil, Tidy(string(text)))
		}
	}
	text, _ := json.Marshal(input, json.Deterministic(true), jsontext.CanonicalizeRawFloats(true))
	content = ShortHash(kind, text)
	if !bytes.Contains(text, []byte("?")) {
		return content, content
	}
	if bytes.Contains(text, []byte("sig=")) {
		text = azureSignature.ReplaceAll(text, nil)
	}
	return content, ShortHash(kind, signature.ReplaceAll(text, nil))
}

// plainAndTidy reports whether a JSON string is ASCII with no escape and no space at its ends, as most are.
func plainAndTidy(quoted []byte) bool {
	return quoted[1] != ' ' && quoted[len(quoted)-2] != ' ' && !slices.ContainsFunc(quoted, func(b byte) bool { return b > '~' || b == '\\' })
}
