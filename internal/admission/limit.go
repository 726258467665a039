package admission

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/sumeq/sumeq/internal/base/usd"
	"github.com/sumeq/sumeq/request"
)

// A Period is the time whose charges a cap sums up.
type Period string

// The periods. Days and months are UTC's.
const (
	PerDay   Period = "day"
	PerMonth Period = "month"
	ForLife  Period = "life"
)

// periods has all that differs between them.
var periods = map[Period]struct {
	// layout names the present one. It is the same for all of a period's days.
	layout string
	// adjective goes before "cap", per follows an amount, and ends says when waiting work goes on by itself.
	adjective, per, ends string
	// setting is the fleet's cap, and flag a caller's.
	setting, flag string
}{
	PerDay: {time.DateOnly, "daily ", " a day", "at midnight UTC", "SUMEQ_MAX_USD_PER_DAY", "--usd-per-day"},
	PerMonth: {
		"2006-01", "monthly ", " a month", "when the UTC month ends", "SUMEQ_MAX_USD_PER_MONTH", "--usd-per-month",
	},
	ForLife: {},
}

// Periods lists the periods that the account's caps can have.
func (a Account) Periods() []Period {
	all := slices.Sorted(maps.Keys(periods))
	return slices.DeleteFunc(all, func(p Period) bool { return (p == ForLife) == a.ChargedByDay() })
}

// Day names the UTC day of a time, as 2027-03-01.
func Day(t time.Time) string { return PerDay.name(t) }

func (p Period) name(t time.Time) string { return t.UTC().Format(periods[p].layout) }

// Days lists the days of the present period so far, today first.
// It is empty for ForLife, which is not summed from days.
func (p Period) Days(now time.Time) (days []string) {
	for t, present := now.UTC(), p.name(now); p != ForLife && p.name(t) == present; t = t.AddDate(0, 0, -1) {
		days = append(days, Day(t))
	}
	return days
}

// A Limit is one cap. Every limit that covers a request binds it, and setting one never touches another.
type Limit struct {
	Account Account `json:"account"`
	Period  Period  `json:"period"`
	// ByTeam means that a caller has set it on its own work, and so may change it. Any other is an operator's.
	ByTeam bool  `json:"by_team,omitzero"`
	Cents  int64 `json:"cents"`
}

func (l Limit) String() string {
	return fmt.Sprintf("the cap of %s%s for %s", usd.Format(l.Cents), periods[l.Period].per, l.Account)
}

// toCaller names the cap to a caller whose work waits at it. It leaves out the amount of one that callers share.
func (l Limit) toCaller() string {
	if l.Account.Caller == "" {
		return fmt.Sprintf("the %scap for %s", periods[l.Period].adjective, l.Account)
	}
	return l.String()
}

// howToRaise completes "Work goes on once …".
func (l Limit) howToRaise() string {
	switch a, p := l.Account, periods[l.Period]; {
	case l.ByTeam:
		return "its team raises the cap"
	case a == Account{}:
		return p.setting + " is raised"
	case a.Batch == "":
		return fmt.Sprintf("`sumeqctl caller set %s %s USD` raises the cap", a.Caller, p.flag)
	case a.Caller == "":
		return "the cap is raised (`sumeqctl cap --batch NAME USD`)"
	default:
		return fmt.Sprintf("the cap is raised (`sumeqctl cap --batch NAME --caller %s USD`)", a.Caller)
	}
}

// A Standing is an account's money at one moment, in cents.
type Standing struct {
	Limits []Limit
	// Charged is the final bills of the present periods. It must have those of the limits.
	Charged map[Period]int64
	// Reserved is the prices of the requests that Sume may yet charge for, and Unpriced counts
	// those whose price is unknown.
	Reserved, Unpriced int64
	// Paused means that a person has stopped its sends.
	Paused bool
	// Alerted has the alerts that have gone out about its limits.
	Alerted []CapAlert
}

// Standings has the standings of some accounts.
type Standings map[Account]Standing

// Used is what counts against a cap with that period.
func (s Standing) Used(p Period) int64 { return s.Charged[p] + s.Reserved }

// Left is the money that a limit still allows. It is negative if the limit was set below what was used.
func (s Standing) Left(l Limit) int64 { return l.Cents - s.Used(l.Period) }

// Usage describes the limit that has the least money left. It is nil when there is none.
func (s Standing) Usage() *request.Cap {
	if len(s.Limits) == 0 {
		return nil
	}
	l := slices.MinFunc(s.Limits, func(x, y Limit) int { return int(s.Left(x) - s.Left(y)) })
	return &request.Cap{USDCents: l.Cents, UsedUSDCents: s.Used(l.Period)}
}

// covers reports whether a limit leaves money for a price. Any money at all may be enough for an unknown one.
func (s Standing) covers(l Limit, price *int64) bool {
	if price == nil {
		return s.Left(l) > 0
	}
	return *price <= s.Left(l)
}

// affords reports whether one more request fits under every limit. The requests that are in flight with no price
// count at this one's, since they were often granted a moment before Sume named it.
func (s Standing) affords(price *int64) bool {
	if price != nil {
		s.Reserved += max(0, s.Unpriced) * *price
	}
	return !slices.ContainsFunc(s.Limits, func(l Limit) bool { return !s.covers(l, price) })
}

// neverAffords reports whether a price is above a whole limit, so that no refund and no new
// period can make room for it.
func (s Standing) neverAffords(price *int64) bool {
	return slices.ContainsFunc(s.Limits, func(l Limit) bool { return l.below(price) })
}

// leavesTooLittle reports whether a cap that no new period renews has money left, but never again enough for a price.
func (s Standing) leavesTooLittle(price *int64) bool {
	return slices.ContainsFunc(s.Limits, func(l Limit) bool {
		if l.Period != ForLife {
			return false
		}
		l.Cents -= s.Charged[ForLife]
		return l.below(price)
	})
}

// below leaves out a cap of 0, which stops everything alike.
func (l Limit) below(price *int64) bool { return price != nil && l.Cents > 0 && l.Cents < *price }

// with returns the standing after a request with this price has been granted.
func (s Standing) with(price *int64) Standing {
	if price == nil {
		s.Unpriced++
	} else {
		s.Reserved += *price
	}
	return s
}

// without returns the standing as if the order had nothing reserved, so that a resend is checked like a first send.
func (s Standing) without(o Order) Standing {
	s.Reserved, s.Unpriced = s.Reserved-o.Reserved, s.Unpriced-o.Unpriced
	return s
}
