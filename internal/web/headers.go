package web

import (
	"bytes"
	"errors"
	"fmt"
	"net/http"

	"github.com/sumeq/sumeq/internal/ops"
)

const (
	// maxHeaderBytes leaves room for the cookies of a login proxy in front of the dashboard.
	maxHeaderBytes = 32 << 10
	// maxHeaders is several times what a browser sends. Bytes alone are no bound on
	// memory: 32 KiB of tiny headers takes 400 KB, before any token is checked.
	maxHeaders = 100
)

var errTooManyHeaders = errors.New("too many headers")

// A headerCounter counts the lines that a connection reads until a request's headers have ended.
type headerCounter struct {
	ended bool
	lines int
}

// Read stops net/http, which then answers 400, when it asks for more of a request that has too many headers.
func (c *conn) Read(p []byte) (int, error) {
	if c.headers.ended {
		return c.Conn.Read(p)
	}
	if c.headers.lines > 1+maxHeaders { // the first line is the method and path
		return 0, errTooManyHeaders
	}
	n, err := c.Conn.Read(p)
	c.headers.lines += bytes.Count(p[:n], []byte("\n"))
	return n, err
}

// checkHeaders refuses too many headers that ended within one Read.
func checkHeaders(r *http.Request) *ops.Problem {
	if len(r.Header) > maxHeaders {
		return ops.NewProblem(http.StatusRequestHeaderFieldsTooLarge, fmt.Sprintf("the call has more than %d headers", maxHeaders))
	}
	return nil
}
