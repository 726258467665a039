package web

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"

	"github.com/sumeq/sumeq/internal/ops"
	"github.com/sumeq/sumeq/internal/web/console"
	"github.com/sumeq/sumeq/internal/web/dashboard"
	"github.com/sumeq/sumeq/internal/web/link"
	"github.com/sumeq/sumeq/request"
)

// maxPageSize is ten times the largest page that the dashboard offers. asynqmon itself would load a whole queue.
const maxPageSize = 1000

// routePages adds the routes for people. The sign-in page and its style need no token.
func (s *Server) routePages(mux *http.ServeMux) {
	mux.Handle("GET /{$}", withoutBody(infallible(http.RedirectHandler(link.Console, http.StatusFound))))
	mux.Handle("GET "+link.Console+"static/", withoutBody(infallible(console.Static())))
	mux.Handle("GET "+link.SignIn, withoutBody(s.showSignIn))
	mux.Handle("POST "+link.SignIn, sameOrigin(s.signIn))
	mux.Handle("POST "+link.Console+"sign-out", sameOrigin(withoutBody(signOut)))
	mux.Handle(link.Console, s.guard(ops.AnyToken, s.console()))
	mux.Handle(dashboard.Path, s.guard(ops.Operate, s.dashboard()))
}

func isPage(r *http.Request) bool { return isPagePath(r.URL.Path) }

func isPagePath(path string) bool {
	return strings.HasPrefix(path, link.Console) || strings.HasPrefix(path, dashboard.Path)
}

// wantsHTML is false for the API, and for the calls of the dashboard's script.
func wantsHTML(r *http.Request) bool {
	return strings.HasPrefix(r.URL.Path, link.Console) || (isPage(r) && isNavigation(r))
}

func isNavigation(r *http.Request) bool { return strings.Contains(r.Header.Get("Accept"), "text/html") }

// asPages puts pages for people under the same limits as the API.
func (s *Server) asPages(pages http.Handler, loadOf func(*http.Request) ops.Load) handler {
	return withBody(s.limits.singleBodies, maxOtherBytes, func(w http.ResponseWriter, r *http.Request, body []byte) error {
		r = r.Clone(r.Context())
		r.Body = io.NopCloser(bytes.NewReader(body))
		return s.counted(loadOf(r), infallible(pages))(w, r)
	})
}

func (s *Server) console() handler {
	return s.asPages(console.New(console.Config{Service: s.Service, Visitor: visitorOf, Log: s.Log}), console.LoadOf)
}

func (s *Server) dashboard() handler {
	pages := s.asPages(dashboard.New(s.Service, visitorOf), func(*http.Request) ops.Load { return ops.Report })
	return func(w http.ResponseWriter, r *http.Request) error {
		if size, err := strconv.Atoi(r.URL.Query().Get("size")); err == nil && (size < 1 || size > maxPageSize) {
			return &request.InvalidError{Field: "size", Reason: fmt.Sprintf("must be from 1 to %d", maxPageSize)}
		}
		return pages(w, r)
	}
}
