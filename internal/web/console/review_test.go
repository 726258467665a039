package console

import (
	"fmt"
	"net/url"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sumeq/sumeq/internal/ops"
	"github.com/sumeq/sumeq/request"
)

func (s site) addTake(t *testing.T, id string, n int) {
	_, err := ops.Take.Call(t.Context(), s.Door, ops.TakeInput{ByID: ops.ByID{ID: id}, N: n})
	require.NoError(t, err)
}

// reviewed returns the takes on a page of the review, with a bar before each request, and whether it has a next page.
func (s site) reviewed(path string) (takes string, more bool) {
	body := s.get(path).Body.String()
	for _, m := range regexp.MustCompile(`id="(subject|take)-([^"]*)"`).FindAllStringSubmatch(body, -1) {
		id, _ := url.QueryUnescape(m[2])
		takes += map[string]string{"subject": "|", "take": id + " "}[m[1]]
	}
	return takes, strings.Contains(body, `rel="next"`)
}

func TestAReviewKeepsEachRequestsTakesTogether(t *testing.T) {
	s := newSite(t)
	for n := range reviewedRequests {
		s.Add(fmt.Sprintf("r%02d", n), "b", request.Completed)
	}
	s.addTake(t, "r01", 3)
	s.addTake(t, "r00", 2)
	takes, more := s.reviewed("batches/b")
	assert.True(t, strings.HasPrefix(takes, "|r00 r00@2 |r01 r01@3 |r02 |"), takes)
	assert.False(t, more, "only takes follow")
	s.Add("r99", "b", request.Queued)
	_, more = s.reviewed("batches/b")
	assert.True(t, more)

	require.NoError(t, s.Store.Store.Forget(t.Context(), time.Now().Add(time.Second), time.Now().Add(time.Minute)))
	takes, _ = s.reviewed("batches/b")
	assert.ElementsMatch(t, strings.Split("|r01@3 |r00@2 |r99 ", "|"), strings.Split(takes, "|"), "a take outlives its original")
}

func TestARerollBuysOneTakeOfEachTickedRequest(t *testing.T) {
	s := newSite(t, request.Completed)
	s.addTake(t, "completed", 2)
	s.Move("completed@2", request.Completed)
	question, confirm := s.askWith("reroll", url.Values{"id": {"completed", "completed@2"}})
	require.Contains(t, question, "It buys 1 new take, one for each request, for $0.04.")
	require.Contains(t, confirm(), "1 new take enqueued. Go on")
	require.Equal(t, []string{"completed@3"}, s.IDs(request.Queued))

	question, confirm = s.askWith("reroll", url.Values{"batch": {"b"}})
	assert.Contains(t, question, "tick at least one picture")
	assert.Contains(t, confirm(), "That cannot be done")
	assert.Contains(t, textOf(s.call("POST", "batches/b/files.zip", "")), "tick at least one picture")
}
