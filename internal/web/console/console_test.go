package console

import (
	"html"
	"net/http"
	"net/http/httptest"
	"net/url"
	"regexp"
	"strings"
	"testing"

	"github.com/rs/zerolog"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sumeq/sumeq/internal/ops"
	"github.com/sumeq/sumeq/internal/store"
	"github.com/sumeq/sumeq/internal/testing/storetest"
	"github.com/sumeq/sumeq/internal/validate"
	"github.com/sumeq/sumeq/request"
)

// A site is the console on a store of its own.
type site struct {
	*storetest.Store
	handler http.Handler
}

// newSite stores a request in each of these states, in the batch b and with the state as its id.
func newSite(t *testing.T, states ...request.State) site {
	s := storetest.New(t)
	for _, state := range states {
		s.Add(string(state), "b", state)
	}
	operator := func(*http.Request) ops.Principal { return ops.Direct() }
	return site{s, New(Config{Service: s.Service, Visitor: operator, Log: zerolog.Nop()})}
}

func (s site) call(method, path, form string) *httptest.ResponseRecorder {
	r, w := httptest.NewRequest(method, "/console/"+path, strings.NewReader(form)), httptest.NewRecorder()
	r.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	s.handler.ServeHTTP(w, r)
	return w
}

func (s site) get(path string) *httptest.ResponseRecorder { return s.call("GET", path, "") }

var tags = regexp.MustCompile(`(\s|<[^>]*>)+`)

func textOf(reply *httptest.ResponseRecorder) string {
	return html.UnescapeString(tags.ReplaceAllString(reply.Body.String(), " "))
}

func TestPages(t *testing.T) {
	s := newSite(t, request.Queued, request.Completed, request.Archived)
	large := `{"model":"m","prompt":"` + strings.Repeat("x", largestLiveInput) + `"}`
	requests := []request.Request{{ID: "large", Kind: "image", Input: []byte(large)}}
	require.NoError(t, s.Store.Store.Enqueue(t.Context(), validate.Rules{}, requests, nil)[0].Err)
	for _, c := range []struct {
		path   string
		status int
		live   bool
		want   string
	}{
		{"", 200, true, "no worker is running and 1 request stopped."},
		{"requests?state=archived&batch=", 200, true, "archived archived archived parked"},
		{"requests?batch=other", 200, true, "No request matches."},
		{"requests?limit=1", 200, true, "Next page"},
		{"requests?since=soon", 400, false, "Since"},
		{"requests?q=OMPL", 200, false, "completed completed completed"},
		{"requests?q=nothing", 200, false, "No request matches. Looked at 4 requests, newest first, and reached the end."},
		{"spend", 200, true, "All teams · 1 job $0.04 with no monthly cap"},
		{"spend?month=2020-02", 200, true, "February 2020 Previous month Next month"},
		{"spend?month=soon", 400, false, "as in 2027-03"},
		{"audit", 200, true, "Nothing has been changed."},
		{"requests/completed", 200, true, "Cost $0.04"},
		{"requests/archived", 200, true, "$0.00 nothing bought"},
		{"requests/large", 200, false, "does not refresh itself, since its input is large"},
		{"requests/nobody", 404, false, "Not Found"},
		{"batches", 200, true, "1 of 3 done 1 for a person"},
		{"batches/b", 200, true, "Redrive the archived…"},
		{"batches/nothing/export.csv", 404, false, "Not Found"},
		{"actions/cancel?batch=b", 200, false, "Yes, cancel"},
		{"actions/delete?batch=b", 404, false, "This action: not found."},
		{"elsewhere", 404, false, "This page: not found."},
	} {
		reply := s.get(c.path)
		assert.Equal(t, c.status, reply.Code, c.path)
		assert.Equal(t, c.live, strings.Contains(reply.Body.String(), " data-live>"), c.path)
		assert.Contains(t, textOf(reply), c.want, c.path)
		assert.Contains(t, reply.Header().Get("Content-Security-Policy"), "default-src 'none'", c.path)
	}
}

func TestARequestsPageIsNotMuchLargerThanItsInput(t *testing.T) {
	s := newSite(t)
	nested := strings.Repeat("[", 25) + "0" + strings.Repeat("]", 25) + ","
	input := `{"model":"m","prompt":"p","more":[` + strings.Repeat(nested, 2000) + `0]}`
	requests := []request.Request{{ID: "nested", Kind: "image", Input: []byte(input)}}
	require.NoError(t, s.Store.Store.Enqueue(t.Context(), validate.Rules{}, requests, nil)[0].Err)
	page := s.get("requests/nested")
	require.Equal(t, 200, page.Code)
	assert.Less(t, page.Body.Len(), 2*len(input))
}

func TestWithoutRedisAPageIsTriedAgainAndAnActionIsNot(t *testing.T) {
	s := newSite(t)
	s.Break()
	page, action := s.get(""), s.call("POST", "actions/pause?batch=b", "")
	assert.Contains(t, textOf(page), "Redis cannot be reached")
	assert.Contains(t, page.Body.String(), "data-live")
	assert.Contains(t, textOf(action), "Redis cannot be reached")
	assert.NotContains(t, action.Body.String(), "data-live")
}

func TestSearchLeadsToTheRequestOrElseTheBatch(t *testing.T) {
	s := newSite(t, request.Completed)
	s.Add("a/../ü?", "completed", request.Queued)
	for name, want := range map[string]string{
		"completed":         "/console/requests/completed",
		"\tjob-completed\n": "/console/requests/completed",
		"a/../ü?":           "/console/requests/a%2F..%2F%C3%BC%3F",
		"b":                 "/console/batches/b",
	} {
		assert.Equal(t, want, s.get("requests?q="+url.QueryEscape(name)).Header().Get("Location"), name)
	}
}

func TestTextStaysText(t *testing.T) {
	const markup = `"><blink>`
	s := newSite(t)
	s.Add(markup, markup, request.Archived)
	s.Add(markup+"2", markup, request.Completed)
	s.Add(markup+"3", markup, request.Queued)
	s.Edit(markup, func(e *store.Entry) { e.Error.Message, e.Labels = markup, map[string]string{markup: markup} })
	s.Edit(markup+"2", func(e *store.Entry) { e.Artifacts[0].URL = "javascript:" + markup })
	inPath, inQuery := url.PathEscape(markup), url.QueryEscape(markup)
	for _, path := range []string{
		"", "requests", "requests?model=" + inQuery, "requests?q=no" + inQuery, "requests/" + inPath,
		"requests/" + inPath + "2", "requests/no" + inPath, "batches", "batches/" + inPath,
		"actions/cancel?id=" + inQuery,
	} {
		body := s.get(path).Body.String()
		assert.Contains(t, body, "&lt;blink&gt;", path)
		assert.NotRegexp(t, `<blink|="javascript|ZgotmplZ`, body, path)
	}
}

func TestThePolicyAllowsOnlyThePlainOriginsOfThePagesMedia(t *testing.T) {
	policy := policy([]string{
		"https://cdn.example/a.png", "https://cdn.example/b.png", "https://a;script-src/", "https://*/", "data:,", "http://127.0.0.1:8090/v1",
	})
	assert.Contains(t, policy, "; media-src https://media.sume.com https://cdn.example http://127.0.0.1:8090; ")
}
