package console

import (
	"net/http"
	"slices"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/sumeq/sumeq/internal/lifecycle"
	"github.com/sumeq/sumeq/internal/ops"
	"github.com/sumeq/sumeq/internal/retrypolicy"
	"github.com/sumeq/sumeq/internal/store"
	"github.com/sumeq/sumeq/internal/validate"
	"github.com/sumeq/sumeq/request"
)

// A page with a larger input than largestLiveInput does not refresh itself, and has no form to correct it.
const largestLiveInput = 256 << 10

// largestIndentedInput bounds a page's memory: indenting can make a deeply nested input 60 times as large.
const largestIndentedInput = 16 << 10

type requestData struct {
	*store.Entry
	// Input is empty once it is no longer stored. WholePrompt is its prompt.
	Input, WholePrompt string
	Remedy             string
	CallbackOrigin     string
	Timeline           []moment
	Unbought           bool
	Sources            []ops.Source
	// Correction is nil unless the visitor can correct the input. BadInput means that nothing else will help.
	Correction *correction
	BadInput   bool
}

// A moment is a happening with the time that had passed since the one before.
type moment struct {
	lifecycle.Happening
	After time.Duration
}

func (c *console) request(r *http.Request) (page, error) {
	e, err := c.door(r).Entry(r.Context(), r.PathValue("id"))
	if err != nil {
		return page{}, err
	}
	stored, err := c.Store.Input(r.Context(), e)
	input := jsontext.Value(slices.Clone(stored))
	if len(input) <= largestIndentedInput {
		_ = input.Indent(jsontext.WithIndent("  ")) // it may be empty
	}

	data := requestData{Entry: e, Input: string(input), WholePrompt: ops.PromptOf(e, stored), Unbought: e.CheckUnbought() == nil}
	data.Sources = c.SourcesOf(e, stored)
	data.CallbackOrigin, _ = validate.Origin(e.CallbackURL) // its path may be a secret
	if e.Error != nil && (e.Stopped() || e.State == request.Completed) {
		data.Remedy = retrypolicy.Remedy(e.State, *e.Error)
		data.BadInput = retrypolicy.BlamesInput(e.State, *e.Error)
	}
	if e.Stopped() && data.Unbought && !e.Erased() && len(stored) <= largestLiveInput && c.may(r, ops.ChangeRequests) {
		data.Correction = &correction{ID: e.ID, Input: data.Input}
	}
	last := e.CreatedAt
	for _, h := range e.Timeline() {
		data.Timeline, last = append(data.Timeline, moment{h, h.At.Sub(last)}), h.At
	}
	live, media := len(stored) <= largestLiveInput, mediaOf(data.Sources, e)
	return page{template: "request", Title: e.ID, Section: "requests", Live: live, Data: data, media: media}, err
}

// mediaOf lists the addresses that a page with these sources and requests loads.
func mediaOf(sources []ops.Source, entries ...*store.Entry) (addresses []string) {
	for _, source := range sources {
		if source.AtSume {
			addresses = append(addresses, source.URL)
		}
	}
	for _, e := range entries {
		for _, a := range e.Artifacts {
			addresses = append(addresses, a.URL)
		}
	}
	return addresses
}
