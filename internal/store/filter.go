package store

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/sumeq/sumeq/internal/admission"
	"github.com/sumeq/sumeq/internal/validate"
	"github.com/sumeq/sumeq/request"
)

// A Filter selects the records that match all of its fields that are set.
type Filter request.Filter

// Covers reports whether the line has all of the filter's fields that a line can have.
func (f Filter) Covers(l admission.Line) bool {
	return l == admission.Line{
		Priority: cmp.Or(f.Priority, l.Priority), Caller: cmp.Or(f.Caller, l.Caller), Batch: cmp.Or(f.Batch, l.Batch),
		Kind: cmp.Or(f.Kind, l.Kind), Model: cmp.Or(f.Model, l.Model), Dear: l.Dear,
	}
}

// Lines returns the filter with only those fields.
func (f Filter) Lines() Filter {
	return Filter{Priority: f.Priority, Caller: f.Caller, Batch: f.Batch, Kind: f.Kind, Model: f.Model}
}

// Match reports whether the filter selects e.
func (f Filter) Match(e *Entry) bool {
	for name, value := range f.Labels {
		if got, ok := e.Labels[name]; !ok || got != value {
			return false
		}
	}
	return f.Covers(e.Line()) && (len(f.States) == 0 || slices.Contains(f.States, e.State)) &&
		(f.Code == "" || e.Error != nil && e.Error.Code == f.Code) && (!f.CallbackFailed || (e.CallbackFailed() && !e.CallbackDismissed)) &&
		(!f.NeedsPerson || e.NeedsPerson()) && !e.UpdatedAt.Before(f.Since) && (f.Until.IsZero() || e.UpdatedAt.Before(f.Until))
}

// Account is the narrowest account that has all that the filter selects.
func (f Filter) Account() admission.Account {
	return admission.Account{Caller: f.Caller, Batch: f.Batch}
}

func (f Filter) hasCallerIndex() bool { return f.Caller != "" && f.Caller != request.DefaultCaller }

// byState reports whether the filter is best served by the states' indexes, which are in order of UpdatedAt.
func (f Filter) byState() bool {
	return f.Batch == "" && !f.hasCallerIndex() && !f.CallbackFailed && (len(f.States) > 0 || !f.Since.IsZero() || f.Code != "")
}

// indexes lists the indexes that together hold all that the filter selects.
func (f Filter) indexes() (indexes []string) {
	switch {
	case f.CallbackFailed:
		return []string{failedCallbackIndex(f.Account())}
	case f.Batch != "":
		return []string{batchIndex(f.Batch)}
	case f.NeedsPerson:
		return f.troubleIndexes()
	case f.hasCallerIndex():
		return []string{callerIndex(f.Caller)}
	case !f.byState():
		return []string{allIndex}
	}
	states := request.States()
	if f.Code != "" { // most errors are in these two, so they come first
		states = []request.State{request.Archived, request.Failed, request.Queued, request.Submitted, request.Canceled, request.Expired, request.Completed}
	}
	for _, state := range states {
		if len(f.States) == 0 || slices.Contains(f.States, state) {
			indexes = append(indexes, stateIndexes(state)...)
		}
	}
	return indexes
}

// troubleIndexes lists the indexes of the selected states that can need a person.
func (f Filter) troubleIndexes() (indexes []string) {
	for _, state := range troubledStates {
		if len(f.States) == 0 || slices.Contains(f.States, state) {
			indexes = append(indexes, troubleIndex(f.Caller, state))
		}
	}
	return indexes
}

// from is the time from which those indexes must be read.
func (f Filter) from() time.Time {
	if f.byState() {
		return f.Since
	}
	return time.Time{}
}

// Check refuses a state or a priority that does not exist.
func (f Filter) Check() error {
	for _, state := range f.States {
		if !slices.Contains(request.States(), state) {
			return &request.InvalidError{Field: "state", Reason: fmt.Sprintf("%.40q is not one of %v", state, request.States())}
		}
	}
	return validate.CheckPriority("priority", cmp.Or(f.Priority, request.Default))
}
