package admission

import (
	"cmp"
	"fmt"

	"github.com/sumeq/sumeq/request"
)

// An Account is the work whose spending is summed up together, and which may have limits:
//
//	Account{}                                the fleet
//	Account{Caller: "shop"}                  one caller
//	Account{Batch: "spring"}                 one batch
//	Account{Caller: "shop", Batch: "spring"} one caller's part of a batch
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

// ChargedByDay reports whether the account's charges are kept by UTC day. A batch's are kept as one sum.
func (a Account) ChargedByDay() bool { return a.Batch == "" }

// Covers reports whether a line's requests are booked to the account.
func (a Account) Covers(l Line) bool {
	return (a.Caller == "" || a.Caller == l.Caller) && (a.Batch == "" || a.Batch == l.Batch)
}

// String names the account to a person.
func (a Account) String() string {
	switch {
	case a == Account{}:
		return "the fleet"
	case a.ChargedByDay():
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

func (a Account) compare(b Account) int {
	return cmp.Or(cmp.Compare(a.Caller, b.Caller), cmp.Compare(a.Batch, b.Batch))
}
