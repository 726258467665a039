package console

import (
	"fmt"
	"html"
	"net/url"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sumeq/sumeq/internal/store"
	"github.com/sumeq/sumeq/internal/validate"
	"github.com/sumeq/sumeq/request"
)

func (s site) addPrompt(t *testing.T, id, prompt string) {
	r := request.Request{ID: id, Kind: "image", Input: fmt.Appendf(nil, `{"model":"m","prompt":%q}`, prompt)}
	require.NoError(t, s.Store.Store.Enqueue(t.Context(), validate.Rules{}, []request.Request{r}, nil)[0].Err)
	time.Sleep(time.Millisecond) // so that the next is newer
}

var listedID = regexp.MustCompile(`<li id="request-([^"]*)"`)

// listed returns the ids on a page of requests, and the paths behind its pager's links.
func (s site) listed(path string) (ids string, links map[string]string) {
	body, links := s.get(path).Body.String(), map[string]string{}
	for _, m := range listedID.FindAllStringSubmatch(body, -1) {
		ids += " " + m[1]
	}
	for _, m := range regexp.MustCompile(`href="/console/([^"]*)">(\w+) page<`).FindAllStringSubmatch(body, -1) {
		links[m[2]] = html.UnescapeString(m[1])
	}
	return strings.TrimSpace(ids), links
}

func TestSearchFindsAPartOfAnIDOrWordsOfAPromptInAnyCase(t *testing.T) {
	s := newSite(t)
	s.addPrompt(t, "SKU-1042", "Ein Drachen über der Straße")
	s.addPrompt(t, "SKU-1043", strings.Repeat("a long prompt ", 20)+"Весна kite")
	s.addPrompt(t, "SKU-2042", strings.Repeat("an input that is stored apart ", 200)+"KITE, 100%")
	s.Add("in-a-batch", "kite", request.Queued)
	for words, want := range map[string]string{
		"u-104": "SKU-1043 SKU-1042", "042": "SKU-2042 SKU-1042", "ÜBER": "SKU-1042", "u\u0308ber": "SKU-1042", "STRASSE": "SKU-1042",
		"весна": "SKU-1043", "kite": "SKU-2042 SKU-1043", "kite  104": "SKU-1043", "100%": "SKU-2042", "model": "", "*": "",
	} {
		ids, _ := s.listed("requests?q=" + url.QueryEscape(words))
		assert.Equal(t, want, ids, words)
	}
	assert.Contains(t, textOf(s.get("requests?q=kite")), "A batch has this name: kite")
	ids, _ := s.listed("requests?q=SKU-1042&state=")
	assert.Equal(t, "SKU-1042", ids, "the filter's form lists even a whole id")
	assert.Equal(t, 400, s.get("requests?q="+strings.Repeat("a+", 300)).Code)
}

func TestAListGoesForwardsAndBack(t *testing.T) {
	s := newSite(t)
	for n := range 5 {
		s.addPrompt(t, fmt.Sprint("r", n), "a kite")
	}
	path := "requests?limit=2&q=kite"
	for _, step := range [][2]string{
		{"r4 r3", "Next"}, {"r2 r1", "Next"}, {"r0", "Previous"}, {"r2 r1", "Previous"}, {"r4 r3", "Next"}, {"r2 r1", "Next"},
		{"r0", "First"}, {"r4 r3", "Next"},
	} {
		ids, links := s.listed(path)
		require.Equal(t, step[0], ids, path)
		require.Equal(t, ids == "r4 r3", links["Previous"] == "")
		require.Equal(t, ids == "r0", links["Next"] == "")
		path = links[step[1]]
	}
	_, links := s.listed(path + strings.Repeat("&back=0123456789", 1000))
	assert.Less(t, len(links["Next"]), maxTrailBytes+200)
}

func TestASearchThatRunsOutOfTimeCanGoOn(t *testing.T) {
	s := newSite(t)
	for _, id := range []string{"a", "b", "c"} {
		s.addPrompt(t, id, "a kite")
	}
	walk := store.Walk{NewestFirst: true, Deadline: time.Now()}
	var paging request.Paging
	for _, id := range []string{"c", "b", "a"} {
		page, err := s.Store.Store.Walk(t.Context(), store.Filter{}, paging, walk)
		require.NoError(t, err)
		require.EqualValues(t, 1, page.Looked)
		require.Equal(t, id, page.Entries[0].ID)
		require.True(t, page.Reached.Equal(page.Entries[0].CreatedAt))
		paging.Cursor = page.Next
	}
	require.Empty(t, paging.Cursor)
}
