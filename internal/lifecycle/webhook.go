package lifecycle

import (
	"bytes"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/sumeq/sumeq/internal/base/when"
	"github.com/sumeq/sumeq/internal/retrypolicy"
	"github.com/sumeq/sumeq/internal/sumeclient"
)

// Sume can call a URL when a job ends. Such a webhook only brings the next poll forward, so one that
// is forged, repeated, early or missing changes no result. While they arrive, the other polls are rare.

const (
	// A rare poll waits for rareFactor times the job's age, and at most longestRareWait.
	// So if the webhooks stop, a short job is not left for long.
	rareFactor, longestRareWait = 4, 30 * time.Second
	// webhookDelay is how long after its job's end a webhook counts as missing.
	webhookDelay = 3 * time.Second
	// distrustTime is how long polls follow Sume's hint after a webhook was missing.
	distrustTime = time.Minute
)

// Webhooks is what the fleet has seen of Sume's webhooks.
type Webhooks struct{ CameAt, MissedAt time.Time }

// Arrive reports whether the webhooks can be relied on.
func (w Webhooks) Arrive(now time.Time) bool {
	return w.CameAt.After(w.MissedAt) && now.Sub(w.MissedAt) > distrustTime
}

// AskForWebhook is for a claim. The URL is part of the body, and Sume refuses another body under a key that it knows.
// So it is fixed by the request's first send, even as none. But once webhooks are off, it is dropped from
// a body that Sume has refused as bad, and of which it remembers nothing: the URL may have been the fault.
func (r *Request) AskForWebhook(url string) {
	if r.FirstKey != "" || r.InDoubt() {
		return
	}
	if r.FirstSentAt.IsZero() || (url == "" && r.BodyRefused && !r.KeySpent && !r.SaidToHaveJob()) {
		r.WebhookURL = url
	}
}

// A WebhookAsk is what a body says about our webhook.
type WebhookAsk int

// The possibilities. Sume promises a webhook only if the input has no mode, or the mode "webhook".
const (
	NotAsked WebhookAsk = iota
	Asked
	AskedUnderOtherMode
)

// Body returns the bytes to send for a canonical input. A producer's own webhook_url stays.
func (r *Request) Body(input []byte) (body []byte, ask WebhookAsk) {
	input = r.Uploads.Fill(input)
	var own struct {
		URL  jsontext.Value `json:"webhook_url"`
		Mode jsontext.Value `json:"mode"`
	}
	if r.WebhookURL == "" || json.Unmarshal(input, &own) != nil || own.URL != nil {
		return input, NotAsked
	}
	ask = Asked
	if own.Mode != nil && string(own.Mode) != `"webhook"` {
		ask = AskedUnderOtherMode
	}
	body = slices.Clone(bytes.TrimSuffix(input, []byte("}")))
	if len(body) > len("{") {
		body = append(body, ',')
	}
	body, _ = jsontext.AppendQuote(append(body, `"webhook_url":`...), r.WebhookURL) // it is a checked setting
	return append(body, '}'), ask
}

// blamesWebhook reports whether Sume has refused a body with our URL in it as bad, in words that speak of a webhook.
// A file that it cannot fetch is another matter, whatever its name.
func (s Sent) blamesWebhook() bool {
	f := s.Reply.Refusal
	return s.Webhook != NotAsked && refusesBody(f) && !retrypolicy.IsUnreadMedia(f.Code) &&
		strings.Contains(strings.ToLower(f.Code+" "+f.Message), "webhook")
}

func refusesBody(f *sumeclient.Refusal) bool {
	return f != nil && (f.Status == http.StatusBadRequest || f.Status == http.StatusUnprocessableEntity) &&
		f.JobID() == "" && retrypolicy.Decide(f).Action != retrypolicy.Retry
}

// dropWebhook applies such a refusal. The request goes again under the same key, without the URL, and loses no try.
func (r *Request) dropWebhook() {
	r.countSend()
	r.FreeAttempts++
	r.endGrant()
	r.RefusedWebhookURL, r.WebhookURL = r.WebhookURL, ""
}

// ProvesRefused reports whether Sume has taken this send, after it refused the same input with that URL. Sume's words
// alone prove nothing: they may quote a producer's input, and no producer may turn off the others' webhooks.
func (r *Request) ProvesRefused(url string, s Sent) bool {
	return url != "" && r.RefusedWebhookURL == url && s.Reply.Refusal == nil
}

// WebhookCame makes the job's poll due, and reports whether it did. Only a job's
// first webhook does that, and none cuts short the wait after a read that failed.
func (r *Request) WebhookCame(jobID string) bool {
	if r.JobID != jobID || r.Step != Poll || r.HadWebhook || r.Error != nil {
		return false
	}
	r.HadWebhook, r.WebhookNew, r.NotBefore = true, true, r.Now
	return true
}

// AwaitsWebhook reports whether Sume should yet call this URL about the request's job.
func (r *Request) AwaitsWebhook(url string) bool {
	return url != "" && r.WebhookURL == url && !r.WebhookUnsure && !r.HadWebhook
}

// PollRarely puts off the next poll of a running job. One that is still queued
// keeps to Sume's hint, since admission needs to know when it starts.
func (r *Request) PollRarely() {
	if r.JobStarted && r.Error == nil {
		r.NotBefore = when.Later(r.NotBefore, r.Now.Add(min(rareFactor*r.Now.Sub(r.SubmittedAt), r.Haste.Of(longestRareWait))))
	}
}

// PollSoon takes back PollRarely, and reports whether there was anything to take back.
func (r *Request) PollSoon() bool {
	if r.Step != Poll || r.Error != nil || r.NotBefore.Sub(r.Now) < webhookDelay {
		return false
	}
	r.NotBefore = r.Now
	return true
}

// WebhookOverdue reports whether a job ended so long ago that its webhook should have come.
func WebhookOverdue(job sumeclient.Job, now time.Time) bool {
	return now.Sub(job.CompletedAt.Time) > webhookDelay
}
