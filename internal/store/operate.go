package store

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/sumeq/sumeq/internal/admission"
	"github.com/sumeq/sumeq/internal/base/repeat"
	"github.com/sumeq/sumeq/request"
)

// These are the changes that people and producers ask for. The API, the Go package and sumeqctl all make them here.

// An Action is one such change, for any number of requests.
type Action struct {
	// Usual are the states that it takes unless others are named, and Allowed those that it can take.
	Usual, Allowed []request.State
	Apply          Change
}

var cancelable = []request.State{request.Queued, request.Submitted, request.Archived}

// Canceling asks requests to stop.
var Canceling = Action{cancelable, cancelable, func(e *Entry) error { e.RequestCancel(); return nil }}

var ended = slices.DeleteFunc(request.States(), func(state request.State) bool { return !state.Ended() })

// LiftHolds lifts the holds that wait for a person.
func (s *Store) LiftHolds(ctx context.Context) error {
	return s.Report(ctx, Report{Event: admission.Event{Resume: true}})
}

// Resending gives failed callbacks fresh tries.
var Resending = Action{ended, ended, (*Entry).RetryCallback}

// Redriving gives stopped requests fresh tries. Only one that is named by its id, or as canceled, loses its cancel.
func Redriving(byID bool) Action {
	return Action{[]request.State{request.Archived}, []request.State{request.Archived, request.Failed, request.Canceled}, func(e *Entry) error {
		if byID || e.State == request.Canceled {
			e.WithdrawCancel()
		}
		return e.Redrive()
	}}
}

func (s *Store) changeOne(ctx context.Context, id string, change Change) (*Entry, error) {
	r := s.UpdateConfirmed(ctx, []string{id}, change)[0]
	s.Explain(ctx, r.Entry)
	return r.Entry, r.Err
}

// Cancel asks for a request to stop. One that was never sent ends at once.
func (s *Store) Cancel(ctx context.Context, id string) (*Entry, error) {
	return s.changeOne(ctx, id, Canceling.Apply)
}

// Redrive redrives one request. It leaves one that is under way as it is, so that a repeat is harmless.
func (s *Store) Redrive(ctx context.Context, id string) (*Entry, error) {
	return s.changeOne(ctx, id, func(e *Entry) error {
		if !e.State.Ended() {
			return ErrUnchanged
		}
		return Redriving(true).Apply(e)
	})
}

// A Tally is what came of a change to many requests.
type Tally struct {
	// Changed has the ids of the requests that were changed.
	Changed []string
	// Refused counts the others, and Reasons explains the first few of them.
	Refused int
	Reasons []error
}

// Refuse counts a request that was not changed.
func (t *Tally) Refuse(reason error) {
	const keptReasons = 10
	t.Refused++
	if t.Refused <= keptReasons {
		t.Reasons = append(t.Reasons, reason)
	}
}

// ChangeEach changes requests a page at a time, and adds what happens to tally. It stops when Redis fails.
func (s *Store) ChangeEach(ctx context.Context, ids []string, change Change, tally *Tally) error {
	for page := range slices.Chunk(ids, 200) {
		results := s.UpdateConfirmed(ctx, page, change)
		for _, r := range results {
			if r.Err == nil {
				tally.Changed = append(tally.Changed, r.Entry.ID)
			} else if !errors.Is(r.Err, request.ErrUnavailable) {
				tally.Refuse(r.Err)
			}
		}
		if err := firstUnavailable(results); err != nil {
			return err
		}
	}
	return nil
}

// ChangeAll changes each request that matches a filter both when it is listed and when it is written.
func (s *Store) ChangeAll(ctx context.Context, f Filter, change Change, tally *Tally) error {
	var ids []string
	for e, err := range s.List(ctx, f) {
		if errors.Is(err, request.ErrUnavailable) {
			return err
		} else if err == nil {
			ids = append(ids, e.ID)
		}
	}
	return s.ChangeEach(ctx, ids, f.Only(change), tally)
}

// CancelCounts says how far some cancels have come.
type CancelCounts struct {
	// Canceled ones cost nothing, Requested ones wait for Sume's answer, and TooLate ones have a job that had started.
	Canceled  int `json:"canceled"`
	Requested int `json:"requested"`
	TooLate   int `json:"too_late"`
}

// AwaitCancels gives the workers a moment to bring Sume's answers to these requests' cancels, and counts them.
func (s *Store) AwaitCancels(ctx context.Context, ids []string) (counts CancelCounts) {
	const patience, looks = 2 * time.Second, 10
	for look := 0; len(ids) > 0 && look <= looks && (look == 0 || repeat.Sleep(ctx, patience/looks)); look++ {
		var open []string
		for page := range slices.Chunk(ids, pageSize) {
			for i, read := range s.LoadMany(ctx, page) {
				switch {
				case read.Err == nil && read.Entry.Cancel == request.CancelDone:
					counts.Canceled++
				case read.Err == nil && read.Entry.Cancel == request.CancelTooLate:
					counts.TooLate++
				default:
					open = append(open, page[i])
				}
			}
		}
		ids = open
	}
	counts.Requested = len(ids)
	return counts
}

func (c CancelCounts) String() string {
	return fmt.Sprintf("%d canceled, %d requested, %d too late", c.Canceled, c.Requested, c.TooLate)
}

// FailedCallbackIDs lists the requests whose callback was given up and not dismissed.
func (s *Store) FailedCallbackIDs(ctx context.Context) (all []string, err error) {
	for ids, err := range s.pages(ctx, failedCallbackIndex, time.Time{}, time.Time{}) {
		all = append(all, ids...)
		if err != nil {
			return nil, err
		}
	}
	return all, nil
}

func (s *Store) changeBatch(ctx context.Context, f Filter, change Change) error {
	if _, err := s.Batch(ctx, f.Batch, f.Caller); err != nil {
		return err
	}
	return s.ChangeAll(ctx, f, change, &Tally{})
}

// CancelBatch cancels a batch, or with a caller that caller's part of it.
func (s *Store) CancelBatch(ctx context.Context, name, caller string) error {
	return s.changeBatch(ctx, Filter{Batch: name, Caller: caller, States: Canceling.Usual}, Canceling.Apply)
}

// RedriveBatch redrives the archived requests of a batch, or of a caller's part of it. failedToo buys its failed ones again.
func (s *Store) RedriveBatch(ctx context.Context, name, caller string, failedToo bool) error {
	redrive := Redriving(false)
	f := Filter{Batch: name, Caller: caller, States: redrive.Usual}
	if failedToo {
		f.States = append(f.States, request.Failed)
	}
	return s.changeBatch(ctx, f, redrive.Apply)
}
