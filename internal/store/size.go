package store

import (
	"context"

	"github.com/sumeq/sumeq/internal/ledger"
	"github.com/sumeq/sumeq/internal/lifecycle"
	"github.com/sumeq/sumeq/request"
)

// These are about what Redis needs for a request beside what its caller wrote, and for a callback's task.
const waitingBytes, endedBytes, callbackBytes = 2000, 800, 1000

// size is about what Redis needs for the record as it now is.
func (e *Entry) size() int64 {
	const copiesOfNames = 6 // in keys, indexes and the task
	bytes := e.inputBytes + copiesOfNames*(len(e.ID)+len(e.Batch))
	bytes += 2 * len(e.Traceparent) // in the record and its task
	for name, value := range e.Labels {
		bytes += len(name) + len(value)
	}
	for sum, address := range e.Uploads {
		bytes += 2*len(sum) + len(address)
	}
	if e.CallbackURL != "" {
		bytes += len(e.CallbackURL) + callbackBytes
	}
	if e.Step == lifecycle.None {
		return int64(bytes+endedBytes) / ledger.UnitBytes
	}
	return int64(bytes+waitingBytes) / ledger.UnitBytes
}

// reserving makes a change reserve the memory that a request needs for a new input, or to wait again. Otherwise a
// caller could fill its share with ended requests, which are small, and then redrive them all.
func (s *Store) reserving(ctx context.Context, change Change) Change {
	return func(e *Entry) error {
		ended, size, inputBytes := e.State.Ended(), e.size(), e.inputBytes
		err := change(e)
		waitsAgain := ended && e.State == request.Queued && e.Cancel == ""
		if err == nil && (e.inputBytes > inputBytes || (waitsAgain && s.ledger.HasCallers(ctx))) {
			return s.ledger.Reserve(ctx, e.Caller, e.size()-size)
		}
		return err
	}
}
