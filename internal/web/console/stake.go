package console

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/sumeq/sumeq/internal/store"
	"github.com/sumeq/sumeq/internal/usd"
	"github.com/sumeq/sumeq/request"
)

// pricedSample is how many requests are read to work out a price. More would make the question slow.
const pricedSample = 200

// A stake is how many of a target's requests are in some states, and what their jobs cost.
type stake struct {
	count int64
	// cents is nil when no price is known. exact means that each request's is.
	cents *int64
	exact bool
}

// price completes a sentence such as "They cost …".
func (s stake) price() string {
	switch {
	case s.cents == nil:
		return "an amount that is not known yet"
	case s.exact:
		return usd.Format(*s.cents)
	}
	return "about " + usd.Format(*s.cents)
}

func (t target) filter(states ...request.State) store.Filter {
	return store.Filter{States: states, Code: t.code, Caller: t.Caller, Batch: t.Batch}
}

func (c *console) stakeOf(ctx context.Context, t target, state request.State) (s stake, err error) {
	var sample []*store.Entry
	if t.id != "" {
		e, err := c.store.Load(ctx, t.id)
		if err != nil || e.State != state {
			return s, err
		}
		s.count, sample = 1, []*store.Entry{e}
	} else if s.count, err = c.countOf(ctx, t, state); s.count > 0 {
		sample, _, err = c.store.Page(ctx, t.filter(state), request.Paging{Limit: int(min(s.count, pricedSample))}, true)
	}
	prices, pricesErr := c.store.PricesOf(ctx, sample)
	prices = slices.DeleteFunc(prices, func(p *int64) bool { return p == nil })
	var sum int64
	for _, p := range prices {
		sum += *p
	}
	if len(prices) > 0 {
		s.cents, s.exact = new(sum*s.count/int64(len(prices))), int64(len(prices)) == s.count
	}
	return s, errors.Join(err, pricesErr)
}

var errNoTarget = fmt.Errorf("%w: name one request, one batch or one cause", request.ErrState)

// countOf reads a counter, so that it takes the same time for any number of requests.
func (c *console) countOf(ctx context.Context, t target, state request.State) (int64, error) {
	switch {
	case t.code != "" && t.Batch == "" && t.Caller == "":
		counts, err := c.store.Counts(ctx)
		return map[request.State]int64{request.Archived: counts.Archived[t.code], request.Failed: counts.Failed[t.code]}[state], err
	case t.code == "" && t.Batch != "":
		b, err := c.store.Batch(ctx, t.Batch, t.Caller)
		return b.Counts[state], err
	case t.code == "" && state == request.Queued && t.Caller != "":
		accounts, err := c.store.Accounts(ctx, t.Account)
		if err != nil {
			return 0, err
		}
		return accounts[0].Queued, nil
	}
	return 0, errNoTarget
}
