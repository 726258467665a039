package media

import (
	"crypto/sha256"
	"encoding/hex"
	"io"
)

// A File is content that may be uploaded.
type File struct {
	SHA256 string
	Size   int64
}

// Examine reads a file, and refuses one that may not be uploaded.
func Examine(content io.ReaderAt, size int64) (File, error) {
	if err := CheckSize(size); err != nil {
		return File{}, err
	}
	head, err := io.ReadAll(io.NewSectionReader(content, 0, HeadBytes))
	if err != nil {
		return File{}, err
	}
	if _, err := TypeOf(head); err != nil {
		return File{}, err
	}
	sum := sha256.New()
	size, err = io.Copy(sum, io.NewSectionReader(content, 0, size))
	return File{hex.EncodeToString(sum.Sum(nil)), size}, err
}
