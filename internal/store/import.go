package store

import (
	"context"
	"errors"
	"time"

	"github.com/sumeq/sumeq/internal/db"
	"github.com/sumeq/sumeq/request"
)

// An Import is a record that was read from an earlier format, to be stored in the present one under the same key.
type Import struct {
	Entry
	// Rev is the one that was read.
	Rev string
	// InputBytes is the size of its field body, and SmallInput is that field if it has at most SmallInputBytes.
	InputBytes int
	SmallInput []byte
	// Undo deletes what only the earlier format has, and takes the record out of that format's counters.
	Undo db.Writes
}

// Import enters each record in every index and sum, as if it were new, in one step with its Undo.
// It leaves one whose rev has changed.
func (s *Store) Import(ctx context.Context, imports []Import) error {
	calls := make([]call, len(imports))
	for i, old := range imports {
		before := old.Entry
		before.snapshot, before.Moment = snapshot{rev: old.Rev, input: old.SmallInput, inputBytes: old.InputBytes}, s.db.Moment()
		before.freeInput(&Entry{})
		after := before
		after.Also(old.Undo)
		if !before.hasBody() {
			after.also.Add("HDEL", RecordKey(before.ID), "body")
		}
		after.Also(diff(&Entry{}, &before))
		calls[i] = s.commit(&before, &after, "")
	}
	cmds, pipeErr := s.send(ctx, calls)
	var chores []chore
	var failed error
	for i, cmd := range cmds {
		if r := s.resultOf(calls[i], cmd, pipeErr); r.Entry == calls[i].after {
			chores = append(chores, calls[i].chores...)
		} else if errors.Is(r.Err, request.ErrUnavailable) {
			failed = r.Err
		}
	}
	_ = s.doChores(ctx, chores) // what fails stays in the outbox
	return failed
}

// IDs returns a page of all ids after a cursor, and the next cursor. That is empty at the start and at the end.
func (s *Store) IDs(ctx context.Context, cursor string) (ids []string, next string, err error) {
	return s.page(ctx, allIndex, cursor, time.Time{}, db.PageSize)
}
