// Package notify tells the outside what has happened: callbacks go to producers, and alerts to people.
package notify

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/redis/go-redis/v9"
	"github.com/rs/zerolog"

	"github.com/sumeq/sumeq/internal/admission"
	"github.com/sumeq/sumeq/internal/base/redact"
	"github.com/sumeq/sumeq/internal/base/repeat"
	"github.com/sumeq/sumeq/internal/db"
	"github.com/sumeq/sumeq/internal/web/link"
)

const (
	// alertsKey lists the alerts that SUMEQ_ALERT_URL has yet to accept, oldest first.
	alertsKey = "sumeq:alerts"
	// maxAlerts bounds that list, which may grow while Redis is full. The oldest give way.
	maxAlerts = 1000
	// alertPatience is how long one alert may keep the later ones waiting.
	alertPatience = 12 * time.Hour
	maxAlertGap   = 30 * time.Second
)

// Alerts logs the fleet's alerts, and posts them to a URL if there is one.
type Alerts struct {
	URL string
	// PublicURL is where people reach the workers. With it, each alert links to the console.
	PublicURL string
	Redis     redis.Cmdable
	HTTP      *http.Client
	Log       zerolog.Logger
}

// alertBody is what SUMEQ_ALERT_URL receives. Slack and its like show the text.
type alertBody struct {
	Text  string    `json:"text"`
	Event string    `json:"event"`
	At    time.Time `json:"at"`
	URL   string    `json:"url,omitzero"`
	admission.HoldStatus
}

// Raise logs an alert, and adds to w the writes that keep it for Deliver.
func (a Alerts) Raise(w *db.Writes, alert admission.Alert) {
	body := alertBody{Text: alertText(alert), Event: alert.Event, At: alert.At.UTC(), HoldStatus: alert.Hold.Status()}
	if a.PublicURL != "" {
		body.URL = a.PublicURL + pageFor(alert)
		body.Text += " " + body.URL
	}
	level := zerolog.ErrorLevel
	if alert.Event == admission.Ended {
		level = zerolog.InfoLevel
	}
	line := a.Log.WithLevel(level).Bool("alert", alert.Event != admission.Ended).Str("event", alert.Event)
	if body.Caller != "" {
		line = line.Str("caller", body.Caller)
	}
	line.Str("code", body.Code).Str("request_id", body.RequestID).Msg(body.Text)
	payload, _ := json.Marshal(body, jsontext.AllowInvalidUTF8(true)) // nothing else in it can fail
	a.Keep(w, payload)
}

// Keep adds to w the writes that keep an alert's body for Deliver.
func (a Alerts) Keep(w *db.Writes, body []byte) {
	if a.URL != "" {
		w.Add("RPUSH", alertsKey, string(body))
		w.Add("LTRIM", alertsKey, strconv.Itoa(-maxAlerts), "-1")
	}
}

// Deliver posts the waiting alerts one by one, so that an all-clear never overtakes its alert.
func (a Alerts) Deliver(ctx context.Context) error {
	for gap := time.Second; a.URL != ""; {
		body, err := a.Redis.LIndex(ctx, alertsKey, 0).Bytes()
		if errors.Is(err, redis.Nil) {
			break
		} else if err != nil {
			return err
		}
		if err := post(ctx, a.HTTP, a.URL, nil, body); err != nil {
			var alert alertBody
			_ = json.Unmarshal(body, &alert) // one that cannot be read counts as old
			if ctx.Err() != nil {
				return ctx.Err()
			}
			if time.Since(alert.At) < alertPatience && !refusedForGood(err) {
				a.Log.Error().Err(err).Msg("cannot deliver an alert to SUMEQ_ALERT_URL; trying again")
				repeat.Sleep(ctx, max(gap, askedWait(err)))
				gap = min(2*gap, maxAlertGap)
				continue
			}
			a.Log.Error().Err(err).Str("text", alert.Text).Msg("gave up delivering an alert to SUMEQ_ALERT_URL")
		}
		if err := a.Redis.LRem(context.WithoutCancel(ctx), alertsKey, 1, body).Err(); err != nil {
			return err
		}
	}
	return nil
}

// pageFor is the console's page that explains an alert.
func pageFor(alert admission.Alert) string {
	switch {
	case alert.ID != "":
		return link.Request(alert.ID)
	case alert.Hold.Scope.Batch != "":
		return link.Batch(alert.Hold.Scope.Batch)
	}
	return link.Console
}

// chatMarkup keeps text from Sume or a producer from becoming a mention or a link.
var chatMarkup = strings.NewReplacer("<", "‹", ">", "›")

func alertText(alert admission.Alert) string {
	h, what := alert.Hold, alert.Hold.Scope.String()
	if h.Reason == admission.Key && h.Replica != "" {
		what = "all sends with the API key of replica " + h.Replica
	}
	if len(alert.Callers) > 0 {
		what += " by " + redact.Text(strings.Join(alert.Callers, ", "), 200)
	}
	answer := fmt.Sprintf("%s (HTTP %d, request_id %q)", h.Cause.Code, h.Cause.Status, h.Cause.RequestID)
	if h.Reason == admission.Restored { // no answer of Sume's caused it
		answer = h.Cause.Code
	}
	text := fmt.Sprintf("sumeq archived a request that needs a look: %s. %s", answer, h.Cause.Remedy)
	switch {
	case alert.Summary != "":
		text = fmt.Sprintf("sumeq: %s. %s", alert.Summary, h.Cause.Remedy)
	case alert.Event == admission.Started:
		text = fmt.Sprintf("sumeq is holding %s (%s): %s. %s", what, h.Reason, answer, h.Cause.Remedy)
	case alert.Event == admission.Ended:
		text = fmt.Sprintf("sumeq has resumed: the hold on %s (%s) is over after %s. `sumeqctl status` shows what needs a redrive.",
			what, h.Reason, alert.At.Sub(h.Since).Round(time.Second))
	}
	return chatMarkup.Replace(text)
}
