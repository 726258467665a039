package status

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/sumeq/sumeq/internal/admission"
	"github.com/sumeq/sumeq/internal/ledger"
	"github.com/sumeq/sumeq/internal/validate"
	"github.com/sumeq/sumeq/request"
)

// Spending is the money of the present UTC day and month.
type Spending struct {
	Today Day   `json:"today"`
	Month Month `json:"month"`
	// Callers has the registered callers and the default one, by name.
	Callers []Caller `json:"callers"`
}

// A Use is a caller's waiting requests, and its money.
type Use struct {
	Backlog int64 `json:"backlog"`
	Today   Day   `json:"today"`
	Month   Month `json:"month"`
}

// IsIdle reports whether nothing waits, and nothing was spent this month.
func (u Use) IsIdle() bool { return u.Backlog+u.Month.ChargedUSDCents+u.Today.ReservedUSDCents == 0 }

// others is what no listed caller accounts for. The sums were read a moment apart, so none may fall below 0.
func (s Spending) others(backlog int64) Use {
	rest := Use{backlog, s.Today, s.Month}
	rest.Today.CapUSDCents, rest.Month.CapUSDCents = nil, nil
	for _, c := range s.Callers {
		rest.Backlog = max(0, rest.Backlog-c.Backlog)
		rest.Today.ChargedUSDCents = max(0, rest.Today.ChargedUSDCents-c.Today.ChargedUSDCents)
		rest.Today.ReservedUSDCents = max(0, rest.Today.ReservedUSDCents-c.Today.ReservedUSDCents)
		rest.Month.ChargedUSDCents = max(0, rest.Month.ChargedUSDCents-c.Month.ChargedUSDCents)
	}
	return rest
}

// A Day is one account's money today.
type Day struct {
	ChargedUSDCents int64 `json:"charged_usd_cents"`
	// ReservedUSDCents is the price of the jobs in flight.
	ReservedUSDCents int64 `json:"reserved_usd_cents"`
	// CapUSDCents is nil when there is no cap.
	CapUSDCents *int64 `json:"cap_usd_cents"`
}

// A Month is one account's money in this calendar month. The jobs in flight count against its cap too.
type Month struct {
	ChargedUSDCents int64 `json:"charged_usd_cents"`
	// CapUSDCents is nil when there is no cap.
	CapUSDCents *int64 `json:"cap_usd_cents"`
}

// A Caller is a caller's rights and use.
type Caller struct {
	Name        string           `json:"name"`
	MaxPriority request.Priority `json:"max_priority"`
	Role        validate.Role    `json:"role"`
	ReadOnly    bool             `json:"read_only"`
	// CallbackOrigins are kept for it alone.
	CallbackOrigins []string `json:"callback_origins,omitempty"`
	// Tokens counts those that work now: two during a rotation.
	Tokens int `json:"tokens"`
	Use
}

func dayOf(s admission.Standing) Day {
	return Day{s.Charged[admission.PerDay], s.Reserved, ledger.CapOf(s.Limits, admission.PerDay)}
}

func monthOf(s admission.Standing) Month {
	return Month{s.Charged[admission.PerMonth], ledger.CapOf(s.Limits, admission.PerMonth)}
}

// ReadSpending reads the money of a fleet that has these caps.
func ReadSpending(ctx context.Context, money *ledger.Ledger, fleetLimits []admission.Limit, now time.Time) (s Spending, err error) {
	callers, err := money.Callers(ctx)
	if err != nil {
		return s, err
	}
	byName := func(c ledger.Caller, name string) int { return strings.Compare(c.Name, name) }
	if i, found := slices.BinarySearchFunc(callers, request.DefaultCaller, byName); !found {
		callers = slices.Insert(callers, i, ledger.Caller{Name: request.DefaultCaller})
	}
	accounts := []admission.Account{{}}
	for _, c := range callers {
		accounts = append(accounts, admission.Account{Caller: c.Name})
	}
	states, err := money.Accounts(ctx, accounts...)
	if err != nil {
		return s, err
	}
	states[0].Limits = fleetLimits
	s.Today, s.Month = dayOf(states[0].Standing), monthOf(states[0].Standing)
	for i, c := range callers {
		valid := slices.DeleteFunc(c.Tokens, func(t ledger.Token) bool { return !t.Valid(now) })
		s.Callers = append(s.Callers, Caller{
			Name: c.Name, MaxPriority: cmp.Or(c.MaxPriority, request.High), Role: c.EffectiveRole(), ReadOnly: c.ReadOnly,
			CallbackOrigins: c.CallbackOrigins,
			Tokens:          len(valid),
			Use:             Use{states[i+1].Queued, dayOf(states[i+1].Standing), monthOf(states[i+1].Standing)},
		})
	}
	return s, nil
}
