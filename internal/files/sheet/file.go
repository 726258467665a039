package sheet

import (
	"bufio"
	"fmt"
	"os"

	"github.com/sumeq/sumeq/internal/validate"
	"github.com/sumeq/sumeq/request"
)

// keptInMemory is how many bytes of inputs stay in memory. The rest go to a temporary file.
const keptInMemory = 32 << 20

// A File is the checked rows of a file.
type File struct {
	Rows []*Row
	// Skipped lists the columns that are named after a field, and were skipped all the same by Ignore's "*".
	Skipped []string
	// Notes names the rows that were skipped.
	Notes []string
	// Misfit names the fields that Sume takes only for the other kind, such as an image's duration.
	// It is nil if there are none.
	Misfit error

	inMemory int
	spool    *os.File
	writer   *bufio.Writer
	spooled  int64
}

// A Row is a checked request and its place in the file.
// Its Input may be elsewhere: File.Request gives the whole request.
type Row struct {
	request.Request
	// Number is the row as a spreadsheet counts it, the line of JSON Lines, or the place in a JSON array.
	Number int
	// Content names its kind and input. A row with no id of its own is named after that, and has Copy, counted from 1.
	Content string
	Copy    int
	// Likeness is like Content, but the same again after the signatures on its URLs have been renewed.
	Likeness string
	// Take is set on a copy of a row that stands for a later take of it. Its Input is still the row's.
	Take int
	// NamesPriority is false if its Priority is only the default.
	NamesPriority bool
	// InputBytes is the size of its input, which lies at offset in the temporary file unless Input has it.
	InputBytes int
	offset     int64
}

func (f *File) add(row Row) (err error) {
	row.InputBytes = len(row.Input)
	if f.inMemory+row.InputBytes <= keptInMemory {
		f.inMemory += row.InputBytes
	} else if err := f.spoolInput(&row); err != nil {
		return fmt.Errorf("a file this large needs room in the temporary folder, which TMPDIR can name: %w", err)
	}
	f.Rows = append(f.Rows, &row)
	return nil
}

func (f *File) spoolInput(row *Row) (err error) {
	if f.spool == nil {
		if f.spool, err = os.CreateTemp("", "sumeq-rows"); err != nil {
			return err
		}
		_ = os.Remove(f.spool.Name()) // where an open file can be removed, even a kill leaves nothing behind
		f.writer = bufio.NewWriterSize(f.spool, 1<<20)
	}
	_, err = f.writer.Write(row.Input)
	row.Input, row.offset, f.spooled = nil, f.spooled, f.spooled+int64(row.InputBytes)
	return err
}

// Request returns a row's request with its input.
func (f *File) Request(row *Row) (request.Request, error) {
	r := row.Request
	if r.Input == nil {
		r.Input = make([]byte, row.InputBytes)
		if err := f.writer.Flush(); err != nil {
			return r, err
		} else if _, err := f.spool.ReadAt(r.Input, row.offset); err != nil {
			return r, err
		}
	}
	r.Input = validate.TakeInput(r.Input, row.Take)
	return r, nil
}

// Load is Request, with the idempotency key.
func (f *File) Load(row *Row) (validate.Checked, error) {
	r, err := f.Request(row)
	return validate.Checked{Request: r}.Keyed(), err
}

// Close deletes the temporary file.
func (f *File) Close() {
	if f.spool != nil {
		_ = f.spool.Close()
		_ = os.Remove(f.spool.Name())
	}
}

// One makes a file of a single checked request.
func One(c validate.Checked) *File {
	return &File{Rows: []*Row{{Request: c.Request, Number: 1, InputBytes: len(c.Input)}}}
}
