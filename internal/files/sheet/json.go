package sheet

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/sumeq/sumeq/internal/validate"
)

// readJSON reads objects that follow one another, or stand in an array. Their keys are read as a table's columns are.
func (r *reader) readJSON(text io.Reader) error {
	t := &tape{Reader: text}
	// Duplicate names are refused row by row, with the row's number.
	dec := jsontext.NewDecoder(t, jsontext.AllowDuplicateNames(true))
	line, objects := 1, objectReader{reader: r, told: map[string]bool{}}
	lineAt := func(offset int64) int {
		line += bytes.Count(t.cut(max(offset, t.start)), []byte("\n"))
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
		if err != nil {
			lineAt(dec.InputOffset()) // the row that broke began after the last good one
			began := lineAt(t.start + int64(t.kept.Len()-len(bytes.TrimLeft(t.kept.Bytes(), " \t\n,"))))
			if e, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
				r.fail(began, fmt.Errorf("not valid JSON, at line %d: %w", lineAt(e.ByteOffset), e.Err))
			} else if errors.Is(err, errLongRow) {
				r.fail(began, errLongRow)
			} else if !errors.Is(err, io.EOF) {
				return cmp.Or(errors.Unwrap(err), err)
			}
			return nil
		}
		if value == nil {
			continue
		}
		number := lineAt(dec.InputOffset() - int64(len(value)))
		lineAt(dec.InputOffset())
		if dec.StackDepth() > 0 { // an array may be all on one line
			number, item = item, item+1
		}
		if err := objects.add(number, value); err != nil {
			return err
		}
	}
	return nil
}

// An objectReader turns objects into rows. Most have the keys of the one before, and so its layout.
type objectReader struct {
	*reader
	dec    jsontext.Decoder
	layout layout
	faults []error
	// told has the faults that have been named, since the same keys have the same faults in every row.
	told map[string]bool
}

func (o *objectReader) add(number int, object jsontext.Value) error {
	if object.Kind() != '{' {
		o.fail(number, errors.New(`must be an object such as {"prompt":"a red kite"}`))
		return nil
	}
	keys, cells := o.members(object)
	if o.skips(number, keys, cells) {
		return nil
	}
	if !slices.Equal(keys, o.layout.headers) || o.layout.sources == nil {
		o.layout, o.faults = o.layoutOf(keys)
	}
	for _, fault := range o.faults {
		if column, _, _ := strings.Cut(fault.Error(), ";"); !o.told[column] {
			o.told[column] = true
			o.fail(number, fault)
		}
	}
	if len(o.faults) > 0 {
		return nil
	}
	return o.addRow(number, o.layout, cells)
}

// members splits an object that has been read once, and so cannot fail.
func (o *objectReader) members(object jsontext.Value) (keys []string, cells []cell) {
	o.dec.Reset(bytes.NewBuffer(object), jsontext.AllowDuplicateNames(true))
	for _, _ = o.dec.ReadToken(); o.dec.PeekKind() == '"'; {
		key, _ := o.dec.ReadToken()
		keys = append(keys, validate.Tidy(key.String()))
		value, _ := o.dec.ReadValue()
		cells = append(cells, jsonCell(value))
	}
	return keys, cells
}

func jsonCell(value jsontext.Value) cell {
	c := cell{text: string(value), typed: value}
	switch value.Kind() {
	case 'n':
		return cell{}
	case '"':
		c.text = validate.Tidy(c.exact())
	default:
	}
	return c
}
