package web

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"strconv"

	"github.com/sumeq/sumeq/internal/web/dashboard"
	"github.com/sumeq/sumeq/request"
)

// maxPageSize is ten times the largest page that the dashboard offers. asynqmon itself would load a whole queue.
const maxPageSize = 1000

// dashboard puts the dashboard under the same limits as the API.
func (s *Server) dashboard() handler {
	pages := s.asReport(infallible(dashboard.New(s.Redis, s.Fleet.Store)))
	return withBody(s.limits.singleBodies, maxOtherBytes, func(w http.ResponseWriter, r *http.Request, body []byte) error {
		if size, err := strconv.Atoi(r.URL.Query().Get("size")); err == nil && (size < 1 || size > maxPageSize) {
			return &request.InvalidError{Field: "size", Reason: fmt.Sprintf("must be from 1 to %d", maxPageSize)}
		}
		r = r.Clone(r.Context())
		r.Body = io.NopCloser(bytes.NewReader(body))
		return pages(w, r)
	})
}
