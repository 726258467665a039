package status

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/sumeq/sumeq/internal/admission"
	"github.com/sumeq/sumeq/internal/store"
	"github.com/sumeq/sumeq/request"
)

// Spending is the money of the present UTC day.
type Spending struct {
	Today Day `json:"today"`
	// Callers has the registered callers and the default one, by name.
	Callers []Caller `json:"callers"`
}

// A Day is one account's money today.
type Day struct {
	ChargedUSDCents int64 `json:"charged_usd_cents"`
	// ReservedUSDCents is the price of the jobs in flight.
	ReservedUSDCents int64 `json:"reserved_usd_cents"`
	// CapUSDCents is nil when there is no cap.
	CapUSDCents *int64 `json:"cap_usd_cents"`
}

// A Caller is a caller's rights and use.
type Caller struct {
	Name        string           `json:"name"`
	MaxPriority request.Priority `json:"max_priority"`
	ReadOnly    bool             `json:"read_only"`
	// CallbackOrigins are kept for it alone.
	CallbackOrigins []string `json:"callback_origins,omitempty"`
	// Tokens counts those that work now: two during a rotation.
	Tokens  int   `json:"tokens"`
	Backlog int64 `json:"backlog"`
	Today   Day   `json:"today"`
}

func dayOf(s admission.Standing) Day {
	day := Day{ChargedUSDCents: s.Charged[admission.PerDay], ReservedUSDCents: s.Reserved}
	for _, l := range s.Limits {
		if l.Period == admission.PerDay {
			day.CapUSDCents = &l.Cents
		}
	}
	return day
}

// ReadSpending reads the money of a fleet that has these caps.
func ReadSpending(ctx context.Context, records *store.Store, fleetLimits []admission.Limit) (s Spending, err error) {
	callers, err := records.Callers(ctx)
	if err != nil {
		return s, err
	}
	byName := func(c store.Caller, name string) int { return strings.Compare(c.Name, name) }
	if i, found := slices.BinarySearchFunc(callers, request.DefaultCaller, byName); !found {
		callers = slices.Insert(callers, i, store.Caller{Name: request.DefaultCaller})
	}
	accounts := []admission.Account{{}}
	for _, c := range callers {
		accounts = append(accounts, admission.Account{Caller: c.Name})
	}
	states, err := records.Accounts(ctx, accounts...)
	if err != nil {
		return s, err
	}
	states[0].Limits = fleetLimits
	s.Today = dayOf(states[0].Standing)
	for i, c := range callers {
		valid := slices.DeleteFunc(c.Tokens, func(t store.Token) bool { return !t.Valid(records.Now()) })
		s.Callers = append(s.Callers, Caller{
			Name: c.Name, MaxPriority: cmp.Or(c.MaxPriority, request.High), ReadOnly: c.ReadOnly,
			CallbackOrigins: c.CallbackOrigins,
			Tokens:          len(valid), Backlog: states[i+1].Queued, Today: dayOf(states[i+1].Standing),
		})
	}
	return s, nil
}
