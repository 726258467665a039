package console

import (
	"cmp"
	"errors"
	"fmt"
	"html/template"
	"io"
	"io/fs"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/sumeq/sumeq/internal/base/redact"
	"github.com/sumeq/sumeq/internal/ops"
	"github.com/sumeq/sumeq/internal/validate"
	"github.com/sumeq/sumeq/internal/web/link"
	"github.com/sumeq/sumeq/request"
)

// This file turns a page into a reply.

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
	// redirect is a path to go to in place of showing anything, and leadsTo one that a browser goes on to by itself.
	redirect, leadsTo string

	// Who is the visitor, who HasCookie after signing in. show sets both.
	Who       ops.Principal
	HasCookie bool
}

// A message is a page with one thing to say.
type message struct {
	Text string
	// Back is the path to go on to.
	Back string
}

func errorPage(err error) page {
	text := sentence(redact.Message(err.Error()))
	p := page{template: "message", status: ops.ProblemOf(err).Status, Data: message{text, link.Console}}
	p.Title = http.StatusText(p.status)
	switch {
	case errors.Is(err, ops.ErrBusy):
		p.Title = "Try again in a moment"
	case errors.Is(err, request.ErrUnavailable):
		p.Title, p.Live = "Redis cannot be reached", true
	case errors.Is(err, request.ErrInvalid), errors.Is(err, request.ErrState):
		p.Title = "That cannot be done"
	}
	return p
}

// ShowError answers with a page that says what is wrong.
func ShowError(w http.ResponseWriter, r *http.Request, who ops.Principal, err error) {
	show(w, r, who, errorPage(err))
}

// Cookie names the cookie of a visitor who has signed in.
const Cookie = "sumeq"

// A SignInForm asks for a token.
type SignInForm struct {
	// Next is the page to go on to, and Problem says why a token is asked for again.
	Next, Problem string
	// FromElsewhere means that a link on another site has led here.
	// A browser then keeps the cookie back, so it must ask again.
	FromElsewhere bool
	// Typed means that no link has led here. Only then does a token in the address sign in, or another site could
	// choose who the visitor is.
	Typed bool
}

// ShowSignIn answers with the sign-in page.
func ShowSignIn(w http.ResponseWriter, r *http.Request, who ops.Principal, form SignInForm, status int) {
	p := page{template: "signin", Title: "Sign in", Section: "sign-in", Data: form, status: status}
	if form.FromElsewhere {
		p.leadsTo = link.To("sign-in", "next", form.Next)
	}
	show(w, r, who, p)
}

func show(w http.ResponseWriter, r *http.Request, who ops.Principal, p page) {
	body, err := p.html(r, who)
	if err != nil {
		http.Error(w, redact.Message(err.Error()), http.StatusInternalServerError)
		return
	}
	setHeaders(w, p.media)
	if p.leadsTo != "" {
		w.Header().Set("Refresh", "0; url="+p.leadsTo)
	}
	w.WriteHeader(cmp.Or(p.status, http.StatusOK))
	_, _ = io.WriteString(w, body) // the browser has gone
}

func (p page) html(r *http.Request, who ops.Principal) (string, error) {
	p.Who, p.HasCookie = who, len(r.CookiesNamed(Cookie)) > 0
	p.Live = p.Live && r.Method == http.MethodGet // a refresh is a GET
	var body strings.Builder
	err := templateFor(p.template, who.Role).Execute(&body, p)
	return body.String(), err
}

// parsed has a template for each page and role that has been asked for.
var parsed sync.Map

// templateFor returns a page's template as a role sees it. In it, `may RIGHT` tells whether the visitor has that right.
func templateFor(name string, role validate.Role) *template.Template {
	key := [2]string{name, string(role)}
	if t, known := parsed.Load(key); known {
		return t.(*template.Template)
	}
	may := func(right ops.Right) bool { return ops.Principal{Role: role}.Check(right) == nil }
	t := template.Must(template.New("layout.html").Funcs(functions).Funcs(template.FuncMap{"may": may}).
		ParseFS(files, "templates/layout.html", "templates/parts.html", "templates/parts/*", "templates/"+name+".html"))
	parsed.Store(key, t)
	return t
}

// Static serves the console's scripts and style.
func Static() http.Handler {
	static, _ := fs.Sub(files, "static") // the name is valid
	return http.StripPrefix(link.Console+"static/", http.FileServerFS(static))
}

func setHeaders(w http.ResponseWriter, media []string) {
	h := w.Header()
	h.Set("Content-Type", "text/html; charset=utf-8")
	h.Set("Content-Security-Policy", policy(media))
	h.Set("Referrer-Policy", "same-origin")
	h.Set("Cache-Control", "no-store")
}

var plainOrigin = regexp.MustCompile(`^https?://[\w.-]+(:\d+)?$`)

// policy lets a page load the console's own files, and pictures and videos from Sume's media host and those of media.
func policy(media []string) string {
	origins := []string{validate.MediaOrigin}
	for _, address := range media {
		if origin, _ := validate.Origin(address); plainOrigin.MatchString(origin) && !slices.Contains(origins, origin) {
			origins = append(origins, origin)
		}
	}
	return fmt.Sprintf("default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src 'self' %s; "+
		"media-src %[1]s; form-action 'self'; base-uri 'none'; frame-ancestors 'none'", strings.Join(origins, " "))
}
