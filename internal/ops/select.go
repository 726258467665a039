package ops

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/sumeq/sumeq/internal/base/redact"
	"github.com/sumeq/sumeq/internal/db"
	"github.com/sumeq/sumeq/internal/lifecycle"
	"github.com/sumeq/sumeq/internal/store"
	"github.com/sumeq/sumeq/internal/validate"
	"github.com/sumeq/sumeq/request"
)

// A Selection picks the requests that have one of its ids, if it has any, and match its filter.
type Selection struct {
	IDs []string `json:"ids,omitempty" query:"id"`
	request.Filter
}

// IsEmpty reports whether it picks every request.
func (sel Selection) IsEmpty() bool {
	f := sel.Filter
	f.States, f.Labels = nil, nil
	return len(sel.IDs)+len(sel.States)+len(sel.Labels) == 0 && reflect.ValueOf(f).IsZero()
}

// String describes the selection for the audit log, with no id and no label's value.
func (sel Selection) String() string {
	var parts []string
	add := func(applies bool, format string, args ...any) {
		if applies {
			parts = append(parts, fmt.Sprintf(format, args...))
		}
	}
	add(len(sel.IDs) > 0, "%d named by id", len(sel.IDs))
	for _, field := range [][2]string{
		{"caller", sel.Caller}, {"batch", sel.Batch}, {"kind", sel.Kind}, {"model", sel.Model},
		{"priority", string(sel.Priority)}, {"code", sel.Code},
	} {
		add(field[1] != "", "%s %q", field[0], redact.Text(field[1], 200))
	}
	add(len(sel.Labels) > 0, "%d label(s)", len(sel.Labels))
	add(sel.NeedsPerson, "those that need a person")
	add(sel.CallbackFailed, "failed callbacks")
	add(!sel.Since.IsZero(), "since %s", sel.Since.UTC().Format(time.RFC3339))
	add(!sel.Until.IsZero(), "until %s", sel.Until.UTC().Format(time.RFC3339))
	return "requests: " + cmp.Or(strings.Join(parts, ", "), "all")
}

// entries yields the requests with these ids, in their order, or if there are none all that match a confined filter.
// It yields an error for a record that cannot be read, and stops after request.ErrUnavailable.
func (s Session) entries(ctx context.Context, ids []string, f store.Filter) iter.Seq2[*store.Entry, error] {
	if len(ids) == 0 {
		return s.Store.List(ctx, f)
	}
	return func(yield func(*store.Entry, error) bool) {
		seen := map[string]bool{}
		for page := range slices.Chunk(ids, db.PageSize) {
			for _, r := range s.load(ctx, page...) {
				if r.Err == nil && seen[r.Entry.ID] {
					continue
				} else if r.Err == nil {
					seen[r.Entry.ID] = true
				}
				if !yield(r.Entry, r.Err) || errors.Is(r.Err, request.ErrUnavailable) {
					return
				}
			}
		}
	}
}

// ListInput is the input of List.
type ListInput struct {
	request.Filter
	request.Paging
	Inputs bool `query:"inputs" doc:"Add the inputs of up to 2 KiB"`
}

// A Page is a part of a list of requests.
type Page struct {
	Requests   []request.Record          `json:"requests"`
	NextCursor *string                   `json:"next_cursor"`
	Inputs     map[string]jsontext.Value `json:"inputs,omitempty" doc:"By id"`
	Unread     Reasons                   `json:"unread,omitempty" doc:"The first few records that cannot be opened, and may belong on this page"`
}

func nullable(cursor string) *string {
	if cursor == "" {
		return nil
	}
	return &cursor
}

// Cursor returns a page's next_cursor, or the empty string for the last page.
func Cursor(next *string) string { return *cmp.Or(next, new("")) }

func (s Session) list(ctx context.Context, in ListInput) (Page, error) {
	out := Page{Requests: []request.Record{}}
	if !s.Who.narrow(&in.Caller) {
		return out, nil
	}
	page, err := s.Store.Page(ctx, store.Filter(in.Filter), in.Paging, false)
	out.NextCursor, out.Inputs = nullable(page.Next), map[string]jsontext.Value{}
	for _, e := range page.Entries {
		out.Requests = append(out.Requests, e.Record)
		if input := e.SmallInput(); in.Inputs && input != nil {
			out.Inputs[e.ID] = input
		}
	}
	for _, err := range page.Unread {
		out.Unread.add(err)
	}
	return out, err
}

// MaxIDs is the most ids in a call of LookUp or Await.
const MaxIDs = 1000

// IDs names some requests.
type IDs struct {
	IDs []string `json:"ids"`
}

func (ids IDs) check(most int) error {
	if len(ids.IDs) > most {
		return invalid("ids", "has more than %d entries", most)
	}
	return nil
}

// LookUpInput is the input of LookUp. A request that does not match its filter is left out.
type LookUpInput struct{ Body Selection }

// Findings is what stands under some ids, in their order.
type Findings struct {
	Found []Found `json:"found"`
}

// Answers makes it Counted.
func (f *Findings) Answers(in any) bool {
	if look, is := in.(*LookUpInput); is && (Selection{Filter: look.Body.Filter}).IsEmpty() && len(f.Found) != len(look.Body.IDs) {
		return false
	}
	return !slices.ContainsFunc(f.Found, func(one Found) bool { return one.Record == nil && (one.Error == nil || one.Settled) })
}

// Found is what stands under one id. With an error it has a record only if that has expired: the little that is left.
type Found struct {
	ID     string          `json:"id"`
	Record *request.Record `json:"record,omitzero"`
	Error  *Problem        `json:"error,omitzero"`
	Prompt string          `json:"prompt,omitzero" doc:"Its start"`
	// Trouble is the record's error in a line, with its remedy.
	Trouble    string `json:"trouble,omitzero"`
	Unanswered bool   `json:"unanswered,omitzero" doc:"A send went unanswered, so a job may exist"`
	Settled    bool   `json:"settled,omitzero" doc:"It has ended, and has had its time to get its final cost and its copy"`
}

// costGrace is how long after a job's end its final cost is worth waiting for.
const costGrace = 5 * time.Second

func foundOf(id string, r store.Result) Found {
	f, e := Found{ID: id, Error: ProblemOf(r.Err)}, r.Entry
	if receipt, expired := errors.AsType[store.Receipt](r.Err); expired {
		e = &store.Entry{}
		e.Record = receipt.Record(request.Record{ID: id})
	} else if r.Err != nil {
		return f
	}
	costIsDue := e.Step == lifecycle.ReadBill && e.Now.Sub(e.EndedAt) <= costGrace
	f.Record, f.Prompt, f.Trouble, f.Unanswered = &e.Record, e.Prompt, e.Problem(), e.Unanswered
	f.Settled = e.State.Ended() && !costIsDue && !e.CopyIsDue()
	return f
}

func (s Session) lookUp(ctx context.Context, in LookUpInput) (Findings, error) {
	ids, found := in.Body.IDs, []Found{}
	if err := cmp.Or(IDs{ids}.check(MaxIDs), store.Filter(in.Body.Filter).Check()); err != nil {
		return Findings{}, err
	}
	results := s.load(ctx, ids...)
	for i, r := range results {
		if r.Err != nil || store.Filter(in.Body.Filter).Match(r.Entry) {
			found = append(found, foundOf(ids[i], r))
		}
	}
	return Findings{found}, store.FirstUnavailable(results)
}

// AwaitInput is the input of Await.
type AwaitInput struct {
	Patience
	Body IDs
}

func (s Session) await(ctx context.Context, in AwaitInput) (Findings, error) {
	if err := cmp.Or(in.check(), in.Body.check(MaxIDs)); err != nil {
		return Findings{}, err
	}
	if slices.ContainsFunc(in.Body.IDs, func(id string) bool { return !validate.CouldBeID(id) }) {
		return Findings{}, invalid("ids", "has one that no request can have")
	}
	patience, stop := context.WithTimeout(ctx, in.Wait)
	defer stop()
	watch := s.Store.Watch(in.Body.IDs...)
	defer watch.Stop()
	found := []Found{}
	for ids := in.Body.IDs; ids != nil; ids = watch.Next(patience) {
		results := s.load(context.WithoutCancel(ctx), ids...)
		for i, r := range results {
			if r.Err != nil || r.Entry.State.Ended() {
				found = append(found, foundOf(ids[i], r))
			}
		}
		if len(found) > 0 {
			return Findings{found}, store.FirstUnavailable(results)
		}
	}
	return Findings{found}, nil
}

// Each visits the requests of a selection through a door, until visit returns an error. With inputs it passes each
// one's input too, which is nil if it is no longer stored. A record that cannot be read does not hide the rest:
// the first few such are reported at the end.
func Each(ctx context.Context, door Door, sel Selection, inputs bool, visit func(r request.Record, input []byte) error) error {
	var unread []error
	take := func(r request.Record, input jsontext.Value) (err error) {
		if inputs && input == nil {
			if input, err = Input.Call(ctx, door, ByID{r.ID}); err != nil && !errors.Is(err, request.ErrNotFound) {
				return err
			}
		}
		return visit(r, input)
	}
	for ids := range slices.Chunk(sel.IDs, MaxIDs) {
		page, err := LookUp.Call(ctx, door, LookUpInput{Selection{ids, sel.Filter}})
		for i := 0; i < len(page.Found) && err == nil; i++ {
			if f := page.Found[i]; f.Error != nil {
				unread = append(unread, f.Error.Err())
			} else {
				err = take(*f.Record, nil)
			}
		}
		if err != nil {
			return err
		}
	}
	for in, more := (ListInput{sel.Filter, request.Paging{Limit: store.MaxLimit}, inputs}), len(sel.IDs) == 0; more; {
		page, err := List.Call(ctx, door, in)
		for i := 0; i < len(page.Requests) && err == nil; i++ {
			err = take(page.Requests[i], page.Inputs[page.Requests[i].ID])
		}
		if err != nil {
			return err
		} else if page.Unread != nil {
			unread = append(unread, page.Unread.Err())
		}
		in.Cursor, more = Cursor(page.NextCursor), page.NextCursor != nil
	}
	if len(unread) > 0 {
		return unreadError{errors.Join(unread[:min(len(unread), keptReasons)]...)}
	}
	return nil
}

// An unreadError is how Each ends when it has visited all but some records, which are unknown or cannot be opened.
type unreadError struct{ error }

func (e unreadError) Unwrap() error { return e.error }

// Failed reports whether Each has ended before it visited all that it could read.
func Failed(err error) bool {
	_, partly := errors.AsType[unreadError](err)
	return err != nil && !partly
}
