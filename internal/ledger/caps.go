package ledger

import (
	"cmp"
	"context"
	"slices"
	"strconv"

	"github.com/sumeq/sumeq/internal/admission"
	"github.com/sumeq/sumeq/internal/base/usd"
	"github.com/sumeq/sumeq/internal/db"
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
		if !a.ChargedByDay() {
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
func setCap(w *db.Writes, a admission.Account, before admission.Standing, kind capKind, cents *int64) {
	if cents != nil {
		w.Add("HSET", accountKey(a), kind.field(), strconv.FormatInt(*cents, 10))
		return
	}
	w.Add("HDEL", accountKey(a), kind.field())
	others := slices.DeleteFunc(slices.Clone(before.Limits), func(l admission.Limit) bool { return kindOf(l) == kind })
	if len(others) < len(before.Limits) {
		NoteAlerted(w, a, slices.DeleteFunc(slices.Clone(before.Alerted), func(alert admission.CapAlert) bool {
			isAbout := func(l admission.Limit) bool { return l.ByTeam == alert.ByTeam && l.Cents == alert.Cents }
			return !slices.ContainsFunc(others, isAbout)
		}))
		w.Add(append(ifUncapped(a), "HDEL", accountKey(a), alertedField)...)
	}
}

// capText is a cap as the audit log shows it.
func capText(cents *int64) string {
	if cents == nil {
		return "none"
	}
	return usd.Format(*cents)
}

// capNames is what the audit log calls the cap of each period.
var capNames = map[admission.Period]string{admission.PerDay: "daily cap", admission.PerMonth: "monthly cap", admission.ForLife: "cap"}

// SetCap changes one cap on a batch or a part of one, together with other writes. change is given its
// present amount and returns the new one, either of which is nil for no cap. It may run more than once.
func (l *Ledger) SetCap(ctx context.Context, by Actor, r Row, change func(*int64) *int64, with db.Writes) error {
	if _, err := l.db.Alone(ctx); err != nil {
		return err
	}
	for {
		standings, err := l.Standings(ctx, r.Account)
		if err != nil {
			return err
		}
		var before *int64
		expected := ""
		for _, limit := range standings[r.Account].Limits {
			if kindOf(limit) == r.capKind() {
				before, expected = &limit.Cents, strconv.FormatInt(limit.Cents, 10)
			}
		}
		var w db.Writes
		after := change(before)
		setCap(&w, r.Account, standings[r.Account], r.capKind(), after)
		listCap(&w, r, after != nil)
		l.note(&w, by, AuditEntry{What: r.named("cap"), Target: r.String(), Before: capText(before), After: capText(after)})
		if written, err := l.db.WriteIf(ctx, accountKey(r.Account), r.capKind().field(), expected, append(w, with...)); err != nil {
			return err
		} else if written {
			return l.db.WriteConfirmed(ctx, nil)
		}
	}
}

// listCap keeps up the sets that list the accounts of batches that have a cap.
func listCap(w *db.Writes, r Row, capped bool) {
	op := []string{"SADD"}
	if !capped {
		op = append(ifUncapped(r.Account), "SREM")
	}
	w.Add(slices.Concat(op, []string{capsOfKey(ownerOf(r.Account)), db.AccountName(r.Account)})...)
	if r.IsPart() {
		w.Add(slices.Concat(op, []string{cappedPartsKey(r.Batch), r.Caller})...)
	}
}

// fleetCapsKey has the fleet's cap of each period, as the audit log last showed it.
const fleetCapsKey = "sumeq:fleet-caps"

// NoteFleetCaps enters in the audit log each of the fleet's caps that has changed. They are settings of the workers,
// so the log can name only the worker that noticed.
func (l *Ledger) NoteFleetCaps(ctx context.Context, worker string, limits []admission.Limit) error {
	noted, err := l.db.Redis.HGetAll(ctx, fleetCapsKey).Result()
	if err != nil {
		return db.Unavailable(err)
	}
	fleet, by := admission.Account{}, Actor{Name: worker, Via: "settings", Operator: true}
	for _, p := range fleet.Periods() {
		before, after := cmp.Or(noted[string(p)], capText(nil)), capText(CapOf(limits, p))
		if before == after {
			continue
		}
		var w db.Writes
		w.Add("HSET", fleetCapsKey, string(p), after)
		l.note(&w, by, AuditEntry{What: capNames[p], Target: fleet.String(), Before: before, After: after})
		if _, err := l.db.WriteIf(ctx, fleetCapsKey, string(p), noted[string(p)], w); err != nil {
			return err
		}
	}
	return nil
}

// CapOf returns the amount of the first of these limits that has a period, or nil.
func CapOf(limits []admission.Limit, p admission.Period) *int64 {
	if i := slices.IndexFunc(limits, func(l admission.Limit) bool { return l.Period == p }); i >= 0 {
		return &limits[i].Cents
	}
	return nil
}

// CappedParts lists the parts of a batch that have a cap.
func (l *Ledger) CappedParts(ctx context.Context, batch string) (parts []admission.Account, _ error) {
	callers, err := l.db.Redis.SMembers(ctx, cappedPartsKey(batch)).Result()
	for _, caller := range slices.Sorted(slices.Values(callers)) {
		parts = append(parts, admission.Account{Caller: caller, Batch: batch})
	}
	return parts, db.Unavailable(err)
}
