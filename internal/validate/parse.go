package validate

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/sumeq/sumeq/internal/base/redact"
	"github.com/sumeq/sumeq/request"
)

// Parse reads one request from JSON. It checks the shape only; Rules.Check does the rest.
func Parse(data []byte) (request.Request, error) {
	var r request.Request
	if len(data) > MaxRequestBytes {
		return r, invalid("request", "is larger than %d MiB", MaxRequestBytes>>20)
	}
	if err := json.Unmarshal(data, &r, json.RejectUnknownMembers(true)); err != nil {
		return r, JSONError("", err)
	}
	return r, nil
}

// JSONError turns a decoder's error into one that names the field, below root.
func JSONError(root string, err error) error {
	field := func(p jsontext.Pointer) string {
		path := strings.Join(append([]string{root}, slices.Collect(p.Tokens())...), ".")
		return redact.Text(cmp.Or(strings.TrimPrefix(path, "."), "request"), 100)
	}
	if e, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		if errors.Is(err, jsontext.ErrDuplicateName) {
			return invalid(field(e.JSONPointer), "appears twice")
		}
		return invalid(field(e.JSONPointer), "is not valid JSON at byte %d: %v", e.ByteOffset, e.Err)
	}
	e, ok := errors.AsType[*json.SemanticError](err)
	switch {
	case !ok:
		return invalid(field(""), "is not valid JSON: %v", err)
	case errors.Is(err, json.ErrUnknownName):
		return invalid(field(e.JSONPointer), "is not a known field; Sume's own fields go inside input")
	case e.GoType == reflect.TypeFor[time.Time]():
		return invalid(field(e.JSONPointer), "must be a time with its zone, such as 2027-03-01T09:00:00Z")
	case e.GoType != nil && e.GoType.Kind() == reflect.String:
		return invalid(field(e.JSONPointer), "must be a string")
	case e.GoType != nil && e.GoType.Kind() == reflect.Slice:
		return invalid(field(e.JSONPointer), "must be an array")
	}
	return invalid(field(e.JSONPointer), "must be an object")
}

func invalid(field, format string, args ...any) error {
	return &request.InvalidError{Field: field, Reason: fmt.Sprintf(format, args...)}
}
