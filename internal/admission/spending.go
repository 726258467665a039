package admission

import (
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/sumeq/sumeq/internal/usd"
)

// This file tells people about money: caps that are near or reached, a costly day, and a balance that is running out.

const (
	// nearPercent of a cap brings its first alert.
	nearPercent = 80
	// maxCapHolds keeps the state small. Further caps hold their work all the same.
	maxCapHolds = 100

	// The balance should last for runway at the rate of about the last rateMemory. A
	// shorter burst counts as spread over shortestRate, since it is no guide to hours.
	runway       = 3 * time.Hour
	rateMemory   = 30 * time.Minute
	shortestRate = 10 * time.Minute
)

// Told records which alerts have gone out about a cap. A new amount, or a new day for a daily cap, starts afresh.
type Told struct {
	Day     string `json:"day,omitzero"`
	Cap     int64  `json:"cap"`
	Near    bool   `json:"near,omitzero"`
	Reached bool   `json:"reached,omitzero"`
}

// A CapHold is a cap that requests wait behind.
type CapHold struct {
	Account Account   `json:"account"`
	Cents   int64     `json:"cents"`
	Since   time.Time `json:"since"`
}

func (h CapHold) String() string {
	if h.Account.Daily() {
		return fmt.Sprintf("the cap of %s a day for %s", usd.Format(h.Cents), h.Account)
	}
	return fmt.Sprintf("the cap of %s for %s", usd.Format(h.Cents), h.Account)
}

// Status describes the hold.
func (h CapHold) Status() HoldStatus {
	remedy := "Held requests wait, and go on at midnight UTC or once SUMEQ_MAX_USD_PER_DAY is raised."
	switch {
	case !h.Account.Daily():
		remedy = "Held requests wait until `sumeqctl cap --batch NAME USD` raises it."
	case h.Account.Caller != "":
		remedy = fmt.Sprintf("Held requests wait, and go on at midnight UTC or once `sumeqctl caller set %s --usd-per-day USD` raises it.", h.Account.Caller)
	}
	return HoldStatus{Reason: Cap, Caller: h.Account.Caller, Batch: h.Account.Batch, Cause: Cause{Code: "cap_reached", Remedy: remedy}, Since: h.Since.UTC()}
}

func (a *Admission) showCapHold(account Account, s Standing, held bool, now time.Time) {
	switch i := slices.IndexFunc(a.Capped, func(h CapHold) bool { return h.Account == account }); {
	case held && i >= 0:
		a.Capped[i].Cents = *s.Cap
	case held && (len(a.Capped) < maxCapHolds || account.Daily()):
		a.Capped = append(a.Capped, CapHold{account, *s.Cap, now})
	case i >= 0:
		a.Capped = slices.Delete(a.Capped, i, i+1)
	}
}

// alertOnCap raises the alerts that are due about an account's cap. held means that a request does not fit under it.
func (a *Admission) alertOnCap(account Account, s Standing, held bool, now time.Time) Told {
	if s.Cap == nil {
		return s.Told
	}
	told := Told{Cap: *s.Cap}
	if account.Daily() {
		told.Day = Day(now)
	}
	if s.Told.Cap == told.Cap && s.Told.Day == told.Day {
		told = s.Told
	}
	h := CapHold{account, *s.Cap, now}
	alert := func(code, summary string) {
		status := h.Status()
		status.Code = code
		a.alerts = append(a.alerts, Alert{
			Event: Noticed, At: now, Summary: summary, NameSpenders: account == Account{},
			Hold: Hold{Reason: Cap, Scope: Scope{Caller: account.Caller, Batch: account.Batch}, Cause: status.Cause},
		})
	}
	if !told.Near && !told.Reached && s.Used() > 0 && s.Used()*100 >= *s.Cap*nearPercent {
		told.Near = true
		alert("cap_near", fmt.Sprintf("at least %d%% of %s is used: %s is charged or in flight. Work stops at the cap", nearPercent, h, usd.Format(s.Used())))
	}
	if !told.Reached && (held || (s.Used() > 0 && s.Used() >= *s.Cap)) {
		told.Reached = true
		alert("cap_reached", fmt.Sprintf("%s is reached: %s is charged or in flight, and what does not fit is held", h, usd.Format(s.Used())))
	}
	return told
}

// A SpendAlert is the highest mark that a day's spend has been reported to pass.
type SpendAlert struct {
	Day   string `json:"day"`
	Cents int64  `json:"cents"`
}

// alertOnDaysSpend tells when the day's charges pass the operator's mark, and each doubling of it.
func (a *Admission) alertOnDaysSpend(fleet Standing, now time.Time) {
	var passed int64
	for mark := a.settings.AlertCentsPerDay; mark > 0 && fleet.Charged > mark; mark *= 2 {
		passed = mark
	}
	if passed == 0 || (a.SpendAlert.Day == Day(now) && passed <= a.SpendAlert.Cents) {
		return
	}
	a.SpendAlert = SpendAlert{Day(now), passed}
	a.alerts = append(a.alerts, Alert{
		Event: Noticed, At: now, NameSpenders: true,
		Summary: fmt.Sprintf("today's spend has passed %s, and is %s", usd.Format(passed), usd.Format(fleet.Charged)),
		Hold: Hold{Cause: Cause{
			Code:   "daily_spend",
			Remedy: "If that is not meant, `sumeqctl pause --caller NAME` stops one caller, and SUMEQ_MAX_USD_PER_DAY caps the fleet.",
		}},
	})
}

// A Balance follows the money that is left at Sume. Its falls give the rate of spending, other applications' included.
type Balance struct {
	USD float64 `json:"usd"`
	// ReadAt is zero until the balance has been read.
	ReadAt time.Time `json:"read_at"`
	// Fallen is the dollars by which it fell in the last Over seconds. Older falls count less in both.
	Fallen  float64 `json:"fallen"`
	Over    float64 `json:"over"`
	Alerted bool    `json:"alerted"`
}

func (a *Admission) balanceRead(dollars float64, now time.Time) {
	b := &a.Balance
	if elapsed := now.Sub(b.ReadAt).Seconds(); !b.ReadAt.IsZero() && elapsed > 0 {
		fade := math.Exp(-elapsed / rateMemory.Seconds())
		b.Fallen, b.Over = b.Fallen*fade+b.USD-dollars, b.Over*fade+elapsed
		b.Fallen = max(0, b.Fallen) // a top-up starts the count again
	}
	b.USD, b.ReadAt = dollars, now
	perHour := b.Fallen / max(b.Over, shortestRate.Seconds()) * 3600
	needed := perHour * runway.Hours()
	alreadyShort := slices.ContainsFunc(a.Incidents, func(in *Incident) bool { return in.Widest.Reason == Funds })
	switch {
	case dollars > 2*needed:
		b.Alerted = false
	case dollars < needed && !b.Alerted:
		b.Alerted = true
		if alreadyShort {
			return
		}
		a.alerts = append(a.alerts, Alert{
			Event: Noticed, At: now, Hold: Hold{Cause: Cause{Code: "low_balance", Remedy: "Top up the Sume balance."}},
			Summary: fmt.Sprintf("the balance of $%.2f will last about %.0f minutes at the present $%.2f an hour", dollars, dollars/perHour*60, perHour),
		})
	}
}
