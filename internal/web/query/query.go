// Package query reads the filters in a URL's query. A parameter that is unknown, empty
// or given twice is refused, since passing over it would widen a selection.
package query

import (
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/sumeq/sumeq/internal/base/when"
	"github.com/sumeq/sumeq/internal/store"
	"github.com/sumeq/sumeq/internal/validate"
	"github.com/sumeq/sumeq/request"
)

// readers has, for each parameter, the function that takes its value.
type readers map[string]func(value string) error

// repeatable are the parameters that may be given more than once.
var repeatable = []string{"state", "label"}

func (rs readers) read(values url.Values) error {
	for _, name := range slices.Sorted(maps.Keys(values)) {
		refuse := func(reason string) error {
			return &request.InvalidError{Field: fmt.Sprintf("%.40s", name), Reason: reason}
		}
		switch {
		case rs[name] == nil:
			return refuse("is not one of the parameters " + strings.Join(slices.Sorted(maps.Keys(rs)), ", "))
		case name != "cursor" && slices.Contains(values[name], ""), len(values[name]) > 1 && !slices.Contains(repeatable, name):
			return refuse("needs one value that is not empty")
		}
		for _, value := range values[name] {
			if err := rs[name](value); err != nil {
				return refuse(strings.TrimPrefix(err.Error(), name+": "))
			}
		}
	}
	return nil
}

func (rs readers) withPaging(p *request.Paging) readers {
	rs["cursor"] = text(&p.Cursor)
	rs["limit"] = func(value string) (err error) {
		if p.Limit, err = strconv.Atoi(value); err != nil || p.Limit < 1 {
			p.Limit = -1 // the store says what it may be
		}
		return nil
	}
	return rs
}

func text[T ~string](field *T) func(string) error {
	return func(value string) error { *field = T(value); return nil }
}

func moment(field *time.Time) func(string) error {
	return func(value string) (err error) { *field, err = when.Moment(value, time.Now()); return err }
}

// Requests reads the parameters of a list of requests.
func Requests(values url.Values) (f request.Filter, p request.Paging, err error) {
	err = readers{
		"code": text(&f.Code), "caller": text(&f.Caller), "batch": text(&f.Batch), "kind": text(&f.Kind), "model": text(&f.Model),
		"since": moment(&f.Since), "until": moment(&f.Until),
		"priority": func(value string) error {
			f.Priority = request.Priority(value)
			return validate.CheckPriority("priority", f.Priority)
		},
		"state": func(value string) error {
			for state := range strings.SplitSeq(value, ",") {
				if !slices.Contains(request.States(), request.State(state)) {
					return fmt.Errorf("%.40q is not one of %v", state, request.States())
				}
				f.States = append(f.States, request.State(state))
			}
			return nil
		},
		"label": func(value string) error {
			name, value, found := strings.Cut(value, "=")
			if _, twice := f.Labels[name]; !found || twice {
				return errors.New("must be NAME=VALUE, once for each name")
			} else if f.Labels == nil {
				f.Labels = map[string]string{}
			}
			f.Labels[name] = value
			return nil
		},
	}.withPaging(&p).read(values)
	return f, p, err
}

// Batches reads the parameters of a list of batches.
func Batches(values url.Values) (f request.BatchFilter, p request.Paging, err error) {
	err = readers{"caller": text(&f.Caller), "state": text(&f.State)}.withPaging(&p).read(values)
	if err == nil && len(values["state"]) > 1 {
		err = &request.InvalidError{Field: "state", Reason: "needs one value"}
	}
	return f, p, err
}

// FailedToo reads the parameter of a batch's redrive.
func FailedToo(values url.Values) (failedToo bool, err error) {
	err = readers{"failed": func(value string) (err error) {
		if failedToo, err = strconv.ParseBool(value); err != nil {
			return errors.New("must be true or false")
		}
		return nil
	}}.read(values)
	return failedToo, err
}

// CapRow reads the parameters that name another cap of a batch than the usual one.
func CapRow(values url.Values, usual store.Row) (row store.Row, err error) {
	row = usual
	err = readers{"caller": text(&row.Caller), "owner": func(value string) error {
		if row.ByTeam = value == "team"; !row.ByTeam && value != "operator" {
			return errors.New("must be operator or team")
		}
		return nil
	}}.read(values)
	return row, err
}
