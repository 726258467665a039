// Package wire puts an operation's input into an HTTP call, and takes it out again. The input is a struct:
//
//   - A field tagged `path:"NAME"` is that wildcard of the route.
//   - A field tagged `query:"NAME"` is that parameter. A list repeats it, and with `split:","` may also use commas.
//   - The field Body is the JSON body, unless it is a Stream.
//
// A parameter that is unknown, empty or given twice is refused, since passing over it would widen a selection.
package wire

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/sumeq/sumeq/internal/base/when"
	"github.com/sumeq/sumeq/internal/validate"
	"github.com/sumeq/sumeq/request"
)

// Lenient passes on what a caller or Sume wrote, even where it is not strict JSON.
var Lenient = json.JoinOptions(jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true))

// A Parser is a body that reads itself.
type Parser interface{ Parse(body []byte) error }

// A Stream is a body that is passed on as it comes.
type Stream struct {
	Size int64
	// Open gives the content. A worker's can be read only once.
	Open func() io.Reader
}

// StreamIn returns the body of the input that in points to, or nil if that is no Stream.
func StreamIn(in any) *Stream {
	v := reflect.ValueOf(in).Elem()
	if BodyOf(v.Type()) != reflect.TypeFor[Stream]() {
		return nil
	}
	return v.FieldByName("Body").Addr().Interface().(*Stream)
}

// A Param is a field that travels in the URL.
type Param struct {
	// In is "path" or "query".
	In, Name string
	reflect.StructField
}

// Params lists the fields of an input that travel in the URL.
func Params(input reflect.Type) (params []Param) {
	for _, field := range reflect.VisibleFields(input) {
		for _, in := range []string{"path", "query"} {
			if name := field.Tag.Get(in); name != "" {
				params = append(params, Param{in, name, field})
			}
		}
	}
	return params
}

// BodyOf returns the type of an input's body, or nil if it has none.
func BodyOf(input reflect.Type) reflect.Type {
	field, _ := input.FieldByName("Body")
	return field.Type
}

// Read fills the input that in points to from a call.
func Read(r *http.Request, body []byte, in any) error {
	v := reflect.ValueOf(in).Elem()
	for _, p := range Params(v.Type()) {
		if p.In == "path" {
			_ = set(v.FieldByIndex(p.Index), r.PathValue(p.Name)) // any text is a string, or a number that the operation refuses
		}
	}
	if err := ReadQuery(r.URL.Query(), in); err != nil || BodyOf(v.Type()) == nil || StreamIn(in) != nil {
		return err
	}
	target := v.FieldByName("Body").Addr().Interface()
	if parser, parses := target.(Parser); parses {
		return parser.Parse(body)
	} else if err := json.Unmarshal(body, target, json.RejectUnknownMembers(true)); err != nil {
		return validate.JSONError("", err)
	}
	return nil
}

// ReadQuery fills the fields of an input that travel in the query.
func ReadQuery(values url.Values, in any) error {
	v, params := reflect.ValueOf(in).Elem(), map[string]Param{}
	for _, p := range Params(v.Type()) {
		if p.In == "query" {
			params[p.Name] = p
		}
	}
	for _, name := range slices.Sorted(maps.Keys(values)) {
		var err error
		if p, known := params[name]; known {
			err = p.read(v.FieldByIndex(p.Index), values[name])
		} else {
			err = errors.New("is not one of the parameters: " + cmp.Or(strings.Join(slices.Sorted(maps.Keys(params)), ", "), "there are none"))
		}
		if err != nil {
			return &request.InvalidError{Field: fmt.Sprintf("%.40s", name), Reason: err.Error()}
		}
	}
	return nil
}

func (p Param) read(field reflect.Value, texts []string) error {
	repeats := field.Kind() == reflect.Slice || field.Kind() == reflect.Map
	if (p.Name != "cursor" && slices.Contains(texts, "")) || (len(texts) > 1 && !repeats) {
		return errors.New("needs one value that is not empty")
	}
	if comma := p.Tag.Get("split"); comma != "" {
		texts = strings.Split(strings.Join(texts, comma), comma)
	}
	for _, text := range texts {
		if err := set(field, text); err != nil {
			return err
		}
	}
	return nil
}

func set(field reflect.Value, text string) (err error) {
	switch target := field.Addr().Interface().(type) {
	case *time.Time:
		*target, err = when.Moment(text, time.Now())
	case *time.Duration:
		if _, notSeconds := strconv.Atoi(text); notSeconds == nil {
			text += "s"
		}
		*target, err = when.Duration(text)
	case *bool:
		if *target, err = strconv.ParseBool(text); err != nil {
			err = errors.New("must be true or false")
		}
	case *int:
		if *target, err = strconv.Atoi(text); err != nil || *target == 0 {
			*target, err = -1, nil // the operation says what it may be
		}
	case *map[string]string:
		name, value, found := strings.Cut(text, "=")
		if _, twice := (*target)[name]; !found || twice {
			return errors.New("must be NAME=VALUE, once for each name")
		} else if *target == nil {
			*target = map[string]string{}
		}
		(*target)[name] = value
	default:
		if field.Kind() == reflect.Slice {
			field.Set(reflect.Append(field, reflect.ValueOf(text).Convert(field.Type().Elem())))
		} else {
			field.SetString(text)
		}
	}
	return err
}

// Write returns the call for a route and the input that in points to. target is a path with its query.
func Write(route string, in any) (method, target string, body []byte, err error) {
	v, query := reflect.ValueOf(in).Elem(), url.Values{}
	method, target, _ = strings.Cut(route, " ")
	for _, p := range Params(v.Type()) {
		switch field := v.FieldByIndex(p.Index); {
		case p.In == "path" && slices.Contains([]string{"", ".", "..", "/"}, field.String()): // nothing has such a name
			return "", "", nil, fmt.Errorf("%s %q: %w", p.Name, field.String(), request.ErrNotFound)
		case p.In == "path":
			target = strings.Replace(target, "{"+p.Name+"}", url.PathEscape(fmt.Sprint(field)), 1)
		case !field.IsZero():
			if query[p.Name], err = textsOf(field); err != nil {
				return "", "", nil, &request.InvalidError{Field: p.Name, Reason: err.Error()}
			}
		}
	}
	if text := query.Encode(); text != "" {
		target += "?" + text
	}
	if BodyOf(v.Type()) != nil && StreamIn(in) == nil {
		if body, err = json.Marshal(v.FieldByName("Body").Interface()); err != nil {
			return "", "", nil, validate.JSONError("", err)
		}
	}
	return method, target, body, nil
}

func textsOf(field reflect.Value) (texts []string, _ error) {
	switch value := field.Interface().(type) {
	case time.Time:
		return []string{value.UTC().Format(time.RFC3339Nano)}, nil
	case map[string]string:
		for _, name := range slices.Sorted(maps.Keys(value)) {
			if strings.Contains(name, "=") {
				return nil, errors.New("a name with = in it cannot be selected over HTTP")
			}
			texts = append(texts, name+"="+value[name])
		}
		return texts, nil
	}
	if field.Kind() != reflect.Slice {
		return []string{fmt.Sprint(field.Interface())}, nil
	}
	for _, item := range field.Seq2() {
		texts = append(texts, item.String())
	}
	return texts, nil
}
