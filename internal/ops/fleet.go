package ops

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/sumeq/sumeq/internal/admission"
	"github.com/sumeq/sumeq/internal/base/redact"
	"github.com/sumeq/sumeq/internal/ledger"
	"github.com/sumeq/sumeq/internal/ops/status"
	"github.com/sumeq/sumeq/request"
)

func (s Session) status(ctx context.Context, _ Nothing) (status.Fleet, error) { return s.Status(ctx) }

// Lifted is what a LiftHolds came to.
type Lifted struct {
	Lifted []admission.HoldStatus `json:"lifted"`
	// These count the waiting requests, the live workers, and the pauses, which stay.
	Waiting int64 `json:"waiting"`
	Workers int   `json:"workers"`
	Pauses  int   `json:"pauses"`
}

// LiftInput is the input of LiftHolds.
type LiftInput struct {
	Hold   string `query:"hold" doc:"Only the hold with this id, from the status"`
	DryRun bool   `query:"dry_run" doc:"Only list them"`
}

func (s Session) liftHolds(ctx context.Context, in LiftInput) (Lifted, error) {
	overview, err := s.Fleet.Overview(ctx)
	counts, countsErr := s.Store.Counts(ctx)
	out := Lifted{Lifted: []admission.HoldStatus{}, Waiting: counts.States[request.Queued], Workers: len(overview.Heartbeats), Pauses: len(overview.Paused)}
	held := map[admission.Reason]int{}
	for _, h := range overview.State.HoldStatuses() {
		if h.Reason.WaitsForPerson() && h.ID == cmp.Or(in.Hold, h.ID) {
			out.Lifted = append(out.Lifted, h)
			held[h.Reason]++
		}
	}
	if err = cmp.Or(err, countsErr); err != nil || in.DryRun || (in.Hold != "" && len(out.Lifted) == 0) {
		return out, err
	}
	var before []string
	for _, reason := range slices.Sorted(maps.Keys(held)) {
		before = append(before, fmt.Sprintf("%d %s", held[reason], reason))
	}
	target := admission.Account{}.String()
	if in.Hold != "" {
		target = out.Lifted[0].Work()
	}
	w := s.Ledger.Note(s.Who.Actor(), ledger.AuditEntry{
		What: "holds", Target: target, Before: cmp.Or(strings.Join(before, ", "), "none yet"), After: "lifted",
	}).Writes()
	w.Tell(admission.Event{Resume: in.Hold == "", Lift: in.Hold})
	return out, s.DB.Write(ctx, w)
}

// PauseQueue pauses or resumes one of asynq's queues, for the dashboard's button.
func (s Session) PauseQueue(ctx context.Context, name string, paused bool) error {
	entry, change := ledger.AuditEntry{Before: "paused", After: "not paused"}, s.Store.Tasks.UnpauseQueue
	if paused {
		entry, change = ledger.AuditEntry{Before: "not paused", After: "paused"}, s.Store.Tasks.PauseQueue
	}
	entry.What, entry.Target = "pause", fmt.Sprintf("the queue %q", redact.Text(name, 200))
	return s.Noted(ctx, entry, func() error { return change(name) })
}
