package store

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"

	"github.com/sumeq/sumeq/internal/admission"
	"github.com/sumeq/sumeq/internal/base/usd"
	"github.com/sumeq/sumeq/internal/validate"
	"github.com/sumeq/sumeq/request"
)

// A capKind tells an account's caps apart. Each has a field of its own in the account's hash.
type capKind struct {
	period admission.Period
	byTeam bool
}

func kindOf(l admission.Limit) capKind { return capKind{l.Period, l.ByTeam} }

func (r Row) capKind() capKind { return capKind{admission.ForLife, r.ByTeam} }

// capKinds lists the caps that an account can have. Only one on a batch can be a team's.
func capKinds(a admission.Account) (kinds []capKind) {
	for _, p := range a.Periods() {
		kinds = append(kinds, capKind{p, false})
		if !a.Daily() {
			kinds = append(kinds, capKind{p, true})
		}
	}
	return kinds
}

// field is "cap" for a caller's daily cap and an operator's cap on a batch. The others are as "cap:month".
func (k capKind) field() string {
	field := "cap"
	if k.period != admission.PerDay && k.period != admission.ForLife {
		field += ":" + string(k.period)
	}
	if k.byTeam {
		field += ":team"
	}
	return field
}

// cappedPartsKey lists the callers whose part of a batch has a cap.
func cappedPartsKey(batch string) string { return "sumeq:capped-parts:" + batch }

// ifUncapped is the condition that an account has no cap.
func ifUncapped(a admission.Account) (condition []string) {
	for _, kind := range capKinds(a) {
		condition = append(condition, "UNLESSFIELD", accountKey(a), kind.field())
	}
	return condition
}

// setCap adds the writes that set one cap, or with nil remove it. The alerts about a removed cap are forgotten, so
// that they come again if it is set anew.
func (w *Writes) setCap(a admission.Account, before admission.Standing, kind capKind, cents *int64) {
	if cents != nil {
		w.Add("HSET", accountKey(a), kind.field(), strconv.FormatInt(*cents, 10))
		return
	}
	w.Add("HDEL", accountKey(a), kind.field())
	others := slices.DeleteFunc(slices.Clone(before.Limits), func(l admission.Limit) bool { return kindOf(l) == kind })
	if len(others) < len(before.Limits) {
		w.NoteAlerted(a, slices.DeleteFunc(slices.Clone(before.Alerted), func(alert admission.CapAlert) bool {
			isAbout := func(l admission.Limit) bool { return l.ByTeam == alert.ByTeam && l.Cents == alert.Cents }
			return !slices.ContainsFunc(others, isAbout)
		}))
		w.Add(append(ifUncapped(a), "HDEL", accountKey(a), alertedField)...)
	}
}

// setBatchCap is setCap for a batch or a part of one, with the sets that list the accounts that have such caps.
func (w *Writes) setBatchCap(r Row, before admission.Standing, cents *int64) {
	w.setCap(r.Account, before, r.capKind(), cents)
	op := []string{"SADD"}
	if cents == nil {
		op = append(ifUncapped(r.Account), "SREM")
		w.noteIfEmpty(r.Account)
	}
	w.Add(slices.Concat(op, []string{capsOfKey(ownerOf(r.Account)), accountName(r.Account)})...)
	if r.isPart() {
		w.Add(slices.Concat(op, []string{cappedPartsKey(r.Batch), r.Caller})...)
	}
}

// CheckCap says why the actor cannot give a row of a batch this cap, or returns nil.
func CheckCap(by Actor, r Row, cents *int64) error {
	switch {
	case r.Batch == "":
		return &request.InvalidError{Field: "batch", Reason: "is required"}
	case cents != nil && (*cents < 0 || *cents > usd.MaxCents):
		return &request.InvalidError{Field: "usd_cents", Reason: "must be from 0 to " + strconv.Itoa(usd.MaxCents)}
	}
	caller := cmp.Or(r.Caller, request.DefaultCaller)
	err := cmp.Or(by.mayChange(r), validate.CheckBatch(r.Batch), validate.CheckCallerName(caller))
	if err == nil && cents != nil {
		return r.checkBinds()
	}
	return err
}

// prepareCap makes the checks that come before a change to a batch's cap, and reads the account.
func (s *Store) prepareCap(ctx context.Context, by Actor, r Row, cents *int64) (admission.Standing, error) {
	err := CheckCap(by, r, cents)
	if err == nil && cents != nil {
		err = s.reserveCap(ctx, r.Account)
	}
	if err != nil {
		return admission.Standing{}, err
	}
	standings, err := s.Standings(ctx, r.Account)
	return standings[r.Account], err
}

// CapBatch is CapAs for an operator's cap on a batch, or with a caller on that caller's part of it.
func (s *Store) CapBatch(ctx context.Context, name, caller string, cents *int64) error {
	return s.CapAs(ctx, Actor{}, Row{Account: admission.Account{Caller: caller, Batch: name}}, cents)
}

// CapAs sets one cap on a batch or a part of one, or with nil removes it.
func (s *Store) CapAs(ctx context.Context, by Actor, r Row, cents *int64) error {
	before, err := s.prepareCap(ctx, by, r, cents)
	if err != nil {
		return err
	}
	var w Writes
	w.setBatchCap(r, before, cents)
	return s.writeConfirmed(ctx, w)
}

// TightenCap sets an operator's cap on a batch or a part of one, unless that would raise it.
func (s *Store) TightenCap(ctx context.Context, a admission.Account, cents int64) error {
	for r := (Row{Account: a}); ; {
		before, err := s.prepareCap(ctx, Actor{}, r, &cents)
		if err != nil {
			return err
		}
		amount, expected := cents, ""
		for _, l := range before.Limits {
			if kindOf(l) == r.capKind() {
				amount, expected = min(cents, l.Cents), strconv.FormatInt(l.Cents, 10)
			}
		}
		var w Writes
		w.setBatchCap(r, before, &amount)
		if written, err := s.WriteIf(ctx, accountKey(a), r.capKind().field(), expected, w); err != nil {
			return err
		} else if written {
			return s.writeConfirmed(ctx, nil)
		}
	}
}

// BatchCaps lists a batch's caps: that on the whole, and then those on its parts.
func (s *Store) BatchCaps(ctx context.Context, batch string) ([]admission.Limit, error) {
	callers, err := s.rdb.SMembers(ctx, cappedPartsKey(batch)).Result()
	if err != nil {
		return nil, Unavailable(err)
	}
	accounts := []admission.Account{{Batch: batch}}
	for _, caller := range slices.Sorted(slices.Values(callers)) {
		accounts = append(accounts, admission.Account{Caller: caller, Batch: batch})
	}
	return s.limitsOf(ctx, accounts...)
}

// CapsOver lists the caps of a batch that cover some of an account's work.
func (s *Store) CapsOver(ctx context.Context, a admission.Account) ([]admission.Limit, error) {
	if a.Caller == "" {
		return s.BatchCaps(ctx, a.Batch)
	}
	return s.limitsOf(ctx, admission.Account{Batch: a.Batch}, a)
}

func (s *Store) limitsOf(ctx context.Context, accounts ...admission.Account) (limits []admission.Limit, _ error) {
	states, err := s.Accounts(ctx, accounts...)
	for _, state := range states {
		limits = append(limits, state.Limits...)
	}
	return limits, err
}

// CapsBeside says in sentences which other caps of a batch cover a row's work. A team is not told the amount of the
// cap on the whole batch, which other callers may share.
func (s *Store) CapsBeside(ctx context.Context, by Actor, r Row) (stay []string, _ error) {
	limits, err := s.CapsOver(ctx, r.Account)
	for _, l := range limits {
		switch {
		case r == Row{l.Account, l.ByTeam}:
		case by.Team != "" && l.Account.Caller == "":
			stay = append(stay, fmt.Sprintf("An operator's cap for %s as a whole stays, and binds too.", l.Account))
		default:
			stay = append(stay, Stays(l))
		}
	}
	return stay, err
}

// Stays is the sentence which says that a cap on a batch is left as it was.
func Stays(l admission.Limit) string {
	owner := "An operator's"
	if l.ByTeam {
		owner = "The team's own"
	}
	return fmt.Sprintf("%s cap of %s for %s stays, and binds.", owner, usd.Format(l.Cents), l.Account)
}
