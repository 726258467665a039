package ops

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/sumeq/sumeq/internal/admission"
	"github.com/sumeq/sumeq/internal/ledger"
	"github.com/sumeq/sumeq/internal/store"
	"github.com/sumeq/sumeq/request"
)

// A Part names a batch, or one caller's part of it. For a team it is always its own part.
type Part struct {
	Name   string `path:"name"`
	Caller string `query:"caller" doc:"Only this caller's part of the batch"`
}

func (p Part) account() admission.Account { return admission.Account{Caller: p.Caller, Batch: p.Name} }

// viewBatches reads what describes batches, or one caller's part of each.
// It also reads the standings of further accounts.
func (s Session) viewBatches(ctx context.Context, caller string, names []string, further ...admission.Account) ([]batchView, error) {
	counts, err := s.Store.CountBatches(ctx, names...)
	if err != nil {
		return nil, err
	}
	wholes, parts := make([]admission.Account, len(names)), make([]admission.Account, len(names))
	for i, name := range names {
		wholes[i], parts[i] = admission.Account{Batch: name}, admission.Account{Caller: caller, Batch: name}
	}
	lines, linesErr := s.Fleet.LinesOf(ctx, wholes...)
	callbacks, callbacksErr := s.Store.FailedCallbacks(ctx, parts...)
	overview, overviewErr := s.Fleet.Overview(ctx)
	_, confined := s.Who.team()
	views := make([]batchView, len(names))
	for i := range names {
		views[i] = batchView{
			part: parts[i], forTeam: confined, parts: counts[i], lines: lines[i],
			failedCallbacks: callbacks[i], fleet: &overview, now: s.DB.Now(),
		}
		further = append(further, wholes[i], views[i].shownPart())
	}
	standings, err := s.Ledger.Standings(ctx, further...)
	err = cmp.Or(linesErr, callbacksErr, overviewErr, err)
	for i := range views {
		if views[i].standings = standings; err == nil {
			views[i].sampled, err = s.sampleWait(ctx, views[i])
		}
	}
	return views, err
}

// batch reads a batch, which exists while it has a record or a cap.
func (s Session) batch(ctx context.Context, p Part) (request.Batch, error) {
	b, _, err := s.batchAndCaps(ctx, p)
	if err == nil && (p.Name == "" || (b.Total == 0 && b.Cap == nil)) {
		return request.Batch{}, fmt.Errorf("batch %q: %w", p.Name, request.ErrNotFound)
	}
	return b, err
}

// batchAndCaps also returns the caps on the batch and its parts that cover some of the part's
// work, hidden ones included.
func (s Session) batchAndCaps(ctx context.Context, p Part) (_ request.Batch, own []admission.Limit, _ error) {
	if err := s.Who.confine(&p.Caller); err != nil {
		return request.Batch{}, nil, err
	}
	parts, err := s.Ledger.CappedParts(ctx, p.Name)
	if err != nil {
		return request.Batch{}, nil, err
	}
	parts = slices.DeleteFunc(parts, func(a admission.Account) bool { return a.Caller != cmp.Or(p.Caller, a.Caller) })
	views, err := s.viewBatches(ctx, p.Caller, []string{p.Name}, parts...)
	if err != nil {
		return request.Batch{}, nil, err
	}
	v := views[0]
	b := v.describe()
	for _, a := range append([]admission.Account{{Batch: p.Name}}, parts...) {
		own = append(own, v.standings[a].Limits...)
		if a.Caller != "" || v.showsWhole() {
			b.Caps = append(b.Caps, limitsOf(v.standings[a])...)
		}
	}
	wider := v.widerAccounts()
	standings, err := s.Ledger.Standings(ctx, wider...)
	for _, a := range wider {
		standing := standings[a]
		if a == (admission.Account{}) {
			standing.Limits = v.fleet.FleetLimits(s.Settings)
		}
		b.Caps = append(b.Caps, limitsOf(standing)...)
	}
	return b, own, err
}

func limitsOf(s admission.Standing) (limits []request.Limit) {
	for _, l := range s.Limits {
		limits = append(limits, request.Limit{
			Caller: l.Account.Caller, Batch: l.Account.Batch, Period: string(l.Period), Owner: ledger.Row{ByTeam: l.ByTeam}.Owner(),
			Cap: request.Cap{USDCents: l.Cents, UsedUSDCents: s.Used(l.Period)}, LeftUSDCents: max(0, s.Left(l)),
		})
	}
	return limits
}

// BatchesInput is the input of ListBatches.
type BatchesInput struct {
	request.BatchFilter
	request.Paging
}

// A BatchPage is a part of a list of batches.
type BatchPage struct {
	Batches    []request.Batch `json:"batches"`
	NextCursor *string         `json:"next_cursor"`
}

func (s Session) listBatches(ctx context.Context, in BatchesInput) (BatchPage, error) {
	page := BatchPage{Batches: []request.Batch{}}
	limit, err := store.PageLimit(in.Paging)
	switch {
	case err != nil:
		return page, err
	case in.State != "" && !slices.Contains(request.BatchStates(), in.State):
		return page, invalid("state", "must be one of %v", request.BatchStates())
	case !s.Who.narrow(&in.Caller):
		return page, nil
	}
	if in.Limit = limit; in.State != "" {
		in.Limit = store.MaxLimit
	}
	listed, err := s.Store.Batches(ctx, in.Caller, in.Paging)
	names := make([]string, len(listed))
	for i, b := range listed {
		names[i] = b.Name
	}
	views, viewErr := s.viewBatches(ctx, in.Caller, names)
	for i, view := range views {
		if b := view.describe(); b.Total > 0 && b.State == cmp.Or(in.State, b.State) {
			page.Batches = append(page.Batches, b)
		}
		if len(page.Batches) == limit || i == in.Limit-1 {
			page.NextCursor = &listed[i].Cursor
			break
		}
	}
	return page, cmp.Or(err, viewErr)
}

// A ChangedBatch is a batch after a change.
type ChangedBatch struct {
	request.Batch
	Stays        []string `json:"stays,omitempty" doc:"After a new cap or a resume, a sentence for each other cap or pause that still binds"`
	UsedUSDCents *int64   `json:"used_usd_cents,omitzero" doc:"After a new cap, what counts against it: the charges and the jobs in flight"`
	Outcome      *Outcome `json:"outcome,omitzero" doc:"After a cancel or a redrive, how many requests it changed and what it left"`
}

func (s Session) changedBatch(ctx context.Context, p Part) (ChangedBatch, error) {
	b, _, err := s.batchAndCaps(ctx, p)
	return ChangedBatch{Batch: b}, err
}

func (s Session) changeBatch(ctx context.Context, p Part, action Action, states ...request.State) (ChangedBatch, error) {
	if _, err := s.batch(ctx, p); err != nil {
		return ChangedBatch{}, err
	}
	sel := Selection{Filter: request.Filter{Batch: p.Name, Caller: p.Caller, States: states}}
	outcome, err := s.change(ctx, Change{Action: action, Selection: sel}, time.Time{})
	if err != nil {
		return ChangedBatch{}, err
	}
	b, err := s.changedBatch(ctx, p)
	b.Outcome = &outcome
	return b, err
}

func (s Session) cancelBatch(ctx context.Context, p Part) (ChangedBatch, error) {
	return s.changeBatch(ctx, p, Canceling)
}

// RedriveBatchInput is the input of RedriveBatch.
type RedriveBatchInput struct {
	Part
	Failed bool `query:"failed" doc:"Also buy its failed requests again"`
}

func (s Session) redriveBatch(ctx context.Context, in RedriveBatchInput) (ChangedBatch, error) {
	if in.Failed {
		return s.changeBatch(ctx, in.Part, Redriving, request.Archived, request.Failed)
	}
	return s.changeBatch(ctx, in.Part, Redriving)
}
