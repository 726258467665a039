package admission

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/sumeq/sumeq/request"
)

// An Account is the work whose spending is summed up together, and which may have a cap:
//
//	Account{}                                the fleet, by UTC day
//	Account{Caller: "shop"}                  one caller, by UTC day
//	Account{Batch: "spring"}                 one batch, over its whole life
//	Account{Caller: "shop", Batch: "spring"} one caller's part of a batch, over its whole life
type Account struct {
	Caller string `json:"caller,omitzero"`
	Batch  string `json:"batch,omitzero"`
}

// An AccountSet is a set of accounts.
type AccountSet map[Account]bool

// Has reports whether the account is in the set.
func (s AccountSet) Has(a Account) bool { return s[a] }

// Scope names the account when its pause voids the grants that are already made. To test a line, use Account.Covers.
func (a Account) Scope() Scope { return Scope{Level: OneAccount, Caller: a.Caller, Batch: a.Batch} }

// Daily reports whether the account starts afresh at midnight UTC.
func (a Account) Daily() bool { return a.Batch == "" }

// Covers reports whether a line's requests are booked to the account.
func (a Account) Covers(l Line) bool {
	return (a.Caller == "" || a.Caller == l.Caller) && (a.Batch == "" || a.Batch == l.Batch)
}

// String names the account to a person.
func (a Account) String() string {
	switch {
	case a == Account{}:
		return "the fleet"
	case a.Daily():
		return fmt.Sprintf("the caller %q", a.Caller)
	case a.Caller == "":
		return fmt.Sprintf("the batch %q", a.Batch)
	}
	return fmt.Sprintf("the batch %q of the caller %q", a.Batch, a.Caller)
}

// Accounts lists the accounts that a line's requests are booked to, widest first.
func (l Line) Accounts() []Account {
	accounts := append(make([]Account, 0, 4), Account{}, Account{Caller: l.Caller})
	if l.Batch != "" {
		accounts = append(accounts, Account{Batch: l.Batch})
	}
	if l.Batch != "" && l.Caller != request.DefaultCaller { // the default caller stands for no team, so it has no part of its own
		accounts = append(accounts, Account{Caller: l.Caller, Batch: l.Batch})
	}
	return accounts
}

// Day names the UTC day of a time, as 2027-03-01.
func Day(t time.Time) string { return t.UTC().Format(time.DateOnly) }

// A Standing is an account's money at one moment, in cents.
type Standing struct {
	// Cap is nil when the account has none.
	Cap *int64
	// Charged is the final bills: today's for a daily account, and otherwise all.
	Charged int64
	// Reserved is the prices of the requests that Sume may yet charge for, and Unpriced counts those whose price is unknown.
	Reserved, Unpriced int64
	// Paused means that a person has stopped its sends.
	Paused bool
	// Told records the alerts that have gone out about the cap.
	Told Told
}

// Standings has the standings of some accounts.
type Standings map[Account]Standing

// Pause reports whether one of the line's accounts is paused.
func (s Standings) Pause(l Line) bool {
	return slices.ContainsFunc(l.Accounts(), func(a Account) bool { return s[a].Paused })
}

// Used is what counts against the cap.
func (s Standing) Used() int64 { return s.Charged + s.Reserved }

// Usage describes the cap. It is nil when there is none.
func (s Standing) Usage() *request.Cap {
	if s.Cap == nil {
		return nil
	}
	return &request.Cap{USDCents: *s.Cap, UsedUSDCents: s.Used()}
}

// affords reports whether one more request fits under the cap. One whose
// price is unknown needs some money to be left, and no other like it in flight.
// A request in flight with no price may be the twin of this one, granted just before Sume named the price, so it counts as one.
func (s Standing) affords(price *int64) bool {
	switch {
	case s.Cap == nil:
		return true
	case price == nil:
		return s.Used() < *s.Cap && s.Unpriced == 0
	}
	return s.Used()+(1+s.Unpriced)**price <= *s.Cap
}

// isSpent reports whether the request would not fit even with no unpriced one in flight.
func (s Standing) isSpent(price *int64) bool {
	s.Unpriced = 0
	return !s.affords(price)
}

// with returns the standing after a request with this price has been granted.
func (s Standing) with(price *int64) Standing {
	if price == nil {
		s.Unpriced++
	} else {
		s.Reserved += *price
	}
	return s
}

func (a Account) compare(b Account) int {
	return cmp.Or(cmp.Compare(a.Caller, b.Caller), cmp.Compare(a.Batch, b.Batch))
}
