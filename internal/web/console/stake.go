package console

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/sumeq/sumeq/internal/base/usd"
	"github.com/sumeq/sumeq/internal/store"
	"github.com/sumeq/sumeq/request"
)

// pricedSample is how many requests are read to work out a price. More would make the question slow.
const pricedSample = store.MaxLimit

// A stake is how many of a target's requests are in some states, and what their jobs cost.
type stake struct {
	count int64
	// cents is the price of those that were read and have one, which priced counts.
	cents, priced int64
	// mayHaveJobs means that one of those that were read may be charged already.
	mayHaveJobs bool
}

// price completes a sentence such as "They cost …". It guesses nothing, since the others may be videos.
func (s stake) price() string {
	switch s.priced {
	case s.count:
		return usd.Format(s.cents)
	case 0:
		return "an amount that is not known yet"
	}
	return fmt.Sprintf("more than %s, which is the price of only %s of them", usd.Format(s.cents), number(s.priced))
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
	for _, cents := range prices {
		if cents != nil {
			s.cents, s.priced = s.cents+*cents, s.priced+1
		}
	}
	s.mayHaveJobs = slices.ContainsFunc(sample, func(e *store.Entry) bool { return e.MayBeCharged() || e.WrittenOff })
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
