package sumeclient

import (
	"cmp"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"net/http"
	"strconv"
	"strings"
	"time"
)

// webhookTolerance is how far a webhook's timestamp may be from now, in either direction.
const webhookTolerance = 5 * time.Minute

// VerifyWebhook checks that a delivery is Sume's, and returns the job that it is about. That is empty if it names none.
func VerifyWebhook(secret string, h http.Header, body []byte, now time.Time) (jobID string, _ error) {
	timestamp := h.Get("X-Sume-Webhook-Timestamp")
	seconds, err := strconv.ParseUint(timestamp, 10, 40)
	if err != nil || now.Sub(time.Unix(int64(seconds), 0)).Abs() > webhookTolerance {
		return "", errors.New("x-sume-webhook-timestamp is missing, or over five minutes from this server's time")
	}
	mac := hmac.New(sha256.New, []byte(secret))
	mac.Write([]byte(timestamp + "."))
	mac.Write(body)
	want := []byte("sume-v1=" + hex.EncodeToString(mac.Sum(nil)))
	// While the secret is rotated, Sume signs with the old one and the new.
	for signature := range strings.SplitSeq(strings.Join(h.Values("X-Sume-Webhook-Signature"), ","), ",") {
		if hmac.Equal([]byte(strings.TrimSpace(signature)), want) {
			var event struct {
				JobID     string `json:"job_id"`
				RequestID string `json:"request_id"`
			}
			_ = json.Unmarshal(body, &event) // a test delivery may have another shape
			return cmp.Or(event.JobID, event.RequestID), nil
		}
	}
	return "", errors.New("x-sume-webhook-signature does not match SUME_WEBHOOK_SECRET")
}
