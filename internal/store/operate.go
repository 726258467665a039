package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/sumeq/sumeq/internal/admission"
	"github.com/sumeq/sumeq/internal/repeat"
	"github.com/sumeq/sumeq/internal/validate"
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

// An Effect is what came of a change to many requests.
type Effect struct {
	Changed []*Entry
	Refused []error
}

// ChangeEach changes requests a page at a time, and tells seen the effect on each page. It stops when Redis fails.
func (s *Store) ChangeEach(ctx context.Context, ids []string, change Change, seen func(Effect)) error {
	for page := range slices.Chunk(ids, 200) {
		var effect Effect
		results := s.UpdateConfirmed(ctx, page, change)
		for _, r := range results {
			if r.Err == nil {
				effect.Changed = append(effect.Changed, r.Entry)
			} else if !errors.Is(r.Err, request.ErrUnavailable) {
				effect.Refused = append(effect.Refused, r.Err)
			}
		}
		seen(effect)
		if err := firstUnavailable(results); err != nil {
			return err
		}
	}
	return nil
}

// IDs lists the requests that match a filter.
func (s *Store) IDs(ctx context.Context, f Filter) (ids []string, _ error) {
	for e, err := range s.List(ctx, f) {
		if errors.Is(err, request.ErrUnavailable) {
			return nil, err
		} else if err == nil {
			ids = append(ids, e.ID)
		}
	}
	return ids, nil
}

// changeAll changes each request that matches a filter both when it is listed and when it is written.
func (s *Store) changeAll(ctx context.Context, f Filter, change Change) error {
	ids, err := s.IDs(ctx, f)
	if err != nil {
		return err
	}
	return s.ChangeEach(ctx, ids, func(e *Entry) error {
		if !f.Match(e) {
			return request.ErrState
		}
		return change(e)
	}, func(Effect) {})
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
		if all = append(all, ids...); err != nil {
			return nil, err
		}
	}
	return all, nil
}

func (s *Store) changeBatch(ctx context.Context, f Filter, change Change) error {
	if _, err := s.Batch(ctx, f.Batch, f.Caller); err != nil {
		return err
	}
	return s.changeAll(ctx, f, change)
}

// CancelBatch cancels a batch, or with a caller that caller's part of it.
func (s *Store) CancelBatch(ctx context.Context, name, caller string) error {
	return s.changeBatch(ctx, Filter{Batch: name, Caller: caller, States: Canceling.Usual}, Canceling.Apply)
}

// RedriveBatch redrives the archived requests of a batch, or of a caller's part of it. failedToo buys its failed ones again.
func (s *Store) RedriveBatch(ctx context.Context, name, caller string, failedToo bool) error {
	f := Filter{Batch: name, Caller: caller, States: []request.State{request.Archived}}
	if failedToo {
		f.States = append(f.States, request.Failed)
	}
	return s.changeBatch(ctx, f, Redriving(false).Apply)
}

// Replace gives unbought requests new inputs. A caller reaches only its own; the empty name reaches all.
// An outcome is Created if the input changed. A request that has that input already stays as it is.
func (s *Store) Replace(ctx context.Context, caller string, requests ...request.Request) []request.Outcome {
	return s.ReplaceRows(ctx, caller, requests, make([]string, len(requests)))
}

// ReplaceRows is Replace with each row's likeness, as EnqueueRows takes them.
func (s *Store) ReplaceRows(ctx context.Context, caller string, requests []request.Request, likenesses []string) []request.Outcome {
	ids, size := make([]string, len(requests)), 0
	for i, r := range requests {
		ids[i], size = r.ID, size+len(r.Input)
	}
	rules, err := s.Rules(ctx)
	if err = cmp.Or(err, s.reserve(ctx, size)); err != nil {
		return slices.Repeat([]request.Outcome{{Err: err}}, len(requests))
	}
	results, changes, outcomes := s.LoadMany(ctx, ids), map[string]Change{}, make([]request.Outcome, len(requests))
	for i := range results {
		r := &results[i]
		if *r = visibleTo(caller, ids[i], *r); r.Err != nil {
			continue
		}
		c, err := checkReplacement(rules, r.Entry, requests[i])
		r.Err, c.Likeness = err, likenesses[i]
		changes[r.Entry.ID] = func(e *Entry) error {
			if outcomes[i].Created = !e.SameWork(c); !outcomes[i].Created {
				return ErrUnchanged
			}
			return e.replace(c)
		}
	}
	for i, r := range s.apply(ctx, s.runConfirmed, "", results, func(e *Entry) error { return changes[e.ID](e) }) {
		if r.Err != nil {
			outcomes[i] = request.Outcome{Err: r.Err}
			continue
		}
		s.Explain(ctx, r.Entry)
		outcomes[i].Record = r.Entry.Record
	}
	return outcomes
}

func checkReplacement(rules validate.Rules, e *Entry, r request.Request) (validate.Checked, error) {
	switch {
	case cmp.Or(r.Caller, e.Caller) != e.Caller:
		return validate.Checked{}, &request.InvalidError{Field: "caller", Reason: "cannot change; use a new id"}
	case cmp.Or(r.Batch, e.Batch) != e.Batch:
		return validate.Checked{}, &request.InvalidError{Field: "batch", Reason: "cannot change; use a new id"}
	}
	r.Caller, r.Kind, r.Priority = e.Caller, cmp.Or(r.Kind, e.Kind), cmp.Or(r.Priority, e.Priority)
	return rules.Check(r)
}

func (e *Entry) replace(c validate.Checked) error {
	if err := e.Replace(c); err != nil {
		return err
	}
	e.setInput(c.Input)
	e.ReplaceTask()
	e.Likeness = c.Likeness
	return nil
}
