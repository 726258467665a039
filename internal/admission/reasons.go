package admission

import (
	"slices"
	"time"

	"github.com/sumeq/sumeq/internal/retrypolicy"
)

// A Reason is why work is held.
type Reason string

// The reasons for a hold.
const (
	Key       Reason = "key"       // Sume does not accept an API key
	Funds     Reason = "funds"     // the money does not cover the work
	Forbidden Reason = "forbidden" // the key may not use a model or a kind
	Outage    Reason = "outage"    // sends or polls keep failing
	Rejected  Reason = "rejected"  // a model or a batch is always refused
	Cap       Reason = "cap"       // a request does not fit under a cap; see CapHold
	Restored  Reason = "restored"  // Redis is an old backup
)

// A rule is all that is particular to one Reason.
//
// A hold starts on one caller's use of one model in one batch. It widens to the model, the kind and all of that
// caller's work as more of those fail. It never covers a caller whose own calls have not failed, unless a free
// read shows that all must: the key, the balance, or the job list after a restore.
type rule struct {
	reason Reason
	// trouble completes "A person is needed: …".
	trouble string
	// startedBy is the effect of the refusals that count towards it, if any do.
	startedBy retrypolicy.Effect
	// opens says how many of a batch's requests must fail in a row, and widens how many parts of a wider scope.
	opens, widens threshold
	// remedy replaces that of the refusal, if the request is retried by itself.
	remedy string
	// alertDelay gives the evidence time to show how wide the fault is.
	alertDelay time.Duration
	// oneFault means that all such holds are one incident, as there is one balance and one set of rights.
	oneFault bool
	// resumable means that `sumeqctl resume` lifts it.
	resumable bool
	// alwaysNeedsPerson means that it does so even while no work waits behind it.
	alwaysNeedsPerson bool
}

// A threshold is reached when that many different things have failed, or two have each failed repeats times.
type threshold struct{ things, repeats int }

var (
	atOnce = threshold{things: 1}
	twice  = threshold{things: 2}
	// One request that fails alone never shows an outage.
	inARun = threshold{things: 5, repeats: 3}
)

var rules = []rule{
	{reason: Key, trouble: "Sume does not accept an API key", startedBy: retrypolicy.HoldKey, alwaysNeedsPerson: true},
	{
		reason: Funds, trouble: "the money at Sume does not cover the work",
		startedBy: retrypolicy.HoldFunds, opens: atOnce, widens: twice, oneFault: true,
	},
	{
		reason: Forbidden, trouble: "the API key may not use a model",
		startedBy: retrypolicy.HoldKind, opens: atOnce, widens: twice, oneFault: true,
	},
	{
		reason: Outage, trouble: "calls to Sume keep failing",
		startedBy: retrypolicy.Trouble, opens: inARun, widens: inARun, alertDelay: 10 * time.Second,
		remedy: "Check that the workers can reach Sume, and Sume's own status. Work resumes by itself.",
	},
	{reason: Rejected, trouble: "Sume rejects a whole batch or model", resumable: true}, // see rejections.go
	{reason: Cap, trouble: "work waits at a cap"},
	{reason: Restored, trouble: "Redis may be an old backup", resumable: true, alwaysNeedsPerson: true}, // see gap.go
}

// Reasons lists every Reason.
func Reasons() (all []Reason) {
	for _, r := range rules {
		all = append(all, r.reason)
	}
	return all
}

func findRule(matches func(rule) bool) rule {
	if i := slices.IndexFunc(rules, matches); i >= 0 {
		return rules[i]
	}
	return rule{}
}

func (r Reason) rule() rule { return findRule(func(row rule) bool { return row.reason == r }) }

// WaitsForPerson reports whether `sumeqctl resume` lifts such a hold.
func (r Reason) WaitsForPerson() bool { return r.rule().resumable }

// Trouble says what is wrong, as a part of a sentence.
func (r Reason) Trouble() string { return r.rule().trouble }

// rule returns the one that the refusal counts towards, or the zero rule.
func (r Refusal) rule() rule {
	return findRule(func(row rule) bool { return r.Effect != "" && row.startedBy == r.Effect })
}

// stopsAll returns the scope that a refusal holds by itself, whoever's call it was, if it does.
func (r Refusal) stopsAll() (_ Scope, stops bool) {
	if r.Effect == retrypolicy.HoldKey {
		return KeyScope(r.KeyMark), true
	}
	return Scope{}, r.Effect == retrypolicy.HoldFunds && r.NoMoney
}

// hold returns the hold on a scope that the refusal is evidence for.
func (r Refusal) hold(row rule, scope Scope) Hold {
	h := Hold{
		Reason: row.reason, Scope: scope, Cause: r.Cause, Replica: r.Replica, NeedUSD: r.NeedUSD, HaveUSD: r.HaveUSD,
		CheapTrials: r.Action == retrypolicy.Retry,
	}
	if h.CheapTrials {
		h.Cause.Remedy = row.remedy
	}
	return h
}
