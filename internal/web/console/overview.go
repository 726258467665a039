package console

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"net/http"
	"slices"

	"github.com/sumeq/sumeq/internal/admission"
	"github.com/sumeq/sumeq/internal/fleet"
	"github.com/sumeq/sumeq/internal/ops"
	"github.com/sumeq/sumeq/internal/ops/status"
	"github.com/sumeq/sumeq/internal/retrypolicy"
	"github.com/sumeq/sumeq/internal/store"
	"github.com/sumeq/sumeq/request"
)

// shownRows bounds each list on the overview.
const shownRows = 12

type overviewData struct {
	status.Fleet
	Headline headline
	Lines    []fleet.WaitingLine
	// SlotUsers and WriteUsers say who has the slots, and who has the writes.
	SlotUsers, WriteUsers []share
	Causes                []cause
	Charts                []chart
}

// Flawed counts the completed requests that need a person.
func (d overviewData) Flawed() int64 { return d.Needs.Count(request.NeedFlawed) }

// IsPaused reports whether a caller is.
func (d overviewData) IsPaused(caller string) bool {
	return slices.Contains(d.Pauses, admission.Account{Caller: caller})
}

// A share is what a caller, or one of its batches, has of something.
type share struct {
	admission.Account
	Amount, Percent int64
}

// A cause is the stopped requests that have one error code.
type cause struct {
	State   string
	Code    string
	Count   int64
	Message string
	Remedy  string
	// BadInput means that a redrive alone will not help.
	BadInput bool
}

func (c *console) overview(r *http.Request) (page, error) {
	ctx := r.Context()
	f, err := ops.Status.Call(ctx, c.door(r), ops.Nothing{})
	if err != nil {
		return page{}, err
	}
	lines, linesErr := c.Fleet.LongestLines(ctx, shownRows)
	slots, slotsErr := c.Fleet.Slots(ctx)
	hours, hoursErr := c.Ledger.LastDay(ctx)
	archived, archivedErr := c.causes(ctx, request.Archived, f.TroublesByCode(request.Archived))
	failed, failedErr := c.causes(ctx, request.Failed, f.TroublesByCode(request.Failed))

	slotUsers, senders := map[admission.Account]float64{}, map[admission.Account]float64{}
	for _, held := range slots {
		slotUsers[admission.Account{Caller: held.Slot.Line.Caller, Batch: held.Slot.Line.Batch}]++
	}
	for caller, sends := range f.Senders {
		senders[admission.Account{Caller: caller}] = sends
	}
	return page{template: "overview", Title: "Overview", Section: "overview", Live: true, Data: overviewData{
		Fleet: f, Headline: headlineOf(f), Lines: lines, Causes: append(archived, failed...), Charts: chartsOf(hours),
		SlotUsers: largestShares(slotUsers), WriteUsers: largestShares(senders),
	}}, errors.Join(linesErr, slotsErr, hoursErr, archivedErr, failedErr)
}

// largestShares lists the largest few, by name so that their rows keep still.
func largestShares(amounts map[admission.Account]float64) (shares []share) {
	var total float64
	for _, amount := range amounts {
		total += amount
	}
	for account, amount := range amounts {
		shares = append(shares, share{account, int64(amount), int64(100*amount/total + 0.5)})
	}
	byName := func(a, b share) int { return cmp.Or(cmp.Compare(a.Caller, b.Caller), cmp.Compare(a.Batch, b.Batch)) }
	slices.SortFunc(shares, func(a, b share) int { return cmp.Or(cmp.Compare(b.Amount, a.Amount), byName(a, b)) })
	return slices.SortedFunc(slices.Values(shares[:min(len(shares), shownRows)]), byName)
}

// causes describes the commonest codes of a state, each by one of the latest requests that has it.
func (c *console) causes(ctx context.Context, state request.State, counts map[string]int64) (causes []cause, err error) {
	if len(counts) == 0 {
		return nil, nil
	}
	page, err := c.Store.Page(ctx, store.Filter{States: []request.State{state}}, request.Paging{}, true)
	latest := page.Entries
	codes := slices.SortedFunc(maps.Keys(counts), func(a, b string) int { return cmp.Or(cmp.Compare(counts[b], counts[a]), cmp.Compare(a, b)) })
	for _, code := range codes[:min(len(codes), shownRows)] {
		example := request.Failure{Code: code}
		if i := slices.IndexFunc(latest, func(e *store.Entry) bool { return e.Error != nil && e.Error.Code == code }); i >= 0 {
			example = *latest[i].Error
		}
		remedy, badInput := retrypolicy.Remedy(state, example), retrypolicy.BlamesInput(state, example)
		causes = append(causes, cause{string(state), code, counts[code], example.Message, remedy, badInput})
	}
	return causes, err
}
