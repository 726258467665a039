package console

import (
	"cmp"
	"errors"
	"net/http"
	"net/url"
	"strings"

	"github.com/sumeq/sumeq/internal/ops"
	"github.com/sumeq/sumeq/internal/store"
	"github.com/sumeq/sumeq/internal/web/link"
	"github.com/sumeq/sumeq/request"
)

// This file has the list of requests, with its filter and its search.

const listedRequests = 50

type requestsData struct {
	Filter     url.Values
	States     []request.State
	Priorities []request.Priority
	// Filtered means that more than the search box has been filled in.
	Filtered bool
	store.Page
	Pager pager
	// Unfinished means that the page is short because the look has stopped, and can go on.
	Unfinished bool
	// Batch is the one whose name was searched for.
	Batch string
	// Problem is what is wrong with the filter or the search.
	Problem string
}

func (c *console) requests(r *http.Request) (page, error) {
	ctx, door := r.Context(), c.door(r)
	data := &requestsData{Filter: filled(r), States: request.States(), Priorities: request.Priorities()}
	p := page{template: "requests", Title: "Requests", Section: "requests", Data: data, Search: data.Filter.Get("q")}
	if fromSearchBox := p.Search != "" && len(r.URL.Query()) == 1; fromSearchBox {
		if e, err := c.named(r, p.Search); e != nil {
			return page{redirect: link.Request(e.ID)}, nil
		} else if err != nil {
			return p, err
		}
		if b, err := ops.GetBatch.Call(ctx, door, ops.Part{Name: strings.TrimSpace(p.Search)}); err == nil {
			data.Batch = b.Name
		}
	}

	in := ops.Browsing{Paging: request.Paging{Limit: listedRequests}}
	err := readQuery(r, &in)
	if err == nil {
		data.Page, err = door.Browse(ctx, in)
	}
	data.Filtered = !ops.Selection{Filter: in.Filter}.IsEmpty() || errors.Is(err, request.ErrInvalid)
	data.Pager, data.Unfinished = pagerOf(r, data.Next), data.Next != "" && len(data.Entries) < in.Limit
	switch isSearch := in.Words != "" || in.Further; {
	case errors.Is(err, request.ErrInvalid):
		data.Problem, p.status, err = sentence(err.Error()), http.StatusBadRequest, nil
	case data.Batch != "" && len(data.Entries) == 0:
		p.redirect = link.Batch(data.Batch)
	case !isSearch && data.Unfinished && len(data.Entries) == 0:
		p.leadsTo = link.Console + "requests?further=true&" + r.URL.Query().Encode()
	default:
		p.Live = !isSearch // a search takes too long to repeat
	}
	return p, err
}

// named returns the request that has a whole id, job id or request_id, or nil.
// For one that has expired, the error says so.
func (c *console) named(r *http.Request, name string) (*store.Entry, error) {
	for _, spelling := range []string{name, strings.TrimSpace(name)} {
		e, err := c.door(r).Find(r.Context(), cmp.Or(spelling, name))
		if _, expired := errors.AsType[store.Receipt](err); expired || !errors.Is(err, request.ErrNotFound) {
			return e, err
		}
	}
	return nil, nil
}
