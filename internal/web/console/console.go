// Package console is the pages for people: the fleet, requests, batches, spend and the audit log. They are rendered on
// the server from the templates beside this file.
// A page asks package ops as its visitor, and so shows only what that one may see.
package console

import (
	"context"
	"embed"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/rs/zerolog"

	"github.com/sumeq/sumeq/internal/db"
	"github.com/sumeq/sumeq/internal/ops"
	"github.com/sumeq/sumeq/internal/web/link"
	"github.com/sumeq/sumeq/request"
)

//go:embed templates static
var files embed.FS

// readTimeout ends a page's reads soon enough for the reader to hear that Redis is away.
const readTimeout = 3 * time.Second

// Config is what the console needs.
type Config struct {
	*ops.Service
	// Visitor says who makes a call.
	Visitor func(*http.Request) ops.Principal
	Log     zerolog.Logger
}

type console struct{ Config }

// door runs operations as the visitor.
func (c *console) door(r *http.Request) ops.Session {
	who := c.Visitor(r)
	who.Via = "console"
	return c.As(who)
}

// may reports whether the visitor has a right.
func (c *console) may(r *http.Request, right ops.Right) bool { return c.Visitor(r).Check(right) == nil }

// New returns the console.
func New(cfg Config) http.Handler {
	c := &console{cfg}
	mux := http.NewServeMux()
	mux.Handle("GET /console/{$}", c.reading(c.home))
	mux.Handle("GET /console/requests", c.reading(c.requests))
	mux.Handle("GET /console/requests/{id}", c.reading(c.request))
	mux.Handle("GET /console/batches", c.reading(c.batches))
	mux.Handle("GET /console/batches/{name}", c.reading(c.batch))
	mux.Handle("GET /console/batches/{name}/export.csv", c.downloading(c.export))
	mux.Handle("GET /console/batches/{name}/files.zip", c.downloading(c.zipBatch))
	mux.Handle("POST /console/batches/{name}/files.zip", c.downloading(c.zipTicked))
	mux.Handle("GET /console/spend", c.reading(c.spend))
	mux.Handle("GET /console/spend/export.csv", c.downloading(c.exportSpend))
	mux.Handle("GET /console/audit", c.reading(c.audit))
	mux.Handle("GET /console/actions/{verb}", c.reading(c.ask))
	mux.Handle("POST /console/questions/{verb}", c.reading(c.ask)) // for a form that is too long for an address
	mux.Handle("POST /console/questions/correct", c.reading(c.askCorrection))
	mux.Handle("POST /console/actions/{verb}", c.showing(c.act))
	mux.Handle("GET /console/", c.showing(noSuchPage))
	return mux
}

func noSuchPage(*http.Request) (page, error) {
	return page{}, fmt.Errorf("this page: %w", request.ErrNotFound)
}

// LoadOf says what a call takes of a worker, so that searches and downloads cannot keep the other pages waiting.
func LoadOf(r *http.Request) ops.Load {
	switch query := r.URL.Query(); {
	case strings.HasSuffix(r.URL.EscapedPath(), "/export.csv"), strings.HasSuffix(r.URL.EscapedPath(), "/files.zip"):
		return ops.Download
	case query.Get("q") != "", query.Has("further"):
		return ops.Scan
	}
	return ops.Report
}

type pageHandler func(*http.Request) (page, error)

// reading is showing for a handler that changes nothing. After readTimeout it says that Redis is away.
func (c *console) reading(handle pageHandler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		away, _ := errorPage(db.Unavailable(context.DeadlineExceeded)).html(r, c.Visitor(r)) // a message always renders
		// These are for that message. A page that comes in time sets its own.
		setHeaders(w, nil)
		http.TimeoutHandler(c.showing(handle), readTimeout, away).ServeHTTP(w, r)
	}
}

func (c *console) showing(handle pageHandler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		switch p, err := handle(r); {
		case err != nil:
			ShowError(w, r, c.Visitor(r), err)
		case p.redirect != "":
			link.SeeOther(w, p.redirect)
		default:
			p.media = append(p.media, c.SumeURL)
			show(w, r, c.Visitor(r), p)
		}
	}
}
