package web

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/sumeq/sumeq/internal/files/media"
	"github.com/sumeq/sumeq/internal/ops"
	"github.com/sumeq/sumeq/internal/ops/wire"
)

const (
	// smallBodyBytes is read without waiting for room, so an ordinary enqueue never queues
	// behind large ones, and a client that sends only headers holds no room.
	smallBodyBytes = 8 << 10
	// maxOtherBytes bounds the body of a call that is not an enqueue. The largest is a dashboard's list of task ids.
	maxOtherBytes = 1 << 20
	// maxDiscardBytes is how much of a refused file is still read. It is more than a photo has.
	maxDiscardBytes = 32 << 20
	// linger lets a body in flight arrive before its connection closes. Closing
	// on unread data resets the connection, which can destroy the reply.
	linger = 500 * time.Millisecond
)

// openBody returns the request's body, with deadlines and cut off at limit.
func openBody(w http.ResponseWriter, r *http.Request, limit int64) (io.Reader, error) {
	switch {
	case r.ContentLength > limit:
		return nil, &http.MaxBytesError{Limit: limit}
	case r.ContentLength == 0:
		return http.NoBody, nil
	}
	return http.MaxBytesReader(w, io.NopCloser(&pacedBody{body: r.Body, control: http.NewResponseController(w)}), limit), nil
}

// A bodyHandler is a handler that is given the request's whole body.
type bodyHandler func(w http.ResponseWriter, r *http.Request, body []byte) error

// withBody reads a body of at most that many bytes, and counts it against a limit until next returns.
func withBody(bodies *limit, most int64, next bodyHandler) handler {
	return func(w http.ResponseWriter, r *http.Request) error {
		from, err := openBody(w, r, most)
		if err != nil {
			return err
		}
		start, err := io.ReadAll(io.LimitReader(from, smallBodyBytes+1))
		if err != nil {
			return err
		}
		if len(start) <= smallBodyBytes {
			return next(w, r, start)
		}

		room, held := bodies.of(r), r.ContentLength
		if held < 0 {
			held = most // a chunked body counts as the largest until it has ended
		}
		if err := room.take(r.Context(), held); err != nil {
			// Many clients read no reply until they have sent the whole body.
			_, _ = io.Copy(io.Discard, from)
			return err
		}
		defer func() { room.release(held) }()
		body, err := readAll(io.MultiReader(bytes.NewReader(start), from), r.ContentLength)
		if err != nil {
			return err
		}
		room.release(held - int64(len(body)))
		held = int64(len(body))
		return next(w, r, body)
	}
}

// withStream lets next read the body as it comes, from file.
func withStream(file *wire.Stream, most int64, next handler) handler {
	return func(w http.ResponseWriter, r *http.Request) error {
		if r.ContentLength < 0 {
			hangUp(w)
			return ops.NewProblem(http.StatusLengthRequired, "a file needs its Content-Length, since Sume must be told its size first")
		}
		from, err := openBody(w, r, most)
		if err != nil {
			return ops.NewProblem(http.StatusRequestEntityTooLarge, fmt.Sprintf("the file %v", media.CheckSize(r.ContentLength)))
		}
		*file = wire.Stream{Size: r.ContentLength, Open: func() io.Reader { return from }}
		if err = next(w, r); err != nil {
			_, _ = io.CopyN(io.Discard, from, maxDiscardBytes) // many clients read no reply until they have sent the whole body
		}
		return err
	}
}

// readAll is io.ReadAll, without its copying when the length is known.
func readAll(from io.Reader, length int64) ([]byte, error) {
	if length < 0 {
		return io.ReadAll(from)
	}
	body := make([]byte, length)
	_, err := io.ReadFull(from, body)
	return body, err
}

// withoutBody discards any body before it calls next, so that a stall gets 408 here too.
func withoutBody(next handler) handler {
	return func(w http.ResponseWriter, r *http.Request) error {
		from, err := openBody(w, r, maxOtherBytes)
		if err != nil {
			return err
		}
		if _, err := io.Copy(io.Discard, from); err != nil {
			return err
		}
		return next(w, r)
	}
}

// hangUp closes the connection after the reply, without waiting for the rest of the body.
func hangUp(w http.ResponseWriter) {
	w.Header().Set("Connection", "close")
	_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(linger)) // it may be closed already
}
