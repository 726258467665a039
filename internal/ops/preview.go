package ops

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/sumeq/sumeq/internal/admission"
	"github.com/sumeq/sumeq/internal/db"
	"github.com/sumeq/sumeq/internal/store"
	"github.com/sumeq/sumeq/request"
)

// A Look is how closely a preview looks.
type Look string

// The looks.
const (
	LookAtAll Look = "all"
	// LookAtSample takes its counts from counters and its prices from one page, so it takes the same time for any
	// number of requests. There are counters for a batch, a caller's backlog, an error's code and the failed callbacks.
	LookAtSample Look = "sample"
	// LookAtNone only checks the change, and gives the time.
	LookAtNone Look = "none"
)

// A Question is a change that is yet to be confirmed.
type Question struct {
	Change
	Look Look `json:"look,omitzero" enum:"all,sample,none" doc:"The default is all"`
}

// PreviewInput is the input of Preview.
type PreviewInput struct{ Body Question }

// Stakes is what a change would touch.
type Stakes struct {
	AskedAt time.Time `json:"asked_at"`
	// Stakes has the states in which it would take some requests.
	Stakes []Stake `json:"stakes"`
	// First is a few of them. A look at a sample gives none.
	First []request.Record `json:"first"`
	Left
}

// Count is how many requests the change would take.
func (s Stakes) Count() (n int64) {
	for _, stake := range s.Stakes {
		n += stake.Count
	}
	return n
}

// A Stake is how many requests are in one state, and what their jobs cost.
type Stake struct {
	State request.State `json:"state,omitzero"`
	Count int64         `json:"count"`
	// USDCents is the price of those that were read and have one, which Priced counts.
	USDCents int64 `json:"usd_cents"`
	Priced   int64 `json:"priced"`
	// MayHaveJobs means that one of those that were read may be charged already.
	MayHaveJobs bool `json:"may_have_jobs"`
}

func (s *Stake) addPrice(cents *int64) {
	if cents != nil {
		s.USDCents, s.Priced = s.USDCents+*cents, s.Priced+1
	}
}

const previewRows = 10

func (s Session) preview(ctx context.Context, in PreviewInput) (out Stakes, _ error) {
	run, err := s.prepare(ctx, in.Body.Change)
	if err == nil {
		err = s.DB.SyncClock(ctx)
	}
	if err != nil {
		return out, err
	}
	out.AskedAt = s.DB.Now()
	time.Sleep(time.Millisecond) // times are whole milliseconds, and all that follows the question must have a later one
	switch look := cmp.Or(in.Body.Look, LookAtAll); {
	case look == LookAtAll, look == LookAtSample && len(run.IDs) > 0:
		err = run.lookAtAll(&out)
	case look == LookAtSample:
		out.Stakes, err = run.lookAtSample()
	case look != LookAtNone:
		err = invalid("look", "must be all, sample or none")
	}
	out.Stakes = slices.DeleteFunc(out.Stakes, func(stake Stake) bool { return stake.Count == 0 })
	return out, err
}

func (run *changeRun) lookAtAll(out *Stakes) (err error) {
	states := run.filter.States
	out.Stakes = make([]Stake, len(states))
	unpriced := make([][]*store.Entry, len(states))
	out.Left, err = run.walk(func(e *store.Entry) (err error) {
		if len(out.First) < previewRows {
			out.First = append(out.First, e.Record)
		}
		i := slices.Index(states, e.State)
		out.Stakes[i].State, out.Stakes[i].Count = e.State, out.Stakes[i].Count+1
		if run.pricesResult {
			e = new(*e)
			_ = run.do(run, e) // the walk has checked it
		}
		if unpriced[i] = append(unpriced[i], e); len(unpriced[i]) == db.PageSize {
			err, unpriced[i] = run.price(&out.Stakes[i], unpriced[i]), nil
		}
		return err
	})
	for i, entries := range unpriced {
		err = cmp.Or(err, run.price(&out.Stakes[i], entries))
	}
	return err
}

// price adds the prices of some of its requests to a stake.
func (run *changeRun) price(stake *Stake, entries []*store.Entry) error {
	prices, err := run.Store.PricesOf(run.ctx, entries)
	for i, cents := range prices {
		stake.addPrice(cents)
		stake.MayHaveJobs = stake.MayHaveJobs || entries[i].MayBeCharged() || entries[i].WrittenOff
	}
	return err
}

func (run *changeRun) lookAtSample() (stakes []Stake, _ error) {
	if run.CallbackFailed && run.Code == "" {
		counts, err := run.Store.FailedCallbacks(run.ctx, run.filter.Account())
		return []Stake{{Count: counts[0]}}, err
	}
	for _, state := range run.filter.States {
		count, err := run.counted(state)
		if err != nil {
			return nil, err
		} else if count == 0 {
			continue
		}
		f, stake := run.filter, Stake{State: state, Count: count}
		f.States = []request.State{state}
		page, err := run.Store.Page(run.ctx, f, request.Paging{Limit: int(min(count, store.MaxLimit))}, true)
		if err = cmp.Or(err, run.price(&stake, page.Entries)); err != nil {
			return nil, err
		}
		stakes = append(stakes, stake)
	}
	return stakes, nil
}

// counted reads the counter of the selected requests that are in a state.
func (run *changeRun) counted(state request.State) (int64, error) {
	f, rest := run.Filter, run.Selection
	rest.States, rest.Code, rest.Batch, rest.Caller, rest.NeedsPerson = nil, "", "", "", false
	switch ofFleet := f.Batch == "" && f.Caller == ""; {
	case !rest.IsEmpty():
	case ofFleet && f.Code != "":
		counts, err := run.Store.Counts(run.ctx)
		if !f.NeedsPerson {
			return counts.ByCode(state)[f.Code], err
		}
		return counts.TroublesByCode(state)[f.Code], err
	case f.Code != "":
	case ofFleet && f.NeedsPerson:
		counts, err := run.Store.Counts(run.ctx)
		return counts.Troubles[state], err
	case f.Batch != "":
		b, err := run.batch(run.ctx, Part{f.Batch, f.Caller})
		if f.NeedsPerson {
			return b.Needs.Count(request.TroubleOf(state)), err
		}
		return b.Counts[state], err
	case f.NeedsPerson:
		troubles, err := run.Store.TroublesOf(run.ctx, f.Caller)
		return troubles[state], err
	case f.Caller != "" && state == request.Queued:
		accounts, err := run.Ledger.Accounts(run.ctx, admission.Account{Caller: f.Caller})
		if err != nil {
			return 0, err
		}
		return accounts[0].Queued, nil
	}
	return 0, fmt.Errorf("%w: name one request, one batch or one cause", request.ErrState)
}
