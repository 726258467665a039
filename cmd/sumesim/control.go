package main

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/sumeq/sumeq/sumetest"
)

const routesHelp = `
These routes need no key:

    GET    /sim/ledger    Every job, and what was charged
    PUT    /sim/key       {"key": "sume_live_simulated_2"}
    PUT    /sim/balance   {"usd_cents": 500}, or null for no end of money
    PUT    /sim/webhooks  {"deliver": false}
    POST   /sim/faults    {"call": "submit", "status": 503, "code": "overloaded", "times": 3}
    DELETE /sim/faults    Ends those faults`

// control is the routes with which a test steers the simulator.
type control struct {
	sume *sumetest.Server

	mu     sync.Mutex
	faults []*standingFault
	// triggered has the idempotency key and prompt of each submit that has met a trigger.
	triggered map[string]bool
}

// A standingFault is the body of POST /sim/faults.
type standingFault struct {
	Call       sumetest.Op `json:"call"`
	Status     int         `json:"status"`
	Code       string      `json:"code"`
	RetryAfter float64     `json:"retry_after_seconds"`
	Delay      float64     `json:"delay_seconds"`
	Accept     bool        `json:"accept"`
	Drop       bool        `json:"drop"`
	FailJob    bool        `json:"fail_job"`
	// Model, if set, keeps the fault to the calls about that model.
	Model string `json:"model"`
	// Times is how many calls it is for, or 0 for all.
	Times int `json:"times"`
}

var calls = []sumetest.Op{
	sumetest.Submit, sumetest.Status, sumetest.GetJob, sumetest.Result, sumetest.Cancel, sumetest.List, sumetest.Balance, sumetest.Estimate, sumetest.Download,
	sumetest.UploadURL, sumetest.Put,
}

func newControl(sume *sumetest.Server, webhookSecret string) http.Handler {
	c := &control{sume: sume, triggered: map[string]bool{}}
	sume.Script(c.faultFor)
	mux := http.NewServeMux()
	mux.HandleFunc("GET /sim/ledger", c.ledger)
	mux.Handle("PUT /sim/key", taking(c.setKey))
	mux.Handle("PUT /sim/balance", taking(c.setBalance))
	mux.Handle("PUT /sim/webhooks", taking(func(body struct {
		Deliver bool `json:"deliver"`
	}) error {
		secret := "" // with none, nothing is delivered
		if body.Deliver {
			secret = webhookSecret
		}
		sume.Update(func(cfg *sumetest.Config) { cfg.WebhookSecret = secret })
		return nil
	}))
	mux.Handle("POST /sim/faults", taking(c.addFault))
	mux.HandleFunc("DELETE /sim/faults", c.endFaults)
	for _, path := range []string{"/v1/", "/media/", "/storage/", "/assets/"} {
		mux.Handle(path, sume)
	}
	return http.NewCrossOriginProtection().Handler(mux)
}

// taking makes a handler of a function that takes a JSON body.
func taking[T any](apply func(T) error) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var body T
		err := json.UnmarshalRead(http.MaxBytesReader(w, r.Body, 1<<20), &body, json.RejectUnknownMembers(true))
		if err == nil {
			err = apply(body)
		}
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		w.WriteHeader(http.StatusNoContent)
	}
}

type keyBody struct {
	Key string `json:"key"`
}

func (c *control) setKey(body keyBody) error {
	if body.Key == "" {
		return errors.New("key: is required")
	}
	c.sume.Update(func(cfg *sumetest.Config) { cfg.Key = body.Key })
	return nil
}

type balanceBody struct {
	Cents *int64 `json:"usd_cents"`
}

func (c *control) setBalance(body balanceBody) error {
	if body.Cents != nil && *body.Cents < 0 {
		return errors.New("usd_cents: must not be negative")
	}
	c.sume.Update(func(cfg *sumetest.Config) { cfg.BalanceCents = body.Cents })
	return nil
}

func (c *control) addFault(f standingFault) error {
	f.Call = cmp.Or(f.Call, sumetest.Submit)
	switch {
	case !slices.Contains(calls, f.Call):
		return fmt.Errorf("call: must be one of %v", calls)
	case f.Status != 0 && (f.Status < 200 || f.Status > 599):
		return errors.New("status: must be from 200 to 599")
	case f.Status == 0 && !f.Drop && f.Delay <= 0 && !f.FailJob:
		return errors.New("a fault needs a status, drop or delay_seconds, or fail_job")
	case f.FailJob && f.Call != sumetest.Submit:
		return errors.New("fail_job: is only for a submit")
	case f.Times < 0:
		return errors.New("times: must not be negative")
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.faults = append(c.faults, &f)
	return nil
}

func (c *control) endFaults(w http.ResponseWriter, _ *http.Request) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.faults = nil
	w.WriteHeader(http.StatusNoContent)
}

func (c *control) faultFor(call sumetest.Call) *sumetest.Fault {
	c.mu.Lock()
	defer c.mu.Unlock()
	fits := func(f *standingFault) bool { return f.Call == call.Op && cmp.Or(f.Model, call.Model) == call.Model }
	if i := slices.IndexFunc(c.faults, fits); i >= 0 {
		f := c.faults[i]
		if f.Times == 1 {
			c.faults = slices.Delete(c.faults, i, i+1)
		} else if f.Times > 1 {
			f.Times--
		}
		fault := &sumetest.Fault{
			Status: f.Status, Code: f.Code, Accept: f.Accept, Drop: f.Drop, FailJob: f.FailJob,
			Delay: time.Duration(f.Delay * float64(time.Second)),
		}
		if f.RetryAfter > 0 {
			fault.RetryAfter = fmt.Sprint(f.RetryAfter)
		}
		return fault
	}
	t := triggerIn(call.Prompt)
	if call.Op != sumetest.Submit || t.send == nil || (t.once && c.triggered[call.IdempotencyKey+call.Prompt]) {
		return nil
	}
	c.triggered[call.IdempotencyKey+call.Prompt] = true
	return t.send
}

type ledger struct {
	ChargedJobs     int         `json:"charged_jobs"`
	ChargedUSDCents int64       `json:"charged_usd_cents"`
	Jobs            []ledgerJob `json:"jobs"`
}

type ledgerJob struct {
	ID              string `json:"id"`
	IdempotencyKey  string `json:"idempotency_key"`
	Kind            string `json:"kind"`
	Prompt          string `json:"prompt"`
	Status          string `json:"status"`
	ChargedUSDCents int64  `json:"charged_usd_cents"`
}

func (c *control) ledger(w http.ResponseWriter, _ *http.Request) {
	var l ledger
	for _, j := range c.sume.Ledger() {
		l.Jobs = append(l.Jobs, ledgerJob{j.ID, j.IdempotencyKey, j.Kind, j.Prompt, j.Status, j.ChargedCents})
		if j.Status == "completed" {
			l.ChargedJobs, l.ChargedUSDCents = l.ChargedJobs+1, l.ChargedUSDCents+j.ChargedCents
		}
	}
	w.Header().Set("Content-Type", "application/json")
	_ = json.MarshalWrite(w, l) // the caller has gone
	fmt.Fprintln(w)
}
