package sheet

import (
	"bytes"
	"errors"
	"fmt"
	"io"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/sumeq/sumeq/internal/validate"
)

// readJSON reads requests that follow one another, or stand in an array.
func (r *reader) readJSON(data []byte) {
	// Duplicate names are refused row by row, with the row's number.
	dec := jsontext.NewDecoder(bytes.NewBuffer(data), jsontext.AllowDuplicateNames(true))
	line, counted := 1, 0
	lineAt := func(offset int) int {
		offset = max(counted, min(offset, len(data)))
		line, counted = line+bytes.Count(data[counted:offset], []byte("\n")), offset
		return line
	}
	for item := 1; !r.givenUp(); {
		var value jsontext.Value
		var err error
		if kind := dec.PeekKind(); kind == ']' || (kind == '[' && dec.StackDepth() == 0) {
			_, err = dec.ReadToken()
		} else {
			value, err = dec.ReadValue()
		}
		if e, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
			// The request that broke began after the last good one.
			rest := data[dec.InputOffset():]
			began := lineAt(len(data) - len(bytes.TrimLeft(rest, " \t\r\n,")))
			r.errs = append(r.errs, fmt.Errorf("row %d: not valid JSON, at line %d: %w", began, lineAt(int(e.ByteOffset)), e.Err))
		} else if err != nil && !errors.Is(err, io.EOF) {
			r.fail(line, err)
		}
		if err != nil {
			return
		}
		if value == nil {
			continue
		}
		number := lineAt(int(dec.InputOffset()) - len(value))
		if dec.StackDepth() > 0 { // an array may be all on one line
			number, item = item, item+1
		}
		if req, err := validate.Parse(value); err != nil {
			r.fail(number, err)
		} else {
			r.add(number, req)
		}
	}
}
