package lifecycle

import (
	"bytes"
	"slices"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/sumeq/sumeq/internal/base/when"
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

// AskForWebhook is for a claim. The URL is part of the body, and Sume refuses another
// body under a key that it knows. So it is fixed by the request's first send, even as none.
func (r *Request) AskForWebhook(url string) {
	if r.FirstSentAt.IsZero() && r.FirstKey == "" && !r.InDoubt() {
		r.WebhookURL = url
	}
}

// Body returns the bytes to send for a canonical input, and reports whether they ask for our webhook. A producer's own stays.
func (r *Request) Body(input []byte) (body []byte, asks bool) {
	input = r.Uploads.Fill(input)
	var own struct {
		URL jsontext.Value `json:"webhook_url"`
	}
	if r.WebhookURL == "" || json.Unmarshal(input, &own) != nil || own.URL != nil {
		return input, false
	}
	body = slices.Clone(bytes.TrimSuffix(input, []byte("}")))
	if len(body) > len("{") {
		body = append(body, ',')
	}
	body, _ = jsontext.AppendQuote(append(body, `"webhook_url":`...), r.WebhookURL) // it is a checked setting
	return append(body, '}'), true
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
	return url != "" && r.WebhookURL == url && !r.HadWebhook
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
