package ops

import (
	"cmp"
	"context"
	"errors"
	"net/http"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/sumeq/sumeq/internal/ledger"
	"github.com/sumeq/sumeq/internal/ops/wire"
	"github.com/sumeq/sumeq/internal/validate"
	"github.com/sumeq/sumeq/request"
)

const (
	// MaxBulk is the most requests in a call of EnqueueMany over HTTP.
	MaxBulk = 1000
	// MaxRows is the most in a call of StoreRows.
	MaxRows = 10_000
	// MaxBulkBytes bounds the body of either.
	MaxBulkBytes = 32 << 20
	// groupBytes is how much of such a body is parsed at a time, since parsing multiplies its size.
	groupBytes = 1 << 20
)

// Requests is many requests in one call.
type Requests struct {
	Requests []request.Request `json:"requests"`

	// unparsed stands in for Requests when they have come over HTTP.
	unparsed []jsontext.Value
}

// Parse reads {"requests": [...]} or the bare array. It is lenient about each
// item, so that one bad request gets its own outcome and does not refuse the rest.
func (r *Requests) Parse(body []byte) (err error) {
	bulk := struct {
		Requests bulkArray `json:"requests"`
	}{bulkArray{body: body, most: MaxBulk}}
	if jsontext.Value(body).Kind() == '[' {
		err = json.Unmarshal(body, &bulk.Requests, wire.Lenient)
	} else {
		err = json.Unmarshal(body, &bulk, wire.Lenient, json.RejectUnknownMembers(true))
	}
	r.unparsed, err = bulk.Requests.result(err)
	return err
}

// IsFull reports whether a call whose requests have this SizeOf should get no more.
func IsFull(size int) bool { return size >= MaxBulkBytes/3 }

// SizeOf is about the size of a request as JSON.
func SizeOf(r request.Request) int {
	size := 200 + len(r.Input) + len(r.ID) + len(r.Batch) + len(r.CallbackURL)
	for name, value := range r.Labels {
		size += len(name) + len(value)
	}
	return size
}

// each passes the requests to store, and each outcome to done. Those that came over HTTP go a group at a time.
func (r Requests) each(who Principal, store func(group []request.Request, indexes []int) []request.Outcome, done func(int, request.Outcome)) {
	flush := func(group []request.Request, indexes []int) (unavailable error) {
		_, confined := who.team()
		for n, o := range store(group, indexes) {
			done(indexes[n], o)
			// Unless the token is a team's, the next group may have requests of callers that still have room.
			if errors.Is(o.Err, request.ErrUnavailable) && (confined || !errors.Is(o.Err, ledger.ErrOverShare)) {
				unavailable = o.Err
			}
		}
		return unavailable
	}
	if r.unparsed == nil {
		indexes := make([]int, len(r.Requests))
		for i := range indexes {
			indexes[i] = i
		}
		_ = flush(r.Requests, indexes) // the outcomes have it
	}
	var unavailable error
	for next := 0; next < len(r.unparsed); {
		var group []request.Request
		var indexes []int
		for size := 0; next < len(r.unparsed) && size < groupBytes; next++ {
			size += len(r.unparsed[next])
			if req, err := validate.Parse(r.unparsed[next]); err != nil || unavailable != nil {
				done(next, request.Outcome{Err: cmp.Or(err, unavailable)})
			} else {
				group, indexes = append(group, req), append(indexes, next)
			}
		}
		if len(group) > 0 {
			unavailable = flush(group, indexes)
		}
	}
}

func (r Requests) count() int { return len(r.Requests) + len(r.unparsed) }

// NewRequests is the input of EnqueueMany.
type NewRequests struct{ Body Requests }

// Results has one result for each request, in order.
type Results struct {
	Results []Result `json:"results"`
}

// Answers makes it Counted.
func (r *Results) Answers(in any) bool {
	if rows, isRows := in.(*RowsInput); isRows {
		return len(r.Results) == rows.Body.count()
	}
	return len(r.Results) == in.(*NewRequests).Body.count()
}

// A Result is what became of one request of many.
type Result struct {
	Status int             `json:"status" doc:"The status that the request would have got alone"`
	Record *request.Record `json:"record,omitzero"`
	Error  *Problem        `json:"error,omitzero"`
}

func resultOf(o request.Outcome) Result {
	if p := ProblemOf(o.Err); p != nil {
		return Result{Status: p.Status, Error: p}
	} else if o.Created {
		return Result{Status: http.StatusCreated}
	}
	return Result{Status: http.StatusOK}
}

// Outcome is the result as the Go package gives it.
func (r Result) Outcome() request.Outcome {
	o := request.Outcome{Created: r.Status == http.StatusCreated, Err: r.Error.Err()}
	if r.Record != nil {
		o.Record = *r.Record
	}
	return o
}

func (s Session) enqueueMany(ctx context.Context, in NewRequests) (Results, error) {
	results := make([]Result, in.Body.count())
	in.Body.each(s.Who, func(group []request.Request, _ []int) []request.Outcome { return s.store(ctx, group, nil) },
		func(i int, o request.Outcome) {
			if results[i] = resultOf(o); o.Err == nil {
				results[i].Record = &o.Record
			}
		})
	return Results{results}, nil
}

// A bulkArray decodes an array within body. It copies no item, and only counts
// those past the most: a body can hold 16 million.
type bulkArray struct {
	body   []byte
	most   int
	found  bool
	length int
	items  []jsontext.Value
}

func (a *bulkArray) UnmarshalJSONFrom(dec *jsontext.Decoder) error {
	if a.found {
		return errors.New("it appears twice")
	}
	a.found = dec.PeekKind() == '['
	if !a.found {
		return dec.SkipValue()
	}
	if _, err := dec.ReadToken(); err != nil {
		return err
	}
	for dec.PeekKind() != ']' {
		item, err := dec.ReadValue()
		if err != nil {
			return err
		}
		a.length++
		if a.length <= a.most {
			end := int(dec.InputOffset())
			a.items = append(a.items, a.body[end-len(item):end])
		}
	}
	_, err := dec.ReadToken()
	return err
}

// result returns the items, given the error of their decoding.
func (a *bulkArray) result(err error) ([]jsontext.Value, error) {
	if err != nil {
		return nil, validate.JSONError("", err)
	} else if !a.found || a.length > a.most {
		return nil, invalid("requests", "must be an array of at most %d requests, and has %d", a.most, a.length)
	}
	return a.items, nil
}

// EnqueueAll stores any number of requests through a door, at most perCall in one call, and
// returns an outcome for each.
func EnqueueAll(ctx context.Context, door Door, requests []request.Request, perCall int) []request.Outcome {
	outcomes := make([]request.Outcome, len(requests))
	var failed error // after a call has failed as a whole, the rest would only wait to fail too
	for next := 0; next < len(requests); {
		var page []request.Request
		var indexes []int
		for size := 0; next < len(requests) && len(page) < perCall && !IsFull(size); next++ {
			// An input that is no JSON, or is far too large, would spoil the whole body.
			if outcomes[next].Err = cmp.Or(validate.CheckSendable(requests[next]), failed); outcomes[next].Err == nil {
				page, indexes, size = append(page, requests[next]), append(indexes, next), size+SizeOf(requests[next])
			}
		}
		if len(page) == 0 {
			continue
		}
		var stored Results
		stored, failed = EnqueueMany.Call(ctx, door, NewRequests{Requests{Requests: page}})
		for n, i := range indexes {
			if outcomes[i].Err = failed; failed == nil {
				outcomes[i] = stored.Results[n].Outcome()
			}
		}
	}
	return outcomes
}
