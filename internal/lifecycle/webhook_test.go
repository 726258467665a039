package lifecycle

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sumeq/sumeq/internal/sumeclient"
)

func TestTheAddressStaysInABodyThatSumeMayRemember(t *testing.T) {
	const url = "https://example.com/hook"
	now := time.Now()
	for name, c := range map[string]struct {
		history Request
		want    string
	}{
		"refused outright":   {Request{}, ""},
		"unanswered":         {Request{Doubt: Doubt{DoubtSince: now}}, url},
		"refused for money":  {Request{Key: Key{KeySpent: true}}, url},
		"under a later key":  {Request{Key: Key{FirstKey: "first"}}, url},
		"said to have a job": {Request{Key: Key{KeyHasJob: true}}, url},
	} {
		r := c.history
		r.WebhookURL, r.FirstSentAt, r.BodyRefused = url, now, true
		r.AskForWebhook("")
		require.Equal(t, c.want, r.WebhookURL, name)
	}
}

func TestOnlyABadBodyLetsAWorkerWithoutWebhooksDropTheAddress(t *testing.T) {
	for code, c := range map[string]struct {
		status int
		drops  bool
	}{
		"invalid_request": {400, true}, "concurrency_limit_reached": {400, false},
		"rate_limited": {429, false}, "unauthorized": {401, false},
	} {
		var r Request
		r.Now = time.Now()
		r.AskForWebhook("https://example.com/hook")
		r.Answered(sumeclient.Reply{Refusal: &sumeclient.Refusal{Status: c.status, Code: code}}, 0, 8)
		r.AskForWebhook("")
		require.Equal(t, c.drops, r.WebhookURL == "", code)
	}
}

func TestAFileThatSumeCannotFetchIsNoRefusalOfOurWebhook(t *testing.T) {
	for code, blames := range map[string]bool{"invalid_request": true, "image_not_fetchable": false} {
		refusal := &sumeclient.Refusal{Status: 400, Code: code, Message: "https://example.com/webhook_url.png"}
		require.Equal(t, blames, Sent{Webhook: Asked, Reply: sumeclient.Reply{Refusal: refusal}}.blamesWebhook(), code)
	}
}
