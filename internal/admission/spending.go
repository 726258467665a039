package admission

import (
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/sumeq/sumeq/internal/base/usd"
)

// This file tells people about money: a costly day, and a balance that is running out.

const (

	// The balance should last for runway at the rate of about the last rateMemory. A
	// shorter burst counts as spread over shortestRate, since it is no guide to hours.
	runway       = 3 * time.Hour
	rateMemory   = 30 * time.Minute
	shortestRate = 10 * time.Minute
)

// A SpendAlert is the highest mark that a day's spend has been reported to pass.
type SpendAlert struct {
	Day   string `json:"day"`
	Cents int64  `json:"cents"`
}

// alertOnDaysSpend tells when the day's charges pass the operator's mark, and each doubling of it.
func (a *Admission) alertOnDaysSpend(charged int64, now time.Time) {
	var passed int64
	for mark := a.settings.AlertCentsPerDay; mark > 0 && charged > mark; mark *= 2 {
		passed = mark
	}
	if passed == 0 || (a.SpendAlert.Day == Day(now) && passed <= a.SpendAlert.Cents) {
		return
	}
	a.SpendAlert = SpendAlert{Day(now), passed}
	a.alerts = append(a.alerts, Alert{
		Event: Noticed, At: now, NameSpenders: true,
		Summary: fmt.Sprintf("today's spend has passed %s, and is %s", usd.Format(passed), usd.Format(charged)),
		Hold: Hold{Cause: Cause{
			Code:   "daily_spend",
			Remedy: "If that is not meant, `sumeqctl pause --caller NAME` stops one caller, and SUMEQ_MAX_USD_PER_DAY caps the fleet.",
		}},
	})
}

var lowBalance = Cause{Code: "low_balance", Remedy: "Top up the Sume balance."}

// A Balance follows the money that is left at Sume. Its falls give the rate of spending, other applications' included.
type Balance struct {
	USD float64 `json:"usd"`
	// ReadAt is zero until the balance has been read.
	ReadAt time.Time `json:"read_at"`
	// Fallen is the dollars by which it fell in the last Over seconds. Older falls count less in both.
	Fallen  float64 `json:"fallen"`
	Over    float64 `json:"over"`
	Alerted bool    `json:"alerted"`
	// Low means that it will not last, and that no hold says so yet.
	Low bool `json:"low,omitzero"`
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
	b.Low = dollars < needed && !alreadyShort
	switch {
	case dollars > 2*needed:
		b.Alerted = false
	case dollars < needed && !b.Alerted:
		b.Alerted = true
		if alreadyShort {
			return
		}
		a.alerts = append(a.alerts, Alert{
			Event: Noticed, At: now, Hold: Hold{Cause: lowBalance},
			Summary: fmt.Sprintf("the balance of $%.2f will last about %.0f minutes at the present $%.2f an hour", dollars, dollars/perHour*60, perHour),
		})
	}
}
