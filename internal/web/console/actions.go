package console

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/sumeq/sumeq/internal/admission"
	"github.com/sumeq/sumeq/internal/base/redact"
	"github.com/sumeq/sumeq/internal/ops"
	"github.com/sumeq/sumeq/internal/web/link"
	"github.com/sumeq/sumeq/request"
)

// An action has two steps. A GET asks the question, with what it would touch. A POST does it, and says what happened.
type action struct {
	ask func(context.Context, target) (question, error)
	do  func(context.Context, target) (outcome string, err error)
}

func (c *console) action(r *http.Request) (action, target, error) {
	a, known := map[string]action{
		"pause": {askPause, pause}, "resume": {askResume, resume}, "cap": {askCap, setCap},
		"cancel": {askCancel, cancel}, "redrive": {askRedrive, redrive}, "resend": {askResend, resend},
	}[r.PathValue("verb")]
	if !known {
		return a, target{}, fmt.Errorf("this action: %w", request.ErrNotFound)
	}
	t := targetOf(r)
	t.door = c.door(r)
	return a, t, nil
}

// A target is what an action is on, as its address says. It may name one request, or a caller, a batch and an error's code.
type target struct {
	door ops.Door
	id   string
	admission.Account
	code string
	// failed makes a redrive take failed requests in place of archived ones.
	failed bool
	usd    string
	// teams makes a cap change the team's own, in place of the operator's.
	teams bool
	// askedAt is when the question was put. Nothing newer is touched, since the person has not been told of it.
	askedAt time.Time
}

func targetOf(r *http.Request) target {
	t := target{
		id: r.FormValue("id"), Account: admission.Account{Caller: r.FormValue("caller"), Batch: r.FormValue("batch")},
		code: r.FormValue("code"), failed: r.FormValue("state") == string(request.Failed), usd: strings.TrimSpace(r.FormValue("usd")),
		teams: r.FormValue("owner") == "team", askedAt: time.Now().Add(time.Hour),
	}
	if ms, err := strconv.ParseInt(r.PostFormValue("asked_at"), 10, 64); err == nil {
		t.askedAt = time.UnixMilli(ms)
	}
	return t
}

func (t target) String() string {
	switch {
	case t.id != "":
		return fmt.Sprintf("the request %q", t.id)
	case t.code != "":
		return fmt.Sprintf("the requests that stopped with %q", t.code)
	}
	return t.Account.String()
}

// page is the path of the page that shows the target.
func (t target) page() string {
	switch {
	case t.id != "":
		return link.Request(t.id)
	case t.Batch != "":
		return link.Batch(t.Batch)
	}
	return link.Console
}

// A question is put before an action.
type question struct {
	// Button names the action, and Object what it is on, unless that is just the target.
	Button, Object string
	// Facts says how many requests and how much money it concerns.
	Facts []string
	// Pointless means that there is nothing to act on.
	Pointless bool

	// Action is the address to post to, and Back the one for a no.
	Action, Back string
	AskedAt      int64
}

func (c *console) ask(r *http.Request) (page, error) {
	a, t, err := c.action(r)
	if err != nil {
		return page{}, err
	}
	askedAt := c.DB.Now()
	q, err := a.ask(r.Context(), t)
	q.Action, q.Back, q.AskedAt = (&url.URL{Path: r.URL.Path, RawQuery: r.URL.Query().Encode()}).String(), t.page(), askedAt.UnixMilli()
	return page{template: "question", Title: q.Button + " " + cmp.Or(q.Object, t.String()) + "?", Data: q}, err
}

func (c *console) act(r *http.Request) (page, error) {
	a, t, err := c.action(r)
	if err != nil {
		return page{}, err
	}
	// A closed tab must not leave an action half done.
	outcome, err := a.do(context.WithoutCancel(r.Context()), t)
	c.Log.Log().Str("level", "info").Str("action", r.PathValue("verb")).Str("on", redact.Message(t.String())).Str("from", r.RemoteAddr).
		Str("outcome", redact.Message(outcome)).Err(err).Msg("an operator acted in the console") // at any log level
	return page{template: "message", Title: "Done", Data: message{outcome, t.page()}}, err
}
