package console

import (
	"html"
	"net/url"
	"regexp"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sumeq/sumeq/internal/store"
	"github.com/sumeq/sumeq/request"
)

var hiddenField = regexp.MustCompile(`<input type="hidden" name="([^"]*)" value="([^"]*)">`)

// askWith posts a form to a question. confirm presses its button, and returns the text of the outcome.
func (s site) askWith(verb string, form url.Values) (question string, confirm func() string) {
	time.Sleep(2 * time.Millisecond) // times are whole milliseconds
	reply, fields := s.call("POST", "questions/"+verb, form.Encode()), url.Values{}
	for _, m := range hiddenField.FindAllStringSubmatch(reply.Body.String(), -1) {
		fields.Add(m[1], html.UnescapeString(m[2]))
	}
	time.Sleep(2 * time.Millisecond)
	return textOf(reply), func() string { return textOf(s.call("POST", "actions/"+verb, fields.Encode())) }
}

func TestAStoppedRequestIsCorrectedInPlace(t *testing.T) {
	s := newSite(t, request.Archived, request.Failed, request.Completed)
	s.Edit("archived", func(e *store.Entry) { e.Error = &request.Failure{Action: "fix", Code: "invalid_request"} })
	assert.Regexp(t, `archived Correct the input Redrive it unchanged… .*Correct the input \{ "model": "m",`,
		textOf(s.get("requests/archived")))
	assert.Contains(t, s.get("requests/failed").Body.String(), "<textarea")
	assert.NotContains(t, s.get("requests/completed").Body.String(), "<textarea")
	correction := func(id, input string) (string, func() string) {
		return s.askWith("correct", url.Values{"id": {id}, "input": {input}})
	}
	for _, c := range [][3]string{
		{"archived", `{"model":"m","prompt":"</textarea>",}`, "Input"},
		{"archived", `["a list"]`, "must be a JSON object"},
		{"archived", `{ "prompt": "archived", "model": "m" }`, "it has this input already"},
		{"completed", `{"model":"m"}`, "it is completed"},
	} {
		refused, _ := correction(c[0], c[1])
		assert.Contains(t, refused, c[2])
		assert.Contains(t, refused, c[1]+" Send it with this input…", "what was typed stays")
	}

	const first = `{"model":"dearer","prompt":"<b>\"one\"","seed":12345678901234567890}`
	question, confirm := correction("archived", first)
	require.Contains(t, question, "for an amount that is not known yet", "the old input's price is not the new one's")
	_, late := correction("archived", `{"model":"m","prompt":"two"}`)
	for range 2 {
		require.Contains(t, confirm(), "1 request corrected, to be sent again. Go on")
	}
	s.Move("archived", request.Archived)
	require.Contains(t, late(), "changed since the question")
	require.Contains(t, confirm(), "1 request corrected")
	require.Equal(t, request.Archived, s.Entry("archived").State)
	require.Equal(t, first, string(s.Entry("archived").SmallInput()))
	require.Contains(t, textOf(s.get("audit")), "correct requests: 1 named by id")
}

func TestARequestIsErasedAfterAQuestion(t *testing.T) {
	s := newSite(t, request.Submitted)
	s.addPrompt(t, "a", "a private wish")
	question, _ := s.askWith("erase", url.Values{"id": {"submitted"}})
	assert.Contains(t, question, "A job that has started runs on and is charged.")
	question, _ = s.askWith("erase", url.Values{"batch": {"b"}})
	assert.Contains(t, question, "That cannot be done", "a whole batch is not erased here")
	question, confirm := s.askWith("erase", url.Values{"id": {"a"}})
	require.Contains(t, question, "cannot be undone")
	for range 2 {
		require.Contains(t, confirm(), "1 request erased. Go on")
	}
	page := textOf(s.get("requests/a"))
	assert.Contains(t, page, "It was erased.")
	assert.NotRegexp(t, `private|Erase…|Redrive|Correct`, page)
	assert.Contains(t, textOf(s.get("requests?q=private")), "No request matches.")
}
