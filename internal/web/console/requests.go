package console

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/sumeq/sumeq/internal/lifecycle"
	"github.com/sumeq/sumeq/internal/ops"
	"github.com/sumeq/sumeq/internal/ops/wire"
	"github.com/sumeq/sumeq/internal/retrypolicy"
	"github.com/sumeq/sumeq/internal/store"
	"github.com/sumeq/sumeq/internal/validate"
	"github.com/sumeq/sumeq/internal/web/link"
	"github.com/sumeq/sumeq/request"
)

const (
	listedRequests = 50
	// A page with a larger input than largestLiveInput does not refresh itself.
	largestLiveInput = 256 << 10
)

type requestsData struct {
	Filter     url.Values
	States     []request.State
	Priorities []request.Priority
	Entries    []*store.Entry
	// Next is the address of the next page, if there is one.
	Next string
	// Problem is what is wrong with the filter or the search.
	Problem string
}

// filled returns a form's values without the fields that were left empty.
func filled(r *http.Request) url.Values {
	values := r.URL.Query()
	maps.DeleteFunc(values, func(_ string, given []string) bool { return slices.Equal(given, []string{""}) })
	return values
}

// nextPage is the address of the same page from a cursor on. It is empty if the cursor is.
func nextPage(r *http.Request, cursor string) string {
	if cursor == "" {
		return ""
	}
	values := filled(r)
	values.Set("cursor", cursor)
	return "?" + values.Encode()
}

func (c *console) requests(r *http.Request) (page, error) {
	data := &requestsData{Filter: filled(r), States: request.States(), Priorities: request.Priorities()}
	p := page{template: "requests", Title: "Requests", Section: "requests", Data: data, Search: data.Filter.Get("q")}
	if p.Search != "" {
		return c.search(r, p, data)
	}
	in := ops.ListInput{Paging: request.Paging{Limit: listedRequests}}
	err := wire.ReadQuery(data.Filter, &in)
	if err == nil {
		var found store.Page
		found, err = c.Store.Page(r.Context(), store.Filter(in.Filter), in.Paging, true)
		data.Entries, data.Next, p.Live = found.Entries, nextPage(r, found.Next), true
	}
	if errors.Is(err, request.ErrInvalid) {
		data.Problem, p.status, p.Live, err = sentence(err.Error()), http.StatusBadRequest, false, nil
	}
	return p, err
}

// search leads to the request, or else the batch, that has a name.
func (c *console) search(r *http.Request, p page, data *requestsData) (page, error) {
	e, err := c.Store.Find(r.Context(), p.Search)
	if trimmed := strings.TrimSpace(p.Search); errors.Is(err, request.ErrNotFound) && trimmed != p.Search {
		e, err = c.Store.Find(r.Context(), trimmed)
	}
	switch _, expired := errors.AsType[store.Receipt](err); {
	case err == nil:
		return page{redirect: link.Request(e.ID)}, nil
	case expired || !errors.Is(err, request.ErrNotFound):
		return p, err
	}
	if _, err := ops.GetBatch.Call(r.Context(), c.door(r), ops.Part{Name: p.Search}); err == nil {
		return page{redirect: link.Batch(p.Search)}, nil
	}
	data.Problem = fmt.Sprintf("No request has the id, job id or request_id “%.200s”. The whole of it is needed.", p.Search)
	return p, nil
}

type requestData struct {
	*store.Entry
	// Input is empty once it is no longer stored. WholePrompt is its prompt.
	Input, WholePrompt string
	Remedy             string
	CallbackOrigin     string
	Timeline           []moment
	Unbought           bool
}

// A moment is a happening with the time that had passed since the one before.
type moment struct {
	lifecycle.Happening
	After time.Duration
}

func (c *console) request(r *http.Request) (page, error) {
	e, err := c.Store.Get(r.Context(), r.PathValue("id"))
	if err != nil {
		return page{}, err
	}
	stored, err := c.Store.Input(r.Context(), e)
	input := jsontext.Value(slices.Clone(stored))
	var known struct {
		Prompt string `json:"prompt"`
	}
	_, _ = json.Unmarshal(input, &known), input.Indent(jsontext.WithIndent("  ")) // it may be empty, or have no prompt

	data := requestData{Entry: e, Input: string(input), WholePrompt: cmp.Or(known.Prompt, e.Prompt), Unbought: e.CheckUnbought() == nil}
	data.CallbackOrigin, _ = validate.Origin(e.CallbackURL) // its path may be a secret
	if e.Error != nil && (e.NeedsPerson() || e.State == request.Completed) {
		data.Remedy = retrypolicy.Remedy(e.State, *e.Error)
	}
	last := e.CreatedAt
	for _, h := range e.Timeline() {
		data.Timeline, last = append(data.Timeline, moment{h, h.At.Sub(last)}), h.At
	}
	return page{template: "request", Title: e.ID, Section: "requests", Live: len(stored) <= largestLiveInput, Data: data, media: mediaOf(e)}, err
}

func mediaOf(entries ...*store.Entry) (addresses []string) {
	for _, e := range entries {
		for _, a := range e.Artifacts {
			addresses = append(addresses, a.URL)
		}
	}
	return addresses
}
