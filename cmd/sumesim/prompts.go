package main

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/sumeq/sumeq/sumetest"
)

// A trigger is a word in a prompt, such as sim:rate_limited, that causes a fault.
type trigger struct {
	name, effect string
	// send replaces the answer to a submit. With once it does so only for the first under each idempotency key.
	send *sumetest.Fault
	once bool
	// job changes the job's fate.
	job func(*sumetest.Plan)
}

func refuses(status int, code, effect string) trigger {
	return trigger{name: code, effect: effect, send: &sumetest.Fault{Status: status, Code: code}}
}

func refusesOnce(status int, code, effect string) trigger {
	return trigger{name: code, effect: effect, once: true, send: &sumetest.Fault{Status: status, Code: code, RetryAfter: "1"}}
}

var triggers = []trigger{
	refusesOnce(429, "rate_limited", "The first send gets 429, and a wait of 1 s"),
	refusesOnce(429, "queue_full", "The first send gets 429, because the queue is full"),
	refusesOnce(503, "overloaded", "The first send gets 503"),
	refusesOnce(500, "internal_error", "The first send gets 500"),
	{name: "lost_reply", effect: "The first send makes a job, and gets no answer", once: true, send: &sumetest.Fault{Accept: true, Drop: true}},
	refuses(400, "invalid_request", "Every send gets 400"),
	refuses(404, "model_not_found", "Every send gets 404"),
	refuses(401, "unauthorized", "Every send gets 401"),
	{name: "insufficient_funds", effect: "Every send gets 402", send: &sumetest.Fault{
		Status: 402, Code: "insufficient_funds", Details: json.RawMessage(`{"required_usd":"999999999.00","available_usd":"1.00"}`),
	}},
	refuses(403, "insufficient_scope", "Every send gets 403"),
	refuses(503, "provider_capacity_exceeded", "Every send gets 503"),
	{name: "job_failed", effect: "The job fails, and is refunded", job: func(p *sumetest.Plan) { p.Fail = true }},
	{name: "no_result", effect: "The job is charged, and has no result", job: func(p *sumetest.Plan) { p.Result = "null" }},
	{name: "never_starts", effect: "The job stays queued, so it can be canceled", job: func(p *sumetest.Plan) { p.Sit = 1000 * time.Hour }},
	{name: "never_ends", effect: "The job runs for ever", job: func(p *sumetest.Plan) { p.Time = 1000 * time.Hour }},
}

var triggerWord = regexp.MustCompile(`\bsim:\w+`)

// triggerIn returns a prompt's trigger. A misspelt one is refused, since a test would otherwise pass without its fault.
func triggerIn(prompt string) trigger {
	words := triggerWord.FindAllString(prompt, 2)
	if len(words) == 0 {
		return trigger{}
	}
	if i := slices.IndexFunc(triggers, func(t trigger) bool { return "sim:"+t.name == words[0] }); i >= 0 && len(words) == 1 {
		return triggers[i]
	}
	return trigger{send: &sumetest.Fault{Status: 400, Code: "unknown_trigger", Message: "A prompt takes one of the sim: words that sumesim --help lists."}}
}

func promptsHelp() string {
	var text strings.Builder
	text.WriteString("One of these words in a prompt causes a fault:\n\n")
	for _, t := range triggers {
		fmt.Fprintf(&text, "    sim:%-28s%s\n", t.name, t.effect)
	}
	return text.String()
}
