package console

import (
	"maps"
	"net/http"
	"net/url"
	"slices"

	"github.com/sumeq/sumeq/internal/ops/wire"
)

// A pager has the addresses of a list's other pages. Each is empty if there is no such page.
//
// A cursor leads only forwards.
// So the address of a page also has the cursors of those before it, as its parameters `back`.
type pager struct{ First, Previous, Next string }

// maxTrailBytes keeps an address short enough for any proxy. It is enough to go back about 50 pages.
const maxTrailBytes = 3000

// pagerOf returns the pager of the page that is asked for, given the cursor of the next.
func pagerOf(r *http.Request, next string) (p pager) {
	at := func(cursor string, trail []string) string {
		for len(url.Values{"back": trail}.Encode()) > maxTrailBytes {
			trail = trail[1:]
		}
		values := filled(r)
		if values.Del("cursor"); cursor != "" {
			values["cursor"], values["back"] = []string{cursor}, trail
		}
		return r.URL.EscapedPath() + "?" + values.Encode()
	}
	cursor, trail := r.URL.Query().Get("cursor"), r.URL.Query()["back"]
	trail = trail[max(0, len(trail)-maxTrailBytes/len("back=&")):]
	if next != "" {
		p.Next = at(next, append(slices.Clone(trail), cursor))
	}
	if last := len(trail) - 1; last >= 0 {
		p.Previous = at(trail[last], trail[:last])
	}
	if first := at("", nil); cursor != "" && p.Previous != first {
		p.First = first
	}
	return p
}

// filled returns a form's values without the fields that were left empty, and without the pager's own.
func filled(r *http.Request) url.Values {
	values := r.URL.Query()
	maps.DeleteFunc(values, func(name string, given []string) bool { return name == "back" || slices.Equal(given, []string{""}) })
	return values
}

// readQuery fills an operation's input from the page's address.
func readQuery[In any](r *http.Request, in *In) error { return wire.ReadQuery(filled(r), in) }
