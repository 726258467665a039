package admission

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/sumeq/sumeq/internal/base/usd"
)

// The codes of the alerts about a cap.
const (
	capNear    = "cap_near"
	capReached = "cap_reached"
	capTooLow  = "cap_too_low"
)

const (
	// nearPercent of a cap brings its first alert.
	nearPercent = 80
	// A caller may have thousands of batches. So the gap between its alerts about their caps doubles
	// from firstBatchGap to lastBatchGap, and each alert covers all the caps that have news.
	firstBatchGap, lastBatchGap = 2 * time.Second, time.Hour
)

// A CapAlert records that an alert has gone out about a limit. A new amount or a new period starts afresh.
type CapAlert struct {
	Code string `json:"code"`
	// In names the day or the month.
	In     string `json:"in,omitzero"`
	ByTeam bool   `json:"by_team,omitzero"`
	Cents  int64  `json:"cents"`
}

func (l Limit) alert(code string, now time.Time) CapAlert {
	return CapAlert{Code: code, In: l.Period.name(now), ByTeam: l.ByTeam, Cents: l.Cents}
}

// An AlertGap is the wait before a caller's next alert about the caps of its batches.
type AlertGap struct {
	Seconds float64   `json:"seconds"`
	Until   time.Time `json:"until"`
}

// capNews is an alert that is due. Its hold has no lines if the cap is only near.
type capNews struct {
	CapHold
	code string
	used int64
}

// newsOfCaps lists the alerts that are due about an account's limits.
// A cap needs a person only if work waits at it, or will.
func (a *Admission) newsOfCaps(name Account, s Standing, holds []CapHold, now time.Time) (news []capNews) {
	alerted := func(l Limit, code string) bool { return slices.Contains(s.Alerted, l.alert(code, now)) }
	add := func(h CapHold, code string) {
		if !alerted(h.Limit, code) {
			news = append(news, capNews{h, code, s.Used(h.Period)})
		}
	}
	for _, l := range s.Limits {
		near := s.Used(l.Period) > 0 && s.Used(l.Period)*100 >= l.Cents*nearPercent
		if near && !alerted(l, capReached) && (l.Period != ForLife || a.aside.spending[name]) {
			add(CapHold{Limit: l, Caller: name.Caller}, capNear)
		}
	}
	for _, h := range holds {
		if h.DearID != "" {
			add(h, capTooLow)
		}
		if !h.OnlyDear {
			add(h, capReached)
		}
	}
	return news
}

// alertOnCaps raises the alerts that may go out now, and returns the accounts whose Alerted has changed.
func (a *Admission) alertOnCaps(news []capNews, standings Standings, now time.Time) (alerted map[Account][]CapAlert) {
	for len(news) > 0 {
		first, together := news[0], news[:1]
		if first.Account.Batch != "" {
			together = slices.DeleteFunc(slices.Clone(news), func(n capNews) bool { return !n.sharesAlertWith(first) })
		}
		news = slices.DeleteFunc(slices.Clone(news[1:]), first.sharesAlertWith)
		if first.Account.Batch != "" && !a.passAlertGap(first.code+" "+first.Caller, now) {
			continue
		}
		a.alerts = append(a.alerts, first.alertFor(len(together)-1, now))
		for _, n := range together {
			if alerted == nil {
				alerted = map[Account][]CapAlert{}
			}
			if alerted[n.Account] == nil {
				alerted[n.Account] = standings[n.Account].currentAlerts(now)
			}
			alerted[n.Account] = append(alerted[n.Account], n.alert(n.code, now))
		}
	}
	return alerted
}

func (n capNews) sharesAlertWith(other capNews) bool {
	return n.Account.Batch != "" && other.Account.Batch != "" && n.Caller == other.Caller && n.code == other.code
}

// currentAlerts leaves out the alerts about earlier amounts and periods.
func (s Standing) currentAlerts(now time.Time) []CapAlert {
	return slices.DeleteFunc(slices.Clone(s.Alerted), func(old CapAlert) bool {
		return !slices.ContainsFunc(s.Limits, func(l Limit) bool { return l.alert(old.Code, now) == old })
	})
}

func (a *Admission) passAlertGap(key string, now time.Time) bool {
	gap := a.AlertGaps[key]
	if now.Before(gap.Until) {
		return false
	}
	gap.Seconds = min(max(2*gap.Seconds, firstBatchGap.Seconds()), lastBatchGap.Seconds())
	gap.Until = now.Add(seconds(gap.Seconds))
	a.AlertGaps[key] = gap
	return true
}

func (n capNews) alertFor(others int, now time.Time) Alert {
	alert := Alert{Event: Noticed, At: now, NameSpenders: n.Account == Account{} && n.code != capTooLow}
	alert.Hold = Hold{Reason: Cap, Scope: Scope{Caller: n.Account.Caller, Batch: n.Account.Batch}, Cause: n.cause(n.code)}
	switch used := usd.Format(n.used); n.code {
	case capNear:
		alert.Summary = fmt.Sprintf("at least %d%% of %s is used: %s is charged or in flight. Work stops at the cap", nearPercent, n.Limit, used)
	case capReached:
		alert.Summary = fmt.Sprintf("%s is reached: %s is charged or in flight, and what does not fit is held", n.Limit, used)
	default:
		alert.ID = n.DearID
		alert.Summary = fmt.Sprintf("request %q costs %s, so it can never fit under %s", n.DearID, usd.Format(n.DearCents), n.Limit)
	}
	if others > 0 {
		alert.Summary += fmt.Sprintf(". The same goes for %d more cap(s) on batches, which `sumeqctl batches` lists", others)
	}
	return alert
}

func (l Limit) cause(code string) Cause {
	switch ends := periods[l.Period].ends; {
	case code == capTooLow:
		return Cause{Code: code, Remedy: fmt.Sprintf("Cheaper requests pass it. Cancel or replace it, or it waits until %s.", l.howToRaise())}
	case ends == "":
		return Cause{Code: code, Remedy: fmt.Sprintf("Held requests wait until %s.", l.howToRaise())}
	default:
		return Cause{Code: code, Remedy: fmt.Sprintf("Held requests wait, and go on %s or once %s.", ends, l.howToRaise())}
	}
}

// Status describes the hold.
func (h CapHold) Status() HoldStatus {
	code := ""
	if h.OnlyDear {
		code = capTooLow
	}
	return HoldStatus{
		Reason: Cap, Caller: h.Account.Caller, Batch: h.Account.Batch, NeedsPerson: true,
		Cause: h.cause(cmp.Or(code, capReached)), Since: h.Since.UTC(),
	}
}
