package ops

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"golang.org/x/text/cases"
	"golang.org/x/text/unicode/norm"

	"github.com/sumeq/sumeq/internal/store"
	"github.com/sumeq/sumeq/request"
)

// This file has the reads of the console. They give whole entries, with their histories, and so have no routes.

// Entry reads a request.
func (s Session) Entry(ctx context.Context, id string) (*store.Entry, error) {
	if err := s.Who.Check(ReadRequests); err != nil {
		return nil, err
	}
	r := s.load(ctx, id)[0]
	return r.Entry, r.Err
}

// Find reads the request that has this id, or else this job id or request_id.
func (s Session) Find(ctx context.Context, name string) (*store.Entry, error) {
	if err := s.Who.Check(ReadRequests); err != nil {
		return nil, err
	}
	e, err := s.Store.Find(ctx, name)
	if s.Who.isOthers(store.Result{Entry: e, Err: err}) {
		return nil, fmt.Errorf("request %q: %w", name, request.ErrNotFound)
	}
	return e, err
}

// A Browsing asks for a page of requests, newest first.
type Browsing struct {
	request.Filter
	request.Paging
	// Words must each be a part of a request's id or of its prompt, in any letter case.
	Words string `query:"q"`
	// Further looks for as long as a search does, in place of at a few thousand requests.
	Further bool `query:"further"`
}

const (
	// glance is how many records can be looked at while a page still feels instant.
	glance = 3000
	// searchTime is how long one call searches.
	searchTime = 1500 * time.Millisecond
	// maxWordBytes bounds the work that a search has with each request.
	maxWordBytes = 500
)

// Browse returns a page of requests, and how far it has looked.
func (s Session) Browse(ctx context.Context, in Browsing) (store.Page, error) {
	if err := s.Who.Check(ReadRequests); err != nil || !s.Who.narrow(&in.Caller) {
		return store.Page{}, err
	} else if len(in.Words) > maxWordBytes {
		return store.Page{}, invalid("search", "must have at most %d bytes", maxWordBytes)
	}
	walk := store.Walk{NewestFirst: true, Most: glance}
	if in.Further || in.Words != "" {
		walk.Most, walk.Deadline = 0, time.Now().Add(searchTime)
	}
	if words := strings.Fields(caseless(in.Words)); len(words) > 0 {
		walk.Keep = func(e *store.Entry) (bool, error) {
			input, err := s.Store.Input(ctx, e)
			return hasAll(caseless(e.ID+" "+PromptOf(e, input)), words), err
		}
	}
	return s.Store.Walk(ctx, store.Filter(in.Filter), in.Paging, walk)
}

// PromptOf is the whole prompt in a request's input, or its start if the input is no longer stored.
func PromptOf(e *store.Entry, input []byte) string {
	var known struct {
		Prompt string `json:"prompt"`
	}
	_ = json.Unmarshal(input, &known) // it may be empty, or have no prompt
	return cmp.Or(known.Prompt, e.Prompt)
}

func caseless(text string) string { return norm.NFC.String(cases.Fold().String(text)) }

func hasAll(text string, words []string) bool {
	for _, word := range words {
		if !strings.Contains(text, word) {
			return false
		}
	}
	return true
}
