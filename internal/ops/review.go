package ops

import (
	"cmp"
	"context"
	"errors"
	"strings"

	"github.com/sumeq/sumeq/internal/store"
	"github.com/sumeq/sumeq/internal/validate"
	"github.com/sumeq/sumeq/request"
)

// A Review is a page of a batch's requests, oldest first, each with all its takes.
type Review struct {
	Subjects []Subject
	// Next is the cursor of the next page. It is empty on the last.
	Next string
}

// A Subject is what one request asked for, and each try at it.
type Subject struct {
	Prompt string
	// Sources are the pictures that it was made from.
	Sources []Source
	// Takes starts with the request itself.
	Takes []*store.Entry
}

// A Source is the address of a picture in a request's input.
type Source struct {
	URL string
	// AtSume means that Sume keeps it. Any other address is whatever the caller wrote.
	AtSume bool
}

const (
	// reviewedInputBytes is the largest input that is read for its prompt and its sources.
	reviewedInputBytes = 64 << 10
	// reviewedTakes is the most takes on a page.
	reviewedTakes = 3 * validate.MaxTake
)

// Review reads a page of a batch. It is a read of the console's, like those in browse.go.
func (s Session) Review(ctx context.Context, batch string, p request.Paging) (Review, error) {
	f := store.Filter{Batch: batch}
	if err := cmp.Or(s.Who.Check(ReadRequests), s.Who.confine(&f.Caller)); err != nil {
		return Review{}, err
	}
	walk, err := s.subjectWalk(ctx, batch)
	if err != nil {
		return Review{}, err
	}
	page, err := s.Store.Walk(ctx, f, p, walk)
	if p.Limit = fitting(page.Entries); p.Limit < len(page.Entries) {
		page, err = s.Store.Walk(ctx, f, p, walk)
	}
	if err == nil && page.Next != "" { // often only takes follow, and then there is no next page
		var rest store.Page
		if rest, err = s.Store.Walk(ctx, f, request.Paging{Cursor: page.Next, Limit: 1}, walk); len(rest.Entries) == 0 {
			page.Next = rest.Next
		}
	}
	review := Review{Next: page.Next}
	for i := 0; i < len(page.Entries) && err == nil; i++ {
		var subject Subject
		subject, err = s.subjectOf(ctx, page.Entries[i])
		review.Subjects = append(review.Subjects, subject)
	}
	return review, err
}

// fitting counts the first requests whose takes fit on one page.
func fitting(entries []*store.Entry) int {
	takes := 0
	for i, e := range entries {
		if takes += max(1, e.LastTake); takes > reviewedTakes {
			return i
		}
	}
	return len(entries)
}

// subjectWalk passes over the takes, which are shown with their originals. One whose original has expired stands alone.
func (s Session) subjectWalk(ctx context.Context, batch string) (store.Walk, error) {
	counts, err := s.Store.CountBatches(ctx, batch)
	if err != nil || counts[0][""].Forgotten == 0 {
		return store.Walk{Most: store.MaxLimit, Keep: func(e *store.Entry) (bool, error) { return e.TakeOf == "", nil }}, err
	}
	return store.Walk{Most: store.MaxLimit / 5, Keep: func(e *store.Entry) (bool, error) {
		_, err := s.originalOf(ctx, e)
		if errors.Is(err, request.ErrUnavailable) {
			return false, err
		}
		return e.TakeOf == "" || err != nil, nil
	}}, nil
}

func (s Session) subjectOf(ctx context.Context, e *store.Entry) (_ Subject, err error) {
	var input []byte
	if e.InputBytes() <= reviewedInputBytes {
		input, err = s.Store.Input(ctx, e)
	}
	takes, takesErr := s.takesOf(ctx, e.ID, e.LastTake)
	return Subject{PromptOf(e, input), s.SourcesOf(e, input), append([]*store.Entry{e}, takes...)}, cmp.Or(err, takesErr)
}

// mostSources is as many pictures as an image can be made from.
const mostSources = 16

// SourcesOf lists the first pictures in a request's input.
func (s *Service) SourcesOf(e *store.Entry, input []byte) (sources []Source) {
	pictures := validate.PicturesIn(input)
	for _, name := range pictures[:min(len(pictures), mostSources)] {
		if sum, uploaded := strings.CutPrefix(name, validate.RefPrefix); uploaded {
			sources = append(sources, Source{e.Uploads[sum], true})
		} else {
			sources = append(sources, Source{name, validate.IsAtSume(name, s.SumeURL)})
		}
	}
	return sources
}
