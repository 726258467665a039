package ops

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/sumeq/sumeq/internal/ledger"
	"github.com/sumeq/sumeq/internal/store"
	"github.com/sumeq/sumeq/request"
)

// AuditInput is the input of Audit.
type AuditInput struct {
	Since time.Time `query:"since"`
	Until time.Time `query:"until"`
	request.Paging
}

// An AuditPage is a part of the audit log.
type AuditPage struct {
	Entries    []ledger.AuditEntry `json:"entries"`
	NextCursor *string             `json:"next_cursor"`
}

func (s Session) audit(ctx context.Context, in AuditInput) (AuditPage, error) {
	limit, err := store.PageLimit(in.Paging)
	if err != nil {
		return AuditPage{}, err
	}
	entries, next, err := s.Ledger.Audit(ctx, in.Since, in.Until, in.Cursor, limit)
	return AuditPage{entries, nullable(next)}, err
}

// unfinished stands in an entry for the value after a change, until that change has ended.
const unfinished = "under way, or cut off"

// Noted makes an operator's change that cannot be in one step with its entry, as one to asynq's own data.
// The entry is written first, and gets its After only once the change has succeeded.
func (s Session) Noted(ctx context.Context, entry ledger.AuditEntry, change func() error) error {
	if err := s.Who.Check(Operate); err != nil {
		return err
	}
	begun := entry
	begun.After = unfinished
	note := s.Ledger.Note(s.Who.Actor(), begun)
	if err := s.DB.Write(ctx, note.Writes()); err != nil {
		return err
	} else if err := change(); err != nil {
		return err
	}
	return s.Ledger.Finish(context.WithoutCancel(ctx), note, s.Ledger.Note(s.Who.Actor(), entry))
}

// A bulkEntry is the audit log's entry for a change to many requests. Each request's own write carries the entry,
// so none is changed without one. At the end the entry gets the counts.
type bulkEntry struct {
	Session
	entry ledger.AuditEntry
	begun ledger.Note
	// before and after count the changed requests by state.
	before, after map[request.State]int64
	// cutOff means that a write has failed, perhaps after it was made.
	cutOff bool
}

func (s Session) beginBulk(what, target string) *bulkEntry {
	entry := ledger.AuditEntry{What: what, Target: target, After: unfinished}
	return &bulkEntry{
		Session: s, entry: entry, begun: s.Ledger.Note(s.Who.Actor(), entry),
		before: map[request.State]int64{}, after: map[request.State]int64{},
	}
}

// apply is Store.ApplyConfirmed with the entry. It also reports which of the requests it wrote.
func (b *bulkEntry) apply(ctx context.Context, read []store.Result, change store.Change) (_ []store.Result, written []bool) {
	note, was := b.begun.Writes(), map[string]request.State{}
	results := b.Store.ApplyConfirmed(ctx, read, func(e *store.Entry) error {
		delete(was, e.ID)
		state := e.State
		err := change(e)
		if err == nil {
			e.Also(note)
			was[e.ID] = state
		}
		return err
	})
	b.cutOff = b.cutOff || store.FirstUnavailable(results) != nil
	written = make([]bool, len(results))
	for i, r := range results {
		if written[i] = r.Err == nil && was[r.Entry.ID] != ""; written[i] {
			b.before[was[r.Entry.ID]]++
			b.after[r.Entry.State]++
		}
	}
	return results, written
}

func (b *bulkEntry) finish(ctx context.Context) {
	if len(b.after) > 0 {
		b.entry.Before, b.entry.After = DescribeCounts(b.before), DescribeCounts(b.after)
		if b.cutOff {
			b.entry.After += ", and then it was cut off"
		}
		_ = b.Ledger.Finish(context.WithoutCancel(ctx), b.begun, b.Ledger.Note(b.Who.Actor(), b.entry)) // or the first entry stays
	}
}

// DescribeCounts writes counts by state as "2 queued, 1 failed".
func DescribeCounts(byState map[request.State]int64) string {
	var parts []string
	for _, state := range request.States() {
		if n := byState[state]; n > 0 {
			parts = append(parts, fmt.Sprintf("%d %s", n, state))
		}
	}
	return cmp.Or(strings.Join(parts, ", "), "none")
}
