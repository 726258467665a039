package store

import (
	"cmp"
	"context"
	"slices"

	"github.com/sumeq/sumeq/internal/validate"
	"github.com/sumeq/sumeq/request"
)

// Replace gives unbought requests new inputs. A caller reaches only its own; the empty name reaches all.
// An outcome is Created if the input changed. A request that has that input already stays as it is.
func (s *Store) Replace(ctx context.Context, caller string, requests ...request.Request) []request.Outcome {
	return s.ReplaceRows(ctx, caller, requests, make([]string, len(requests)))
}

// ReplaceRows is Replace with each row's likeness, as EnqueueRows takes them.
func (s *Store) ReplaceRows(ctx context.Context, caller string, requests []request.Request, likenesses []string) []request.Outcome {
	ids := make([]string, len(requests))
	for i, r := range requests {
		ids[i] = r.ID
	}
	rules, err := s.Rules(ctx)
	if err != nil {
		return slices.Repeat([]request.Outcome{{Err: err}}, len(requests))
	}
	results, changes, outcomes := s.LoadMany(ctx, ids), map[string]Change{}, make([]request.Outcome, len(requests))
	for i := range results {
		r := &results[i]
		*r = visibleTo(caller, ids[i], *r)
		if r.Err != nil {
			continue
		}
		c, err := checkReplacement(rules, r.Entry, requests[i])
		r.Err, c.Likeness = err, likenesses[i]
		changes[r.Entry.ID] = func(e *Entry) error {
			if outcomes[i].Created = !e.SameWork(c); !outcomes[i].Created {
				return ErrUnchanged
			}
			if err := e.replace(c); err != nil {
				return err
			}
			return s.reserve(ctx, e.Caller, e.size()-e.Size)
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
