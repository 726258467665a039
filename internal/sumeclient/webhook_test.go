package sumeclient

import (
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestAWebhookPassesOnlyWithSumesSignatureAndAFreshTimestamp(t *testing.T) {
	const known = "sume-v1=babfa8b593140ee3160bea38210f8fea6712e1f6e073328eb52c4e965bc0ab8d" // Sume's own example
	for _, c := range []struct {
		timestamp, signature, body string
		age                        int64
		passes                     bool
	}{
		{"1700000000", known, "hello", 0, true},
		{"1700000000", "sume-v1=00, " + known, "hello", 300, true},
		{"1700000000", known, "hello", -300, true},
		{"1700000000", known, "hello", 301, false},
		{"1700000000", known, "hello", -301, false},
		{"1700000001", known, "hello", 0, false},
		{"+1700000000", known, "hello", 0, false},
		{"1700000000", known, "hello!", 0, false},
		{"1700000000", known[len("sume-v1="):], "hello", 0, false},
		{"1700000000", "", "hello", 0, false},
	} {
		header := http.Header{"X-Sume-Webhook-Timestamp": {c.timestamp}, "X-Sume-Webhook-Signature": {c.signature}}
		_, err := VerifyWebhook("s3cret", header, []byte(c.body), time.Unix(1700000000+c.age, 0))
		require.Equal(t, c.passes, err == nil, "%+v: %v", c, err)
	}
}
