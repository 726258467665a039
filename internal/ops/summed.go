package ops

import (
	"encoding/hex"
	"errors"
	"hash"
	"io"
	"sync"
)

// A summedReader passes on a known number of bytes, and sums them. It gives the last of them only if atEnd agrees.
type summedReader struct {
	// mu is for net/http, which may still be reading a body when its call has returned.
	mu    sync.Mutex
	from  io.Reader
	left  int64
	sum   hash.Hash
	atEnd func(sum string) error
	err   error
}

func (r *summedReader) Read(p []byte) (int, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.err != nil {
		return 0, r.err
	} else if r.left == 0 {
		return 0, io.EOF
	}
	n, err := r.from.Read(p[:min(int64(len(p)), r.left)])
	r.sum.Write(p[:n])
	switch r.left -= int64(n); {
	case r.left == 0:
		r.err = r.atEnd(hex.EncodeToString(r.sum.Sum(nil)))
	case errors.Is(err, io.EOF):
		r.err = invalid("file", "is shorter than it was said to be")
	default:
		r.err = err
	}
	if r.err != nil {
		return 0, r.err
	}
	return n, nil
}

// end stops all reading. It returns the sum so far, and the error that a read has met, if any.
func (r *summedReader) end() (sum string, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	err, r.err = r.err, io.ErrClosedPipe
	return hex.EncodeToString(r.sum.Sum(nil)), err
}
