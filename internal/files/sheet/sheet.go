// Package sheet reads a file of requests, as people really save it: JSON Lines, a JSON array, CSV,
// TSV, a workbook or a plain list. It checks every row, and touches nothing but the file and a temporary one.
//
// Each format gives records of named cells (table.go, json.go, workbook.go). A layout says which
// field each cell fills (layout.go, template.go), and a draft turns them into a request (draft.go, media.go).
// A workbook's cells also have what lies behind their text (worksheet.go, displayed.go).
package sheet

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/sumeq/sumeq/internal/validate"
	"github.com/sumeq/sumeq/request"
)

const (
	// maxErrors is how many bad rows are named before reading stops.
	maxErrors = 50
	// startBytes of a file decide its format and its header.
	startBytes = 1 << 20
)

// Options say how to read a file.
type Options struct {
	Rules validate.Rules
	// Defaults fills the fields that a row leaves empty, and its Input the input fields.
	Defaults request.Request
	// Set lists templates, each as FIELD=TEMPLATE.
	Set []string
	// Ignore lists columns to skip. It may have "*".
	Ignore []string
	// Require lists columns. A row in which one of them is empty is skipped.
	Require []string
	// HeaderRow is the number of a table's header. If it is 0, the header is looked for.
	HeaderRow int
	// Zone is for times that name none. Without it they are refused.
	Zone *time.Location
	// Name is the file's. One that ends in .txt and has no header is a plain list, and with List any file is.
	Name string
	List bool
	// Sheet names a workbook's sheet.
	Sheet string
	// LocalFile returns the reference for a path in a media field, as it was typed. Without it a path is refused.
	LocalFile func(path string) (ref string, err error)
}

// fields is an input object. Its members are Sume's to define.
type fields map[string]jsontext.Value

type reader struct {
	Options
	ctx          context.Context
	defaultInput fields
	templates    []template
	file         *File
	// unnamed lists the rows that have no id.
	unnamed []int
	// incomplete has the numbers of the rows that Require skips.
	incomplete []int
	// misfits has the parts of File.Misfit, by field.
	misfits map[string]error
	errs    []error
}

// Read returns all of a file's rows, or none and an error with a line for each fault. Close the result.
func Read(ctx context.Context, file io.Reader, opts Options) (*File, error) {
	r := &reader{Options: opts, ctx: ctx, file: &File{}, misfits: map[string]error{}}
	if err := r.read(file); err != nil {
		r.file.Close()
		return nil, err
	}
	return r.file, nil
}

func (r *reader) read(file io.Reader) (err error) {
	if len(r.Defaults.Input) > 0 {
		if err := json.Unmarshal(r.Defaults.Input, &r.defaultInput); err != nil {
			return validate.JSONError("input", err)
		}
	}
	r.Require = slices.Clone(r.Require)
	for i, column := range r.Require {
		r.Require[i] = validate.Tidy(column)
	}
	if r.templates, err = parseTemplates(r.Set); err != nil {
		return err
	}
	if err = r.readAnyFormat(bufio.NewReader(&boundedFile{Reader: file})); err == nil {
		err = r.nameRows()
	}
	if len(r.incomplete) > 0 {
		r.file.Notes = append(r.file.Notes, r.skippedNote())
	}
	for _, name := range slices.Sorted(maps.Keys(r.misfits)) {
		r.file.Misfit = errors.Join(r.file.Misfit, r.misfits[name])
	}
	switch {
	case err != nil || r.ctx.Err() != nil:
		return cmp.Or(r.ctx.Err(), err)
	case len(r.file.Rows)+len(r.errs) == 0 && len(r.incomplete) > 0:
		return errors.New("the file has no requests: " + r.skippedNote())
	case len(r.file.Rows)+len(r.errs) == 0:
		return errors.New("the file has no requests")
	case r.givenUp():
		r.errs = append(r.errs[:maxErrors], fmt.Errorf("stopped after %d errors", maxErrors))
	}
	return errors.Join(r.errs...)
}

var (
	startsLikeJSON = regexp.MustCompile(`^\s*(\{\s*["}]|\[\s*[{\]])`)
	noteBeforeJSON = regexp.MustCompile("^\\s*((```|#|//).*\\s+)+(\\{\\s*\"|\\[\\s*\\{)")
)

// readAnyFormat returns an error that makes the whole file unreadable. Those of single rows go to r.errs.
func (r *reader) readAnyFormat(file *bufio.Reader) error {
	switch magic, _ := file.Peek(4); {
	case string(magic) == "PK\x03\x04":
		return r.readWorkbook(file)
	case string(magic) == "\xd0\xcf\x11\xe0":
		return errors.New("this is an .xls workbook, or one with a password: save it as .xlsx with none")
	case r.Sheet != "":
		return errors.New("--sheet: this file is no workbook")
	}
	text := bufio.NewReaderSize(asText(file), startBytes)
	start, err := text.Peek(startBytes)
	switch {
	case err != nil && !errors.Is(err, io.EOF):
		return err
	case len(bytes.TrimSpace(start)) == 0 && errors.Is(err, io.EOF):
		return nil
	case r.HeaderRow > 0 && (r.List || startsLikeJSON.Match(start)):
		return errors.New("--header-row: only a table has a header, and this is JSON or a plain list")
	case r.List:
		return r.readList(text)
	case startsLikeJSON.Match(start):
		return r.readJSON(text)
	case noteBeforeJSON.Match(start):
		return errors.New("the file starts with a comment or a Markdown fence, which JSON cannot have: delete such lines")
	}
	return r.readText(text, start, strings.EqualFold(filepath.Ext(r.Name), ".txt"))
}

func (r *reader) givenUp() bool { return len(r.errs) >= maxErrors || r.ctx.Err() != nil }

func (r *reader) fail(number int, err error) {
	if e, ok := errors.AsType[*request.InvalidError](err); ok {
		r.errs = append(r.errs, fmt.Errorf("row %d, column %s: %s", number, e.Field, e.Reason))
	} else {
		r.errs = append(r.errs, fmt.Errorf("row %d: %w", number, err))
	}
}
