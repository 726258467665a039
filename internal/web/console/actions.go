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
// A repeat of that POST does nothing, and says the same.
type action struct {
	ask func(context.Context, target) (question, error)
	do  func(context.Context, target) (outcome string, err error)
}

// actions has each action by the last word of its path. A bulk makes one out of an ops.Change and its words.
var actions = map[string]action{
	"pause":            {askPause, pause},
	"resume":           {askResume, resume},
	"cap":              {askCap, setCap},
	"cancel":           canceling.action(),
	"redrive":          redriving.action(),
	"dismiss":          dismissing.action(),
	"resend":           resending.action(),
	"correct":          {askCorrect, correct},
	"erase":            erasing.action(),
	"reroll":           {askReroll, rerolling.do},
	"dismiss-callback": dismissingCallbacks.action(),
}

func (c *console) action(r *http.Request) (action, target, error) {
	a, known := actions[r.PathValue("verb")]
	if !known {
		return a, target{}, fmt.Errorf("this action: %w", request.ErrNotFound)
	} else if err := r.ParseForm(); err != nil {
		return a, target{}, &request.InvalidError{Field: "form", Reason: err.Error()}
	}
	t := target{
		door: c.door(r), form: r.Form, ids: r.Form["id"], code: r.Form.Get("code"), state: request.State(r.Form.Get("state")),
		Account: admission.Account{Caller: r.Form.Get("caller"), Batch: r.Form.Get("batch")}, askedAt: c.DB.Now(),
	}
	if ms, err := strconv.ParseInt(r.PostForm.Get("asked_at"), 10, 64); err == nil {
		t.askedAt = time.UnixMilli(ms).UTC()
	}
	return a, t, nil
}

// A target is what an action is on, as its address says.
// It may name requests, or a caller, a batch, a state and an error's code.
type target struct {
	door ops.Session
	ids  []string
	admission.Account
	code  string
	state request.State
	// form has those, and the fields that only one action knows.
	form url.Values
	// askedAt is when the question was put. Nothing newer is touched, since the person has not been told of it.
	askedAt time.Time
}

func (t target) String() string {
	switch {
	case len(t.ids) == 1:
		return fmt.Sprintf("the request %q", t.ids[0])
	case len(t.ids) > 1:
		return count(int64(len(t.ids)), "request")
	case t.code != "":
		return fmt.Sprintf("the requests that stopped with %q", t.code)
	}
	return t.Account.String()
}

// page is the path of the page that the action was begun on, or else of the one that shows the target.
func (t target) page() string {
	switch from := t.form.Get("from"); {
	case strings.HasPrefix(from, link.Console):
		return from
	case t.Batch != "":
		return link.Batch(t.Batch)
	case len(t.ids) == 1:
		return link.Request(t.ids[0])
	}
	return link.Console
}

// A question is put before an action.
type question struct {
	// Button names the action, and Object what it is on, unless that is just the target.
	Button, Object string
	// Facts says how many requests and how much money it concerns.
	Facts []string
	// Limits names the pauses or caps that it is about. The action is refused if they are no longer these.
	Limits string
	// Pointless means that there is nothing to act on.
	Pointless bool

	// Action is the address to post to, and Back the one for a no.
	Action, Back string
	AskedAt      int64
	// Fields were posted to the question, and go on to the action.
	Fields url.Values
}

const limitsField = "limits"

// checkLimits asks a question again, so that nobody ends a pause or replaces a cap that was set after they were asked.
func (a action) checkLimits(ctx context.Context, t target) error {
	if !t.form.Has(limitsField) {
		return nil
	}
	q, err := a.ask(ctx, t)
	if err == nil && q.Limits != t.form.Get(limitsField) {
		return fmt.Errorf("%w: its pauses or caps have changed since the question, so ask again", request.ErrState)
	}
	return err
}

func (c *console) ask(r *http.Request) (page, error) {
	a, t, err := c.action(r)
	if err != nil {
		return page{}, err
	}
	q, err := a.ask(r.Context(), t)
	if err != nil {
		return refusal(t, err), nil
	}
	query := r.URL.Query()
	if q.Limits != "" {
		query.Set(limitsField, q.Limits)
	}
	q.Action = (&url.URL{Path: link.To("actions/" + r.PathValue("verb")), RawQuery: query.Encode()}).String()
	q.Back, q.AskedAt, q.Fields = t.page(), t.askedAt.UnixMilli(), r.PostForm
	return page{template: "question", Title: q.Button + " " + cmp.Or(q.Object, t.String()) + "?", Data: q}, nil
}

func (c *console) act(r *http.Request) (page, error) {
	a, t, err := c.action(r)
	if err != nil {
		return page{}, err
	}
	verb := r.PathValue("verb")
	outcome, err := ops.Once(r.Context(), t.door, t.askedAt, verb+"?"+t.form.Encode(), func(bool) (string, error) {
		if err := a.checkLimits(r.Context(), t); err != nil {
			return "", err
		}
		outcome, err := a.do(context.WithoutCancel(r.Context()), t) // a closed tab must not leave it half done
		c.Log.Log().Str("level", "info").Str("action", verb).Str("on", redact.Message(t.String())).Str("from", r.RemoteAddr).
			Str("outcome", redact.Message(outcome)).Err(err).Msg("a person acted in the console") // at any log level
		return outcome, err
	})
	if err != nil {
		return refusal(t, err), nil
	}
	return page{template: "message", Title: "Done", Data: message{outcome, t.page()}}, nil
}

// refusal is the page of an error, with the way back to the target.
func refusal(t target, err error) page {
	p := errorPage(err)
	if p.status != http.StatusNotFound {
		p.Data = message{p.Data.(message).Text, t.page()}
	}
	return p
}
