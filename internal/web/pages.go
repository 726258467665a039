package web

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"strconv"

	"github.com/sumeq/sumeq/internal/ops"
	"github.com/sumeq/sumeq/internal/web/console"
	"github.com/sumeq/sumeq/internal/web/dashboard"
	"github.com/sumeq/sumeq/request"
)

// maxPageSize is ten times the largest page that the dashboard offers. asynqmon itself would load a whole queue.
const maxPageSize = 1000

// asPages puts pages for people under the same limits as the API.
func (s *Server) asPages(pages http.Handler) handler {
	limited := s.counted(ops.Report, infallible(pages))
	return withBody(s.limits.singleBodies, maxOtherBytes, func(w http.ResponseWriter, r *http.Request, body []byte) error {
		r = r.Clone(r.Context())
		r.Body = io.NopCloser(bytes.NewReader(body))
		return limited(w, r)
	})
}

func (s *Server) console() handler {
	return s.asPages(console.New(console.Config{
		Service: s.Service, Visitor: visitorOf, Log: s.Log,
	}))
}

func (s *Server) dashboard() handler {
	pages := s.asPages(dashboard.New(s.Service, visitorOf))
	return func(w http.ResponseWriter, r *http.Request) error {
		if size, err := strconv.Atoi(r.URL.Query().Get("size")); err == nil && (size < 1 || size > maxPageSize) {
			return &request.InvalidError{Field: "size", Reason: fmt.Sprintf("must be from 1 to %d", maxPageSize)}
		}
		return pages(w, r)
	}
}
