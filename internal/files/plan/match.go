package plan

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/sumeq/sumeq/internal/files/sheet"
	"github.com/sumeq/sumeq/internal/ops"
	"github.com/sumeq/sumeq/request"
)

// A row is a row of the file, with what has been found out about it.
type row struct {
	*sheet.Row
	// repeats is an earlier row that has the same id and input.
	repeats *row
	// unchanged means that the request under its id is plainly its own. Nothing is searched for such a row.
	unchanged bool
	// match is the request that it was paired with. If that has another id than the row, it only may be the row's.
	match *stored
	// rival is a row that was paired with a receipt which may just as well be this row's.
	rival *row
}

// A stored request is seen as the row that it was made from. It has a Content if its id is made from that.
type stored struct {
	sheet.Row
	known *ops.Known
	taken bool
}

func storedAs(id string, k *ops.Known) *stored {
	return &stored{known: k, Row: sheet.Row{Request: request.Request{
		ID: id, Batch: k.Batch, Caller: k.Caller, Labels: k.Labels,
		Priority: k.Priority, RunAt: k.RunAt, ExpiresAt: k.ExpiresAt, CallbackURL: k.CallbackURL,
	}}}
}

// fits reports whether a request has the caller and batch that a row names. One that has expired shows no batch.
func fits(r *row, k *ops.Known) bool {
	return !k.Foreign && (r.Caller == "" || k.BelongsTo(r.Caller)) && (r.Batch == "" || k.Expired() || r.Batch == k.Batch)
}

// findOwn pairs the rows that have no id with their requests, the surest first.
func findOwn(rows []*row, requests []*stored) {
	for _, r := range rows {
		r.match, r.rival = nil, nil
	}
	record := func(r *row, k *ops.Known) bool { return fits(r, k) && !k.Bare() }
	receipt := func(r *row, k *ops.Known) bool { return fits(r, k) && k.Bare() }
	pair(rows, requests, record, func(r *sheet.Row) string { return r.Content + extras(r) })
	pair(rows, requests, record, func(r *sheet.Row) string { return r.Content + labels(r) })
	pair(rows, requests, record, contentAndSharedLabels(rows, requests))
	pair(rows, requests, receipt, func(r *sheet.Row) string { return r.Content })

	// A receipt has no labels to go by. So if there are too few for all rows, it is not known which row is new.
	holders := map[string]*row{}
	for _, r := range rows {
		if h := holders[r.Content]; h == nil && r.match != nil && r.match.known.Bare() {
			holders[r.Content] = r
		} else if h != nil && r.match == nil && fits(r, h.match.known) && !maps.Equal(r.Labels, h.Labels) {
			r.rival = h
		}
	}
}

// findLeftovers pairs the rows that have no request with the requests of their likeness that no row has.
func findLeftovers(rows []*row, requests []*stored) {
	anywhere := func(*row, *ops.Known) bool { return true }
	likeness := func(r *sheet.Row) string { return r.Likeness }
	pair(rows, requests, anywhere, func(r *sheet.Row) string { return r.Likeness + strings.TrimLeft(r.ID, "0") })
	pair(rows, requests, fits, func(r *sheet.Row) string { return r.Likeness + labels(r) })
	pair(rows, requests, fits, likeness)
	// A row that has an id may repeat another batch's work on purpose. Without one, it is probably a batch's new name.
	pair(where(rows, func(r *row) bool { return !r.HasID() }), requests, anywhere, likeness)
}

// pair gives each row that has no match the first free request that has the same key, and is allowed.
func pair(rows []*row, requests []*stored, allowed func(*row, *ops.Known) bool, key func(*sheet.Row) string) {
	rows = where(rows, func(r *row) bool { return r.match == nil })
	requests = where(requests, func(s *stored) bool { return !s.taken })
	if len(rows) == 0 || len(requests) == 0 {
		return
	}
	byKey := map[string][]*stored{}
	for _, s := range requests {
		k := key(&s.Row)
		byKey[k] = append(byKey[k], s)
	}
	// A row goes on where the last one like it has stopped, so that many take linear time.
	type search struct{ key, batch, caller string }
	next := map[search]int{}
	for _, r := range rows {
		for at := (search{key(r.Row), r.Batch, r.Caller}); r.match == nil && next[at] < len(byKey[at.key]); next[at]++ {
			if s := byKey[at.key][next[at]]; !s.taken && allowed(r, s.known) {
				r.match, s.taken = s, true
			}
		}
	}
}

func labels(r *sheet.Row) string { return fmt.Sprintf("%q", r.Labels) }

// extras is all that a row says beside its id, kind and input.
func extras(r *sheet.Row) string {
	return fmt.Sprintf("%s %q %q %s %d %d %s", labels(r), r.Batch, cmp.Or(r.Caller, request.DefaultCaller),
		r.Priority, r.RunAt.UnixMilli(), r.ExpiresAt.UnixMilli(), r.CallbackURL)
}

// contentAndSharedLabels is a key that leaves out a label which only a content's rows have, or only its requests.
func contentAndSharedLabels(rows []*row, requests []*stored) func(*sheet.Row) string {
	inRows, inRequests := map[string]bool{}, map[string]bool{}
	for _, r := range rows {
		for name := range r.Labels {
			inRows[r.Content+name] = inRows[r.Content+name] || r.match == nil
		}
	}
	for _, s := range requests {
		for name := range s.Labels {
			inRequests[s.Content+name] = inRequests[s.Content+name] || !s.taken
		}
	}
	return func(r *sheet.Row) string {
		shared := maps.Clone(r.Labels)
		maps.DeleteFunc(shared, func(name, _ string) bool { return !inRows[r.Content+name] || !inRequests[r.Content+name] })
		return fmt.Sprintf("%s%q", r.Content, shared)
	}
}

func where[T any](all []T, keep func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(all), func(v T) bool { return !keep(v) })
}
