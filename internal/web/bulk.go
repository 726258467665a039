package web

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/sumeq/sumeq/internal/store"
	"github.com/sumeq/sumeq/internal/validate"
	"github.com/sumeq/sumeq/request"
)

const (
	maxBulkRequests = 1000
	maxBulkBytes    = 32 << 20
	// groupBytes is how much of a bulk body is parsed at a time, since parsing multiplies its size.
	groupBytes = 1 << 20
)

// A bulkResult has the status and the body that the request would have got alone.
type bulkResult struct {
	Status int             `json:"status"`
	Record *request.Record `json:"record,omitzero"`
	Error  *problem        `json:"error,omitzero"`
}

func (s *Server) enqueueBulk(w http.ResponseWriter, r *http.Request, body []byte) error {
	if err := acquire(r.Context(), s.limits.bulkCalls, 1); err != nil {
		return err
	}
	defer s.limits.bulkCalls.Release(1)
	items, err := splitBulk(body)
	if err != nil {
		return err
	}
	reply := struct {
		Results []bulkResult `json:"results"`
	}{s.storeBulk(r.Context(), callerOf(r), items)}
	w.Header().Set("Content-Type", "application/json")
	// The reply can be far larger than the body, so it is not buffered.
	_ = json.MarshalWrite(w, reply, lenientJSON) // the caller has gone
	_, _ = w.Write([]byte("\n"))
	return nil
}

// storeBulk enqueues the items a group at a time. Once Redis is unavailable, it tries no further group.
func (s *Server) storeBulk(ctx context.Context, caller string, items []jsontext.Value) []bulkResult {
	results := make([]bulkResult, len(items))
	var unavailable error
	for next := 0; next < len(items); {
		var group []request.Request
		var indexes []int
		for size := 0; next < len(items) && size < groupBytes; next++ {
			size += len(items[next])
			switch req, err := validate.Parse(items[next]); {
			case err != nil:
				results[next] = resultOf(request.Outcome{Err: err})
			case unavailable != nil:
				results[next] = resultOf(request.Outcome{Err: unavailable})
			default:
				group, indexes = append(group, req), append(indexes, next)
			}
		}
		if len(group) == 0 {
			continue
		}
		for n, o := range s.Fleet.Store.EnqueueAs(ctx, caller, group...) {
			results[indexes[n]] = resultOf(o)
			// Unless the token is one caller's, the next group may have requests of callers that still have room.
			if errors.Is(o.Err, request.ErrUnavailable) && (caller != "" || !errors.Is(o.Err, store.ErrOverShare)) {
				unavailable = o.Err
			}
		}
	}
	return results
}

func resultOf(o request.Outcome) bulkResult {
	if o.Err != nil {
		p := problemFor(o.Err)
		return bulkResult{Status: p.Status, Error: p}
	}
	return bulkResult{Status: statusOf(o), Record: &o.Record}
}

// splitBulk reads {"requests": [...]} or the bare array. It is lenient about each
// item, so that one bad request gets its own outcome and does not refuse the rest.
func splitBulk(body []byte) ([]jsontext.Value, error) {
	bulk := struct {
		Requests bulkArray `json:"requests"`
	}{bulkArray{body: body}}
	var err error
	if jsontext.Value(body).Kind() == '[' {
		err = json.Unmarshal(body, &bulk.Requests, lenientJSON)
	} else {
		err = json.Unmarshal(body, &bulk, lenientJSON, json.RejectUnknownMembers(true))
	}
	if err != nil {
		return nil, validate.JSONError("", err)
	}
	if n := bulk.Requests.length; !bulk.Requests.found || n > maxBulkRequests {
		return nil, &request.InvalidError{Field: "requests", Reason: fmt.Sprintf("must be an array of at most %d requests, and has %d", maxBulkRequests, n)}
	}
	return bulk.Requests.items, nil
}

// A bulkArray decodes an array within body. It copies no item, and only counts
// those past maxBulkRequests: a body can hold 16 million.
type bulkArray struct {
	body   []byte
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
		if a.length <= maxBulkRequests {
			end := int(dec.InputOffset())
			a.items = append(a.items, a.body[end-len(item):end])
		}
	}
	_, err := dec.ReadToken()
	return err
}
