package lifecycle

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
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
		"refused for money":  {Request{Key: Key{KeyMayReplay: true}}, url},
		"under a later key":  {Request{Key: Key{FirstKey: "first"}}, url},
		"said to have a job": {Request{Key: Key{KeyHasJob: true}}, url},
	} {
		r := c.history
		r.WebhookURL, r.FirstSentAt = url, now
		r.AskForWebhook("")
		require.Equal(t, c.want, r.WebhookURL, name)
	}
}
