package web

import (
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"slices"
	"time"

	"github.com/sumeq/sumeq/internal/base/timing"
	"github.com/sumeq/sumeq/internal/ops"
)

// maxStall is how long a client may send or read nothing. It outlasts several TCP retransmissions.
var maxStall = timing.Linked().Of(10 * time.Second)

const (
	// minBytesPerSecond ends a transfer that trickles. At this rate the largest body takes about two minutes.
	minBytesPerSecond = 256 << 10
	// writeBytes is how much of a reply goes out under one deadline.
	writeBytes = 64 << 10
)

// A pace tracks how far a transfer has fallen behind minBytesPerSecond. Only time spent
// waiting for the client counts, and a fast start earns no credit for a later stall.
type pace struct{ behind time.Duration }

func (p *pace) deadline(now time.Time) time.Time { return now.Add(maxStall - p.behind) }

func (p *pace) moved(bytes int, took time.Duration) {
	p.behind = max(0, p.behind+took-time.Duration(bytes)*time.Second/minBytesPerSecond)
}

// A pacedBody is a request's body that fails with 408 once the client is maxStall behind.
type pacedBody struct {
	body    io.Reader
	control *http.ResponseController
	pace    pace
	// err is kept so that no deadline is set after the body's end, where it would cut a long poll.
	err error
}

func (b *pacedBody) Read(p []byte) (int, error) {
	if b.err != nil {
		return 0, b.err
	}
	start := time.Now()
	_ = b.control.SetReadDeadline(b.pace.deadline(start)) // on a closed connection the read fails too
	n, err := b.body.Read(p)
	b.pace.moved(n, time.Since(start))
	switch {
	case err == nil || errors.Is(err, io.EOF):
		b.err = err
	case errors.Is(err, os.ErrDeadlineExceeded):
		b.err = ops.NewProblem(http.StatusRequestTimeout,
			fmt.Sprintf("the body stalled for %s, or came slower than %d KiB a second", maxStall, minBytesPerSecond>>10))
	default:
		b.err = ops.NewProblem(http.StatusBadRequest, "the body is cut short or its chunks are malformed")
	}
	return n, b.err
}

// A pacedConn is a connection whose writes fail once the client is maxStall behind.
type pacedConn struct {
	net.Conn
	pace pace
}

func (c *pacedConn) Write(p []byte) (written int, err error) {
	for part := range slices.Chunk(p, writeBytes) {
		start := time.Now()
		_ = c.SetWriteDeadline(c.pace.deadline(start)) // on a closed connection the write fails too
		n, err := c.Conn.Write(part)
		c.pace.moved(n, time.Since(start))
		written += n
		if err != nil {
			return written, err
		}
	}
	return written, nil
}

// CloseWrite lets net/http end a reply cleanly while the client is still sending.
func (c *pacedConn) CloseWrite() error {
	if tcp, ok := c.Conn.(*net.TCPConn); ok {
		return tcp.CloseWrite()
	}
	return nil
}
