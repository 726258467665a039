// Package retrypolicy turns Sume's answer to a submit into an action, a wait and
// a remedy. It is pure: it touches neither Redis, asynq nor the network.
package retrypolicy

import (
	"slices"

	"github.com/sumeq/sumeq/internal/sumeclient"
)

// Action is what happens to the request.
type Action string

// The four actions. Fix and Alert archive.
const (
	Poll  Action = "poll"  // a job exists: follow it, never resubmit
	Retry Action = "retry" // send the same bytes under the same key
	Fix   Action = "fix"   // a person must change something
	Alert Action = "alert" // a person must look, and is told at once
)

// Effect is what happens to the rest of the fleet.
type Effect string

// The effects. The zero Effect is none.
const (
	Throttle  Effect = "throttle"  // everyone waits out the hint
	Full      Effect = "full"      // everyone waits for a job to end, or for the hint
	Trouble   Effect = "trouble"   // counts towards an outage
	HoldKey   Effect = "key"       // hold until the key works
	HoldFunds Effect = "funds"     // hold what the money does not cover
	HoldKind  Effect = "forbidden" // hold the work that the key may not do
)

// Holds reports whether one refusal with this effect is enough to hold work.
func (e Effect) Holds() bool { return e == HoldKey || e == HoldFunds || e == HoldKind }

// A Decision is one row of the policy.
type Decision struct {
	Action Action
	Fleet  Effect
	// Unknown means that Sume may have made a job without saying so.
	Unknown bool
	// SpendsKey means that Sume may have bound the key to the refusal, and would then repeat it.
	SpendsKey bool
	// Code is the refusal's code when the table names it, and otherwise "other".
	// So it is fit for a metric label.
	Code string
}

// A row matches any of its statuses with any of its codes. Nil matches all.
type row struct {
	statuses []int
	codes    []string
	Decision
}

const (
	unreadable  = sumeclient.CodeUnreadable
	concurrency = "concurrency_limit_reached"
)

var (
	unanswered = Decision{Action: Retry, Fleet: Trouble, Unknown: true}
	passing    = Decision{Action: Retry, Fleet: Trouble}
	alert      = Decision{Action: Alert, Fleet: Trouble}
)

// The first row that matches decides.
var table = []row{
	{[]int{429}, []string{"rate_limited", unreadable, sumeclient.CodeNoReply}, Decision{Action: Retry, Fleet: Throttle}},
	{[]int{429}, []string{"queue_full"}, Decision{Action: Retry, Fleet: Full}},
	{[]int{400, 429}, []string{concurrency}, Decision{Action: Retry, Fleet: Full}},

	{nil, []string{sumeclient.CodeUnreachable}, passing},
	{nil, []string{sumeclient.CodeNoReply}, unanswered},
	{[]int{408}, nil, unanswered},
	{[]int{500}, []string{"internal_error"}, unanswered},
	{slices.Concat(class(200), class(500)), []string{unreadable}, unanswered},

	{[]int{503}, []string{
		"provider_capacity_exceeded", "overloaded", "database_busy",
		"deploy_draining", "replica_not_ready", "api_key_auth_unavailable",
	}, passing},
	{[]int{502}, []string{"provider_submission_failed"}, passing},

	{[]int{409}, []string{"job_not_completed", "job_generation_already_started"}, Decision{Action: Poll}},

	{[]int{401}, nil, Decision{Action: Fix, Fleet: HoldKey}},
	{[]int{402}, nil, Decision{Action: Fix, Fleet: HoldFunds, SpendsKey: true}},
	{[]int{403}, []string{"api_key_spend_limit_exceeded"}, Decision{Action: Fix, Fleet: HoldFunds, SpendsKey: true}},
	{[]int{403}, nil, Decision{Action: Fix, Fleet: HoldKind}},
	// Not from Sume, so perhaps from a proxy that refuses everything.
	{[]int{400, 404, 409, 415, 422}, []string{unreadable}, Decision{Action: Fix, Fleet: Trouble}},
	{[]int{413}, nil, Decision{Action: Fix}},
	{class(400), []string{unreadable}, alert},
	{[]int{429}, nil, Decision{Action: Fix, Fleet: Throttle}},
	{class(400), nil, Decision{Action: Fix}},

	{[]int{503}, []string{"provider_not_configured"}, alert},
	{nil, nil, alert},
}

func class(first int) (statuses []int) {
	for i := range 100 {
		statuses = append(statuses, first+i)
	}
	return statuses
}

// Decide looks up a refusal by its status and code, never by its message.
// A nil refusal is an accepted job.
func Decide(f *sumeclient.Refusal) Decision {
	if f == nil {
		return Decision{Action: Poll, Code: "ok"}
	}
	r := table[slices.IndexFunc(table, func(r row) bool {
		return (r.statuses == nil || slices.Contains(r.statuses, f.Status)) &&
			(r.codes == nil || slices.Contains(r.codes, f.Code))
	})]
	d := r.Decision
	d.Code = "other"
	if _, known := remedies[f.Code]; known || r.codes != nil {
		d.Code = f.Code
	}
	if d.Action == Retry && f.Final() && f.Code != concurrency {
		d.Action = Alert
	}
	// A provider that refuses at once leaves a failed job bound to the key.
	if d.Action != Retry && f.Details.Job.Dead() {
		d.SpendsKey = true
	}
	return d
}

// MayStillRun reports whether Sume may still be working on a submit that got this
// refusal: our connection broke, or something in front of Sume gave up waiting.
func MayStillRun(f *sumeclient.Refusal) bool {
	if f.Code == sumeclient.CodeNoReply {
		return f.Status == 0
	}
	// Sume itself, or a proxy that could not reach it, answers 500, 502 and 503.
	return f.Code == unreadable && f.Status/100 == 5 && !slices.Contains([]int{500, 502, 503}, f.Status)
}
