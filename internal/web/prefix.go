package web

import (
	"bytes"
	"cmp"
	"net/http"
	"strings"

	"github.com/sumeq/sumeq/internal/web/dashboard"
	"github.com/sumeq/sumeq/internal/web/link"
)

// underPrefix is for workers whose public address has a path, such as /sumeq, which a proxy strips. The console and
// asynqmon write their links from the root, so the prefix is put back into each page and redirect on its way out.
// Pages are served with the prefix too, for a visitor who comes by another way than the proxy.
func underPrefix(prefix string, next http.Handler) http.Handler {
	if prefix == "" {
		return next
	}
	links := linksUnder(prefix)
	pages := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		reply := &prefixedReply{ResponseWriter: w, prefix: prefix}
		next.ServeHTTP(reply, r)
		if reply.isPage {
			_, _ = links.WriteString(w, reply.page.String()) // the browser has gone
		}
	})
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch rest, hasPrefix := strings.CutPrefix(r.URL.Path, prefix); {
		case hasPrefix && isPagePath(rest):
			http.StripPrefix(prefix, pages).ServeHTTP(w, r)
		case isPagePath(r.URL.Path + "/"), r.URL.Path == "/": // /console and / redirect to a page
			pages.ServeHTTP(w, r)
		default:
			next.ServeHTTP(w, r)
		}
	})
}

// linksUnder rewrites a page's links. No text of a producer's can match, since a page has its quotes escaped.
func linksUnder(prefix string) *strings.Replacer {
	// This pair is for the strings in asynqmon's inline scripts.
	pairs := []string{`="\/dashboard`, `="` + prefix + `/dashboard`}
	for _, attribute := range []string{`href="`, `src="`, `action="`} {
		for _, root := range []string{link.Console, dashboard.Path} {
			pairs = append(pairs, attribute+root, attribute+prefix+root)
		}
	}
	return strings.NewReplacer(pairs...)
}

// A prefixedReply puts the prefix into a redirect, and holds back the body if it is a page.
type prefixedReply struct {
	http.ResponseWriter
	prefix        string
	begun, isPage bool
	page          bytes.Buffer
}

func (p *prefixedReply) WriteHeader(status int) {
	if p.begun {
		return
	}
	h := p.Header()
	if to := h.Get("Location"); strings.HasPrefix(to, "/") {
		h.Set("Location", p.prefix+to)
	}
	if refresh := h.Get("Refresh"); refresh != "" {
		h.Set("Refresh", strings.Replace(refresh, "url=/", "url="+p.prefix+"/", 1))
	}
	// asynqmon's page states no type.
	p.begun, p.isPage = true, strings.HasPrefix(cmp.Or(h.Get("Content-Type"), "text/html"), "text/html")
	p.ResponseWriter.WriteHeader(status)
}

func (p *prefixedReply) Write(data []byte) (int, error) {
	if !p.begun {
		p.WriteHeader(http.StatusOK)
	}
	if p.isPage {
		return p.page.Write(data)
	}
	return p.ResponseWriter.Write(data)
}

// Unwrap lets an http.ResponseController set the connection's deadlines.
func (p *prefixedReply) Unwrap() http.ResponseWriter { return p.ResponseWriter }
