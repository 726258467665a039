package ops

import (
	"cmp"
	"context"
	"fmt"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/sumeq/sumeq/internal/admission"
	"github.com/sumeq/sumeq/internal/base/usd"
	"github.com/sumeq/sumeq/internal/db"
	"github.com/sumeq/sumeq/internal/fleet"
	"github.com/sumeq/sumeq/internal/ledger"
	"github.com/sumeq/sumeq/internal/store"
	"github.com/sumeq/sumeq/internal/validate"
	"github.com/sumeq/sumeq/request"
)

// This file has the caps of batches, and the pauses.

// row returns the cap or pause on an account that the principal means. owner is empty for its own.
func (s Session) row(a admission.Account, owner string) (ledger.Row, error) {
	team, confined := s.Who.team()
	a.Caller = cmp.Or(a.Caller, team)
	if owner != "" && owner != "team" && owner != "operator" {
		return ledger.Row{}, invalid("owner", "must be operator or team")
	}
	r := ledger.Row{Account: a, ByTeam: owner == "team" || (owner == "" && confined)}
	return r, s.Who.mayChange(r)
}

// checkBinds refuses to set a row that no request would ever be under.
func checkBinds(r ledger.Row) error {
	if r.IsPart() && r.Caller == request.DefaultCaller {
		return invalid("caller", "the default caller has no part of its own in a batch; name only the batch")
	}
	return nil
}

// An Amount is a cap.
type Amount struct {
	USDCents *int64 `json:"usd_cents" doc:"Null removes the cap"`
}

// Parse refuses a body without the field, since a slip must not remove a cap.
func (a *Amount) Parse(body []byte) error {
	var fields struct {
		Cents jsontext.Value `json:"usd_cents"`
	}
	if json.Unmarshal(body, &fields, json.RejectUnknownMembers(true)) != nil || json.Unmarshal(fields.Cents, &a.USDCents) != nil {
		return invalid("usd_cents", `must be the body's only field, with whole cents as in {"usd_cents": 2500}, or null for no cap`)
	}
	return nil
}

// UnmarshalJSON is Parse for an amount within a body.
func (a *Amount) UnmarshalJSON(data []byte) error { return a.Parse(data) }

func (a Amount) check() error {
	if a.USDCents != nil && (*a.USDCents < 0 || *a.USDCents > usd.MaxCents) {
		return invalid("usd_cents", "must be from 0 to %d", usd.MaxCents)
	}
	return nil
}

// CapInput is the input of CapBatch.
type CapInput struct {
	Part
	Owner     string `query:"owner" enum:"operator,team" doc:"Whose cap to change. The default is team for a team's token, and operator for any other"`
	OnlyLower bool   `query:"only_lower" doc:"Leave the cap as it is if that is lower"`
	DryRun    bool   `query:"dry_run" doc:"Check the change and answer, but do not make it"`
	Body      Amount
}

func (s Session) capBatch(ctx context.Context, in CapInput) (ChangedBatch, error) {
	cents := in.Body.USDCents
	r, err := s.row(in.account(), in.Owner)
	if in.Name == "" {
		err = invalid("batch", "is required")
	} else if err == nil && cents != nil {
		err = checkBinds(r)
	}
	err = cmp.Or(err, in.Body.check(), validate.CheckBatch(in.Name), validate.CheckCallerName(cmp.Or(r.Caller, request.DefaultCaller)))
	if err == nil && !in.DryRun {
		err = s.setCap(ctx, r, cents, in.OnlyLower)
	}
	if err != nil {
		return ChangedBatch{}, err
	}
	b, limits, err := s.batchAndCaps(ctx, in.Part)
	standings, usedErr := s.Ledger.Standings(ctx, r.Account)
	out := ChangedBatch{Batch: b, UsedUSDCents: new(standings[r.Account].Used(admission.ForLife))}
	for _, l := range limits {
		switch _, confined := s.Who.team(); {
		case r == ledger.Row{Account: l.Account, ByTeam: l.ByTeam}:
		case confined && l.Account.Caller == "": // other callers may share it
			out.Stays = append(out.Stays, fmt.Sprintf("An operator's cap for %s as a whole stays, and binds too.", l.Account))
		default:
			out.Stays = append(out.Stays, Stays(l.Account, l.ByTeam, l.Cents))
		}
	}
	return out, cmp.Or(err, usedErr)
}

// Stays is the sentence which says that a cap on a batch is left as it was.
func Stays(a admission.Account, byTeam bool, cents int64) string {
	owner := "An operator's"
	if byTeam {
		owner = "The team's own"
	}
	return fmt.Sprintf("%s cap of %s for %s stays, and binds.", owner, usd.Format(cents), a)
}

func (s Session) setCap(ctx context.Context, r ledger.Row, cents *int64, onlyLower bool) error {
	var with db.Writes
	if cents == nil {
		store.NoteIfEmpty(&with, r.Account)
	} else if _, err := s.batch(ctx, Part{r.Batch, r.Caller}); err != nil { // any other cap can be set even in a full Redis
		if err := s.Ledger.ReserveCap(ctx, r.Account); err != nil {
			return err
		}
	}
	return s.Ledger.SetCap(ctx, s.Who.Actor(), r, func(present *int64) *int64 {
		if onlyLower && present != nil && (cents == nil || *present < *cents) {
			return present
		}
		return cents
	}, with)
}

// checkExists refuses a caller or a batch that nothing is known of, since a slip in its name would pause nothing.
func (s Session) checkExists(ctx context.Context, a admission.Account) error {
	if a.Batch != "" || a.Caller == "" {
		_, err := s.batch(ctx, Part{a.Batch, a.Caller})
		return err
	}
	if known, err := s.Ledger.Knows(ctx, a.Caller); known || err != nil {
		return err
	}
	return fmt.Errorf("caller %q: %w", a.Caller, request.ErrNotFound)
}

func (s Session) pause(ctx context.Context, a admission.Account) error {
	r, err := s.row(a, "")
	if err = cmp.Or(err, checkBinds(r)); err == nil {
		err = s.checkExists(ctx, r.Account)
	}
	if err != nil {
		return err
	}
	var stop db.Writes // for the grants that are made already
	fleet.Stop(&stop, r.Scope(), s.DB.Now().Add(admission.DispatcherLag))
	return s.Ledger.Pause(ctx, s.Who.Actor(), r, stop)
}

// resume ends the pauses on an account that the principal may change, and for a whole batch those on its parts too.
// A batch that was held for its refusals is tried again.
// It returns a sentence for each pause that still stops the work.
func (s Session) resume(ctx context.Context, a admission.Account) (stays []string, _ error) {
	own, err := s.row(a, "")
	if err != nil {
		return nil, err
	}
	a = own.Account
	ending, staying, err := s.pausesOn(ctx, a)
	for _, r := range staying {
		stays = append(stays, fmt.Sprintf("An operator's pause on %s stays.", r.Account))
	}
	if err == nil && len(ending) == 0 {
		err = s.checkExists(ctx, a)
	}
	if err != nil {
		return nil, err
	}
	var tell db.Writes
	tell.Tell(admission.Event{Unpaused: &a})
	return stays, s.Ledger.Resume(ctx, s.Who.Actor(), ending, tell)
}

// pausesOn lists the pauses that the principal's resume of an account would end, and those that would still stop it.
func (s Session) pausesOn(ctx context.Context, a admission.Account) (ending, staying []ledger.Row, _ error) {
	pauses, err := s.Ledger.Pauses(ctx)
	for _, r := range pauses {
		named := r.Account == a || (a.Caller == "" && a.Batch != "" && r.Batch == a.Batch)
		if named && s.Who.mayChange(r) == nil {
			ending = append(ending, r)
		} else if r.Covers(admission.Line{Caller: a.Caller, Batch: a.Batch}) {
			staying = append(staying, r)
		}
	}
	return ending, staying, err
}

// Resumable lists the pauses on an account that the principal may end.
func (s Session) Resumable(ctx context.Context, a admission.Account) ([]ledger.Row, error) {
	ending, _, err := s.pausesOn(ctx, a)
	if s.Who.Check(ResumeBatch.Needs) != nil {
		ending = nil
	}
	return ending, err
}

// MayChangeCap reports whether the principal may change a cap on a batch.
func (p Principal) MayChangeCap(l request.Limit) bool {
	r := ledger.Row{Account: admission.Account{Caller: l.Caller, Batch: l.Batch}, ByTeam: l.Owner == "team"}
	return p.Check(CapBatch.Needs) == nil && p.mayChange(r) == nil
}

// named refuses the empty name, which as an account would mean a caller or the fleet.
func (p Part) named() error {
	if p.Name == "" {
		return fmt.Errorf("batch %q: %w", p.Name, request.ErrNotFound)
	}
	return nil
}

func (s Session) pauseBatch(ctx context.Context, p Part) (ChangedBatch, error) {
	if err := p.named(); err != nil {
		return ChangedBatch{}, err
	} else if err := s.pause(ctx, p.account()); err != nil {
		return ChangedBatch{}, err
	}
	return s.changedBatch(ctx, p)
}

func (s Session) resumeBatch(ctx context.Context, p Part) (ChangedBatch, error) {
	if err := p.named(); err != nil {
		return ChangedBatch{}, err
	}
	stays, err := s.resume(ctx, p.account())
	if err != nil {
		return ChangedBatch{}, err
	}
	b, err := s.changedBatch(ctx, p)
	b.Stays = stays
	return b, err
}

func (s Session) pauseCaller(ctx context.Context, in ByName) (Nothing, error) {
	return Nothing{}, s.pause(ctx, admission.Account{Caller: in.Name})
}

func (s Session) resumeCaller(ctx context.Context, in ByName) (Nothing, error) {
	_, err := s.resume(ctx, admission.Account{Caller: in.Name}) // no wider pause can stay
	return Nothing{}, err
}

// SetPause pauses or resumes a caller, a batch or a part of one through a door.
// It returns the pauses that a resume has left.
func SetPause(ctx context.Context, door Door, a admission.Account, paused bool) (stays []string, err error) {
	onCaller, onBatch := ResumeCaller, ResumeBatch
	if paused {
		onCaller, onBatch = PauseCaller, PauseBatch
	}
	if a.Batch == "" && a.Caller != "" {
		_, err := onCaller.Call(ctx, door, ByName{a.Caller})
		return nil, err
	}
	b, err := onBatch.Call(ctx, door, Part{a.Batch, a.Caller})
	return b.Stays, err
}
