package main

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/sumeq/sumeq/internal/store"
	"github.com/sumeq/sumeq/request"
)

type cancelCmd struct {
	changeFlags `embed:""`
}

func (cancelCmd) Help() string {
	return "Counts: canceled ones cost nothing. Requested ones wait for Sume's answer, and may still be charged. " +
		"Too late means that Sume had started the job."
}

// cancelReport splits the changed requests by how far their cancel has come.
type cancelReport struct {
	changeReport
	Canceled  int `json:"canceled"`
	Requested int `json:"requested"`
	TooLate   int `json:"too_late"`
}

// cancelPatience is how long the workers get to bring Sume's answers before they are counted.
const cancelPatience = 2 * time.Second

func (c *cancelCmd) Run(ctx context.Context, s *session) error {
	changed, err := s.change(ctx, c.changeFlags, action{Action: store.Canceling, verb: "cancel", note: "A job that Sume has started runs on and is charged."})
	if err != nil {
		return err
	}
	report := cancelReport{changeReport: changed}
	deadline := time.Now().Add(cancelPatience)
	open := report.count(ctx, s.store, changed.changedIDs)
	for len(open) > 0 && time.Now().Before(deadline) && ctx.Err() == nil {
		time.Sleep(cancelPatience / 10)
		open = report.count(ctx, s.store, open)
	}
	report.Requested = len(open)
	return finish(s, changed, report, fmt.Sprintf("cancel: %d canceled, %d requested, %d too late", report.Canceled, report.Requested, report.TooLate))
}

// count adds up the cancels that are settled, and returns the ids of the others.
func (r *cancelReport) count(ctx context.Context, records *store.Store, ids []string) (open []string) {
	for page := range slices.Chunk(ids, 500) {
		for i, read := range records.LoadMany(ctx, page) {
			switch {
			case read.Err == nil && read.Entry.Cancel == request.CancelDone:
				r.Canceled++
			case read.Err == nil && read.Entry.Cancel == request.CancelTooLate:
				r.TooLate++
			default:
				open = append(open, page[i])
			}
		}
	}
	return open
}
