// Package console is the operator's pages: the fleet, its requests and its batches. They are
// rendered on the server from the templates beside this file. It has no authentication of its own.
package console

import (
	"cmp"
	"context"
	"embed"
	"errors"
	"fmt"
	"html/template"
	"io"
	"io/fs"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/rs/zerolog"

	"github.com/sumeq/sumeq/internal/base/redact"
	"github.com/sumeq/sumeq/internal/db"
	"github.com/sumeq/sumeq/internal/files/artifact"
	"github.com/sumeq/sumeq/internal/ops"
	"github.com/sumeq/sumeq/internal/validate"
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
	// Visitor says who makes a call. It must be an operator, since the pages read every caller's work.
	Visitor func(*http.Request) ops.Principal
	Log     zerolog.Logger
}

type console struct {
	Config
	templates map[string]*template.Template
}

// door runs operations as the visitor.
func (c *console) door(r *http.Request) ops.Session {
	who := c.Visitor(r)
	who.Via = "console"
	return c.As(who)
}

// A page is what a handler wants shown.
type page struct {
	// template names a file in templates, which is given the page.
	template string
	Title    string
	// Section is the tab that the page belongs to.
	Section string
	// Live makes the page refresh itself.
	Live bool
	// Search is the text in the search box.
	Search string
	Data   any
	// media lists the addresses of the artifacts that the page shows.
	media []string
	// status is 200 unless it is set.
	status int
	// redirect is a path to go to in place of showing anything.
	redirect string
}

// New returns the console.
func New(cfg Config) http.Handler {
	c := &console{Config: cfg, templates: map[string]*template.Template{}}
	for _, name := range []string{"overview", "requests", "request", "batches", "batch", "question", "message"} {
		c.templates[name] = template.Must(template.New("layout.html").Funcs(functions).ParseFS(files,
			"templates/layout.html", "templates/parts.html", "templates/"+name+".html"))
	}
	static, _ := fs.Sub(files, "static") // the name is valid
	mux := http.NewServeMux()
	mux.Handle("GET /console/{$}", c.reading(c.overview))
	mux.Handle("GET /console/requests", c.reading(c.requests))
	mux.Handle("GET /console/requests/{id}", c.reading(c.request))
	mux.Handle("GET /console/batches", c.reading(c.batches))
	mux.Handle("GET /console/batches/{name}", c.reading(c.batch))
	mux.HandleFunc("GET /console/batches/{name}/export.csv", c.export)
	mux.Handle("GET /console/actions/{verb}", c.reading(c.ask))
	mux.Handle("POST /console/actions/{verb}", c.showing(c.act))
	mux.Handle("GET /console/static/", http.StripPrefix("/console/static/", http.FileServerFS(static)))
	mux.Handle("GET /console/", c.showing(func(*http.Request) (page, error) { return page{}, fmt.Errorf("this page: %w", request.ErrNotFound) }))
	return mux
}

type pageHandler func(*http.Request) (page, error)

// reading is showing for a handler that changes nothing. After readTimeout it says that Redis is away.
func (c *console) reading(handle pageHandler) http.HandlerFunc {
	away, _ := c.html(c.errorPage(db.Unavailable(context.DeadlineExceeded))) // a message always renders
	limited := http.TimeoutHandler(c.showing(handle), readTimeout, away)
	return func(w http.ResponseWriter, r *http.Request) {
		c.setHeaders(w, nil) // for that message; a page that comes in time sets its own
		limited.ServeHTTP(w, r)
	}
}

func (c *console) showing(handle pageHandler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		p, err := handle(r)
		if err != nil {
			p = c.errorPage(err)
			p.Live = p.Live && r.Method == http.MethodGet
		}
		if p.redirect != "" {
			w.Header().Set("Location", p.redirect) // http.Redirect would clean an id's dots out of the path
			w.WriteHeader(http.StatusSeeOther)
			return
		}
		c.render(w, p)
	}
}

// A message is a page with one thing to say.
type message struct {
	Text string
	// Back is the path to go on to.
	Back string
}

func (c *console) errorPage(err error) page {
	p := page{template: "message", status: ops.ProblemOf(err).Status, Data: message{sentence(redact.Message(err.Error())), link.Console}}
	p.Title = http.StatusText(p.status)
	switch {
	case errors.Is(err, request.ErrUnavailable):
		p.Title, p.Live = "Redis cannot be reached", true
	case errors.Is(err, request.ErrInvalid), errors.Is(err, request.ErrState):
		p.Title = "That cannot be done"
	}
	return p
}

func (c *console) render(w http.ResponseWriter, p page) {
	body, err := c.html(p)
	if err != nil {
		http.Error(w, redact.Message(err.Error()), http.StatusInternalServerError)
		return
	}
	c.setHeaders(w, p.media)
	w.WriteHeader(cmp.Or(p.status, http.StatusOK))
	_, _ = io.WriteString(w, body) // the browser has gone
}

func (c *console) html(p page) (string, error) {
	var body strings.Builder
	err := c.templates[p.template].Execute(&body, p)
	return body.String(), err
}

func (c *console) setHeaders(w http.ResponseWriter, media []string) {
	h := w.Header()
	h.Set("Content-Type", "text/html; charset=utf-8")
	h.Set("Content-Security-Policy", c.policy(media))
	h.Set("Referrer-Policy", "same-origin")
	h.Set("Cache-Control", "no-store")
}

var plainOrigin = regexp.MustCompile(`^https?://[\w.-]+(:\d+)?$`)

// policy lets a page load the console's own files, and pictures and videos from Sume's hosts and its artifacts'.
func (c *console) policy(media []string) string {
	origins := []string{artifact.MediaOrigin}
	for _, address := range append(media, c.SumeURL) {
		if origin, _ := validate.Origin(address); plainOrigin.MatchString(origin) && !slices.Contains(origins, origin) {
			origins = append(origins, origin)
		}
	}
	return fmt.Sprintf("default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src 'self' %s; media-src %[1]s; "+
		"form-action 'self'; base-uri 'none'; frame-ancestors 'none'", strings.Join(origins, " "))
}
