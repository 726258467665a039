package store

import (
	"cmp"

	"github.com/sumeq/sumeq/internal/validate"
	"github.com/sumeq/sumeq/request"
)

// Replace gives an unbought request the input of r, and those of its other fields that r sets.
// It returns ErrUnchanged if the request has that input already.
func (e *Entry) Replace(rules validate.Rules, r request.Request, likeness string) error {
	switch {
	case cmp.Or(r.Caller, e.Caller) != e.Caller:
		return &request.InvalidError{Field: "caller", Reason: "cannot change; use a new id"}
	case cmp.Or(r.Batch, e.Batch) != e.Batch:
		return &request.InvalidError{Field: "batch", Reason: "cannot change; use a new id"}
	}
	r.Caller, r.Kind, r.Priority = e.Caller, cmp.Or(r.Kind, e.Kind), cmp.Or(r.Priority, e.Priority)
	c, err := rules.Check(r)
	if err != nil {
		return err
	} else if e.SameWork(c) {
		return ErrUnchanged
	} else if err := e.Request.Replace(c); err != nil {
		return err
	}
	e.setInput(c.Input)
	e.ReplaceTask()
	e.Likeness = likeness
	return nil
}
