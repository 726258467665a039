package ops

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/sumeq/sumeq/internal/base/redact"
	"github.com/sumeq/sumeq/internal/store"
	"github.com/sumeq/sumeq/internal/validate"
	"github.com/sumeq/sumeq/request"
)

// A change to many requests has two steps. Preview says what it would touch, and gives the time of that question.
// Apply takes that time, and leaves every request that has come or changed since, because nobody was told of it.
// A repeat of that Apply reports the first outcome.

// A Change is an action, and the requests that it is for.
type Change struct {
	Action Action `json:"action"`
	Selection
	All     bool            `json:"all,omitzero" doc:"Required if nothing else selects"`
	ToModel string          `json:"to_model,omitzero" doc:"For the action replace"`
	Take    int             `json:"take,omitzero" doc:"For the action reroll. The default is each request's next"`
	Input   json.RawMessage `json:"input,omitzero" doc:"For the action correct, which takes one id"`
}

// A changeRun is a Change that has been checked.
type changeRun struct {
	Session
	Change
	action
	ctx    context.Context
	rules  validate.Rules
	filter store.Filter
	// askedAt is zero if no question was put.
	askedAt time.Time
	reroll  reroll
}

func (s Session) prepare(ctx context.Context, c Change) (*changeRun, error) {
	a, known := actions[c.Action]
	switch {
	case !known:
		return nil, invalid("action", "%.40q is not one of %v", c.Action, Actions())
	case c.IsEmpty() && !c.All:
		return nil, invalid("all", "must be true if no id and no filter is given")
	case (c.Action == Moving) != (strings.TrimSpace(c.ToModel) != ""), len(c.ToModel) > 100:
		return nil, invalid("to_model", "must name a model for the action replace, and be left out for any other")
	case c.Take != 0 && (c.Action != Rerolling || validate.CheckTake("take", c.Take) != nil):
		return nil, invalid("take", "must be from 1 to %d for the action reroll, and be left out for any other", validate.MaxTake)
	case (c.Action == Correcting) != (len(c.Input) > 0), c.Action == Correcting && len(c.IDs) != 1:
		return nil, invalid("input", "must be given with one id for the action correct, and be left out for any other")
	case slices.ContainsFunc(c.States, func(state request.State) bool { return !slices.Contains(c.Action.Allowed(), state) }):
		return nil, invalid("state", "%s acts only on %v", c.Action, c.Action.Allowed())
	}
	if err := cmp.Or(s.Who.Check(a.needs), IDs{c.IDs}.check(maxNamed), store.Filter(c.Filter).Check(), s.Who.confine(&c.Caller)); err != nil {
		return nil, err
	}
	run := &changeRun{Session: s, Change: c, action: a, ctx: ctx, filter: store.Filter(c.Filter), reroll: reroll{seen: map[string]bool{}}}
	if len(c.States) == 0 {
		run.filter.States = a.usual
	}
	var err error
	run.rules, err = s.rules(ctx)
	return run, err
}

// ErrSinceAsked is why a change leaves a request that nobody was told of.
var ErrSinceAsked = errors.New("it has come or changed since the question")

// unfit says why the change does not take a request, or returns nil.
func (run *changeRun) unfit(e *store.Entry) error {
	inState := slices.Contains(run.filter.States, e.State)
	switch {
	case !inState && slices.Contains(run.further, e.State) && len(run.States) == 0:
		return fmt.Errorf("it is %s, so this buys a new job: add --state %[1]s", e.State)
	case !inState:
		return fmt.Errorf("it is %s", e.State)
	case !run.filter.Match(e):
		return errors.New("it does not match the filter")
	case !run.askedAt.IsZero() && !run.wasAsked(e):
		return ErrSinceAsked
	case run.takes != nil:
		return run.takes(run, e)
	}
	return nil
}

// wasAsked reports whether a request that matches now must also have matched at the time of the question.
func (run *changeRun) wasAsked(e *store.Entry) bool {
	f, since := run.filter, func(t time.Time) bool { return t.After(run.askedAt) }
	// One that has only moved on from waiting did, if the filter takes the waiting ones and
	// asks nothing that can change.
	steady := slices.Contains(f.States, request.Queued) && f.Code == "" && f.Since.IsZero()
	newCode := f.Code != "" && since(e.LastSentAt)
	newFailure := run.ofFailures && since(e.UndeliveredAt)
	return !since(e.OpenedAt()) && !newCode && !newFailure && (steady || !since(e.UpdatedAt))
}

// maxNamed bounds the ids of a change. It is more than a command line holds.
const maxNamed = 100_000

// Left is the requests that a change does not make.
type Left struct {
	Refused int64 `json:"refused"`
	// Unread counts the records that cannot be opened, and so may or may not have been meant.
	Unread     int64   `json:"unread"`
	Reasons    Reasons `json:"reasons" doc:"For the first few of both"`
	SinceAsked int64   `json:"since_asked" doc:"Those that match, but have come or changed since the question"`
}

func (l *Left) refuse(err error) {
	l.Refused++
	l.Reasons.add(err)
}

// walk visits the requests that the change takes. One that was named by its id is refused aloud,
// and any other is passed over. An id that is unknown ends the walk, unless that is to erase.
func (run *changeRun) walk(visit func(*store.Entry) error) (left Left, _ error) {
	for e, err := range run.entries(run.ctx, run.IDs, run.filter) {
		unknown := errors.Is(err, request.ErrNotFound)
		_, expired := errors.AsType[store.Receipt](err)
		switch {
		case unknown && run.passesUnknown && (expired || len(run.IDs) > 1): // an expired one may have takes
			left.refuse(err)
			continue
		case unknown || errors.Is(err, request.ErrUnavailable):
			return left, err
		case err != nil:
			left.Unread++
			left.Reasons.add(err)
			continue
		}
		switch reason := run.unfit(e); {
		case reason == nil:
			err = visit(e)
		case errors.Is(reason, request.ErrUnavailable):
			err = reason
		case errors.Is(reason, store.ErrUnchanged): // there is nothing to do for it
		case len(run.IDs) > 0:
			left.refuse(fmt.Errorf("request %q: %w", e.ID, reason))
		case errors.Is(reason, ErrSinceAsked):
			left.SinceAsked++
		}
		if err != nil {
			return left, err
		}
	}
	return left, nil
}

// Answer is the input of Apply: a change, and the time of its preview.
type Answer struct {
	Change
	AskedAt      time.Time `json:"asked_at"`
	CountCancels bool      `json:"count_cancels,omitzero" doc:"Wait up to 2 s for Sume's answers to the cancels, and count them"`
}

// ApplyInput is the input of Apply.
type ApplyInput struct{ Body Answer }

// An Outcome is what came of a change.
type Outcome struct {
	Changed int64 `json:"changed"`
	Left
	Cancels     *CancelCounts `json:"cancels,omitzero"`
	AfterCutOff bool          `json:"after_cut_off,omitzero" doc:"An earlier try was cut off, and what that changed is not counted"`
	// StillErasing is for the action erase.
	StillErasing int64 `json:"still_erasing,omitzero" doc:"Those of the changed whose job runs, or that have saved copies"`
	// ChangedIDs is not in the answer of Apply.
	ChangedIDs []string `json:"-"`
}

func (s Session) apply(ctx context.Context, in ApplyInput) (Outcome, error) {
	answer := in.Body
	return Once(ctx, s, answer.AskedAt, answer, func(cutOff bool) (Outcome, error) {
		ctx := context.WithoutCancel(ctx) // a repeat may come for the outcome
		out, err := s.change(ctx, answer.Change, answer.AskedAt)
		if out.AfterCutOff = cutOff; err == nil && answer.CountCancels {
			out.Cancels, err = s.countCancels(ctx, answer, out.ChangedIDs)
		}
		return out, err
	})
}

// change lists the requests first, so that one which the change moves in an index is not met again.
func (s Session) change(ctx context.Context, c Change, askedAt time.Time) (out Outcome, _ error) {
	run, err := s.prepare(ctx, c)
	if err != nil {
		return out, err
	}
	run.askedAt = askedAt
	var ids []string
	if out.Left, err = run.walk(func(e *store.Entry) error { ids = append(ids, e.ID); return nil }); err != nil {
		return out, err
	}
	if run.do != nil {
		err = run.changeEach(ids, &out)
	}
	if err == nil && run.then != nil {
		err = run.then(run, ids, &out)
	}
	return out, err
}

func (run *changeRun) changeEach(ids []string, out *Outcome) error {
	ctx, what := run.ctx, string(run.Action)
	if run.ToModel != "" {
		what = fmt.Sprintf("replace the model with %q", redact.Text(run.ToModel, 100))
	}
	entry := run.beginBulk(what, run.String())
	defer entry.finish(ctx)
	for page := range slices.Chunk(ids, 200) {
		results, _ := entry.apply(ctx, run.load(ctx, page...), func(e *store.Entry) error {
			if err := run.unfit(e); err != nil {
				return err
			}
			return run.do(run, e)
		})
		for _, r := range results {
			if r.Err == nil {
				out.Changed, out.ChangedIDs = out.Changed+1, append(out.ChangedIDs, r.Entry.ID)
			} else if !errors.Is(r.Err, request.ErrUnavailable) {
				out.refuse(r.Err)
			}
		}
		if err := store.FirstUnavailable(results); err != nil {
			return fmt.Errorf("stopped after %d; repeat it to finish: %w", out.Changed, err)
		}
	}
	return nil
}
