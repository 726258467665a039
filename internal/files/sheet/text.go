package sheet

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/sumeq/sumeq/internal/validate"
)

const (
	maxFileBytes = 1 << 30
	// maxRowBytes leaves room for the quotes that a table doubles.
	maxRowBytes = 2 * validate.MaxRequestBytes
)

// A boundedFile fails once it has given maxFileBytes.
type boundedFile struct {
	io.Reader
	given int
}

func (f *boundedFile) Read(p []byte) (int, error) {
	n, err := f.Reader.Read(p)
	f.given += n
	if f.given > maxFileBytes {
		return 0, errors.New("the file is larger than 1 GiB: split it")
	}
	return n, err
}

// asText decodes a file by its byte order mark, or as UTF-8, and ends every line with a bare newline.
func asText(file io.Reader) io.Reader {
	return transform.NewReader(file, transform.Chain(unicode.BOMOverride(transform.Nop), &plainLines{}))
}

// plainLines is the transformer that unifies line ends, and fails at a damaged character.
type plainLines struct {
	transform.NopResetter
	ended   int
	afterCR bool
}

func (t *plainLines) Transform(dst, src []byte, atEOF bool) (nDst, nSrc int, err error) {
	for nSrc < len(src) {
		char, size := utf8.DecodeRune(src[nSrc:])
		switch {
		case !atEOF && !utf8.FullRune(src[nSrc:]):
			return nDst, nSrc, transform.ErrShortSrc
		case char == utf8.RuneError || char == 0: // U+FFFD also stands where an earlier program lost a character
			return nDst, nSrc, fmt.Errorf(`line %d is not UTF-8, or has a damaged character: save it as "CSV UTF-8"`, t.ended+1)
		case nDst+size > len(dst):
			return nDst, nSrc, transform.ErrShortDst
		case char == '\r' || (char == '\n' && !t.afterCR):
			dst[nDst], nDst, t.ended = '\n', nDst+1, t.ended+1
		case char != '\n':
			nDst += copy(dst[nDst:], src[nSrc:nSrc+size])
		}
		nSrc, t.afterCR = nSrc+size, char == '\r'
	}
	return nDst, nSrc, nil
}

var errLongRow = fmt.Errorf("it is longer than %d MiB: look for a quote that is not closed, and pass media by URL", maxRowBytes>>20)

// A tape keeps what a parser has read of the present row, and stops the parser if that grows too long.
type tape struct {
	io.Reader
	kept bytes.Buffer
	// start is the offset in the text at which kept begins.
	start int64
}

func (t *tape) Read(p []byte) (int, error) {
	if t.kept.Len() > maxRowBytes {
		return 0, errLongRow
	}
	n, err := t.Reader.Read(p)
	t.kept.Write(p[:n])
	return n, err
}

// cut returns the text from the last cut up to an offset. It is valid until the next Read.
func (t *tape) cut(offset int64) []byte {
	text := t.kept.Next(int(offset - t.start))
	t.start += int64(len(text))
	return text
}
